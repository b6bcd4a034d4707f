//! JSON and CSV. A view's booleans are written as `true` and `false`; a query's values are written
//! as SQLite gave them.

use std::borrow::Cow;
use std::io::{self, Write};

use serde::Serialize;
use serde_json::ser::{Formatter, Serializer};

use super::shape::Shape;
use super::table::{JsonColumn, Table};
use crate::input::text::formula;
use crate::store::query::{Cell, ColumnType, ResultSize, Row};
use crate::transfer::error::Result;
use crate::types;

pub(super) fn write_json(table: Table<'_>, sink: &mut impl Write) -> Result<ResultSize> {
    let (mut rows, mut lead) = (RowWriter::of(&table)?, "[\n  ");
    let result_size = table.query.for_each(|row| {
        sink.write_all(std::mem::replace(&mut lead, ",\n  ").as_bytes())?;
        rows.write_object(&row, sink)
    })?;
    sink.write_all(if result_size.rows == 0 { b"[]\n" } else { b"\n]\n" })?;
    Ok(result_size)
}

pub(super) fn write_jsonl(table: Table<'_>, sink: &mut impl Write) -> Result<ResultSize> {
    let mut rows = RowWriter::of(&table)?;
    table.query.for_each(|row| {
        rows.write_object(&row, sink)?;
        Ok(sink.write_all(b"\n")?)
    })
}

/// Written here and not by the `csv` crate, which cannot write NULL as an empty field and empty
/// text as `""` in one file.
pub(super) fn write_csv(table: Table<'_>, sink: &mut impl Write) -> Result<ResultSize> {
    write_record(names(&table).map(Some), sink)?;
    let mut rows = RowWriter::of(&table)?;
    table.query.for_each(|row| rows.write_line(&row, sink))
}

/// One line of CSV, in which `None` is NULL.
pub fn write_record(
    fields: impl IntoIterator<Item = Option<impl AsRef<str>>>,
    sink: &mut impl Write,
) -> io::Result<()> {
    for (at, field) in fields.into_iter().enumerate() {
        if at > 0 {
            sink.write_all(b",")?;
        }
        if let Some(text) = field {
            write_field(text.as_ref(), sink)?;
        }
    }
    sink.write_all(b"\n")
}

/// Any value as text: a blob in hex, and NULL as nothing.
pub fn cell_text(cell: Cell<'_>) -> Cow<'_, str> {
    match cell {
        Cell::Null => "".into(),
        Cell::Integer(number) => number.to_string().into(),
        Cell::Real(f64::INFINITY) => "Infinity".into(),
        Cell::Real(f64::NEG_INFINITY) => "-Infinity".into(),
        Cell::Real(number) => format!("{number:?}").into(),
        // The strict check is much the faster.
        Cell::Text(text) => {
            str::from_utf8(text).map_or_else(|_| String::from_utf8_lossy(text), Cow::from)
        }
        Cell::Blob(bytes) => bytes.iter().map(|byte| format!("{byte:02x}")).collect(),
    }
}

fn names<'t>(table: &'t Table<'_>) -> impl Iterator<Item = &'t str> {
    let members = table.typed.iter().flat_map(|json| &json.members);
    let own = table.query.columns().iter().map(|column| column.name.as_str());
    own.chain(members.map(|member| member.column.as_str()))
}

fn write_field(text: &str, sink: &mut impl Write) -> io::Result<()> {
    let guard = formula::guard(text);
    // Some spreadsheets also split at semicolons and tabs, and readers trim what is not quoted.
    let splits = |byte| matches!(byte, b',' | b'"' | b'\n' | b'\r' | b';' | b'\t');
    if text.is_empty() || text.trim().len() < text.len() || text.bytes().any(splits) {
        write!(sink, "\"{guard}{}\"", text.replace('"', "\"\""))
    } else {
        write!(sink, "{guard}{text}")
    }
}

/// What every row shares.
struct RowWriter {
    /// Each key of its JSON object, with the punctuation around it.
    keys: Vec<Vec<u8>>,
    /// For each of the query's columns.
    booleans: Vec<bool>,
    /// Each with its place among those.
    typed: Vec<(usize, JsonColumn)>,
}

impl RowWriter {
    fn of(table: &Table<'_>) -> io::Result<Self> {
        let mut keys = Vec::new();
        for name in names(table) {
            let mut key = vec![if keys.is_empty() { b'{' } else { b',' }];
            write_value(name, &mut key)?;
            key.push(b':');
            keys.push(key);
        }
        let is_view = table.query.has_fixed_types();
        let kinds = table.query.columns().iter().map(|column| column.kind);
        let booleans = kinds.map(|kind| is_view && kind == Some(ColumnType::Boolean)).collect();
        let typed = table.sources().into_iter().zip(table.typed.clone()).collect();
        Ok(Self { keys, booleans, typed })
    }

    fn write_object(&mut self, row: &Row<'_>, sink: &mut impl Write) -> Result<()> {
        let mut keys = self.keys.iter();
        for ((cell, &is_boolean), key) in row.cells().zip(&self.booleans).zip(&mut keys) {
            sink.write_all(key)?;
            match cell {
                Cell::Null => sink.write_all(b"null")?,
                Cell::Integer(flag) if is_boolean => write_value(flag != 0, sink)?,
                Cell::Integer(number) => write_value(number, sink)?,
                Cell::Real(number) if number.is_finite() => write_value(number, sink)?,
                other => write_value(cell_text(other), sink)?,
            }
        }
        for (at, json) in &mut self.typed {
            for ((member, value), key) in json.read(json_at(row, *at))?.zip(&mut keys) {
                sink.write_all(key)?;
                match member.shape {
                    Shape::Text => write_value(types::json::text(value), sink)?,
                    _ => write_value(value, sink)?,
                }
            }
        }
        Ok(sink.write_all(b"}")?)
    }

    fn write_line(&mut self, row: &Row<'_>, sink: &mut impl Write) -> Result<()> {
        let mut fields = Vec::with_capacity(self.keys.len());
        for (cell, &is_boolean) in row.cells().zip(&self.booleans) {
            fields.push(match cell {
                // Readers skip a blank line.
                Cell::Null if self.keys.len() > 1 => None,
                Cell::Integer(flag) if is_boolean => Some((flag != 0).to_string().into()),
                other => Some(cell_text(other)),
            });
        }
        for (at, json) in &mut self.typed {
            fields.extend(json.read(json_at(row, *at))?.map(|(_, value)| types::json::text(value)));
        }
        Ok(write_record(fields, sink)?)
    }
}

fn json_at<'r>(row: &Row<'r>, at: usize) -> &'r [u8] {
    match row.cells().nth(at) {
        Some(Cell::Text(json)) => json,
        _ => b"{}",
    }
}

pub(super) fn write_value(value: impl Serialize, sink: &mut impl Write) -> io::Result<()> {
    Ok(value.serialize(&mut Serializer::with_formatter(sink, Escaping))?)
}

/// Also escapes what JSON allows bare, but terminals obey or careless readers split lines at.
struct Escaping;

impl Formatter for Escaping {
    fn write_string_fragment<W: Write + ?Sized>(
        &mut self,
        sink: &mut W,
        text: &str,
    ) -> io::Result<()> {
        let is_risky = |c| matches!(c, '\u{7f}'..='\u{9f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
        if text.is_ascii() && !text.contains('\u{7f}') {
            return sink.write_all(text.as_bytes());
        }
        for piece in text.split_inclusive(is_risky) {
            sink.write_all(piece.trim_end_matches(is_risky).as_bytes())?;
            if let Some(risky) = piece.chars().next_back().filter(|&c| is_risky(c)) {
                write!(sink, "\\u{:04x}", u32::from(risky))?;
            }
        }
        Ok(())
    }
}

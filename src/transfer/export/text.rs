//! JSON and CSV. A view's booleans are written as `true` and `false`; a query's values are written
//! as SQLite gave them.

use std::borrow::Cow;
use std::io::{self, Write};

use serde::Serialize;
use serde_json::ser::{Formatter, Serializer};

use crate::store::query::{Cell, ColumnType, Query, ResultSize, Row};
use crate::transfer::error::Result;

pub(super) fn write_json(query: Query<'_>, sink: &mut impl Write) -> Result<ResultSize> {
    let (rows, mut lead) = (RowWriter::of(&query)?, "[\n  ");
    let result_size = query.for_each(|row| -> Result<()> {
        sink.write_all(std::mem::replace(&mut lead, ",\n  ").as_bytes())?;
        Ok(rows.write(&row, sink)?)
    })?;
    sink.write_all(if result_size.rows == 0 { b"[]\n" } else { b"\n]\n" })?;
    Ok(result_size)
}

pub(super) fn write_jsonl(query: Query<'_>, sink: &mut impl Write) -> Result<ResultSize> {
    let rows = RowWriter::of(&query)?;
    query.for_each(|row| {
        rows.write(&row, sink)?;
        Ok(sink.write_all(b"\n")?)
    })
}

/// Written here and not by the `csv` crate, which cannot write NULL as an empty field and empty
/// text as `""` in one file.
pub(super) fn write_csv(query: Query<'_>, sink: &mut impl Write) -> Result<ResultSize> {
    let booleans = booleans(&query);
    let ends = |at: usize| if at + 1 == booleans.len() { b"\n" } else { b"," };
    for (at, column) in query.columns().iter().enumerate() {
        write_field(&column.name, sink)?;
        sink.write_all(ends(at))?;
    }
    query.for_each(|row| {
        for (at, cell) in row.cells().enumerate() {
            match cell {
                // Readers skip a blank line.
                Cell::Null if booleans.len() == 1 => write_field("", sink)?,
                Cell::Null => {}
                Cell::Integer(flag) if booleans[at] => write!(sink, "{}", flag != 0)?,
                Cell::Integer(number) => write!(sink, "{number}")?,
                other => write_field(&cell_text(other), sink)?,
            }
            sink.write_all(ends(at))?;
        }
        Ok(())
    })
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

fn booleans(query: &Query<'_>) -> Vec<bool> {
    let kinds = query.columns().iter().map(|column| column.kind);
    kinds.map(|kind| query.has_fixed_types() && kind == Some(ColumnType::Boolean)).collect()
}

fn write_field(text: &str, sink: &mut impl Write) -> io::Result<()> {
    let guard = if is_formula(text) { "'" } else { "" };
    // Some spreadsheets also split at semicolons and tabs.
    let splits = |byte| matches!(byte, b',' | b'"' | b'\n' | b'\r' | b';' | b'\t');
    if text.is_empty() || text.bytes().any(splits) {
        write!(sink, "\"{guard}{}\"", text.replace('"', "\"\""))
    } else {
        write!(sink, "{guard}{text}")
    }
}

/// Whether a spreadsheet could take `text` for a formula. A signed number is not one.
fn is_formula(text: &str) -> bool {
    let starts = text.starts_with(['\t', '\r'])
        || text.trim_start().starts_with(['=', '+', '-', '@', '＝', '＋', '－', '＠']);
    starts && !text.parse::<f64>().is_ok_and(f64::is_finite)
}

/// The parts of a row's JSON object that every row shares.
struct RowWriter {
    /// Each key, with the punctuation around it.
    keys: Vec<Vec<u8>>,
    booleans: Vec<bool>,
}

impl RowWriter {
    fn of(query: &Query<'_>) -> io::Result<Self> {
        let mut keys = Vec::new();
        for column in query.columns() {
            let mut key = vec![if keys.is_empty() { b'{' } else { b',' }];
            write_value(&column.name, &mut key)?;
            key.push(b':');
            keys.push(key);
        }
        Ok(Self { keys, booleans: booleans(query) })
    }

    fn write(&self, row: &Row<'_>, sink: &mut impl Write) -> io::Result<()> {
        for ((cell, key), &is_boolean) in row.cells().zip(&self.keys).zip(&self.booleans) {
            sink.write_all(key)?;
            match cell {
                Cell::Null => sink.write_all(b"null")?,
                Cell::Integer(flag) if is_boolean => write_value(flag != 0, sink)?,
                Cell::Integer(number) => write_value(number, sink)?,
                Cell::Real(number) if number.is_finite() => write_value(number, sink)?,
                other => write_value(cell_text(other), sink)?,
            }
        }
        sink.write_all(b"}")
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

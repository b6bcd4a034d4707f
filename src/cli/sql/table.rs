//! Prints a query's rows for people.

use std::borrow::Cow;
use std::io;

use comfy_table::{CellAlignment, Table, presets};

use crate::cli::output;
use crate::cli::text::counted;
use crate::cli::{Error, Result};
use crate::store::query::{Cell, Query};
use crate::transfer::export::cell_text;

/// Columns are aligned over this many rows, and then the header is repeated.
const PAGE_ROWS: usize = 1000;
const CELL_CHARS: usize = 80;

/// A single column is printed as it is, since nothing needs to line up with it.
pub fn print(query: Query<'_>) -> Result<()> {
    let mut page = Page::new(&query);
    let is_list = page.header.len() == 1;
    let mut was_cut = false;
    let extent = query.for_each(|row| {
        let cells = row.cells().zip(&mut page.is_numeric).map(|(cell, is_numeric)| {
            *is_numeric &= !matches!(cell, Cell::Text(_) | Cell::Blob(_));
            let text = shown(cell);
            if is_list {
                return text.into_owned();
            }
            was_cut |= text.chars().nth(CELL_CHARS).is_some();
            one_line(&text)
        });
        page.rows.push(cells.collect());
        if page.rows.len() == PAGE_ROWS {
            page.print()?;
        }
        Ok::<_, Error>(())
    })?;
    if extent.rows == 0 || !page.rows.is_empty() {
        page.print()?;
    }
    if was_cut {
        output::note(format!("({}; --full shows long values whole)", counted(extent.rows, "row")));
    } else if !(1..=20).contains(&extent.rows) {
        output::note(format!("({})", counted(extent.rows, "row")));
    }
    Ok(())
}

/// Prints each row as a list of names and whole values.
pub fn print_records(query: Query<'_>) -> Result<()> {
    let names = Page::new(&query).header;
    let width = names.iter().map(|name| name.chars().count()).max().unwrap_or(0);
    let continued = format!("\n{:width$}  ", "");
    let extent = query.for_each(|row| {
        let fields = names.iter().zip(row.cells()).map(|(name, cell)| {
            format!("{name:<width$}  {}\n", shown(cell).replace('\n', &continued))
        });
        Ok::<_, Error>(output::print(String::from_iter(fields))?)
    })?;
    output::note(format!("({})", counted(extent.rows, "row")));
    Ok(())
}

struct Page {
    header: Vec<String>,
    is_numeric: Vec<bool>,
    rows: Vec<Vec<String>>,
    is_first: bool,
}

impl Page {
    fn new(query: &Query<'_>) -> Self {
        let header: Vec<_> = query.columns().iter().map(|column| one_line(&column.name)).collect();
        Self { is_numeric: vec![true; header.len()], header, rows: Vec::new(), is_first: true }
    }

    fn print(&mut self) -> io::Result<()> {
        let (rows, is_first) = (self.rows.drain(..), std::mem::take(&mut self.is_first));
        if let [name] = &self.header[..] {
            if is_first {
                output::print(name)?;
            }
            for value in rows.flatten() {
                output::print(value)?;
            }
            return Ok(());
        }
        let mut table = Table::new();
        table.load_style(presets::NOTHING).set_header(&self.header).add_rows(rows);
        for (column, &is_numeric) in table.column_iter_mut().zip(&self.is_numeric) {
            column.set_padding((0, 2));
            if is_numeric {
                column.set_cell_alignment(CellAlignment::Right);
            }
        }
        output::print(format!("{}{}", if is_first { "" } else { "\n" }, table.trim_fmt()))
    }
}

fn shown(cell: Cell<'_>) -> Cow<'_, str> {
    if cell == Cell::Null { "NULL".into() } else { cell_text(cell) }
}

fn one_line(text: &str) -> String {
    let mut chars = text.chars();
    let mut start: String = chars.by_ref().take(CELL_CHARS).collect();
    if chars.next().is_some() {
        start.push('…');
    }
    output::harmless(&start).replace('\n', "\\n").replace('\t', " ")
}

//! Finds the header of a table, and names the cells of each row after it.

use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};

use super::cells::{LineError, Record};
use crate::taskset::columns::{self, fold, listed, quoted};
use crate::types::Object;

const MAX_RECORDS_ABOVE_HEADER: usize = 30;

pub struct Header {
    cells: Vec<String>,
    names: Vec<String>,
}

impl Header {
    /// Names are folded, unless that would make two of them the same.
    pub fn new(mut record: Record) -> Result<Self, LineError> {
        record.cells.truncate(record.extent());
        let mut uses = HashMap::<_, usize>::new();
        for cell in &record.cells {
            *uses.entry(fold(cell)).or_default() += 1;
        }
        let name = |(cell, number): (&String, usize)| match fold(cell) {
            folded if folded.is_empty() => format!("column_{number}"),
            folded if uses[&folded] == 1 => folded,
            _ => cell.trim().to_owned(),
        };
        let names: Vec<_> = record.cells.iter().zip(1..).map(name).collect();
        let mut seen = HashSet::new();
        if let Some(twice) = names.iter().find(|name| !seen.insert(*name)) {
            let problem = format!(
                "two columns are named {}; rename one, or set `data.columns` if the file has no \
                 header; the columns found are {}",
                quoted(twice),
                listed(&names)
            );
            return Err(LineError { line: record.line, problem });
        }
        Ok(Self { cells: record.cells, names })
    }

    pub fn width(&self) -> usize {
        self.names.len()
    }

    /// Whether `record` is this header again, as where two files were joined. The second may still
    /// have its byte-order mark.
    pub fn is_repeated_by(&self, record: &Record) -> bool {
        let cells = record.cells[..record.extent()].iter();
        self.cells.len() > 1
            && cells.map(|cell| cell.trim_start_matches('\u{feff}')).eq(&self.cells)
    }

    pub fn row(&self, record: Record) -> Result<Object, LineError> {
        let width = self.names.len();
        let (found, advice) = if record.extent() > width {
            (record.extent(), "put a cell that holds the delimiter in double quotes")
        } else if record.cells.len() < width && record.cells[0].starts_with("```") {
            (record.cells.len(), "remove the Markdown code fence")
        } else if record.cells.len() < width {
            (record.cells.len(), "complete the row or remove it")
        } else {
            let cells = self.names.iter().zip(&self.cells).zip(record.cells);
            let named = cells.filter(|((_, title), cell)| !title.is_empty() || !cell.is_empty());
            return Ok(named.map(|((name, _), cell)| (name.clone(), cell.into())).collect());
        };
        let problem = format!(
            "the row that starts {} has {found} cell{}, but the header has {width} ({}); {advice}",
            quoted(&record.cells[0]),
            if found == 1 { "" } else { "s" },
            listed(&self.names)
        );
        Err(LineError { line: record.line, problem })
    }
}

/// The first record as wide as the table, unless usual column names point to another.
pub fn header_position(records: &[Record]) -> usize {
    let mut extents = HashMap::<_, usize>::new();
    for record in records {
        *extents.entry(record.extent()).or_default() += 1;
    }
    let width = extents.into_iter().max_by_key(|&(extent, count)| (count, extent));
    let width = width.map_or(0, |(extent, _)| extent);
    let candidates = || records.iter().take(MAX_RECORDS_ABOVE_HEADER).enumerate();
    let by_width =
        candidates().find(|(_, record)| record.extent() >= width).map_or(0, |(at, _)| at);
    let named = candidates().map(|(at, record)| (usual_names(record), Reverse(at))).max();
    match named {
        Some((2.., Reverse(at))) => at,
        // One such word could be a value, but not at the top or after a blank line.
        Some((1, Reverse(at))) if at <= by_width || records[at].follows_blank => at,
        _ => by_width,
    }
}

pub fn usual_names(record: &Record) -> usize {
    let purposes = [columns::PROMPT, columns::ANSWER, columns::CHOICES];
    let has =
        |letter: &str| record.cells.iter().any(|cell| cell.trim().eq_ignore_ascii_case(letter));
    if has("q") && has("a") {
        return 2;
    }
    // Other single letters are as likely to be answers, and long cells are not worth folding.
    let words = record.cells.iter().filter(|cell| (2..40).contains(&cell.trim().len()));
    words.filter(|cell| columns::is_one_of(cell, &purposes)).collect::<HashSet<_>>().len()
}

/// Names for a table with no header, if each record is a question, its options and the letter of
/// one, as in MMLU's own files.
pub fn implied_names(records: &[Record]) -> Option<Vec<String>> {
    let first = records.first()?;
    let width = first.extent();
    if !(4..=28).contains(&width)
        || !first.cells[0].trim().contains(' ')
        || columns::is_one_of(&first.cells[0], &[columns::PROMPT])
    {
        return None;
    }
    let letters = ('A'..='Z').take(width - 2).map(String::from);
    let ends_in_letter = |record: &Record| {
        record.extent() == width && letters.clone().any(|letter| letter == record.cells[width - 1])
    };
    // A record with no cells is one that the end of the sample cut short.
    if !records.iter().filter(|record| !record.cells.is_empty()).all(ends_in_letter) {
        return None;
    }
    Some(["question".to_owned()].into_iter().chain(letters).chain(["answer".to_owned()]).collect())
}

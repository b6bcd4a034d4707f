//! One sheet of an Excel workbook, as the text that a CSV file of it would hold.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, BufReader, Read, Seek};

use calamine::{DataRef, ExcelDateTime, Reader, SheetType, SheetVisible, Xlsx};

use super::arrow::catch_unwind_quietly;
use super::cells::Record;
use super::header::{Header, header_position, implied_names, usual_names};
use super::open::DataFile;
use super::options::{Options, Spaces};
use super::table::{Body, SAMPLE_LINES, notice_title};
use crate::config::Invalid;
use crate::taskset::columns::{listed, quoted};
use crate::taskset::source::{Rows, notice};

/// The most that a workbook may unpack to, and the most that a sheet's cells may take in memory.
const MAX_BYTES: usize = 256 << 20;

type Workbook = Xlsx<BufReader<File>>;

#[derive(Debug, thiserror::Error)]
enum WorkbookError {
    #[error("this is not an .xlsx workbook, or it is damaged ({0}); save it as CSV, or unpack it")]
    Unreadable(String),
    #[error("the workbook is over {} MiB once unpacked; save it as CSV", MAX_BYTES >> 20)]
    TooLarge,
    #[error("it has no sheet {0}, only {1}")]
    NoSuchSheet(String, String),
    #[error("rows could be in any of the sheets {0}; choose with --env.taskset.data.sheet")]
    SeveralSheets(String),
}

fn unreadable(error: impl ToString) -> WorkbookError {
    WorkbookError::Unreadable(error.to_string())
}

pub fn rows<'a>(file: &DataFile<'_>) -> Result<Rows<'a>, Invalid> {
    let (bytes, options) = (file.seekable()?, file.options);
    let read = catch_unwind_quietly(|| chosen_sheet(bytes, file));
    let read = read.unwrap_or_else(|_| Err(unreadable("its parts do not fit together")));
    let mut records = read.map_err(|why| file.origin.invalid(why))?;

    let at = match options.header_line {
        Some(line) => records.partition_point(|record| record.line < line),
        None => header_of(&records),
    };
    let named = |cells| Record { cells, ..Record::at(1) };
    let header = match (options.columns.clone(), options.header_line) {
        (Some(names), None) => named(names),
        (None, None) if let Some(names) = implied_names(&records) => named(names),
        _ if at == records.len() => return Ok(Box::new(std::iter::empty())),
        (names, line) => {
            let header = records.drain(..=at).next_back().unwrap_or(Record::at(1));
            if at > 0 && line.is_none() {
                notice_title(&file.origin, header.line);
            }
            names.map_or(header, named)
        }
    };
    let header = Header::new(header).map_err(|it| file.origin.line(it.line).invalid(it.problem))?;
    let width = header.width();
    // A workbook does not store the empty cells at the end of a row.
    let mut records = records.into_iter().map(move |mut record| {
        record.cells.resize(width.max(record.cells.len()), String::new());
        record
    });
    Ok(Body::new(header, file.origin.clone()).rows(move || Ok(records.next())))
}

fn header_of(records: &[Record]) -> usize {
    header_position(&records[..records.len().min(SAMPLE_LINES)])
}

/// The sheet that the user named; else the only one with usual column names, or with any cells.
fn chosen_sheet(mut bytes: File, file: &DataFile<'_>) -> Result<Vec<Record>, WorkbookError> {
    check_size(&mut bytes)?;
    let mut workbook = Workbook::new(BufReader::new(bytes)).map_err(unreadable)?;
    let mut sheets = workbook.sheets_metadata().to_vec();
    if let Some(name) = &file.options.sheet {
        if !sheets.iter().any(|sheet| sheet.name == *name) {
            return Err(WorkbookError::NoSuchSheet(quoted(name), listed(workbook.sheet_names())));
        }
        return records(&mut workbook, name, file.options);
    }
    sheets.retain(|it| it.typ == SheetType::WorkSheet && it.visible == SheetVisible::Visible);
    let (mut best, mut best_names, mut best_fit) = (Vec::new(), Vec::new(), 0);
    for sheet in &sheets {
        let records = records(&mut workbook, &sheet.name, file.options)?;
        let Some(header) = records.get(header_of(&records)) else { continue };
        let fit = usual_names(header).min(2);
        if fit > best_fit || best_names.is_empty() {
            (best, best_names, best_fit) = (records, vec![&sheet.name], fit);
        } else if fit == best_fit {
            best_names.push(&sheet.name);
        }
    }
    match best_names[..] {
        [_, _, ..] => return Err(WorkbookError::SeveralSheets(listed(best_names))),
        [name] if sheets.len() > 1 => {
            notice(format!("{}: the rows are read from its sheet {}", file.origin, quoted(name)));
        }
        _ => {}
    }
    Ok(best)
}

/// Unpacks every part, since the sizes that an archive declares may be false.
fn check_size(bytes: &mut File) -> Result<(), WorkbookError> {
    let mut archive = zip::ZipArchive::new(&mut *bytes).map_err(unreadable)?;
    let mut room = MAX_BYTES as u64;
    for at in 0..archive.len() {
        let mut part = archive.by_index(at).map_err(unreadable)?.take(room + 1);
        let size = io::copy(&mut part, &mut io::sink()).map_err(unreadable)?;
        room = room.checked_sub(size).ok_or(WorkbookError::TooLarge)?;
    }
    bytes.rewind().map_err(unreadable)
}

/// The rows that hold anything. Cells are read one by one, because `calamine`'s ranges allocate
/// the whole rectangle around them.
fn records(
    workbook: &mut Workbook,
    sheet: &str,
    options: &Options,
) -> Result<Vec<Record>, WorkbookError> {
    let mut grid = Grid { rows: BTreeMap::new(), room: MAX_BYTES };
    let mut reader = workbook.worksheet_cells_reader(sheet).map_err(unreadable)?;
    while let Some((cell, style)) = reader.next_cell_with_style_id().map_err(unreadable)? {
        let format = reader.styles().get(style).and_then(|style| style.number_format.as_ref());
        let text = text(cell.get_value(), format.map_or("", |format| &format.format_code));
        if !text.trim().is_empty() {
            let keeps_spaces = options.spaces == Spaces::Kept || text.contains('\n');
            grid.put(cell.get_position(), if keeps_spaces { &text } else { text.trim() })?;
        }
    }
    drop(reader);
    // A cell merged down several rows, such as a passage beside its questions, belongs to each.
    for merged in workbook.merge_cells_by_sheet_name(sheet).map_err(unreadable)? {
        let ((top, column), (bottom, _)) = (merged.start, merged.end);
        let text = grid.rows.get(&top).and_then(|row| row.get(column as usize));
        let Some(text) = text.filter(|_| top < bottom).cloned() else { continue };
        let below: Vec<_> = grid.rows.range(top + 1..=bottom).map(|(row, _)| *row).collect();
        for row in below {
            grid.put((row, column), &text)?;
        }
    }
    let mut last = 0;
    let records = grid.rows.into_iter().map(|(row, cells)| {
        let line = u64::from(row) + 1;
        let follows_blank = line > last + 1;
        last = line;
        Record { line, cells, follows_blank }
    });
    Ok(records.collect())
}

struct Grid {
    rows: BTreeMap<u32, Vec<String>>,
    room: usize,
}

impl Grid {
    fn put(&mut self, (row, column): (u32, u32), text: &str) -> Result<(), WorkbookError> {
        let (cells, column) = (self.rows.entry(row).or_default(), column as usize);
        let added = (column + 1).saturating_sub(cells.len());
        let cost = text.len() + added.max(1) * size_of::<String>();
        self.room = self.room.checked_sub(cost).ok_or(WorkbookError::TooLarge)?;
        cells.resize(cells.len() + added, String::new());
        cells[column] = text.replace("\r\n", "\n");
        Ok(())
    }
}

/// `format` is the cell's number format, such as `0.0%`.
fn text(value: &DataRef<'_>, format: &str) -> String {
    match value {
        DataRef::Int(whole) => number(*whole as f64, format),
        DataRef::Float(float) => number(*float, format),
        DataRef::String(text) | DataRef::DateTimeIso(text) | DataRef::DurationIso(text) => {
            text.clone()
        }
        DataRef::SharedString(text) => (*text).to_owned(),
        DataRef::Bool(truth) => truth.to_string().to_uppercase(),
        DataRef::DateTime(time) => date_or_time(time),
        DataRef::Error(error) => error.to_string(),
        DataRef::Empty => String::new(),
    }
}

fn number(value: f64, format: &str) -> String {
    // Excel shows 15 digits, so that 0.1 + 0.2 is 0.3.
    let shown = |value: f64| format!("{value:.14e}").parse().unwrap_or(value);
    if format.ends_with('%') && !format.ends_with("\\%") {
        format!("{}%", shown(value * 100.0))
    } else {
        shown(value).to_string()
    }
}

fn date_or_time(time: &ExcelDateTime) -> String {
    if time.is_duration() || time.as_f64() < 1.0 {
        let seconds = (time.as_f64() * 86_400.0).round() as i64;
        return format!("{:02}:{:02}:{:02}", seconds / 3600, seconds / 60 % 60, seconds % 60);
    }
    match time.to_ymd_hms_milli() {
        (year, month, day, 0, 0, 0, _) => format!("{year}-{month:02}-{day:02}"),
        (year, month, day, hour, minute, second, _) => {
            format!("{year}-{month:02}-{day:02} {hour:02}:{minute:02}:{second:02}")
        }
    }
}

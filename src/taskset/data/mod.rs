//! Rows from files, on this machine or the hub. Every format is read as a stream.

mod arrow;
mod arrow_values;
mod by_column;
mod cells;
mod errors;
mod files;
mod hub;
mod json;
mod table;

use std::fs::File;
use std::io::{self, BufRead, Read, Seek};
use std::num::NonZeroU64;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use encoding_rs::Encoding;
use serde::Deserialize;

pub use files::{Files, is_glob, neighbour};
pub use hub::Hub;

pub use crate::input::compression::decompressed;

use super::source::{Origin, Rows};
use crate::config::{Invalid, Table};
use crate::input::compression::{self, head};
use crate::input::text::{LineEnds, Malformed, Text};
use crate::types::json::MAX_VALUES;
use cells::Spaces;
use errors::{SET_ENCODING, read_failure};

/// A compressed Parquet or Arrow file is unpacked to a temporary one, since its index comes last.
const MAX_UNPACKED_BYTES: u64 = 64 << 30;

/// How to read a file, where the user does not leave it to detection.
#[derive(Debug, Clone, Default)]
pub struct Options {
    format: Option<Format>,
    encoding: Option<&'static Encoding>,
    delimiter: Option<u8>,
    header_line: Option<u64>,
    columns: Option<Vec<String>>,
    spaces: Spaces,
    field: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Format {
    Jsonl,
    Json,
    Csv,
    Tsv,
    Parquet,
    Arrow,
}

impl Options {
    pub fn from_config(data: &Table) -> Result<Self, Invalid> {
        let encoding = |label: String| {
            Encoding::for_label_no_replacement(label.as_bytes()).ok_or_else(|| {
                data.invalid("encoding", "is not an encoding's name, such as `windows-1252`")
            })
        };
        let delimiter = |text: String| match text.as_bytes() {
            b"tab" | b"\\t" => Ok(b'\t'),
            &[byte] if !matches!(byte, b'"' | b'\n' | b'\r') => Ok(byte),
            _ => Err(data.invalid("delimiter", "must be `tab` or one ASCII character")),
        };
        Ok(Self {
            format: data.get("format")?,
            encoding: data.get("encoding")?.map(encoding).transpose()?,
            delimiter: data.get("delimiter")?.map(delimiter).transpose()?,
            header_line: data.get("header_line")?.map(NonZeroU64::get),
            columns: data.get("columns")?,
            spaces: if data.get_or("trim", true)? { Spaces::Trimmed } else { Spaces::Kept },
            field: data.get("field")?,
        })
    }
}

/// A file's name without the extensions of its format and compression.
pub fn stem(path: &Path) -> Option<String> {
    let name = without_compression(path);
    let has_format = Format::by_extension(path).is_some() || extension(name) == "toml";
    let stem = if has_format { name.file_stem() } else { name.file_name() }?;
    Some(stem.to_string_lossy().into_owned())
}

fn without_compression(path: &Path) -> &Path {
    let is_compressed = matches!(extension(path).as_str(), "gz" | "gzip" | "zst" | "zstd");
    path.file_stem().filter(|_| is_compressed).map_or(path, Path::new)
}

fn extension(path: &Path) -> String {
    path.extension().unwrap_or_default().to_string_lossy().to_lowercase()
}

impl Format {
    fn by_extension(path: &Path) -> Option<Self> {
        Some(match extension(without_compression(path)).as_str() {
            "jsonl" | "ndjson" | "jsonlines" => Self::Jsonl,
            "json" => Self::Json,
            "csv" => Self::Csv,
            "tsv" | "tab" => Self::Tsv,
            "parquet" | "pq" => Self::Parquet,
            "arrow" | "arrows" | "feather" | "ipc" => Self::Arrow,
            _ => return None,
        })
    }
}

/// The rows of each file in turn. A file is opened, or fetched, only when its turn comes.
fn chain<'a>(
    files: impl Iterator<Item = Result<DataFile<'a>, Invalid>> + 'a,
    what: String,
) -> Result<Rows<'a>, Invalid> {
    let failed = |error| -> Rows<'a> { Box::new(std::iter::once(Err(error))) };
    let mut rows = files.flat_map(move |file| file.and_then(DataFile::rows).unwrap_or_else(failed));
    let first = rows.next().ok_or_else(|| Invalid::new(format!("{what} has no rows")))??;
    Ok(Box::new(std::iter::once(Ok(first)).chain(rows)))
}

fn too_many_values() -> String {
    format!("the row has over {MAX_VALUES} values; drop its longest lists, or split it")
}

/// Calls `read` until it gives nothing or fails.
fn until_error<'a>(
    mut read: impl FnMut() -> Result<Option<super::source::Row>, Invalid> + 'a,
) -> Rows<'a> {
    let mut has_ended = false;
    Box::new(std::iter::from_fn(move || {
        let row = if has_ended { None } else { read().transpose() };
        has_ended = !matches!(row, Some(Ok(_)));
        row
    }))
}

struct DataFile<'a> {
    path: PathBuf,
    origin: Arc<Origin>,
    options: &'a Options,
}

impl<'a> DataFile<'a> {
    fn rows(self) -> Result<Rows<'a>, Invalid> {
        match self.format()? {
            Format::Parquet => arrow::parquet(self.seekable()?, self.origin),
            Format::Arrow => arrow::ipc(self.seekable()?, self.origin),
            Format::Json => {
                Ok(by_column::transposed(json::rows(&self, Format::Json)?, self.origin))
            }
            Format::Jsonl => json::rows(&self, Format::Jsonl),
            Format::Csv => table::rows(&self, b','),
            Format::Tsv => table::rows(&self, b'\t'),
        }
    }

    fn format(&self) -> Result<Format, Invalid> {
        let head = head(&mut self.bytes()?).map_err(|error| self.unreadable(&error))?;
        let by_content = match head.as_slice() {
            [b'P', b'A', b'R', b'1', ..] => Some(Format::Parquet),
            [b'A', b'R', b'R', b'O', b'W', b'1', ..] | [0xff, 0xff, 0xff, 0xff, ..] => {
                Some(Format::Arrow)
            }
            [b'P', b'K', 3, 4, ..] | [0xd0, 0xcf, 0x11, 0xe0, ..] => {
                let problem = "this is a workbook or a zip archive; save it as CSV, or unpack it";
                return Err(self.origin.invalid(problem));
            }
            pointer if pointer.starts_with(b"version https://git-lfs") => {
                let problem = "this is a Git LFS pointer, not the data; run `git lfs pull`";
                return Err(self.origin.invalid(problem));
            }
            _ => None,
        };
        match self.options.format.or(by_content).or_else(|| Format::by_extension(&self.path)) {
            Some(format) => Ok(format),
            None => {
                let mut text = self.text()?;
                let start = text.fill_buf().map_err(|error| self.unreadable(&error))?;
                let is_json = matches!(start.trim_ascii_start(), [b'{' | b'[', ..]);
                Ok(if is_json { Format::Json } else { Format::Csv })
            }
        }
    }

    fn text(&self) -> Result<Text, Invalid> {
        let text = Text::new(self.bytes()?, self.options.encoding, LineEnds::Unified);
        let mut text = text.map_err(|error| self.unreadable(&error))?;
        let start = text.fill_buf().map_err(|error| self.unreadable(&error))?;
        // UTF-16 with no mark can be valid UTF-8, with a zero byte beside each letter.
        if start.iter().take(4).any(|&byte| byte == 0) {
            return Err(self.not_text());
        }
        Ok(text)
    }

    fn bytes(&self) -> Result<Box<dyn Read>, Invalid> {
        compression::open(&self.path).map_err(|error| self.unreadable(&error))
    }

    fn seekable(&self) -> Result<File, Invalid> {
        let open = || {
            let mut file = File::open(&self.path)?;
            if let Some(bytes) = decompressed(&mut file)? {
                file = tempfile::tempfile()?;
                if io::copy(&mut bytes.take(MAX_UNPACKED_BYTES), &mut file)? == MAX_UNPACKED_BYTES {
                    return Err(io::Error::other("it is too large to unpack; decompress it first"));
                }
                file.rewind()?;
            }
            Ok(file)
        };
        open().map_err(|error| self.unreadable(&error))
    }

    fn unreadable(&self, error: &io::Error) -> Invalid {
        match Malformed::of(error) {
            Some(malformed) => self.origin.line(malformed.line).invalid(read_failure(error)),
            None => Invalid::new(format!("cannot read {}: {error}", self.origin)),
        }
    }

    fn not_text(&self) -> Invalid {
        self.origin.line(1).invalid(format!(
            "this is not text; rollbook reads JSONL, JSON, CSV, TSV, Parquet and Arrow. For UTF-16 \
             with no byte-order mark, set `data.encoding`, as in {SET_ENCODING} utf-16le"
        ))
    }
}

#[cfg(test)]
fn read(name: &str, bytes: &[u8], options: serde_json::Value) -> Result<serde_json::Value, String> {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join(name);
    std::fs::write(&path, bytes).unwrap();
    let options = Options::from_config(&Table::of(options)).unwrap();
    let file = DataFile { path, origin: Origin::new(name, None), options: &options };
    let rows = file.rows().and_then(|rows| rows.map(|row| Ok(row?.columns)).collect());
    rows.map_err(|error| error.to_string())
}

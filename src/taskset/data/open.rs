//! Opens one data file, and finds its format.

use std::fs::File;
use std::io::{self, BufRead, Read, Seek};
use std::path::PathBuf;
use std::sync::Arc;

use super::errors::{SET_ENCODING, read_failure};
use super::options::{Format, Options};
use crate::config::Invalid;
use crate::input::compression::{self, decompressed, head};
use crate::input::text::{LineEnds, Malformed, Text};
use crate::taskset::source::Origin;

/// A compressed Parquet or Arrow file is unpacked to a temporary one, since its index comes last.
const MAX_UNPACKED_BYTES: u64 = 64 << 30;

pub struct DataFile<'a> {
    pub path: PathBuf,
    pub origin: Arc<Origin>,
    pub options: &'a Options,
}

impl DataFile<'_> {
    pub(super) fn format(&self) -> Result<Format, Invalid> {
        let head = head(&mut self.bytes()?).map_err(|error| self.unreadable(&error))?;
        let by_content = match head.as_slice() {
            [b'P', b'A', b'R', b'1', ..] => Some(Format::Parquet),
            [b'A', b'R', b'R', b'O', b'W', b'1', ..] | [0xff, 0xff, 0xff, 0xff, ..] => {
                Some(Format::Arrow)
            }
            [b'P', b'K', 3, 4, ..] => Some(Format::Xlsx),
            [0xd0, 0xcf, 0x11, 0xe0, ..] => {
                let problem =
                    "this workbook is in the old format or has a password; save it as CSV or .xlsx";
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

    pub fn text(&self) -> Result<Text, Invalid> {
        let mut text = Text::new(self.bytes()?, self.options.encoding, LineEnds::Unified);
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

    pub fn seekable(&self) -> Result<File, Invalid> {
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

    pub fn unreadable(&self, error: &io::Error) -> Invalid {
        match Malformed::of(error) {
            Some(malformed) => self.origin.line(malformed.line).invalid(read_failure(error)),
            None => Invalid::new(format!("cannot read {}: {error}", self.origin)),
        }
    }

    pub fn not_text(&self) -> Invalid {
        self.origin.line(1).invalid(format!(
            "this is not text; rollbook reads JSONL, JSON, CSV, TSV, Excel, Parquet and Arrow. For \
             UTF-16 with no byte-order mark, set `data.encoding`, as in {SET_ENCODING} utf-16le or \
             utf-16be"
        ))
    }
}

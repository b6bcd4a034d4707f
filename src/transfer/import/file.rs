//! Opens the files that are imported, and limits the size of a record in them.

use std::io::{self, BufRead, ErrorKind, Read};
use std::path::Path;

use serde::de::DeserializeOwned;

use super::feed::Feed;
use crate::input::compression;
use crate::input::json::Scanner;
use crate::input::text::{BYTE_ORDER_MARK, LineEnds, Malformed, Text};
use crate::transfer::python;

/// The size of one episode's JSON, once decompressed. SQLite takes no row of 1,000 MB.
pub const MAX_RECORD_BYTES: usize = 512 << 20;

const CUT_OFF: &str = "the last line is cut off and was left out; if the file is still being \
                       written, import it again later";

pub fn too_large() -> io::Error {
    io::Error::other(format!("a record is over {} MiB", MAX_RECORD_BYTES >> 20))
}

/// Gives values as they were written, since task keys and episode ids are digests of them.
pub fn json_scanner<R: BufRead>(text: R) -> Scanner<R> {
    Scanner::verbatim(text, MAX_RECORD_BYTES)
}

pub fn read_record(bytes: impl Read) -> io::Result<Vec<u8>> {
    let mut record = Vec::new();
    bytes.take(MAX_RECORD_BYTES as u64 + 1).read_to_end(&mut record)?;
    if record.len() > MAX_RECORD_BYTES { Err(too_large()) } else { Ok(record) }
}

/// A file that is one record.
pub fn read_json<T: DeserializeOwned>(path: &Path) -> io::Result<T> {
    let json = read_record(Text::new(compression::open(path)?, None, LineEnds::Kept))?;
    python::parse(&json).map_err(|error| {
        io::Error::other(format!("line {}: {}", error.line(), python::problem(&error)))
    })
}

/// A line of a file of JSON lines.
pub struct Line<'a> {
    pub json: &'a [u8],
    pub number: u64,
    /// Its place among the lines that are not blank, from 1.
    pub ordinal: u64,
    is_last: bool,
}

impl Line<'_> {
    /// A last line that is cut off is only a warning.
    pub fn reject(&self, error: &serde_json::Error, feed: &mut Feed) {
        let (number, column) = (self.number, error.column());
        if error.is_eof() && self.is_last {
            feed.warn(format_args!(":{number}"), CUT_OFF);
        } else if column > 0 {
            feed.reject(format_args!(":{number}:{column}"), python::problem(error));
        } else {
            feed.reject(format_args!(":{number}"), python::problem(error));
        }
    }
}

/// Gives `take` each line that is not blank, and reports those that are too long or not text.
pub fn each_line(
    path: &Path,
    feed: &mut Feed,
    mut take: impl FnMut(Line<'_>, &mut Feed) -> io::Result<()>,
) -> io::Result<()> {
    let (mut text, mut line, mut ordinal) = (LenientText::open(path)?, Vec::new(), 0);
    for number in 1_u64.. {
        line.clear();
        let length =
            text.by_ref().take(MAX_RECORD_BYTES as u64 + 1).read_until(b'\n', &mut line)?;
        if length > MAX_RECORD_BYTES {
            feed.reject(format_args!(":{number}"), too_large());
            if !line.ends_with(b"\n") {
                text.skip_until(b'\n')?;
            }
            text.take_skipped();
            continue;
        }
        match text.take_skipped() {
            Some(SkippedBytes::Malformed { encoding }) => {
                // The line still counts, so that fixing it changes no later episode's derived id.
                ordinal += 1;
                feed.reject(format_args!(":{number}"), format!("this line is not {encoding}"));
                continue;
            }
            Some(SkippedBytes::CutOff) => {
                feed.warn(format_args!(":{number}"), CUT_OFF);
                break;
            }
            None if length == 0 => break,
            None => {}
        }
        // Files that were joined can each have a mark.
        let json = line.strip_prefix(BYTE_ORDER_MARK).unwrap_or(&line).trim_ascii_end();
        if !json.is_empty() {
            ordinal += 1;
            let is_last = text.fill_buf().map(|rest| rest.trim_ascii().is_empty());
            take(Line { json, number, ordinal, is_last: matches!(is_last, Ok(true)) }, feed)?;
            is_last?;
        }
    }
    Ok(())
}

/// The next value, or the name of the encoding that it is not valid in.
pub fn next_record(scanner: &mut Scanner<LenientText>) -> io::Result<Result<&[u8], &'static str>> {
    // Bytes before the value are no part of it.
    scanner.text_mut().take_skipped();
    scanner.value()?;
    Ok(match scanner.text_mut().take_skipped() {
        Some(SkippedBytes::Malformed { encoding }) => Err(encoding),
        _ => Ok(scanner.scanned()),
    })
}

/// Text that goes on past malformed bytes, so that they spoil only the record that holds them.
pub struct LenientText {
    text: Text,
    skipped: Option<SkippedBytes>,
}

#[derive(Clone, Copy)]
pub enum SkippedBytes {
    Malformed {
        encoding: &'static str,
    },
    /// The file ends in the middle of a character.
    CutOff,
}

impl LenientText {
    /// Line ends are kept, because a lone `\r` is white space in JSON and must not end a record.
    pub fn open(path: &Path) -> io::Result<Self> {
        let text = Text::new(compression::open(path)?, None, LineEnds::Kept);
        Ok(Self { text, skipped: None })
    }

    /// The first bytes that were left out since the last call, if any were.
    pub fn take_skipped(&mut self) -> Option<SkippedBytes> {
        self.skipped.take()
    }
}

impl BufRead for LenientText {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        while let Err(error) = self.text.fill_buf() {
            let Some(malformed) = Malformed::of(&error) else { return Err(error) };
            self.skipped.get_or_insert(match error.kind() {
                ErrorKind::UnexpectedEof => SkippedBytes::CutOff,
                _ => SkippedBytes::Malformed { encoding: malformed.encoding.name() },
            });
        }
        self.text.fill_buf()
    }

    fn consume(&mut self, amount: usize) {
        self.text.consume(amount);
    }
}

impl Read for LenientText {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        let amount = self.fill_buf()?.read(into)?;
        self.consume(amount);
        Ok(amount)
    }
}

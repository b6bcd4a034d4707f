//! Walks the outer levels of a JSON file of any size. It only finds where values end, and leaves
//! judging them to `serde_json`.

use std::fs::File;
use std::io::{self, BufRead, BufReader, ErrorKind};
use std::path::Path;

use encoding_rs_io::DecodeReaderBytesBuilder;

use crate::taskset::data::decompressed;

/// The size of one episode's JSON, once decompressed.
pub const MAX_RECORD_BYTES: usize = 1 << 30;
const BUFFER_BYTES: usize = 256 << 10;

/// A file's text as UTF-8: decompressed, and decoded if it starts with a byte-order mark.
pub fn open_text(path: &Path) -> io::Result<impl BufRead + use<>> {
    let mut file = File::open(path)?;
    let bytes = decompressed(&mut file)?.unwrap_or_else(|| Box::new(file));
    let text = DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(bytes);
    Ok(BufReader::with_capacity(BUFFER_BYTES, text))
}

pub fn too_large() -> io::Error {
    io::Error::other(format!("a record is over {} GiB", MAX_RECORD_BYTES >> 30))
}

/// Its errors are `UnexpectedEof` if the text is cut off.
pub struct Scanner<R> {
    text: R,
    line: u64,
}

impl<R: BufRead> Scanner<R> {
    pub fn new(text: R) -> Self {
        Self { text, line: 1 }
    }

    pub fn line(&self) -> u64 {
        self.line
    }

    /// Consumes `byte` if it comes next, spaces aside.
    pub fn take(&mut self, byte: u8) -> io::Result<bool> {
        let is_next = self.peek()? == byte;
        self.text.consume(usize::from(is_next));
        Ok(is_next)
    }

    pub fn expect(&mut self, byte: u8) -> io::Result<()> {
        if self.take(byte)? { Ok(()) } else { Err(self.unexpected(&format!("`{}`", byte as char))) }
    }

    /// Inside an object: the next key, up to its value; `None` at the object's end.
    pub fn key(&mut self) -> io::Result<Option<String>> {
        if !self.has_more(b'}')? {
            return Ok(None);
        }
        let key = serde_json::from_slice(&self.value()?).map_err(|_| self.unexpected("a key"))?;
        self.expect(b':')?;
        Ok(Some(key))
    }

    /// Inside a list or an object: moves to the next member, or past `close`.
    pub fn has_more(&mut self, close: u8) -> io::Result<bool> {
        self.take(b',')?;
        Ok(!self.take(close)?)
    }

    pub fn value(&mut self) -> io::Result<Vec<u8>> {
        let mut json = Vec::new();
        self.walk(|piece| {
            json.extend_from_slice(piece);
            if json.len() > MAX_RECORD_BYTES { Err(too_large()) } else { Ok(()) }
        })?;
        Ok(json)
    }

    pub fn skip(&mut self) -> io::Result<()> {
        self.walk(|_| Ok(()))
    }

    /// Hands the next value to `visit`, piece by piece.
    fn walk(&mut self, mut visit: impl FnMut(&[u8]) -> io::Result<()>) -> io::Result<()> {
        if matches!(self.peek()?, b',' | b':' | b']' | b'}') {
            return Err(self.unexpected("a value"));
        }
        let (mut depth, mut in_string, mut is_escaped) = (0_u64, false, false);
        loop {
            let buffer = self.text.fill_buf()?;
            if buffer.is_empty() {
                return Err(ErrorKind::UnexpectedEof.into());
            }
            let end = buffer.iter().position(|&byte| {
                match (in_string, byte) {
                    (true, _) if is_escaped => is_escaped = false,
                    (true, b'\\') => is_escaped = true,
                    (_, b'"') => in_string = !in_string,
                    (false, b',' | b':' | b']' | b'}') if depth == 0 => return true,
                    (false, b'[' | b'{') => depth += 1,
                    (false, b']' | b'}') => depth -= 1,
                    (_, b'\n') => self.line += 1,
                    _ => {}
                }
                false
            });
            let length = end.unwrap_or(buffer.len());
            visit(&buffer[..length])?;
            self.text.consume(length);
            if end.is_some() {
                return Ok(());
            }
        }
    }

    fn peek(&mut self) -> io::Result<u8> {
        loop {
            match *self.text.fill_buf()?.first().ok_or(ErrorKind::UnexpectedEof)? {
                b'\n' => self.line += 1,
                b' ' | b'\t' | b'\r' => {}
                byte => return Ok(byte),
            }
            self.text.consume(1);
        }
    }

    fn unexpected(&self, expected: &str) -> io::Error {
        io::Error::other(format!("this is not JSON: expected {expected} on line {}", self.line))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_end_in_the_right_place_whatever_the_buffer() {
        let text = r#"{"a": {"b": ["}\"\\", 1]},
                       "c\"": NaN}"#;
        for capacity in 1..8 {
            let mut scanner = Scanner::new(BufReader::with_capacity(capacity, text.as_bytes()));
            scanner.expect(b'{').unwrap();
            for (key, value) in [("a", r#"{"b": ["}\"\\", 1]}"#), ("c\"", "NaN")] {
                assert_eq!(scanner.key().unwrap().unwrap(), key);
                assert_eq!(scanner.value().unwrap(), value.as_bytes());
            }
            assert_eq!((scanner.key().unwrap(), scanner.line()), (None, 2));
        }
    }
}

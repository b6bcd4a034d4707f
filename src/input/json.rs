//! Walks the outer levels of a JSON text of any size. It only finds where values end, and leaves
//! parsing them to `serde_json`.

use std::io::{self, BufRead, ErrorKind};

use super::text::BYTE_ORDER_MARK;

/// The limits on a row of data, in any format.
pub const MAX_ROW_BYTES: usize = 256 << 20;
pub const MAX_DEPTH: usize = 100;

pub struct Scanner<R> {
    text: R,
    mode: Mode,
    max_bytes: usize,
    line: u64,
    /// The last value scanned.
    json: Vec<u8>,
    is_skipping: bool,
}

#[derive(Debug, thiserror::Error)]
#[error("{problem} on line {line}")]
pub struct ScanError {
    pub line: u64,
    pub problem: Problem,
}

#[derive(Debug, thiserror::Error)]
pub enum Problem {
    #[error(transparent)]
    Read(io::Error),
    /// `found` is the rest of the line. It is not shown, since it could hold a secret.
    #[error("expected {expected}")]
    Unexpected { expected: String, found: String },
    #[error("a key is not valid")]
    BadKey(serde_json::Error),
    #[error("a string is not closed")]
    NewlineInString,
    #[error("a value is nested more than {MAX_DEPTH} deep")]
    TooDeep,
    #[error("a record is over {}", size(*.max_bytes))]
    TooLarge { max_bytes: usize },
    #[error("the text is cut off")]
    CutOff(CutOff),
}

/// Where a text ends too early.
#[derive(Debug)]
pub enum CutOff {
    Before {
        expected: String,
    },
    InString,
    /// [`Scanner::scanned`] has the start of the value.
    InValue,
}

#[derive(Clone, Copy, PartialEq)]
enum Mode {
    Rows,
    Verbatim,
}

impl<R: BufRead> Scanner<R> {
    /// For rows of data. It holds them to [`MAX_ROW_BYTES`] and [`MAX_DEPTH`], and rewrites the
    /// numbers that Python writes and `serde_json` would refuse or round: `NaN` becomes null, and
    /// `Infinity` and whole numbers wider than 64 bits become strings.
    pub fn new(text: R) -> Self {
        Self { mode: Mode::Rows, ..Self::verbatim(text, MAX_ROW_BYTES) }
    }

    /// Gives values byte for byte, and limits only their size. A value that is too deep or has a
    /// line break in a string is left for its parser to refuse, so the values after it can be read.
    pub fn verbatim(text: R, max_bytes: usize) -> Self {
        Self {
            text,
            mode: Mode::Verbatim,
            max_bytes,
            line: 1,
            json: Vec::new(),
            is_skipping: false,
        }
    }

    pub fn line(&self) -> u64 {
        self.line
    }

    pub fn text_mut(&mut self) -> &mut R {
        &mut self.text
    }

    /// The next byte that is neither white space nor the byte-order mark of a file joined on.
    pub fn peek(&mut self) -> Result<Option<u8>, ScanError> {
        loop {
            let buffer = self.buffer()?;
            let len = match *buffer {
                [] => return Ok(None),
                [b'\n', ..] => {
                    self.line += 1;
                    1
                }
                [b' ' | b'\t' | b'\r', ..] => 1,
                _ if buffer.starts_with(BYTE_ORDER_MARK) => BYTE_ORDER_MARK.len(),
                [byte, ..] => return Ok(Some(byte)),
            };
            self.text.consume(len);
        }
    }

    /// Consumes `byte` if it comes next.
    pub fn take(&mut self, byte: u8) -> Result<bool, ScanError> {
        let is_next = self.peek()? == Some(byte);
        if is_next {
            self.text.consume(1);
        }
        Ok(is_next)
    }

    pub fn expect(&mut self, byte: u8) -> Result<(), ScanError> {
        if self.take(byte)? { Ok(()) } else { Err(self.unexpected(&format!("`{}`", byte as char))) }
    }

    /// Inside a list or an object: moves to the next member, or past `close`.
    pub fn has_more(&mut self, close: u8) -> Result<bool, ScanError> {
        self.take(b',')?;
        Ok(!self.take(close)?)
    }

    /// Inside an object: the next key, up to its value; `None` at the object's end.
    pub fn key(&mut self) -> Result<Option<String>, ScanError> {
        if !self.has_more(b'}')? {
            return Ok(None);
        }
        if self.peek()? != Some(b'"') {
            return Err(self.unexpected("a key in double quotes"));
        }
        let key = serde_json::from_slice(self.value()?);
        let key = key.map_err(|error| self.error(Problem::BadKey(error)))?;
        self.expect(b':')?;
        Ok(Some(key))
    }

    /// The text of the next value, which may not be valid JSON.
    pub fn value(&mut self) -> Result<&[u8], ScanError> {
        self.is_skipping = false;
        self.scan()?;
        Ok(&self.json)
    }

    /// Passes over a value of any size.
    pub fn skip(&mut self) -> Result<(), ScanError> {
        self.is_skipping = true;
        self.scan()
    }

    /// As much as the last call of [`Scanner::value`] read, even if it failed.
    pub fn scanned(&self) -> &[u8] {
        &self.json
    }

    /// The error for finding what comes next in place of `expected`.
    pub fn unexpected(&mut self, expected: &str) -> ScanError {
        let expected = expected.to_owned();
        let problem = match self.text.fill_buf() {
            Err(error) => Problem::Read(error),
            Ok([]) => Problem::CutOff(CutOff::Before { expected }),
            Ok(rest) => {
                let line = rest.split(|&byte| byte == b'\n').next().unwrap_or_default();
                Problem::Unexpected { expected, found: String::from_utf8_lossy(line).into_owned() }
            }
        };
        self.error(problem)
    }

    fn scan(&mut self) -> Result<(), ScanError> {
        if matches!(self.peek()?, None | Some(b',' | b':' | b']' | b'}')) {
            return Err(self.unexpected("a value"));
        }
        self.json.clear();
        let (line, mut depth) = (self.line, 0_usize);
        while let Some(&byte) = self.buffer()?.first() {
            match byte {
                b'"' => self.string()?,
                _ if is_in_word(byte) => self.word()?,
                b' ' => _ = self.copy_until(|byte| byte != b' ')?,
                _ => {
                    match byte {
                        b'{' | b'[' => depth += 1,
                        b'}' | b']' => depth -= 1,
                        b'\n' => self.line += 1,
                        _ => {}
                    }
                    self.copy(1)?;
                }
            }
            if depth == 0 {
                return Ok(());
            }
            if depth > MAX_DEPTH && self.mode == Mode::Rows {
                return Err(ScanError { line, problem: Problem::TooDeep });
            }
        }
        Err(ScanError { line, problem: Problem::CutOff(CutOff::InValue) })
    }

    fn string(&mut self) -> Result<(), ScanError> {
        self.copy(1)?;
        loop {
            match self.copy_until(|byte| matches!(byte, b'"' | b'\\' | b'\n'))? {
                None => return Err(self.error(Problem::CutOff(CutOff::InString))),
                Some(b'"') => return self.copy(1),
                Some(b'\\') => {
                    self.copy(1)?;
                    self.copy(1)?;
                }
                Some(_) if self.mode == Mode::Rows => {
                    return Err(self.error(Problem::NewlineInString));
                }
                Some(_) => {
                    self.line += 1;
                    self.copy(1)?;
                }
            }
        }
    }

    /// A number, or a word such as `true` or `NaN`.
    fn word(&mut self) -> Result<(), ScanError> {
        let start = self.json.len();
        self.copy_until(|byte| !is_in_word(byte))?;
        if self.mode == Mode::Rows
            && let Some(replacement) = rewritten(&self.json[start..])
        {
            self.json.splice(start.., replacement.into_bytes());
        }
        Ok(())
    }

    /// Copies up to the first byte that `stops`, and returns it; `None` at the end of the text.
    fn copy_until(&mut self, stops: impl Fn(u8) -> bool) -> Result<Option<u8>, ScanError> {
        loop {
            let buffer = self.buffer()?;
            let len = buffer.iter().position(|&byte| stops(byte)).unwrap_or(buffer.len());
            let stop = buffer.get(len).copied();
            self.copy(len)?;
            if stop.is_some() || len == 0 {
                return Ok(stop);
            }
        }
    }

    /// Consumes up to `len` bytes, and keeps them unless the value is being skipped.
    fn copy(&mut self, len: usize) -> Result<(), ScanError> {
        let line = self.line;
        let buffer = self.text.fill_buf().map_err(|error| ScanError::read(line, error))?;
        let len = len.min(buffer.len());
        if !self.is_skipping {
            self.json.extend_from_slice(&buffer[..len]);
        }
        self.text.consume(len);
        if self.json.len() > self.max_bytes {
            return Err(self.error(Problem::TooLarge { max_bytes: self.max_bytes }));
        }
        Ok(())
    }

    fn buffer(&mut self) -> Result<&[u8], ScanError> {
        let line = self.line;
        self.text.fill_buf().map_err(|error| ScanError::read(line, error))
    }

    fn error(&self, problem: Problem) -> ScanError {
        ScanError { line: self.line, problem }
    }
}

impl ScanError {
    fn read(line: u64, error: io::Error) -> Self {
        Self { line, problem: Problem::Read(error) }
    }
}

/// The kind is `UnexpectedEof` if the text is cut off.
impl From<ScanError> for io::Error {
    fn from(error: ScanError) -> Self {
        match error.problem {
            Problem::Read(error) => error,
            Problem::CutOff(_) => Self::new(ErrorKind::UnexpectedEof, error),
            Problem::TooLarge { .. } => Self::other(error.problem),
            _ => Self::other(format!("this is not JSON: {error}")),
        }
    }
}

fn is_in_word(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'-' | b'+' | b'.')
}

/// See [`Scanner::new`].
fn rewritten(word: &[u8]) -> Option<String> {
    let word = str::from_utf8(word).ok()?;
    let is_whole = word.trim_start_matches('-').bytes().all(|byte| byte.is_ascii_digit());
    let is_wide = word.len() > 18 && word.parse::<i64>().is_err() && word.parse::<u64>().is_err();
    match word {
        "NaN" => Some("null".to_owned()),
        "Infinity" | "-Infinity" => Some(format!("\"{word}\"")),
        _ if is_whole && is_wide => Some(format!("\"{word}\"")),
        _ => None,
    }
}

fn size(bytes: usize) -> String {
    if bytes >= 1 << 30 { format!("{} GiB", bytes >> 30) } else { format!("{} MiB", bytes >> 20) }
}

#[cfg(test)]
mod tests {
    use std::io::BufReader;

    use super::*;

    const OBJECT: &str = "{\"a\": {\"b\": [\"}\\\"\\\\\", 1]},\r\n \"c\\\"\": NaN}";

    fn members(mut scanner: Scanner<impl BufRead>) -> io::Result<Vec<String>> {
        let mut members = Vec::new();
        scanner.expect(b'{')?;
        while let Some(key) = scanner.key()? {
            let line = scanner.line();
            members.push(format!("{line} {key} {}", str::from_utf8(scanner.value()?).unwrap()));
        }
        Ok(members)
    }

    #[test]
    fn values_end_in_the_right_place_whatever_the_buffer() {
        for capacity in 1..8 {
            let text = || BufReader::with_capacity(capacity, OBJECT.as_bytes());
            let first = r#"1 a {"b": ["}\"\\", 1]}"#;
            assert_eq!(members(Scanner::verbatim(text(), 99)).unwrap(), [first, "2 c\" NaN"]);
            assert_eq!(members(Scanner::new(text())).unwrap(), [first, "2 c\" null"]);
        }
    }

    #[test]
    fn a_text_that_ends_anywhere_early_is_cut_off() {
        for len in 0..OBJECT.len() {
            let error = members(Scanner::verbatim(&OBJECT.as_bytes()[..len], 99)).unwrap_err();
            assert_eq!(error.kind(), ErrorKind::UnexpectedEof, "{len}: {error}");
        }
    }

    #[test]
    fn a_verbatim_scanner_limits_only_the_size_of_what_it_keeps() {
        let deep = format!("{}\"a\nb\"{}", "[".repeat(200), "]".repeat(200));
        let text = format!("{deep} 7 {deep}");
        let mut scanner = Scanner::verbatim(text.as_bytes(), 99);
        scanner.skip().unwrap();
        assert_eq!((scanner.line(), scanner.value().unwrap()), (2, &b"7"[..]));
        assert!(matches!(scanner.value().unwrap_err().problem, Problem::TooLarge { .. }));
    }
}

//! JSON rows: one after another, in a list, or in a list under one key of an object.
//!
//! The scanner only finds where each row ends, so that a file of any size is streamed. `serde_json`
//! parses the rows.

use std::io::BufRead;
use std::sync::Arc;

use serde_json::Value;

use super::text::Text;
use super::{DataFile, Format, MAX_DEPTH, MAX_ROW_BYTES, too_many_values, until_error};
use crate::config::Invalid;
use crate::taskset::columns::{self, listed, quoted};
use crate::taskset::source::{Origin, Row, Rows, notice};
use crate::types::json::{MAX_VALUES, has_more_values};

pub fn rows<'a>(file: &DataFile<'_>, format: Format) -> Result<Rows<'a>, Invalid> {
    let field = match &file.options.field {
        None if format == Format::Json => wrapping_key(file)?,
        field => field.clone(),
    };
    let mut scanner = Scanner::new(file)?;
    if let Some(field) = &field {
        scanner.descend(field)?;
    }
    let (is_wrapped, mut in_list) = (field.is_some(), false);
    Ok(until_error(move || {
        loop {
            match (scanner.peek()?, in_list) {
                (Some(b'{'), _) => return scanner.row().map(Some),
                (Some(b']'), true) if is_wrapped => return Ok(None),
                (Some(b'['), false) | (Some(b']'), true) => in_list = !in_list,
                (Some(b','), _) => {}
                (None, false) => return Ok(None),
                (None, true) => {
                    return Err(scanner.invalid("the file ends inside a list; is it cut off?"));
                }
                (Some(_), _) => return Err(scanner.unexpected("a row, as a JSON object")),
            }
            scanner.text.consume(1);
        }
    }))
}

/// If the file is one object, the key of the one list of rows in it.
fn wrapping_key(file: &DataFile<'_>) -> Result<Option<String>, Invalid> {
    let mut scanner = Scanner::new(file)?;
    if !scanner.take(b'{')? {
        return Ok(None);
    }
    let mut lists = Vec::new();
    while let Some(key) = scanner.key()? {
        if scanner.take(b'[')? {
            let is_part_of_a_row = ["messages", "prompt", "input", "conversations"]
                .contains(&key.as_str())
                || columns::is_one_of(&key, &[columns::CHOICES]);
            if scanner.peek()? == Some(b'{') && !is_part_of_a_row {
                lists.push(key);
            }
            scanner.skip_items()?;
        } else {
            scanner.value()?;
        }
    }
    match &lists[..] {
        _ if scanner.peek()?.is_some() => Ok(None),
        [] => Ok(None),
        [key] => {
            notice(format!("{}: the rows are read from its list {}", file.origin, quoted(key)));
            Ok(lists.pop())
        }
        keys => Err(file.origin.invalid(format!(
            "rows could be under any of {}; choose with --env.taskset.data.field",
            listed(keys)
        ))),
    }
}

struct Scanner {
    text: Text,
    origin: Arc<Origin>,
    line: u64,
    /// The last value scanned.
    json: Vec<u8>,
}

impl Scanner {
    fn new(file: &DataFile<'_>) -> Result<Self, Invalid> {
        Ok(Self { text: file.text()?, origin: file.origin.clone(), line: 1, json: Vec::new() })
    }

    fn row(&mut self) -> Result<Row, Invalid> {
        let line = self.line;
        self.value()?;
        Ok(Row { columns: self.parse(line)?, place: self.origin.line(line) })
    }

    /// Moves to the list at a dotted path of keys.
    fn descend(&mut self, field: &str) -> Result<(), Invalid> {
        let mut rest = Some(field);
        while let Some(path) = rest {
            let mut keys = Vec::new();
            let is_object = self.take(b'{')?;
            rest = loop {
                let Some(key) = (if is_object { self.key()? } else { None }) else {
                    let (path, keys) = (quoted(path), listed(keys));
                    return Err(
                        self.invalid(format!("`data.field` names {path}; the keys are {keys}"))
                    );
                };
                match path.strip_prefix(&key) {
                    Some("") => break None,
                    Some(deeper) if deeper.starts_with('.') => break Some(&deeper[1..]),
                    _ => keys.push(key),
                }
                self.skip_member()?;
            };
        }
        if self.peek()? == Some(b'[') { Ok(()) } else { Err(self.unexpected("a list of rows")) }
    }

    /// Passes over a value. A list goes item by item, since it may be larger than any row.
    fn skip_member(&mut self) -> Result<(), Invalid> {
        if !self.take(b'[')? {
            return self.value();
        }
        self.skip_items()
    }

    fn skip_items(&mut self) -> Result<(), Invalid> {
        while !self.take(b']')? {
            self.value()?;
            self.take(b',')?;
        }
        Ok(())
    }

    /// The next key of an object, up to its value; `None` at the object's end.
    fn key(&mut self) -> Result<Option<String>, Invalid> {
        self.take(b',')?;
        if self.take(b'}')? {
            return Ok(None);
        } else if self.peek()? != Some(b'"') {
            return Err(self.unexpected("a key in double quotes"));
        }
        self.value()?;
        let key = self.parse(self.line)?;
        if self.take(b':')? { Ok(Some(key)) } else { Err(self.unexpected("`:`")) }
    }

    /// Copies the next value into `json`. If the file ends first, parsing it says what is missing.
    fn value(&mut self) -> Result<(), Invalid> {
        if matches!(self.peek()?, None | Some(b',' | b':' | b']' | b'}')) {
            return Err(self.unexpected("a value"));
        }
        self.json.clear();
        let (line, mut depth) = (self.line, 0_usize);
        while let Some(&byte) = self.buffer()?.first() {
            match byte {
                b'"' => self.string()?,
                _ if is_in_word(byte) => self.word()?,
                _ => {
                    depth += usize::from(matches!(byte, b'{' | b'['));
                    depth -= usize::from(matches!(byte, b'}' | b']'));
                    self.line += u64::from(byte == b'\n');
                    self.copy(1)?;
                }
            }
            if depth == 0 {
                return Ok(());
            } else if depth > MAX_DEPTH {
                let problem =
                    format!("the row is nested more than {MAX_DEPTH} deep, or not closed");
                return Err(self.origin.line(line).invalid(problem));
            }
        }
        self.parse::<Value>(line).map(drop)
    }

    fn string(&mut self) -> Result<(), Invalid> {
        self.copy(1)?;
        loop {
            match self.copy_until(|byte| matches!(byte, b'"' | b'\\' | b'\n'))? {
                Some(b'"') => return self.copy(1),
                Some(b'\\') => self.copy(1).and_then(|()| self.copy(1))?,
                _ => {
                    return Err(
                        self.invalid("a string is not closed on its line; is the line cut off?")
                    );
                }
            }
        }
    }

    /// Python writes `NaN` for a missing number, and whole numbers of any width, which a float
    /// would round. The first becomes null and the second text.
    fn word(&mut self) -> Result<(), Invalid> {
        let start = self.json.len();
        self.copy_until(|byte| !is_in_word(byte))?;
        let word = String::from_utf8_lossy(&self.json[start..]);
        let is_whole = word.trim_start_matches('-').bytes().all(|byte| byte.is_ascii_digit());
        let is_wide =
            word.len() > 18 && word.parse::<i64>().is_err() && word.parse::<u64>().is_err();
        let replacement = match word.as_ref() {
            "NaN" => "null".to_owned(),
            "Infinity" | "-Infinity" => format!("\"{word}\""),
            _ if is_whole && is_wide => format!("\"{word}\""),
            _ => return Ok(()),
        };
        self.json.splice(start.., replacement.into_bytes());
        Ok(())
    }

    /// Copies up to the first byte that `stops`, and returns it.
    fn copy_until(&mut self, stops: impl Fn(u8) -> bool) -> Result<Option<u8>, Invalid> {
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

    fn copy(&mut self, len: usize) -> Result<(), Invalid> {
        let buffer =
            self.text.fill_buf().map_err(|error| self.origin.line(self.line).invalid(error))?;
        let len = len.min(buffer.len());
        self.json.extend_from_slice(&buffer[..len]);
        self.text.consume(len);
        if self.json.len() > MAX_ROW_BYTES {
            return Err(
                self.invalid(format!("a row is over {} MiB, or not closed", MAX_ROW_BYTES >> 20))
            );
        }
        Ok(())
    }

    /// Parses `json`, which started on `line`.
    fn parse<T: serde::de::DeserializeOwned>(&self, line: u64) -> Result<T, Invalid> {
        if has_more_values(&self.json, MAX_VALUES) {
            return Err(self.origin.line(line).invalid(too_many_values()));
        }
        serde_json::from_slice(&self.json).map_err(|error| {
            let message = error.to_string();
            let problem =
                message.rsplit_once(" at line ").map_or(&*message, |(problem, _)| problem);
            let at = match error.line() as u64 {
                _ if error.is_eof() => "is the file cut off?".to_owned(),
                0 | 1 => format!("see its character {}", error.column()),
                within => format!("see line {}", line + within - 1),
            };
            self.origin.line(line).invalid(format!("this row is not valid JSON: {problem}; {at}"))
        })
    }

    /// The next byte that is neither a space nor the byte-order mark of a file joined on.
    fn peek(&mut self) -> Result<Option<u8>, Invalid> {
        loop {
            let len = match *self.buffer()? {
                [b'\n', ..] => {
                    self.line += 1;
                    1
                }
                [b' ' | b'\t', ..] => 1,
                [0xef, 0xbb, 0xbf, ..] => 3,
                [byte, ..] => return Ok(Some(byte)),
                [] => return Ok(None),
            };
            self.text.consume(len);
        }
    }

    fn take(&mut self, byte: u8) -> Result<bool, Invalid> {
        let is_next = self.peek()? == Some(byte);
        self.text.consume(usize::from(is_next));
        Ok(is_next)
    }

    fn buffer(&mut self) -> Result<&[u8], Invalid> {
        self.text.fill_buf().map_err(|error| self.origin.line(self.line).invalid(error))
    }

    fn unexpected(&mut self, expected: &str) -> Invalid {
        let rest = self.buffer().unwrap_or_default().split(|&byte| byte == b'\n').next();
        let found = match String::from_utf8_lossy(rest.unwrap_or_default()) {
            rest if rest.is_empty() => "the end of the file".to_owned(),
            rest if rest.starts_with("```") => "a Markdown code fence; remove it".to_owned(),
            rest if rest.starts_with(['/', '#']) => {
                "a comment, which JSON does not allow".to_owned()
            }
            rest => quoted(&rest),
        };
        self.invalid(format!("expected {expected}, found {found}"))
    }

    fn invalid(&self, problem: impl std::fmt::Display) -> Invalid {
        self.origin.line(self.line).invalid(problem)
    }
}

fn is_in_word(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'-' | b'+' | b'.')
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;

    fn read(text: &str) -> Result<Value, String> {
        super::super::read("a.json", text.as_bytes(), json!({}))
    }

    #[test]
    fn every_layout_gives_the_same_rows() {
        let (a, b) = (r#"{"q": "}\"\\", "t": [{"x": 1}]}"#, "{\"q\":\n\"\u{85}\u{2028}\"}");
        let expected = json!([{"q": "}\"\\", "t": [{"x": 1}]}, {"q": "\u{85}\u{2028}"}]);
        for text in [
            format!("{a}\r\n\r\n\u{feff}{b}"),
            format!("[{a},\n{b},\n]\n"),
            format!(r#"{{"v": 1, "tags": ["x"], "data": [{a}, {b}], "meta": {{}}}}"#),
        ] {
            assert_eq!(read(&text), Ok(expected.clone()), "{text}");
        }
    }

    #[test]
    fn one_conversation_is_a_row_and_two_lists_need_a_choice() {
        let row = json!({"messages": [{"role": "user", "content": "hi"}]});
        assert_eq!(read(&row.to_string()), Ok(json!([row])));
        let splits = r#"{"train": [{"n": 1}], "test": [{"n": 2}], "x": {"y": [{"n": 3}]}}"#;
        assert!(read(splits).unwrap_err().contains("any of `train`, `test`"));
        for (field, n) in [("test", 2), ("x.y", 3)] {
            let rows = super::super::read("a.json", splits.as_bytes(), json!({"field": field}));
            assert_eq!(rows, Ok(json!([{"n": n}])));
        }
    }

    #[test]
    fn pythons_numbers_lose_nothing() {
        let rows =
            read(r#"{"a": NaN, "b": 123456789012345678901234567890, "c": "NaN", "d": -1e3}"#);
        let row = json!({"a": null, "b": "123456789012345678901234567890", "c": "NaN", "d": -1e3});
        assert_eq!(rows, Ok(json!([row])));
    }

    #[test]
    fn faults_are_placed_on_their_line() {
        for (text, expected) in [
            ("{}\n{\"a\": 1\n{}\n", "a.json:2: this row is not valid JSON: expected `,` or `}`"),
            ("{}\n\n{\"a\": \"b\n", "a.json:3: a string is not closed"),
            ("[{},\n{}", "a.json:2: the file ends inside a list"),
            ("{}\n\"text\"", "a.json:2: expected a row, as a JSON object, found `\"text\"`"),
            (&format!("[{{\"a\":{}", "[".repeat(9999)), "a.json:1: the row is nested more than"),
        ] {
            let error = read(text).unwrap_err();
            assert!(error.starts_with(expected), "{error}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: prop::test_runner::RngSeed::Fixed(1),
            ..ProptestConfig::default()
        })]

        #[test]
        fn no_text_causes_a_panic(text in r#"(\{"a":|[\[\]{}",:\\1é\n]){0,12}"#) {
            prop_assert!(read(&text).err().is_none_or(|error| error.starts_with("a.json:")));
        }
    }
}

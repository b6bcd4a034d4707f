//! JSON rows: one after another, in a list, or in a list under one key of an object.

use std::sync::Arc;

use serde::de::DeserializeOwned;
use serde_json::Value;

use super::errors::{read_failure, too_many_values};
use super::open::DataFile;
use super::options::Format;
use crate::config::Invalid;
use crate::input::json::{CutOff, MAX_DEPTH, Problem, ScanError, Scanner};
use crate::input::text::Text;
use crate::taskset::columns::{self, listed, quoted};
use crate::taskset::source::{Origin, Row, Rows, notice, until_error};
use crate::types::json::{MAX_VALUES, has_more_values};

pub(super) fn rows<'a>(file: &DataFile<'_>, format: Format) -> Result<Rows<'a>, Invalid> {
    let field = match &file.options.field {
        None if format == Format::Json => wrapping_key(file)?,
        field => field.clone(),
    };
    let mut reader = RowReader::new(file)?;
    if let Some(field) = &field {
        reader.descend(field)?;
    }
    let (is_wrapped, mut in_list) = (field.is_some(), false);
    Ok(until_error(move || {
        loop {
            let Some(byte) = reader.scan(Scanner::peek)? else {
                if in_list {
                    return Err(reader.invalid("the file ends inside a list; is it cut off?"));
                }
                return Ok(None);
            };
            match byte {
                b'{' => return reader.row().map(Some),
                b']' if in_list && is_wrapped => return Ok(None),
                b']' if in_list => in_list = false,
                b'[' if !in_list => in_list = true,
                b',' => {}
                _ => return Err(reader.unexpected("a row, as a JSON object")),
            }
            reader.take(byte)?;
        }
    }))
}

/// If the file is one object, the key of the one list of rows in it.
fn wrapping_key(file: &DataFile<'_>) -> Result<Option<String>, Invalid> {
    let mut reader = RowReader::new(file)?;
    if !reader.take(b'{')? {
        return Ok(None);
    }
    let (mut lists, mut has_prompt) = (Vec::new(), false);
    while let Some(key) = reader.scan(Scanner::key)? {
        if reader.take(b'[')? {
            let is_part_of_a_row = ["messages", "prompt", "input", "conversations"]
                .contains(&key.as_str())
                || columns::is_one_of(&key, &[columns::CHOICES]);
            if reader.scan(Scanner::peek)? == Some(b'{') && !is_part_of_a_row {
                lists.push(key);
            }
            reader.skip_items()?;
        } else {
            has_prompt |= columns::is_one_of(&key, &[columns::PROMPT]);
            reader.read_value()?;
        }
    }
    if has_prompt {
        lists.retain(|key| !columns::is_one_of(key, &[columns::ANSWER]));
    }
    let has_more_objects = reader.scan(Scanner::peek)?.is_some();
    if has_more_objects {
        return Ok(None);
    }
    match &lists[..] {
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

/// A [`Scanner`] whose errors name the file and speak of rows.
struct RowReader {
    scanner: Scanner<Text>,
    origin: Arc<Origin>,
}

impl RowReader {
    fn new(file: &DataFile<'_>) -> Result<Self, Invalid> {
        Ok(Self { scanner: Scanner::new(file.text()?), origin: file.origin.clone() })
    }

    fn row(&mut self) -> Result<Row, Invalid> {
        let line = self.scanner.line();
        self.read_value()?;
        Ok(Row { columns: self.parse(line)?, location: self.origin.line(line) })
    }

    /// Moves to the list at a dotted path of keys.
    fn descend(&mut self, field: &str) -> Result<(), Invalid> {
        let mut rest = Some(field);
        while let Some(path) = rest {
            rest = self.enter_member(path)?;
        }
        if self.scan(Scanner::peek)? != Some(b'[') {
            return Err(self.unexpected("a list of rows"));
        }
        Ok(())
    }

    /// Moves to the value of the key that `path` starts with, and gives the rest of the path.
    /// A key may itself hold dots.
    fn enter_member<'p>(&mut self, path: &'p str) -> Result<Option<&'p str>, Invalid> {
        let mut keys = Vec::new();
        if self.take(b'{')? {
            while let Some(key) = self.scan(Scanner::key)? {
                match path.strip_prefix(&key) {
                    Some("") => return Ok(None),
                    Some(deeper) if deeper.starts_with('.') => return Ok(Some(&deeper[1..])),
                    _ => keys.push(key),
                }
                if self.take(b'[')? {
                    self.skip_items()?;
                } else {
                    self.read_value()?;
                }
            }
        }
        let (path, keys) = (quoted(path), listed(keys));
        Err(self.invalid(format!("`data.field` names {path}; the keys are {keys}")))
    }

    /// Passes over the rest of a list item by item, since it may be larger than any row.
    fn skip_items(&mut self) -> Result<(), Invalid> {
        while !self.take(b']')? {
            self.read_value()?;
            self.take(b',')?;
        }
        Ok(())
    }

    fn read_value(&mut self) -> Result<(), Invalid> {
        self.scan(|scanner| scanner.value().map(drop))
    }

    fn take(&mut self, byte: u8) -> Result<bool, Invalid> {
        self.scan(|scanner| scanner.take(byte))
    }

    fn scan<T>(
        &mut self,
        step: impl FnOnce(&mut Scanner<Text>) -> Result<T, ScanError>,
    ) -> Result<T, Invalid> {
        step(&mut self.scanner).map_err(|error| self.explain(error))
    }

    /// Parses the value last read, which started on `line`.
    fn parse<T: DeserializeOwned>(&self, line: u64) -> Result<T, Invalid> {
        let json = self.scanner.scanned();
        if has_more_values(json, MAX_VALUES) {
            return Err(self.origin.line(line).invalid(too_many_values()));
        }
        serde_json::from_slice(json)
            .map_err(|error| self.origin.line(line).invalid(syntax_error(&error, line)))
    }

    fn explain(&self, ScanError { line, problem }: ScanError) -> Invalid {
        let message = match problem {
            Problem::Read(error) => read_failure(&error),
            Problem::Unexpected { expected, found } => {
                format!("expected {expected}, found {}", describe(&found))
            }
            Problem::CutOff(CutOff::Before { expected }) => {
                format!("expected {expected}, found the end of the file")
            }
            Problem::NewlineInString | Problem::CutOff(CutOff::InString) => {
                "a string is not closed on its line; is the line cut off?".to_owned()
            }
            // The parser can say which bracket is missing, and where.
            Problem::CutOff(CutOff::InValue) => match self.parse::<Value>(line) {
                Err(invalid) => return invalid,
                Ok(_) => problem.to_string(),
            },
            Problem::BadKey(error) => syntax_error(&error, line),
            Problem::TooDeep => {
                format!("the row is nested more than {MAX_DEPTH} deep, or not closed")
            }
            Problem::TooLarge { max_bytes } => {
                format!("a row is over {} MiB, or not closed", max_bytes >> 20)
            }
        };
        self.origin.line(line).invalid(message)
    }

    fn unexpected(&mut self, expected: &str) -> Invalid {
        let error = self.scanner.unexpected(expected);
        self.explain(error)
    }

    fn invalid(&self, problem: impl std::fmt::Display) -> Invalid {
        self.origin.line(self.scanner.line()).invalid(problem)
    }
}

/// `line` is where the row starts in the file.
fn syntax_error(error: &serde_json::Error, line: u64) -> String {
    let message = error.to_string();
    let problem = message.rsplit_once(" at line ").map_or(&*message, |(problem, _)| problem);
    let hint = if error.is_eof() {
        "is the file cut off?".to_owned()
    } else if error.line() <= 1 {
        format!("see its character {}", error.column())
    } else {
        format!("see line {}", line + error.line() as u64 - 1)
    };
    format!("this row is not valid JSON: {problem}; {hint}")
}

/// Names text that is not JSON.
fn describe(found: &str) -> String {
    if found.starts_with("```") {
        "a Markdown code fence; remove it".to_owned()
    } else if found.starts_with(['/', '#']) {
        "a comment, which JSON does not allow".to_owned()
    } else {
        quoted(found)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;
    use crate::taskset::data::read::saved;

    fn read(text: &str) -> Result<Value, Invalid> {
        saved("a.json", text, json!({}))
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
            assert_eq!(read(&text).unwrap(), expected.clone(), "{text}");
        }
    }

    #[test]
    fn one_conversation_is_a_row_and_two_lists_need_a_choice() {
        let row = json!({"messages": [{"role": "user", "content": "hi"}]});
        assert_eq!(read(&row.to_string()).unwrap(), json!([row]));
        let splits = r#"{"train": [{"n": 1}], "test": [{"n": 2}], "x": {"y": [{"n": 3}]}}"#;
        assert!(read(splits).unwrap_err().to_string().contains("any of `train`, `test`"));
        for (field, n) in [("test", 2), ("x.y", 3)] {
            let rows = saved("a.json", splits, json!({"field": field}));
            assert_eq!(rows.unwrap(), json!([{"n": n}]));
        }
    }

    #[test]
    fn pythons_numbers_lose_nothing() {
        let rows =
            read(r#"{"a": NaN, "b": 123456789012345678901234567890, "c": "NaN", "d": -1e3}"#);
        let row = json!({"a": null, "b": "123456789012345678901234567890", "c": "NaN", "d": -1e3});
        assert_eq!(rows.unwrap(), json!([row]));
    }

    #[test]
    fn errors_name_their_line() {
        for (text, expected) in [
            ("{}\n{\"a\": 1\n{}\n", "a.json:2: this row is not valid JSON: expected `,` or `}`"),
            ("{}\n\n{\"a\": \"b\n", "a.json:3: a string is not closed"),
            ("[{},\n{}", "a.json:2: the file ends inside a list"),
            ("{}\n\"text\"", "a.json:2: expected a row, as a JSON object, found `\"text\"`"),
            (&format!("[{{\"a\":{}", "[".repeat(9999)), "a.json:1: the row is nested more than"),
        ] {
            let error = read(text).unwrap_err().to_string();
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
            prop_assert!(read(&text).err().is_none_or(|error| error.to_string().starts_with("a.json:")));
        }
    }
}

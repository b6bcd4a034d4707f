//! Lists and tables that were saved as text: by `json.dumps`, or as Python and NumPy print them,
//! which is how pandas writes them to a CSV file.

use std::borrow::Cow;

use serde_json::Value;

use super::columns::fold;
use crate::input::json::MAX_DEPTH;
use crate::types::Object;
use crate::types::json::MAX_VALUES;

/// `row`, with each of `columns` parsed where it holds a literal.
pub fn parse_columns<'a>(row: &'a Object, columns: &[String]) -> Cow<'a, Object> {
    let mut parsed = Cow::Borrowed(row);
    for column in columns {
        if let Some((name, Value::String(text))) = row.iter().find(|it| fold(it.0) == fold(column))
            && let Some(value) = parse(text)
        {
            parsed.to_mut().insert(name.clone(), value);
        }
    }
    parsed
}

/// The list or table that is the whole of `text`.
pub fn parse(text: &str) -> Option<Value> {
    let text = text.trim();
    if !text.starts_with(['[', '{']) {
        return None;
    }
    let mut parser = Parser { rest: text, values_left: MAX_VALUES };
    let value = parser.value(0)?;
    parser.rest.is_empty().then_some(value)
}

struct Parser<'a> {
    rest: &'a str,
    values_left: usize,
}

impl Parser<'_> {
    fn value(&mut self, depth: usize) -> Option<Value> {
        self.values_left = self.values_left.checked_sub(1)?;
        if depth > MAX_DEPTH {
            None
        } else if self.take("[") {
            let mut items = Vec::new();
            while !self.take("]") {
                items.push(self.value(depth + 1)?);
                // NumPy writes no commas.
                self.take(",");
            }
            Some(items.into())
        } else if self.take("{") {
            let mut members = Object::new();
            while !self.take("}") {
                let key = super::prompt::text(&self.value(depth + 1)?);
                self.take(":").then_some(())?;
                members.insert(key, self.value(depth + 1)?);
                self.take(",");
            }
            Some(members.into())
        } else if self.take("array(") {
            let items = self.value(depth + 1)?;
            // What is left of the call is its `dtype`.
            self.rest = self.rest.split_once(')')?.1;
            Some(items)
        } else if self.rest.starts_with(['\'', '"']) {
            self.string().map(Value::from)
        } else {
            self.word()
        }
    }

    fn string(&mut self) -> Option<String> {
        let mut chars = self.rest.chars();
        let quote = chars.next()?;
        // JSON writes a character beyond 16 bits as two escapes.
        let mut units = Vec::new();
        loop {
            let code = match chars.next()? {
                end if end == quote => break,
                '\\' => match chars.next()? {
                    'n' => 0x0a,
                    'r' => 0x0d,
                    't' => 0x09,
                    'x' => hex(&mut chars, 2)?,
                    'u' => hex(&mut chars, 4)?,
                    'U' => hex(&mut chars, 8)?,
                    same @ ('\\' | '\'' | '"' | '/') => same.into(),
                    // LaTeX typed by hand, such as `\sqrt`.
                    other => {
                        units.push(u16::from(b'\\'));
                        other.into()
                    }
                },
                plain => plain.into(),
            };
            match char::from_u32(code) {
                Some(whole) => units.extend_from_slice(whole.encode_utf16(&mut [0; 2])),
                None => units.push(u16::try_from(code).ok()?),
            }
        }
        self.rest = chars.as_str();
        String::from_utf16(&units).ok()
    }

    fn word(&mut self) -> Option<Value> {
        let end = self.rest.find(|c: char| c.is_whitespace() || ",:]}".contains(c))?;
        let (word, rest) = self.rest.split_at(end);
        self.rest = rest;
        match word {
            "None" | "null" | "nan" => Some(Value::Null),
            "True" | "true" => Some(true.into()),
            "False" | "false" => Some(false.into()),
            // NumPy writes 2.0 as `2.`.
            _ => word.strip_suffix('.').unwrap_or(word).parse().ok().map(Value::Number),
        }
    }

    /// Passes over spaces, and then over `token` if it comes next.
    fn take(&mut self, token: &str) -> bool {
        self.rest = self.rest.trim_start();
        let after = self.rest.strip_prefix(token);
        self.rest = after.unwrap_or(self.rest);
        after.is_some()
    }
}

fn hex(chars: &mut std::str::Chars<'_>, digits: usize) -> Option<u32> {
    u32::from_str_radix(&chars.take(digits).collect::<String>(), 16).ok()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn reads_what_python_numpy_and_json_write() {
        for (text, expected) in [
            (r#"['a, b', "it's", 'x\\y\n']"#, json!(["a, b", "it's", "x\\y\n"])),
            ("['a' 'b'\n 'c']", json!(["a", "b", "c"])),
            ("[1.  2.5 nan]", json!([1, 2.5, null])),
            (r#"["\ud83d\ude00", true]"#, json!(["😀", true])),
            ("{'text': array(['a'], dtype=object), 'n': 1}", json!({"text": ["a"], "n": 1})),
        ] {
            assert_eq!(parse(text), Some(expected), "{text}");
        }
    }

    #[test]
    fn other_text_is_left_alone() {
        for text in ["[a, b]", "[1, 2)", "[1] or [2]", "[1 ... 9]", "['a", &"[".repeat(9999)] {
            assert_eq!(parse(text), None, "{text}");
        }
    }
}

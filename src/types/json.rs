//! A JSON value as text, and measures for refusing one that would exhaust the memory or the stack.

use std::borrow::Cow;

use serde_json::Value;

/// Parsed, a value takes up to forty times the bytes that it is written in.
pub const MAX_VALUES: usize = 4_000_000;

/// A string as it is, null as `None`, and anything else as JSON.
pub fn text(value: &Value) -> Option<Cow<'_, str>> {
    match value {
        Value::Null => None,
        Value::String(text) => Some(text.into()),
        other => Some(other.to_string().into()),
    }
}

/// As [`text`], with null as empty text.
pub fn into_text(value: Value) -> String {
    match value {
        Value::String(text) => text,
        other => text(&other).unwrap_or_default().into_owned(),
    }
}

/// Whether the text has more than `limit` values, going by its commas and brackets.
pub fn has_more_values(json: &[u8], limit: usize) -> bool {
    let (mut in_string, mut is_escaped) = (false, false);
    let mut starts = json.iter().filter(|&&byte| {
        match (in_string, byte) {
            (true, _) if is_escaped => is_escaped = false,
            (true, b'\\') => is_escaped = true,
            (_, b'"') => in_string = !in_string,
            (false, b',' | b'[' | b'{') => return true,
            _ => {}
        }
        false
    });
    json.len() > limit && starts.nth(limit).is_some()
}

/// Whether lists and objects lie more than `limit` deep in `value`.
pub fn is_deeper(value: &Value, limit: usize) -> bool {
    let within = |member| is_deeper(member, limit - 1);
    match value {
        Value::Array(items) => limit == 0 || items.iter().any(within),
        Value::Object(members) => limit == 0 || members.values().any(within),
        _ => false,
    }
}

/// Roughly the memory that it takes.
pub fn bytes(value: &Value) -> usize {
    let inner: usize = match value {
        Value::String(text) => text.len(),
        Value::Array(items) => items.iter().map(bytes).sum(),
        Value::Object(members) => members.values().map(bytes).sum(),
        _ => 0,
    };
    size_of::<Value>() + inner
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn punctuation_in_a_string_is_no_value() {
        let json = br#"{"a": [1, 2], "b": ",,[{\",,"}"#;
        assert_eq!([3, 4].map(|limit| has_more_values(json, limit)), [true, false]);
    }

    #[test]
    fn depth_counts_lists_and_objects() {
        assert_eq!([1, 2].map(|limit| is_deeper(&json!({"a": [1]}), limit)), [true, false]);
    }
}

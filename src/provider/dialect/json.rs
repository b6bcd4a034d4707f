//! Tolerant parsing of JSON, and small operations on its values.

use std::sync::LazyLock;

use regex::{Captures, Regex};
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::provider::fault::{Cause, Fault};
use crate::types::json::{MAX_VALUES, has_more_values};

/// Parses JSON. A model can stop halfway through a character, and some servers pass that on as
/// broken UTF-8 or half a surrogate pair; it becomes U+FFFD rather than costing the reply.
pub fn parse<T: DeserializeOwned>(json: &[u8]) -> Result<T, Fault> {
    static ESCAPE: LazyLock<Option<Regex>> =
        LazyLock::new(|| Regex::new(r"(?i)\\ud[89ab]..\\ud[c-f]..|(\\ud[89a-f]..)|\\.").ok());
    if has_more_values(json, MAX_VALUES) {
        return Err(Fault::new(Cause::Rejected, format!("the reply has over {MAX_VALUES} values")));
    }
    serde_json::from_slice(json).or_else(|_| {
        let mut text = String::from_utf8_lossy(json).into_owned();
        if let Some(escape) = &*ESCAPE {
            // The first group matches half a surrogate pair. Any other escape stays as it is.
            let repair = |found: &Captures| match found.get(1) {
                Some(_) => "\u{fffd}".to_owned(),
                None => found[0].to_owned(),
            };
            text = escape.replace_all(&text, repair).into_owned();
        }
        serde_json::from_str(&text)
            .map_err(|error| Fault::malformed(format!("the reply is malformed ({error}): {text}")))
    })
}

/// Appends a streamed piece to the string at `target[name]`.
pub fn append(target: &mut Value, name: &str, piece: &str) {
    match target.as_object_mut().map(|fields| fields.entry(name).or_insert(Value::Null)) {
        Some(Value::String(text)) => text.push_str(piece),
        Some(other) => *other = piece.into(),
        None => {}
    }
}

/// Removes the field `name` and returns it; null if there is none.
pub fn take(value: &mut Value, name: &str) -> Value {
    value.as_object_mut().and_then(|fields| fields.swap_remove(name)).unwrap_or_default()
}

/// A copy of `object` with the fields of `changes` set.
pub fn with(object: &Value, changes: Value) -> Value {
    let mut fields = object.as_object().cloned().unwrap_or_default();
    if let Value::Object(changes) = changes {
        fields.extend(changes);
    }
    fields.into()
}

/// The items of an array; none for any other value.
pub fn list(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn half_a_character_does_not_cost_the_reply() {
        let text: String = parse(b"\"\\ud83d\\ude00 \\ud83d! \\\\ud83d \xf0\x9f\"").unwrap();
        assert_eq!(text, "😀 \u{fffd}! \\ud83d \u{fffd}");
    }
}

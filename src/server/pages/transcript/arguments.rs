//! A tool call's arguments by name, so that a command or a file reads without JSON's escapes.

use std::fmt;

use serde::Deserializer;
use serde::de::{IgnoredAny, MapAccess, Visitor};
use serde_json::value::RawValue;

const MAX_ARGUMENTS: usize = 20;

/// `None` unless `json` is a small object. A name that is given twice is there twice, and all but
/// strings are as written: parsing would round a long number.
pub fn by_name(json: &str) -> Option<Vec<(String, String)>> {
    let mut parser = serde_json::Deserializer::from_str(json);
    let entries = parser.deserialize_map(Entries).ok()?;
    parser.end().ok()?;
    let is_plain =
        entries.len() <= MAX_ARGUMENTS && entries.iter().all(|(name, _)| !name.is_empty());
    is_plain.then(|| entries.into_iter().map(|(name, value)| (name, shown(value.get()))).collect())
}

/// A string keeps its quotes if it would otherwise pass for nothing, a number or a flag.
fn shown(written: &str) -> String {
    let is_scalar = |text: &str| {
        !text.trim_start().starts_with(['{', '['])
            && serde_json::from_str::<IgnoredAny>(text).is_ok()
    };
    match serde_json::from_str::<String>(written) {
        Ok(text) if !text.trim().is_empty() && !is_scalar(&text) => text,
        _ => written.to_owned(),
    }
}

struct Entries;

impl<'j> Visitor<'j> for Entries {
    type Value = Vec<(String, &'j RawValue)>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<M: MapAccess<'j>>(self, mut object: M) -> Result<Self::Value, M::Error> {
        std::iter::from_fn(|| object.next_entry().transpose()).collect()
    }
}

//! Reads a task's reference as the answers that a rule accepts.

use std::borrow::Cow;

use serde_json::Value;

pub const NO_REFERENCE: &str =
    "the task has no answer; set `answer` under [task], or in the grader's own table";

/// The acceptable answers, trimmed: at least one, and none of them empty.
pub fn answers(reference: Option<&Value>) -> Result<Vec<Cow<'_, str>>, String> {
    const EMPTY: &str = "the answer is empty; fill it in, or leave the task out";
    let items = match reference {
        None | Some(Value::Null) => return Err(NO_REFERENCE.into()),
        Some(Value::Array(items)) if items.is_empty() => return Err(EMPTY.into()),
        Some(Value::Array(items)) => items.as_slice(),
        Some(one) => std::slice::from_ref(one),
    };
    let texts = items.iter().map(|item| match item {
        Value::String(text) if !text.trim().is_empty() => Ok(Cow::Borrowed(text.trim())),
        Value::String(_) | Value::Null => Err(EMPTY.to_owned()),
        Value::Number(_) | Value::Bool(_) => Ok(Cow::Owned(item.to_string())),
        Value::Array(_) | Value::Object(_) => Err(format!(
            "the answer {} is not text, a number or a list of them; pick a part of it in the \
             `answer` template, or use the `json` grader",
            quoted(&item.to_string())
        )),
    });
    texts.collect()
}

/// The start of a reference, for an error message.
pub fn quoted(text: &str) -> String {
    let start: String = text.chars().take(60).collect();
    format!("{start:?}{}", if start.len() < text.len() { "…" } else { "" })
}

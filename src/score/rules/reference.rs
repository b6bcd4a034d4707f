//! Reads a task's reference as the answers that a rule accepts.

use std::borrow::Cow;

use serde_json::Value;

const MISSING: &str =
    "the task has no answer; set `answer` under [task], or in the grader's own table";

/// Why nothing can be graded against a task's reference. Answers in it are already [`quoted`].
#[derive(Debug, thiserror::Error)]
pub enum BadReference {
    #[error("{MISSING}")]
    Missing,
    #[error("the answer is empty; fill it in, or leave the task out")]
    Empty,
    #[error(
        "the answer {0} is not text, a number or a list of them; pick a part of it in the \
         `answer` template, or use the `json` grader"
    )]
    NotText(String),
    #[error(
        "the answer {0} is not one number; cut the number out in the `answer` template, or use \
         the `math` or `exact` grader"
    )]
    NotOneNumber(String),
    #[error("the answer {0} holds only markup; fill it in")]
    OnlyMarkup(String),
    #[error("{0}; or set `pattern`")]
    NoPattern(Box<Self>),
    #[error("the answer {0} {1}")]
    Pattern(String, BadPattern),
    #[error("{MISSING}; or set `schema`")]
    NoJson,
    #[error("the answer is not valid JSON: {0}; fix it, or write it with the `tojson` filter")]
    NotJson(serde_json::Error),
    #[error("the task has no `{0}`; set `choices_field` to the column of options")]
    NoChoicesField(String),
    #[error(
        "the answer {0} is the text of one option and the index of another; set `answer_is` to \
         \"text\", \"index\" or \"position\""
    )]
    AmbiguousChoice(String),
    #[error(
        "the answer {0} names no option; give a letter, or list the options in `choices` and say \
         with `answer_is` how the answer names one"
    )]
    UnknownChoice(String),
    #[error("the answer {0} is not a Python literal; write it as `repr` does, with text in quotes")]
    NotPython(String),
    #[error("the task's `kwargs` must be a list with a table of arguments for each instruction")]
    NoKwargs,
    #[error("the instruction {0} {1}")]
    Instruction(String, String),
}

/// Each message continues a sentence that names the regular expression.
#[derive(Debug, thiserror::Error)]
pub enum BadPattern {
    #[error("is not a valid pattern: {0}; docs/graders.md gives the syntax")]
    Syntax(String),
    #[error("matches the empty text, so it would match every reply")]
    MatchesEverything,
}

impl From<regex::Error> for BadPattern {
    fn from(error: regex::Error) -> Self {
        let message = error.to_string();
        let reason = message.lines().next_back().unwrap_or_default();
        Self::Syntax(reason.trim_start_matches("error: ").to_owned())
    }
}

/// The acceptable answers, trimmed: at least one, and none of them empty.
pub fn answers(reference: Option<&Value>) -> Result<Vec<Cow<'_, str>>, BadReference> {
    let items = match reference {
        None | Some(Value::Null) => return Err(BadReference::Missing),
        Some(Value::Array(items)) if items.is_empty() => return Err(BadReference::Empty),
        Some(Value::Array(items)) => items.as_slice(),
        Some(one) => std::slice::from_ref(one),
    };
    let texts = items.iter().map(|item| match item {
        Value::String(text) if !text.trim().is_empty() => Ok(Cow::Borrowed(text.trim())),
        Value::String(_) | Value::Null => Err(BadReference::Empty),
        Value::Number(_) | Value::Bool(_) => Ok(Cow::Owned(item.to_string())),
        Value::Array(_) | Value::Object(_) => Err(BadReference::NotText(quoted(&item.to_string()))),
    });
    texts.collect()
}

/// The start of a reference, for an error message.
pub fn quoted(text: &str) -> String {
    let start: String = text.chars().take(60).collect();
    format!("{start:?}{}", if start.len() < text.len() { "…" } else { "" })
}

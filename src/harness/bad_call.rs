//! A model's mistake in a tool call. The model is told of it, and the episode goes on.

use crate::types::Failure;

#[derive(Debug, thiserror::Error)]
pub enum BadToolCall {
    #[error("the arguments are not valid JSON: {0}")]
    NotJson(serde_json::Error),
    #[error("the arguments must be a JSON object")]
    NotAnObject,
    #[error("bad arguments: {0}")]
    WrongArguments(serde_json::Error),
    #[error("a command must be under {0} bytes, with no NUL")]
    UnusableCommand(usize),
    #[error("there is no file {0}")]
    NoSuchFile(String),
    #[error("{0} is not UTF-8 text")]
    NotText(String),
    #[error("{}", .0.message)]
    FileAccess(Failure),
    #[error("old_str must not be empty")]
    EmptyPattern,
    #[error("old_str occurs {count} times in {path}; it must occur once")]
    NotOneMatch { count: usize, path: String },
}

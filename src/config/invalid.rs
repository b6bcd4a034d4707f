//! The error for whatever the user gave, and help with its wording.

use std::fmt::Display;

/// Something that the user gave and can fix: a flag, a config key, a data file or a query.
/// The message names the thing, its place and the next step.
#[derive(Debug, Clone, thiserror::Error)]
#[error("{message}")]
pub struct Invalid {
    message: String,
    without_flags: Option<Box<str>>,
}

impl Invalid {
    pub fn new(message: impl Display) -> Self {
        Self { message: message.to_string(), without_flags: None }
    }

    /// Adds the flags or commands that help only somebody at a terminal.
    pub fn on_command_line(self, reword: impl FnOnce(&str) -> String) -> Self {
        Self { message: reword(&self.message), without_flags: Some(self.message.into()) }
    }

    /// The message for a page or the HTTP API.
    pub fn without_flags(&self) -> &str {
        self.without_flags.as_deref().unwrap_or(&self.message)
    }
}

/// The candidate that `typed` most likely misspells, if any is close.
pub fn nearest<'a>(typed: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let typed = typed.to_lowercase();
    let likeness = |name: &str| strsim::jaro_winkler(&typed, &name.to_lowercase());
    let scored = candidates.into_iter().map(|name| (likeness(name), name));
    scored.filter(|(score, _)| *score > 0.8).max_by(|a, b| a.0.total_cmp(&b.0)).map(|best| best.1)
}

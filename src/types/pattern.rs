//! The regular expressions that are written in this program.

use regex::Regex;

/// Panics if `source` is invalid, so it is never for text from a user, a file or a model.
pub fn pattern(source: &str) -> Regex {
    Regex::new(source).expect("a built-in pattern is valid")
}

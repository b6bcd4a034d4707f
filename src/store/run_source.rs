//! What made a run.

use std::fmt;

use serde::{Serialize, Serializer};

/// The column `run.source`. Any stored text is read, and written back as it was.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum RunSource {
    /// `rollbook eval`, or the library.
    Eval,
    /// One step of a trainer that `rollbook serve` ran groups for.
    Serve,
    /// `rollbook record`.
    Record,
    /// The name of the tool whose output was imported, or any name that this release does not know.
    Imported(String),
}

impl RunSource {
    pub fn is_eval(&self) -> bool {
        *self == Self::Eval
    }

    pub fn as_str(&self) -> &str {
        match self {
            Self::Eval => "eval",
            Self::Serve => "serve",
            Self::Record => "record",
            Self::Imported(tool) => tool,
        }
    }
}

impl From<&str> for RunSource {
    fn from(name: &str) -> Self {
        match name {
            "eval" => Self::Eval,
            "serve" => Self::Serve,
            "record" => Self::Record,
            tool => Self::Imported(tool.to_owned()),
        }
    }
}

impl fmt::Display for RunSource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}

impl Serialize for RunSource {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.as_str())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_stored_name_is_written_back_as_it_was() {
        for (name, source) in [
            ("eval", RunSource::Eval),
            ("serve", RunSource::Serve),
            ("record", RunSource::Record),
            ("a later tool", RunSource::Imported("a later tool".into())),
        ] {
            assert_eq!(RunSource::from(name), source);
            assert_eq!(serde_json::json!(source), name);
        }
    }
}

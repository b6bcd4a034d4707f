//! What every source of rows implements, and how messages name the place of a row.

use std::collections::BTreeSet;
use std::fmt::{self, Display};
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use serde_json::Value;

use crate::config::Invalid;
use crate::types::Object;

pub type Rows<'a> = Box<dyn Iterator<Item = Result<Row, Invalid>> + 'a>;

pub trait Source: Send + Sync {
    /// The same rows in the same order on every call.
    fn rows(&self) -> Result<Rows<'_>, Invalid>;

    fn is_infinite(&self) -> bool {
        false
    }

    /// See [`super::Taskset::shuffle_block`].
    fn shuffle_block(&self) -> Option<usize> {
        None
    }
}

#[derive(Debug)]
pub struct Row {
    pub location: Location,
    pub columns: Object,
}

/// A file or a generator, as messages name it.
#[derive(Debug)]
pub struct Origin {
    label: String,
    folder: Option<PathBuf>,
    /// Set by the reader of a file that declares any.
    pub class_labels: OnceLock<Vec<ClassLabel>>,
    /// Set for a file of a hub dataset's subset.
    pub subset: OnceLock<String>,
}

/// A column of integers that stand for names.
#[derive(Debug)]
pub struct ClassLabel {
    pub column: String,
    pub names: Vec<Value>,
}

impl ClassLabel {
    /// Under which templates find a row's name, and all the names.
    pub fn added_columns(&self) -> [String; 2] {
        ["name", "names"].map(|suffix| format!("{}_{suffix}", self.column))
    }
}

impl Origin {
    /// `folder` is where paths in the rows start from.
    pub fn new(label: impl Display, folder: Option<&Path>) -> Arc<Self> {
        let (label, folder) = (label.to_string(), folder.map(Path::to_owned));
        Arc::new(Self { label, folder, class_labels: OnceLock::new(), subset: OnceLock::new() })
    }

    pub fn line(self: &Arc<Self>, line: u64) -> Location {
        Location { origin: Arc::clone(self), position: Position::Line(line) }
    }

    /// For sources that have no lines. Rows count from 1.
    pub fn row(self: &Arc<Self>, row: u64) -> Location {
        Location { origin: Arc::clone(self), position: Position::Row(row) }
    }

    pub fn invalid(&self, problem: impl Display) -> Invalid {
        Invalid::new(format!("{self}: {problem}"))
    }
}

impl Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.label)
    }
}

/// The line or number of a row in its [`Origin`].
#[derive(Debug, Clone)]
pub struct Location {
    origin: Arc<Origin>,
    position: Position,
}

#[derive(Debug, Clone, Copy)]
enum Position {
    Line(u64),
    Row(u64),
}

impl Location {
    pub fn folder(&self) -> Option<&Path> {
        self.origin.folder.as_deref()
    }

    pub fn subset(&self) -> Option<&str> {
        self.origin.subset.get().map(String::as_str)
    }

    pub fn class_labels(&self) -> &[ClassLabel] {
        self.origin.class_labels.get().map_or(&[], Vec::as_slice)
    }

    pub fn invalid(&self, problem: impl Display) -> Invalid {
        Invalid::new(format!("{self}: {problem}"))
    }
}

impl Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.position {
            Position::Line(line) => write!(f, "{}:{line}", self.origin),
            Position::Row(row) => write!(f, "{}, row {row}", self.origin),
        }
    }
}

/// Calls `read` until it gives nothing or fails.
pub fn until_error<'a>(mut read: impl FnMut() -> Result<Option<Row>, Invalid> + 'a) -> Rows<'a> {
    let mut has_ended = false;
    Box::new(std::iter::from_fn(move || {
        let row = if has_ended { None } else { read().transpose() };
        has_ended = !matches!(row, Some(Ok(_)));
        row
    }))
}

/// Tells the user something about the data once, however many times the data is read.
pub fn notice(text: String) {
    static GIVEN: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());
    if GIVEN.lock().insert(text.clone()) {
        tracing::info!("{text}");
    }
}

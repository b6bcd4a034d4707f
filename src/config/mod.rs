//! Layered configuration that remembers where each key came from.
//!
//! There is no central schema. Each module reads its own [`Table`], and [`Config::finish`] then
//! refuses any key that nobody asked for. A module marks the keys that cannot change results as
//! [operational](Table::operational); the others make the run's [`Identity`].

mod derive;
mod file;
mod flags;
mod graft;
mod handover;
mod key;
mod layer;
mod secret;
mod table;

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Display;
use std::sync::Arc;

use parking_lot::{Mutex, MutexGuard};
use serde::{Deserialize, Serialize};
use serde_json::Value;

pub use flags::parse_arguments;
use key::Key;
pub use layer::{Layer, NOT_STORED};
pub use secret::Secret;
pub use table::Table;

use crate::types::Object;
use crate::types::json::is_deeper;

const MAX_DEPTH: usize = 64;

/// Something that the user gave and can mend: a flag, a config key, a data file or a query.
/// The message names the thing, its place and the next step.
#[derive(Debug, Clone, thiserror::Error)]
#[error("{0}")]
pub struct Invalid(String);

impl Invalid {
    pub fn new(message: impl Display) -> Self {
        Self(message.to_string())
    }
}

/// A run's config is stored inside other JSON, and must be read back from there.
fn check_depth(tree: &Value, label: &str) -> Result<(), Invalid> {
    match is_deeper(tree, MAX_DEPTH) {
        true => Err(Invalid::new(format!("{label} is nested more than {MAX_DEPTH} deep"))),
        false => Ok(()),
    }
}

/// The candidate that `typed` most likely misspells, if any is close.
pub fn nearest<'a>(typed: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let typed = typed.to_lowercase();
    let likeness = |name: &str| strsim::jaro_winkler(&typed, &name.to_lowercase());
    let scored = candidates.into_iter().map(|name| (likeness(name), name));
    scored.filter(|(score, _)| *score > 0.8).max_by(|a, b| a.0.total_cmp(&b.0)).map(|best| best.1)
}

/// The merged layers. Clones share the record of what has been read.
#[derive(Debug, Clone)]
pub struct Config(Arc<Merged>);

#[derive(Debug)]
struct Merged {
    layers: Vec<Layer>,
    tree: Value,
    reads: Mutex<BTreeMap<Key, Read>>,
    handed_over: Mutex<BTreeSet<Key>>,
    files: Mutex<BTreeMap<String, String>>,
    notices: Mutex<Vec<Notice>>,
}

#[derive(Debug)]
enum Notice {
    Ignored(String),
    Warning(String),
}

/// How a module asked for a key.
#[derive(Debug, Clone)]
enum Read {
    /// As a table, whose own keys must be asked for in turn.
    Table,
    /// As a value that does not change results, or that equals its default.
    Incidental,
    /// As a value that changes results.
    Decisive(Value),
}

impl Config {
    /// Merges `layers`, the lowest first.
    pub fn new(layers: Vec<Layer>) -> Self {
        Self::restore(Stored { layers, ..Stored::default() })
    }

    pub fn restore(Stored { layers, files, .. }: Stored) -> Self {
        let tree = layer::merge(&layers);
        let (reads, handed_over, notices) = Default::default();
        let files = Mutex::new(files);
        Self(Arc::new(Merged { layers, tree, reads, handed_over, files, notices }))
    }

    pub fn root(&self) -> Table {
        Table::new(self.clone(), Key::default())
    }

    pub fn layers(&self) -> &[Layer] {
        &self.0.layers
    }

    /// Refuses the first key that no module read. Call it once every module has had its table.
    pub fn finish(&self) -> Result<(), Invalid> {
        self.root().finish()
    }

    /// Tells the user of the keys that were ignored or look wrong. Call it after `finish`.
    pub fn log_notices(&self) {
        for notice in self.0.notices.lock().drain(..) {
            match notice {
                Notice::Ignored(text) => tracing::info!("{text}"),
                Notice::Warning(text) => tracing::warn!("{text}"),
            }
        }
    }

    /// The keys read so far that change results.
    pub fn identity(&self) -> Identity {
        let mut keys = BTreeMap::new();
        for (key, read) in self.reads().iter() {
            if let Read::Decisive(value) = read {
                flatten(key.to_string(), value, &mut keys);
            }
        }
        Identity(keys)
    }

    /// The merged keys, without secrets.
    pub fn shown(&self) -> Value {
        let mut tree = self.0.tree.clone();
        layer::redact(&mut tree, &Key::default());
        tree
    }

    /// What `resume` needs to build this config again. It holds no secrets.
    pub fn stored(&self) -> Stored {
        let layers = self.0.layers.iter().map(Layer::redacted).collect();
        Stored { layers, files: self.files().clone(), ..Stored::default() }
    }

    /// The highest layer that sets `key`.
    fn source(&self, key: &Key) -> Option<&Layer> {
        self.0.layers.iter().rev().find(|layer| layer.sets(key))
    }

    fn add_notice(&self, notice: Notice) {
        self.0.notices.lock().push(notice);
    }

    fn reads(&self) -> MutexGuard<'_, BTreeMap<Key, Read>> {
        self.0.reads.lock()
    }

    fn files(&self) -> MutexGuard<'_, BTreeMap<String, String>> {
        self.0.files.lock()
    }
}

/// A config as a run keeps it: the layers, and the text of the files that their keys name.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Stored {
    pub layers: Vec<Layer>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    files: BTreeMap<String, String>,
    /// The hashes of the hook files, by path.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub code: BTreeMap<String, String>,
}

impl Stored {
    /// Reads the secrets again from the files that held them, where those still exist.
    pub fn with_secrets(mut self) -> Self {
        self.layers.iter_mut().for_each(Layer::restore_secrets);
        self
    }
}

/// The values that decide a run's results, by dotted key. A key at its default is left out, so
/// that a release which adds keys leaves the identities of earlier runs unchanged.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Identity(BTreeMap<String, Value>);

/// A key on which two configs disagree. `None` is unset, or the default.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Difference {
    pub key: String,
    pub a: Option<Value>,
    pub b: Option<Value>,
}

impl Identity {
    pub fn set(&mut self, key: &str, value: Value) {
        self.0.insert(key.to_owned(), value);
    }

    pub fn differences(&self, other: &Self) -> Vec<Difference> {
        let keys: BTreeSet<_> = self.0.keys().chain(other.0.keys()).collect();
        let pairs = keys.into_iter().map(|key| Difference {
            key: key.clone(),
            a: self.0.get(key).cloned(),
            b: other.0.get(key).cloned(),
        });
        pairs.filter(|pair| !same(pair.a.as_ref(), pair.b.as_ref())).collect()
    }
}

/// Equality that does not tell `1` from `1.0`.
fn same(a: Option<&Value>, b: Option<&Value>) -> bool {
    match (a, b) {
        (Some(Value::Number(a)), Some(Value::Number(b))) if a.is_f64() != b.is_f64() => {
            a.as_f64() == b.as_f64()
        }
        _ => a == b,
    }
}

fn flatten(key: String, value: &Value, into: &mut BTreeMap<String, Value>) {
    match value {
        Value::Null => {}
        Value::Object(table) => flatten_table(&key, table, into),
        leaf => drop(into.insert(key, leaf.clone())),
    }
}

fn flatten_table(key: &str, table: &Object, into: &mut BTreeMap<String, Value>) {
    for (name, value) in table {
        flatten(format!("{key}.{name}"), value, into);
    }
}

#[cfg(test)]
impl Config {
    /// The last name of every key that a module has asked for.
    pub fn names_asked_for(&self) -> Vec<String> {
        self.reads().keys().map(|key| key.last().to_owned()).collect()
    }
}

#[cfg(test)]
impl Table {
    /// The root of a config written as JSON.
    pub fn of(tree: Value) -> Self {
        Config::new(vec![Layer::derived("test", tree)]).root()
    }
}

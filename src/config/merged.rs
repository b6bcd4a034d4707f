//! The layers merged into one tree, and the record of which keys have been read.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use parking_lot::{Mutex, MutexGuard};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::identity::Identity;
use super::key::Key;
use super::layer::{self, Layer};

/// The merged layers. Clones share the record of what has been read.
#[derive(Debug, Clone)]
pub struct Config(pub(super) Arc<Merged>);

#[derive(Debug)]
pub(super) struct Merged {
    layers: Vec<Layer>,
    pub tree: Value,
    reads: Mutex<BTreeMap<Key, Read>>,
    pub handed_over: Mutex<BTreeSet<Key>>,
    files: Mutex<BTreeMap<String, String>>,
    notices: Mutex<Vec<Notice>>,
    /// Values that modules settled on, which a run keeps above its layers.
    pub pins: Mutex<BTreeMap<Key, Value>>,
}

#[derive(Debug)]
pub(super) enum Notice {
    Ignored(String),
    Warning(String),
}

/// How a module asked for a key.
#[derive(Debug, Clone)]
pub(super) enum Read {
    /// As a table, whose own keys must be asked for in turn.
    Table,
    /// As a value that does not change results, or that equals its default.
    NotInIdentity,
    /// As a value that changes results.
    InIdentity(Value),
}

impl Config {
    /// Merges `layers`, the lowest first.
    pub fn new(layers: Vec<Layer>) -> Self {
        Self::restore(Stored { layers, ..Stored::default() })
    }

    pub fn restore(Stored { layers, files, .. }: Stored) -> Self {
        let tree = layer::merge(&layers);
        let (reads, handed_over, notices, pins) = Default::default();
        let files = Mutex::new(files);
        Self(Arc::new(Merged { layers, tree, reads, handed_over, files, notices, pins }))
    }

    pub fn layers(&self) -> &[Layer] {
        &self.0.layers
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
        let mut identity = Identity::default();
        for (key, read) in self.reads().iter() {
            if let Read::InIdentity(value) = read {
                identity.set(&key.to_string(), value);
            }
        }
        identity
    }

    /// The merged keys, without secrets.
    pub fn shown(&self) -> Value {
        let mut tree = layer::merge(&self.pinned_layers());
        layer::redact(&mut tree, &Key::default());
        tree
    }

    /// What `resume` needs to build this config again. It holds no secrets.
    pub fn stored(&self) -> Stored {
        let layers = self.pinned_layers().iter().map(Layer::redacted).collect();
        Stored { layers, files: self.files().clone(), ..Stored::default() }
    }

    /// Every key that a module has asked for, with dots.
    #[cfg(test)]
    pub fn keys_asked_for(&self) -> Vec<String> {
        self.reads().keys().map(Key::to_string).collect()
    }

    fn pinned_layers(&self) -> Vec<Layer> {
        let pins = self.0.pins.lock();
        let pins =
            pins.iter().map(|(key, value)| Layer::derived("the run", key.wrap(value.clone())));
        self.0.layers.iter().cloned().chain(pins).collect()
    }

    pub(super) fn has_handed_over(&self, key: &Key) -> bool {
        let taken = self.0.handed_over.lock();
        taken.iter().any(|taken| key.names().starts_with(taken.names()))
    }

    /// The highest layer that sets `key`.
    pub(super) fn source(&self, key: &Key) -> Option<&Layer> {
        self.0.layers.iter().rev().find(|layer| layer.sets(key))
    }

    pub(super) fn add_notice(&self, notice: Notice) {
        self.0.notices.lock().push(notice);
    }

    pub(super) fn reads(&self) -> MutexGuard<'_, BTreeMap<Key, Read>> {
        self.0.reads.lock()
    }

    pub(super) fn files(&self) -> MutexGuard<'_, BTreeMap<String, String>> {
        self.0.files.lock()
    }
}

/// A config as a run keeps it: the layers, and the text of the files that their keys name.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Stored {
    pub layers: Vec<Layer>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub(super) files: BTreeMap<String, String>,
    /// The code behind the keys: `KEY.code` is a digest of a hook and the local files that it
    /// imports, and `KEY.version` that of a built-in grader. The first release had only a digest
    /// for each hook file, under its path.
    #[serde(default, skip_serializing_if = "Identity::is_empty")]
    pub code: Identity,
    /// `None` for a run of the first release, whose fingerprint does not cover these.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub harness: Option<HarnessDigests>,
    /// What each `client.dialect` means when it is unset, by its dotted key. Empty for a run of the
    /// first release.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub dialects: BTreeMap<String, String>,
    /// The limit that rollbook chose for each model whose dialect requires one, by the dotted key
    /// that would set it.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub max_tokens: BTreeMap<String, u64>,
    /// For a scoring that has the scores of another, with a scan or other exclusions: which, and
    /// what it adds.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub copy_of: Option<Value>,
}

/// Digests of what a run's harnesses are given, and the run does not store.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct HarnessDigests {
    pub files: Identity,
    /// Of each variable's value with the salt.
    pub variables: Identity,
    pub salt: String,
}

impl Stored {
    /// Reads the secrets again from the files that held them, where those still exist.
    pub fn with_secrets(mut self) -> Self {
        for layer in &mut self.layers {
            layer.restore_secrets();
        }
        self
    }
}

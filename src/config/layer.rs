//! One source of keys, and how sources stack.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Invalid;
use super::file::{self, Document};
use super::key::{Key, children, overlay};
use super::part::Part;
use super::withhold::{NOT_STORED, withhold};
use crate::types::Object;

/// verifiers' other spellings, and the key that each means.
const ALIASES: [(&str, &str); 10] = [
    ("num_tasks", "select.limit"),
    ("num_examples", "select.limit"),
    ("batch_size", "select.limit"),
    ("shuffle", "select.shuffle"),
    ("rollouts_per_example", "num_rollouts"),
    ("group_size", "num_rollouts"),
    ("sampling.max_completion_tokens", "sampling.max_tokens"),
    ("run.name", "name"),
    ("base_url", "client.base_url"),
    ("api_key_var", "client.api_key_var"),
];

/// People share tasksets, so a taskset may not choose where keys go or what they are.
const FOR_THE_USER_ONLY: [&str; 4] = ["base_url", "api_key_var", "headers_from_env", "forward_env"];

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Layer {
    origin: Origin,
    /// What relative paths in this layer are relative to.
    dir: PathBuf,
    pub(super) tree: Value,
    /// Set on what is left of a layer once a replay has taken the scoring keys from elsewhere.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(super) is_remainder: bool,
    #[serde(skip)]
    lines: BTreeMap<Key, usize>,
    /// False for a layer that was read back from a stored run.
    #[serde(skip)]
    pub(super) is_new: bool,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
enum Origin {
    /// A config file, whose top level is the table `mount`.
    File {
        path: PathBuf,
        label: String,
        mount: String,
        /// Set if the layer is one part of a suite file.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        part: Option<Part>,
    },
    /// A `taskset.toml`.
    Taskset {
        path: PathBuf,
        label: String,
    },
    /// Keys that rollbook worked out, such as the guesses about a bare data file.
    Derived {
        label: String,
    },
    Flags,
}

impl Layer {
    /// A TOML, JSON or YAML file whose top level is the table `mount` (dotted; empty for the root).
    pub fn file(path: &Path, mount: &str) -> Result<Self, Invalid> {
        let label = path.display().to_string();
        Self::load(Origin::File {
            path: absolute(path)?,
            label,
            mount: mount.to_owned(),
            part: None,
        })
    }

    /// A `taskset.toml`: its `[defaults]` are eval config keys, and the rest is `env.taskset`.
    pub fn taskset(path: &Path) -> Result<Self, Invalid> {
        Self::load(Origin::Taskset { path: absolute(path)?, label: path.display().to_string() })
    }

    /// The text of a `taskset.toml` that has no file. `label` names it in messages.
    pub fn taskset_text(label: &str, text: &str) -> Result<Self, Invalid> {
        let origin = Origin::Derived { label: label.to_owned() };
        Self::from_taskset(origin, working_dir(), file::parse_toml(text, label)?)
    }

    /// Eval config keys that rollbook worked out. `label` names them in messages.
    pub fn derived(label: &str, tree: Value) -> Self {
        let origin = Origin::Derived { label: label.to_owned() };
        Self::new(origin, working_dir(), Document { tree, lines: BTreeMap::new() })
    }

    pub(super) fn flags(flags: impl IntoIterator<Item = (Key, Value)>) -> Self {
        let mut tree = Value::Object(Object::new());
        for (key, value) in flags {
            let alias = ALIASES.iter().find(|(alias, _)| *alias == key.to_string());
            let key = alias.map_or(key, |(_, meaning)| Key::dotted(meaning));
            overlay(&mut tree, key.wrap(value));
        }
        Self::new(Origin::Flags, working_dir(), Document { tree, lines: BTreeMap::new() })
    }

    /// The file that it was read from, the folder that its paths start from, and its keys.
    pub fn source(&self) -> (Option<&Path>, &Path, &Value) {
        let file = match &self.origin {
            Origin::File { path, .. } | Origin::Taskset { path, .. } => Some(path.as_path()),
            Origin::Derived { .. } | Origin::Flags => None,
        };
        (file, &self.dir, &self.tree)
    }

    /// This layer as its file reads today. A layer whose file or item is gone stays as it was.
    pub fn refreshed(&self) -> Result<Self, Invalid> {
        match &self.origin {
            Origin::File { path, part: Some(part), .. } if path.exists() => {
                let today = Self::load(self.origin.clone())?.part(part.clone());
                Ok(today.unwrap_or_else(|| self.clone()))
            }
            Origin::File { path, .. } | Origin::Taskset { path, .. } if path.exists() => {
                Self::load(self.origin.clone())
            }
            _ => Ok(self.clone()),
        }
    }

    /// `None` unless this is a config file that has such a part.
    pub(super) fn part(&self, part: Part) -> Option<Self> {
        let Origin::File { path, label, mount, .. } = self.origin.clone() else { return None };
        let document = part.of(&self.tree, &self.lines)?;
        let origin = Origin::File { path, label, mount, part: Some(part) };
        Some(Self::new(origin, self.dir.clone(), document))
    }

    fn load(origin: Origin) -> Result<Self, Invalid> {
        let parent = |path: &Path| path.parent().map(Path::to_owned).unwrap_or_default();
        match &origin {
            Origin::File { path, label, mount, .. } => {
                let Document { tree, lines } = file::read(path, label)?;
                let (dir, mount) = (parent(path), Key::dotted(mount));
                let lines = lines.into_iter().map(|(key, line)| (mount.join(&key), line)).collect();
                Ok(Self::new(origin, dir, Document { tree: mount.wrap(tree), lines }))
            }
            Origin::Taskset { path, label } => {
                let (dir, document) = (parent(path), file::read(path, label)?);
                Self::from_taskset(origin, dir, document)
            }
            Origin::Derived { .. } | Origin::Flags => Err(Invalid::new("this layer has no file")),
        }
    }

    fn from_taskset(origin: Origin, dir: PathBuf, document: Document) -> Result<Self, Invalid> {
        let Document { tree: mut taskset, lines } = document;
        let mount = Key::dotted("env.taskset");
        let mut tree = Key::dotted("defaults").remove(&mut taskset).unwrap_or_default();
        overlay(&mut tree, mount.wrap(taskset));
        let lines = lines.into_iter().map(|(key, line)| match key.names() {
            [first, rest @ ..] if first == "defaults" => (rest.iter().cloned().collect(), line),
            _ => (mount.join(&key), line),
        });
        let layer = Self::new(origin, dir, Document { tree, lines: lines.collect() });
        layer.refuse_private_keys(&layer.tree, &Key::default())?;
        Ok(layer)
    }

    fn new(origin: Origin, dir: PathBuf, Document { mut tree, mut lines }: Document) -> Self {
        for (alias, meaning) in ALIASES.map(|(a, b)| (Key::dotted(a), Key::dotted(b))) {
            if let Some(value) = alias.remove(&mut tree) {
                overlay(&mut tree, meaning.wrap(value));
                if let Some(&line) = lines.get(&alias) {
                    lines.insert(meaning, line);
                }
            }
        }
        // verifiers saves "the taskset's own env" as an empty id.
        if tree["env"]["id"] == "" {
            Key::dotted("env.id").remove(&mut tree);
        }
        Self { origin, dir, tree, lines, is_remainder: false, is_new: true }
    }

    fn refuse_private_keys(&self, value: &Value, key: &Key) -> Result<(), Invalid> {
        let in_runtime = key.parent().is_some_and(|table| table.last() == "runtime");
        let opens_host = match key.last() {
            "type" => value == "subprocess",
            "allow" => *value != Value::Array(Vec::new()),
            name => matches!(name, "mounts" | "network"),
        };
        if (in_runtime && opens_host) || FOR_THE_USER_ONLY.contains(&key.last()) {
            return Err(Invalid::new(format!(
                "{}: a taskset may not set `{key}` like this, because people share tasksets; pass \
                 {} or put it in a config file of your own",
                self.place(key),
                key.flag(),
            )));
        }
        let check = |(name, child)| self.refuse_private_keys(child, &key.child(name));
        children(value).into_iter().try_for_each(check)
    }

    pub(super) fn sets(&self, key: &Key) -> bool {
        key.find(&self.tree).is_some()
    }

    /// The part of this layer that is under `keys`, and the rest.
    pub(super) fn split(&self, keys: &[Key]) -> (Self, Self) {
        let (mut under, mut rest) =
            (Self { tree: Object::new().into(), ..self.clone() }, self.clone());
        for key in keys {
            if let Some(value) = key.remove(&mut rest.tree) {
                overlay(&mut under.tree, key.wrap(value));
            }
        }
        (under, rest)
    }

    pub(super) fn is_empty(&self) -> bool {
        fn is_empty(value: &Value) -> bool {
            value.as_object().is_some_and(|table| table.values().all(is_empty))
        }
        is_empty(&self.tree)
    }

    /// Whether some text in this layer is the path of `file`.
    pub(super) fn names_file(&self, file: &str) -> bool {
        fn names(value: &Value, dir: &Path, file: &Path) -> bool {
            value.as_str().is_some_and(|path| dir.join(path) == file)
                || children(value).into_iter().any(|(_, child)| names(child, dir, file))
        }
        names(&self.tree, &self.dir, Path::new(file))
    }

    pub(super) fn dir(&self) -> &Path {
        &self.dir
    }

    pub(super) fn is_file(&self) -> bool {
        matches!(self.origin, Origin::File { .. } | Origin::Taskset { .. })
    }

    /// The file that it was read from.
    pub fn path(&self) -> Option<&Path> {
        match &self.origin {
            Origin::File { path, .. } | Origin::Taskset { path, .. } => Some(path),
            Origin::Derived { .. } | Origin::Flags => None,
        }
    }

    /// The taskset's folder, or the working folder of the command that made the layer. A user's
    /// config file may lie anywhere, and so has none.
    pub fn own_folder(&self) -> Option<&Path> {
        (!matches!(self.origin, Origin::File { .. })).then_some(&self.dir)
    }

    pub fn is_flags(&self) -> bool {
        matches!(self.origin, Origin::Flags)
    }

    /// Where the user wrote `key`: `eval.toml:7`, or the flag.
    pub(super) fn place(&self, key: &Key) -> String {
        let label = match &self.origin {
            Origin::Flags => return key.flag(),
            Origin::File { label, .. }
            | Origin::Taskset { label, .. }
            | Origin::Derived { label } => label,
        };
        match self.lines.get(key) {
            Some(line) => format!("{label}:{line}"),
            None => label.clone(),
        }
    }

    pub(super) fn redacted(&self) -> Self {
        let mut layer = self.clone();
        redact(&mut layer.tree, &Key::default());
        layer
    }

    pub(super) fn restore_secrets(&mut self) {
        // An unreadable file leaves the placeholders, and reading one of them says what to pass.
        if let Ok(today) = self.refreshed() {
            restore_secrets(&mut self.tree, &today.tree);
        }
    }
}

/// Replaces each placeholder in `stored` with the value that `today` has in its place.
pub fn restore_secrets(stored: &mut Value, today: &Value) {
    match stored {
        Value::String(text) if text.contains(NOT_STORED) && !today.is_null() => {
            *stored = today.clone();
        }
        Value::Object(table) => {
            for (name, child) in table {
                restore_secrets(child, &today[name]);
            }
        }
        Value::Array(items) => {
            for (at, item) in items.iter_mut().enumerate() {
                restore_secrets(item, &today[at]);
            }
        }
        _ => {}
    }
}

/// Stacks layers, the lowest first. Tables merge; anything else is replaced.
pub fn merge(layers: &[Layer]) -> Value {
    let mut tree = Value::Object(Object::new());
    for layer in layers {
        drop_replaced_kinds(&mut tree, &layer.tree, &Key::default());
        overlay(&mut tree, layer.tree.clone());
    }
    tree
}

/// A harness, runtime or grader of another kind has other keys, so it starts from an empty table.
/// Only a reward's weight means the same for every kind.
fn drop_replaced_kinds(lower: &mut Value, upper: &Value, key: &Key) {
    let (Value::Object(lower), Value::Object(upper)) = (lower, upper) else { return };
    let is_tagged = matches!(key.last(), "harness" | "runtime")
        || key.parent().is_some_and(|parent| matches!(parent.last(), "rewards" | "metrics"));
    if is_tagged && kind(lower).zip(kind(upper)).is_some_and(|(old, new)| old != new) {
        lower.retain(|name, _| name == "weight");
    }
    for (name, child) in lower {
        drop_replaced_kinds(child, upper.get(name).unwrap_or(&Value::Null), &key.child(name));
    }
}

/// Which harness, runtime or grader a table describes. Every hook is of one kind.
pub fn kind(table: &Object) -> Option<&Value> {
    table.get("type").or(table.get("id")).or(table.get("fn").map(|_| &Value::Null))
}

pub fn redact(value: &mut Value, key: &Key) {
    withhold(value, key);
    redact_tables(value, key);
}

fn redact_tables(value: &mut Value, key: &Key) {
    match value {
        Value::Object(table) if key.holds_secrets() => {
            for secret in table.values_mut().filter(|value| !value.is_null()) {
                *secret = NOT_STORED.into();
            }
        }
        Value::Object(table) => {
            for (name, child) in table {
                redact_tables(child, &key.child(name));
            }
        }
        Value::Array(items) => {
            for (at, item) in items.iter_mut().enumerate() {
                redact_tables(item, &key.child(at.to_string()));
            }
        }
        _ => {}
    }
}

fn absolute(path: &Path) -> Result<PathBuf, Invalid> {
    std::path::absolute(path)
        .map_err(|error| Invalid::new(format!("cannot read {}: {error}", path.display())))
}

fn working_dir() -> PathBuf {
    std::env::current_dir().unwrap_or_default()
}

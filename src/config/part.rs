//! The parts of a suite file. A run keeps only its own, so it holds no other model's settings.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::file::Document;
use super::key::{Key, overlay};

/// A list in a suite file.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Axis {
    Tasksets,
    Models,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Part {
    /// The keys outside the lists.
    Common,
    /// Found by its [title](Axis::title), and not by its position: after an edit, that could give a
    /// model the secrets of another.
    Item(Axis, String),
}

impl Axis {
    pub fn list(self) -> &'static str {
        match self {
            Self::Tasksets => "tasksets",
            Self::Models => "models",
        }
    }

    /// The eval key that says which taskset or model an item is.
    pub fn key(self) -> &'static str {
        match self {
            Self::Tasksets => "env.taskset.id",
            Self::Models => "model",
        }
    }

    /// What a config's or an item's `keys` have at [that key](Self::key).
    pub fn chosen_in(self, keys: &Value) -> Option<String> {
        Key::dotted(self.key()).find(keys).and_then(as_text)
    }

    /// An item's `name`, and its eval keys. Text alone, and a taskset's `id`, stand for [`key`](Self::key).
    pub(super) fn read(self, item: &Value) -> (Option<String>, Value) {
        let key = Key::dotted(self.key());
        if !item.is_object() {
            return (None, key.wrap(item.clone()));
        }
        let mut keys = item.clone();
        let name = Key::dotted("name").remove(&mut keys);
        if self == Self::Tasksets
            && self.chosen_in(&keys).is_none()
            && let Some(id) = Key::dotted("id").remove(&mut keys)
        {
            let rest = std::mem::replace(&mut keys, key.wrap(id));
            overlay(&mut keys, rest);
        }
        (name.as_ref().and_then(as_text), keys)
    }

    /// Its `name`, else its taskset or model.
    pub(super) fn title(self, item: &Value) -> Option<String> {
        let (name, keys) = self.read(item);
        name.or_else(|| self.chosen_in(&keys))
    }
}

impl Part {
    /// `None` if the file has no such item.
    pub fn of(&self, file: &Value, lines: &BTreeMap<Key, usize>) -> Option<Document> {
        let Self::Item(axis, title) = self else {
            let mut tree = file.clone();
            for axis in [Axis::Tasksets, Axis::Models] {
                Key::dotted(axis.list()).remove(&mut tree);
            }
            return Some(Document { tree, lines: lines.clone() });
        };
        let items = file[axis.list()].as_array()?;
        let at = items.iter().position(|item| axis.title(item).as_ref() == Some(title))?;
        let start = Key::dotted(axis.list()).child(at.to_string());
        let own = lines.iter().filter_map(|(key, &line)| {
            Some((key.names().strip_prefix(start.names())?.iter().cloned().collect(), line))
        });
        Some(Document { tree: axis.read(&items[at]).1, lines: own.collect() })
    }
}

/// A checkpoint may well be named by a number.
fn as_text(value: &Value) -> Option<String> {
    match value {
        Value::String(text) if !text.trim().is_empty() => Some(text.clone()),
        Value::Number(number) => Some(number.to_string()),
        _ => None,
    }
}

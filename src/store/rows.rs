//! What the readers and the writer must agree on: the keys of the journal, and the JSON columns.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::secrets;
use crate::types::{Content, EpisodeId, Failure, Object, Part, RunId, Task, TaskId};

/// The most rollouts that one task can have.
pub const MAX_ROLLOUTS: u32 = 1 << 20;

/// One episode that a run plans: a task, and which of its rollouts.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Slot {
    pub task: TaskId,
    /// From 0.
    pub rollout: u32,
}

impl Slot {
    /// Where paging starts, as no task has the id 0.
    pub const BEFORE_ALL: Self = Self { task: TaskId(0), rollout: 0 };
}

/// One attempt at a slot. It is stored with its first call, or else with its episode.
#[derive(Debug)]
pub struct Attempt {
    pub run: RunId,
    pub slot: Slot,
    /// From 1.
    pub number: u32,
    /// The first attempt whose calls this one may reuse; its own number if it reuses none.
    pub origin: u32,
    pub id: EpisodeId,
    pub started_at: Timestamp,
    pub(super) is_stored: AtomicBool,
}

impl Attempt {
    pub fn new(run: RunId, slot: Slot, number: u32) -> Self {
        let (id, started_at) = (EpisodeId::mint(), Timestamp::now());
        Self { run, slot, number, origin: number, id, started_at, is_stored: false.into() }
    }

    /// The next attempt at this slot, reusing no calls.
    pub fn restarted(&self) -> Self {
        Self::new(self.run, self.slot, self.number + 1)
    }

    /// The next attempt at this slot, reusing the calls that this one could.
    pub fn continued(&self) -> Self {
        Self { origin: self.origin, ..self.restarted() }
    }
}

/// Which agent run of an episode a call belongs to.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct AgentRunId {
    pub agent: String,
    /// Which of the role's agent runs in the episode, from 0.
    pub ordinal: u32,
    /// How many times that agent run had been retried.
    pub retry: u32,
}

/// `message.extra`.
#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct MessageExtra {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub parts: Option<Vec<PartLayout>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tool_call_id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub provider_state: Vec<Value>,
}

/// A part of a message. Its text is already in `message.content`, so only the length is kept.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
pub(super) enum PartLayout {
    TextBytes(usize),
    ImageUrl(String),
}

impl PartLayout {
    pub fn split(content: &Content) -> Option<Vec<Self>> {
        let Content::Parts(parts) = content else { return None };
        let layout = |part: &Part| match part {
            Part::Text { text } => Self::TextBytes(secrets::mask(text).len()),
            Part::Image { url } => Self::ImageUrl(url.clone()),
        };
        Some(parts.iter().map(layout).collect())
    }

    pub fn join(layout: Option<Vec<Self>>, text: String) -> Content {
        let Some(layout) = layout else { return Content::Text(text) };
        let mut rest = text.as_str();
        let part = |part| match part {
            Self::ImageUrl(url) => Part::Image { url },
            Self::TextBytes(length) => {
                let (text, after) = rest.split_at_checked(length).unwrap_or((rest, ""));
                rest = after.strip_prefix('\n').unwrap_or(after);
                Part::Text { text: text.to_owned() }
            }
        };
        Content::Parts(layout.into_iter().map(part).collect())
    }
}

/// `trace.extra`.
#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct TraceExtra {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<Failure>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub retried: Vec<Failure>,
    #[serde(skip_serializing_if = "Object::is_empty")]
    pub state: Object,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub artifacts: BTreeMap<String, String>,
    #[serde(skip_serializing_if = "Object::is_empty")]
    pub info: Object,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub task: Option<Arc<Task>>,
}

pub(super) fn to_json(value: &impl Serialize) -> String {
    serde_json::to_string(value).expect("records have no keys but strings")
}

/// ISO 8601 at a fixed width, so that times sort as text.
pub(super) fn to_iso(time: Timestamp) -> String {
    format!("{time:.3}")
}

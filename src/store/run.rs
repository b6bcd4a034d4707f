//! A run as the store describes it: its row, its size and how far it has got.

use jiff::Timestamp;
use serde::Serialize;

use super::RunSource;
use crate::config::Invalid;
use crate::types::{RunId, ScoringId};

const MAX_TAG_CHARS: usize = 200;

#[derive(Debug, Clone)]
pub struct Run {
    pub id: RunId,
    pub uid: String,
    pub name: String,
    /// The scoring that reads of this run go through: the current one, unless the caller chose.
    pub scoring: Scoring,
    pub taskset: String,
    pub env: String,
    pub model: Option<String>,
    pub source: RunSource,
    pub created_at: Timestamp,
    pub size: RunSize,
    pub tags: Vec<String>,
    /// The training step of the model under test.
    pub step: Option<u32>,
}

impl Run {
    /// Whether rollbook selected its tasks from a taskset, and did not import or record them.
    pub fn was_planned(&self) -> bool {
        self.size.task_digest.is_some()
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Scoring {
    pub id: ScoringId,
    /// From 1.
    pub number: u32,
}

#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Progress {
    pub ok: u64,
    pub errored: u64,
    /// The slots that `resume` would run: those with no episode, and errors that have attempts
    /// left.
    pub pending: u64,
    /// The planned slots of tasks that are excluded, which are none of the above.
    pub excluded: u64,
    /// How many episodes have a reward, and the sum of those rewards.
    pub rewarded: u64,
    pub reward_sum: f64,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    Running,
    Finished,
    Incomplete,
}

impl Status {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Running => "running",
            Self::Finished => "finished",
            Self::Incomplete => "incomplete",
        }
    }
}

#[derive(Debug, Clone)]
pub struct NewRun {
    /// The id that the run already has elsewhere; else it gets a new one.
    pub uid: Option<String>,
    pub name: String,
    pub taskset: String,
    pub env: String,
    pub model: Option<String>,
    pub source: RunSource,
    pub created_at: Timestamp,
}

/// How many episodes a run should end with. `resume` can change it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct RunSize {
    pub tasks: u64,
    pub rollouts: u32,
    pub planned: u64,
    pub max_attempts: u32,
    /// A digest of the tasks, in order; `None` for a run that rollbook did not plan.
    pub task_digest: Option<String>,
}

/// Refuses a name that could not be passed to a command as `RUN`.
pub fn check_run_name(name: &str) -> Result<(), Invalid> {
    check_name("run", name)
}

pub(super) fn check_name(kind: &str, name: &str) -> Result<(), Invalid> {
    let problem = if name == "last" {
        "always means the newest run"
    } else if name == "." || name == ".." {
        "cannot be part of a path or a URL"
    } else if name.trim().is_empty() {
        "is empty"
    } else if name.starts_with('-') {
        "would be read as a flag"
    } else if name.contains(char::is_control) {
        "holds a control character"
    } else if name.chars().count() > 200 {
        "is longer than 200 characters"
    } else {
        return Ok(());
    };
    Err(Invalid::new(format!("the {kind} name {name:?} {problem}; choose another")))
}

pub fn check_tag(tag: &str) -> Result<(), Invalid> {
    let problem = if tag.trim().is_empty() {
        "is empty".into()
    } else if tag.contains(char::is_control) {
        "holds a control character".into()
    } else if tag.chars().count() > MAX_TAG_CHARS {
        format!("is over {MAX_TAG_CHARS} characters")
    } else {
        return Ok(());
    };
    Err(Invalid::new(format!("the tag {tag:?} {problem}; choose another")))
}

//! Turns a finished trace into rewards and metrics.
//!
//! A taskset describes its scoring as data; a [`Scorer`] is that data made into [`Grader`]s.

mod by_bridge;
mod by_command;
mod by_harbor;
mod by_hook;
mod by_rule;
mod criteria;
mod entries;
mod judge;
mod own;
mod rescore;
pub mod rules;
mod self_test;

use std::collections::HashSet;

use async_trait::async_trait;
use futures_util::future::join_all;
use serde_json::{Value, json};

pub use by_bridge::{BridgedJudge, BridgedScore};
pub use criteria::Criteria;
pub use entries::GraderServices;
pub use rescore::PreviousGraders;

use crate::config::{Invalid, Table};
use crate::gateway::{Clock, ModelCaller};
use crate::hooks::State;
use crate::runtime::Workspace;
use crate::types::{Boundary, Failure, Score, Task, Trace};

/// The keys that can change what an episode scores but not how it was played.
pub const SCORING_KEYS: [&str; 11] = [
    "env.taskset.task.rewards",
    "env.taskset.task.metrics",
    "env.taskset.task.judges",
    "env.taskset.task.answer",
    "env.taskset.task.choices",
    "env.taskset.task.fields",
    "env.taskset.bridge.judge",
    "env.threshold",
    "env.score",
    "env.task.weights",
    "pass_threshold",
];

/// In the detail of a score that has a name of its own: the grader that gave it.
const GRADER_KEY: &str = "grader";

/// Gives a trace its scores.
// The hidden methods are of use only with the `GradingContext`, which is private.
#[async_trait]
pub trait Grader: Send + Sync {
    /// Runs on every task before any call is bought. An error says why this one cannot be graded.
    fn check(&self, _task: &Task) -> Result<(), String> {
        Ok(())
    }

    /// Whether it runs commands or reads files in the agent's runtime.
    #[doc(hidden)]
    fn needs_runtime(&self) -> bool {
        false
    }

    /// Whether it reads what the agent left there, so that a fresh runtime will not do for a replay.
    #[doc(hidden)]
    fn needs_workspace(&self) -> bool {
        self.needs_runtime()
    }

    /// Such graders go last, so that nothing is bought for a trace on which another fails.
    #[doc(hidden)]
    fn calls_a_model(&self) -> bool {
        false
    }

    /// A reply that must get full marks, by which `validate` tests the reference.
    fn ideal_reply(&self, _task: &Task) -> Option<String> {
        None
    }

    /// Whether its reference is something done in the runtime, by [`Grader::solve`], and no reply.
    #[doc(hidden)]
    fn solves_in_the_workspace(&self) -> bool {
        false
    }

    /// Carries out the task's reference solution, and says how that went. `None` if it has none.
    #[doc(hidden)]
    async fn solve(&self, _work: &Submission<'_>) -> Result<Option<String>, Failure> {
        Ok(None)
    }

    /// A failure leaves the trace unscored. It is never a score of 0.
    async fn grade(&self, work: &Submission<'_>) -> Result<Vec<Grade>, Failure>;
}

/// What a grader looks at.
#[derive(Clone, Copy)]
#[non_exhaustive]
pub struct Submission<'a> {
    pub task: &'a Task,
    /// With the scores of earlier phases: a reward can read the metrics.
    pub trace: &'a Trace,
    pub(crate) context: &'a GradingContext<'a>,
}

/// What the graders of one trace work with.
pub struct GradingContext<'a> {
    pub workspace: &'a Workspace,
    pub state: &'a State,
    /// For judges' calls. `validate` has none, and buys nothing.
    pub caller: Option<&'a ModelCaller>,
    /// The scoring deadline, to be paused while a grader waits its turn.
    pub clock: &'a Clock,
    /// Held by a grader that needs the workspace to itself.
    pub exclusive: tokio::sync::Mutex<()>,
}

#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Grade {
    /// `None` for the grader's own name.
    pub name: Option<String>,
    pub value: f64,
    pub detail: Option<Value>,
    /// Never adds to the reward, even where the grader is one.
    pub is_metric: bool,
    /// Multiplies the grader's own weight.
    pub weight: f64,
}

impl Grade {
    pub fn new(value: f64) -> Self {
        Self { name: None, value, detail: None, is_metric: false, weight: 1.0 }
    }

    pub fn with_detail(self, detail: Value) -> Self {
        Self { detail: Some(detail), ..self }
    }
}

pub struct Scorer {
    /// By phase, then by priority from high to low, then by name.
    entries: Vec<Entry>,
}

struct Entry {
    name: String,
    /// `None` for a metric.
    weight: Option<f64>,
    priority: i64,
    grader: Box<dyn Grader>,
}

impl Scorer {
    /// `task` is the taskset's `[task]` table.
    pub fn from_config(task: &Table, services: GraderServices<'_>) -> Result<Self, Invalid> {
        Ok(Self { entries: entries::read(task, services)? })
    }

    pub fn check(&self, task: &Task) -> Result<(), String> {
        self.entries.iter().try_for_each(|entry| {
            entry.grader.check(task).map_err(|problem| format!("`{}`: {problem}", entry.name))
        })
    }

    pub fn needs_runtime(&self) -> bool {
        self.entries.iter().any(|entry| entry.grader.needs_runtime())
    }

    /// Adds scores to `trace`. A failure keeps the earlier phases' scores.
    pub async fn score(
        &self,
        task: &Task,
        trace: &mut Trace,
        context: &GradingContext<'_>,
    ) -> Result<(), Failure> {
        self.in_phases(task, trace, context, None).await
    }

    /// `gone` holds the trace's earlier scores if its workspace is gone.
    async fn in_phases(
        &self,
        task: &Task,
        trace: &mut Trace,
        context: &GradingContext<'_>,
        gone: Option<&[Score]>,
    ) -> Result<(), Failure> {
        for phase in self.entries.chunk_by(|a, b| a.phase() == b.phase()) {
            let work = &Submission { task, trace, context };
            let scores = phase.iter().map(|entry| async move {
                match gone.filter(|_| entry.grader.needs_workspace()) {
                    Some(earlier) => entry.carry(earlier),
                    None => entry.scores(work).await,
                }
            });
            // Every grader runs to its end, so that no judge's paid call is dropped.
            let scores =
                join_all(scores).await.into_iter().collect::<Result<Vec<_>, _>>()?.concat();
            refuse_repeated_names(trace.scores.iter().chain(&scores))?;
            trace.scores.extend(scores);
        }
        if trace.reward().is_some_and(|reward| !reward.is_finite()) {
            return Err(Failure::new(Boundary::Task, "the rewards add up to infinity"));
        }
        Ok(())
    }
}

impl Entry {
    /// Metrics come first, so that rewards can read them, and judges last.
    fn phase(&self) -> (bool, bool) {
        (self.grader.calls_a_model(), self.weight.is_some())
    }

    async fn scores(&self, work: &Submission<'_>) -> Result<Vec<Score>, Failure> {
        let named = |failure: Failure| Failure {
            message: format!("grader `{}`: {}", self.name, failure.message),
            ..failure
        };
        let grades = self.grader.grade(work).await.map_err(named)?;
        grades.into_iter().map(|grade| self.score(grade).map_err(named)).collect()
    }

    fn score(&self, grade: Grade) -> Result<Score, Failure> {
        let Grade { name, value, mut detail, is_metric, weight } = grade;
        let weight = self.weight.map(|own| own * weight);
        if !(value * weight.unwrap_or(1.0)).is_finite() {
            return Err(Failure::new(Boundary::Task, format!("{value} is not a score")));
        }
        if name.is_some()
            && let Value::Object(detail) = detail.get_or_insert_with(|| json!({}))
        {
            detail.insert(GRADER_KEY.to_owned(), self.name.as_str().into());
        }
        let (name, weight) =
            (name.unwrap_or_else(|| self.name.clone()), weight.filter(|_| !is_metric));
        Ok(Score { weight, detail, ..Score::metric(name, value) })
    }
}

fn refuse_repeated_names<'a>(mut scores: impl Iterator<Item = &'a Score>) -> Result<(), Failure> {
    let mut seen = HashSet::new();
    match scores.find(|score| !seen.insert(&score.name)) {
        Some(Score { name, .. }) => {
            Err(Failure::new(Boundary::Task, format!("two graders gave a score named `{name}`")))
        }
        None => Ok(()),
    }
}

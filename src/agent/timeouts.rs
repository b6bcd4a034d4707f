//! The deadlines of a rollout's stages: the agent's if it sets one, else the task's, else ours.

use std::time::Duration;

use crate::config::{Invalid, Table};
use crate::gateway::Clock;
use crate::types::{Boundary, Failure, Task};

#[derive(Debug, Clone, Copy)]
pub enum Stage {
    Setup,
    Agent,
    Finalize,
    Scoring,
}

impl Stage {
    const ALL: [Self; 4] = [Self::Setup, Self::Agent, Self::Finalize, Self::Scoring];

    /// Its key in a task's `timeout` table.
    fn name(self) -> &'static str {
        ["setup", "agent", "finalize", "scoring"][self as usize]
    }

    /// Its key in an agent's `timeout` table.
    fn key(self) -> &'static str {
        if let Self::Agent = self { "rollout" } else { self.name() }
    }

    /// Generous, but there: one hung episode must not keep a run from ever finishing.
    fn default_limit(self) -> Duration {
        Duration::from_secs(if let Self::Agent = self { 4 * 3600 } else { 3600 })
    }
}

#[derive(Debug, Clone, Copy, Default)]
pub struct Timeouts {
    /// By stage. `Some(None)` lifts the limit.
    set: [Option<Option<Duration>>; 4],
}

impl Timeouts {
    pub fn from_config(table: &Table) -> Result<Self, Invalid> {
        let mut timeouts = Self::default();
        for stage in Stage::ALL {
            // Only the agent's budget ends in a score; the others end in an error and a retry.
            let table = if let Stage::Agent = stage { table.clone() } else { table.operational() };
            let limit = table.seconds(stage.key())?;
            timeouts.set[stage as usize] =
                limit.map(Some).or(table.is_none(stage.key()).then_some(None));
        }
        Ok(timeouts)
    }

    pub fn limit(&self, stage: Stage, task: &Task) -> Option<Duration> {
        self.set[stage as usize].unwrap_or_else(|| {
            let seconds = task.fields.get("timeout").and_then(|table| table[stage.name()].as_f64());
            let limit = seconds.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
            limit.or(Some(stage.default_limit()))
        })
    }

    pub fn start(&self, stage: Stage, task: &Task) -> Deadline {
        let limit = self.limit(stage, task);
        Deadline { stage, limit, clock: Clock::new(limit) }
    }
}

/// The time that one stage of one rollout has left.
pub struct Deadline {
    stage: Stage,
    limit: Option<Duration>,
    pub clock: Clock,
}

impl Deadline {
    pub async fn run<T>(
        &self,
        work: impl Future<Output = Result<T, Failure>>,
    ) -> Result<T, Failure> {
        self.clock.time(work).await.unwrap_or_else(|| {
            let (stage, limit) = (self.stage.name(), self.limit.unwrap_or_default());
            Err(Failure::new(Boundary::Task, format!("{stage} did not finish within {limit:?}")))
        })
    }
}

//! The deadlines of an agent run's stages: the agent's if it sets one, else the task's, else ours.

use std::time::Duration;

use serde::Deserialize;
use serde::de::IgnoredAny;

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

    fn name(self) -> &'static str {
        ["setup", "agent", "finalize", "scoring"][self as usize]
    }

    /// Its key in an agent's `timeout` table.
    fn key(self) -> &'static str {
        if let Self::Agent = self { "rollout" } else { self.name() }
    }

    /// Long, but finite, so that one hung episode cannot keep a run from finishing.
    fn default_limit(self) -> Duration {
        Duration::from_secs(if let Self::Agent = self { 4 * 3600 } else { 3600 })
    }
}

#[derive(Debug, Clone, Copy, Default)]
enum Timeout {
    /// The task's, or else the stage's own.
    #[default]
    Default,
    After(Duration),
    Unlimited,
}

/// By stage.
#[derive(Debug, Clone, Copy, Default)]
pub struct Timeouts([Timeout; 4]);

/// A task's `timeout` field, in seconds.
#[derive(Default, Deserialize)]
struct TaskTimeouts {
    setup: Option<Seconds>,
    agent: Option<Seconds>,
    finalize: Option<Seconds>,
    scoring: Option<Seconds>,
}

/// A value that is not a number counts as unset, and leaves the other stages' alone.
#[derive(Deserialize)]
#[serde(untagged)]
enum Seconds {
    Number(f64),
    Other(IgnoredAny),
}

impl TaskTimeouts {
    fn of(task: &Task) -> Self {
        let field = task.fields.get("timeout").filter(|field| field.is_object());
        field.and_then(|field| Self::deserialize(field).ok()).unwrap_or_default()
    }

    fn limit(self, stage: Stage) -> Option<Duration> {
        let seconds = match stage {
            Stage::Setup => self.setup,
            Stage::Agent => self.agent,
            Stage::Finalize => self.finalize,
            Stage::Scoring => self.scoring,
        };
        let Some(Seconds::Number(seconds)) = seconds else { return None };
        Duration::try_from_secs_f64(seconds).ok()
    }
}

impl Timeouts {
    pub fn from_config(table: &Table) -> Result<Self, Invalid> {
        let mut timeouts = Self::default();
        for stage in Stage::ALL {
            // Only the agent's limit ends in a score; the others end in an error and a retry.
            let table = if let Stage::Agent = stage { table.clone() } else { table.operational() };
            timeouts.0[stage as usize] = match table.seconds(stage.key())? {
                Some(duration) => Timeout::After(duration),
                None if table.is_none(stage.key()) => Timeout::Unlimited,
                None => Timeout::Default,
            };
        }
        Ok(timeouts)
    }

    pub fn limit(&self, stage: Stage, task: &Task) -> Option<Duration> {
        match self.0[stage as usize] {
            Timeout::After(duration) => Some(duration),
            Timeout::Unlimited => None,
            Timeout::Default => {
                Some(TaskTimeouts::of(task).limit(stage).unwrap_or(stage.default_limit()))
            }
        }
    }

    pub fn start(&self, stage: Stage, task: &Task) -> Deadline {
        let limit = self.limit(stage, task);
        Deadline { stage, limit, clock: Clock::new(limit) }
    }
}

/// The time that one stage of one agent run has left.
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
        let _running = self.clock.running();
        tokio::select! {
            biased;
            outcome = work => outcome,
            () = self.clock.run_out() => {
                let (stage, limit) = (self.stage.name(), self.limit.unwrap_or_default());
                let problem = format!("{stage} did not finish within {limit:?}");
                Err(Failure::new(Boundary::Task, problem))
            }
        }
    }
}

//! The time that a task allows for a stage, for graders that run the stage themselves.

use std::time::Duration;

use crate::types::Task;

const DEFAULT_LIMIT: Duration = Duration::from_secs(3600);

#[derive(Debug, Clone, Copy)]
pub enum TimedStage {
    Agent,
    Scoring,
}

impl TimedStage {
    /// The stage's entry in the task's `timeout` table, else an hour.
    pub fn limit(self, task: &Task) -> Duration {
        let key = match self {
            Self::Agent => "agent",
            Self::Scoring => "scoring",
        };
        match task.fields.get("timeout").and_then(|table| table[key].as_f64()) {
            Some(seconds) => Duration::try_from_secs_f64(seconds).unwrap_or(DEFAULT_LIMIT),
            None => DEFAULT_LIMIT,
        }
    }
}

//! The time that a task allows for a stage, for graders that run the stage themselves.

use std::time::Duration;

use crate::types::Task;

/// What the task allows one of its stages, else an hour.
pub fn time_limit(task: &Task, stage: &str) -> Duration {
    let seconds = task.fields.get("timeout").and_then(|table| table[stage].as_f64());
    seconds.and_then(|it| Duration::try_from_secs_f64(it).ok()).unwrap_or(Duration::from_secs(3600))
}

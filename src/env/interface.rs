//! What an env is asked to do.

use std::sync::Arc;

use async_trait::async_trait;

use super::agents::Agents;
use crate::agent::Role;
use crate::config::Invalid;
use crate::types::{Episode, Failure, Task, Trace};

/// How agents take turns on one task. One value serves every episode of a run, many at once.
///
/// To continue an episode, rollbook runs [`setup`](Self::setup) and [`run`](Self::run) again and
/// answers from the stored replies. Given the same replies they must ask the same things, or calls
/// are sent again: seed any randomness from the task.
#[async_trait]
pub trait Env: Send + Sync {
    /// The roles that agents fill. The first names the run's model.
    fn roles(&self) -> Vec<Role>;

    /// Runs on every task before any call is sent. An error says why this one cannot be used.
    fn check(&self, _task: &Task) -> Result<(), Invalid> {
        Ok(())
    }

    /// Whether graded roles get tasks that the env makes. If so, the taskset's own tasks need not
    /// suit the graders, and each task is checked when an agent is given it.
    fn makes_tasks(&self) -> bool {
        false
    }

    /// Runs before [`run`](Self::run), under the same timeout.
    async fn setup(&self, _task: &Arc<Task>, _agents: &Agents) -> Result<(), Failure> {
        Ok(())
    }

    /// Runs the agents. Every agent run that begins joins the episode, failed or not. An error fails
    /// the episode and the agent runs that are still open, and skips [`finalize`](Self::finalize).
    async fn run(&self, task: &Arc<Task>, agents: &Agents) -> Result<(), Failure>;

    /// [Records](Trace::record) the scores that compare traces, some of which may have failed. They
    /// come by role, each role's in the order in which they were asked for.
    ///
    /// A replay runs this again, on the traces without the scores that it added.
    async fn finalize(&self, _task: &Task, _traces: &mut [Trace]) -> Result<(), Failure> {
        Ok(())
    }

    /// Whether `resume` should leave the episode alone. A failed episode that is complete stays
    /// unscored. One that did not fail and is not complete counts as failed, and is run again with
    /// new calls.
    async fn complete(&self, _task: &Task, episode: &Episode) -> Result<bool, Failure> {
        Ok(episode.is_ok())
    }
}

/// The [`Env::check`] of an env whose agent answers the task's prompt.
pub fn require_prompt(task: &Task) -> Result<(), Invalid> {
    match task.prompt {
        Some(_) => Ok(()),
        None => Err(Invalid::new("it has no prompt; set `task.prompt`")),
    }
}

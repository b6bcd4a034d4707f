//! How agents play one task: who speaks when, and the scores that span several traces.

mod agentic_judge;
mod agents;
mod best_of_n;
mod bridged;
mod builder;
mod configured;
mod interaction;
mod python;
mod single_agent;
mod user_sim;

use std::fmt::Display;
use std::sync::Arc;

use async_trait::async_trait;

pub use agents::Agents;
pub use builder::AgentRunBuilder;
pub use configured::ConfiguredEnv;
use configured::Troupe;
pub use interaction::{Interaction, Reply};

use crate::agent::Role;
use crate::types::{Boundary, Episode, Failure, Score, Task, Trace};

/// How agents play one task. One value serves every episode of a run, many at once.
///
/// To continue an episode, rollbook runs [`setup`](Self::setup) and [`run`](Self::run) again and
/// answers from the journal. Given the same replies they must ask the same things, or calls are
/// bought again: seed any randomness from the task.
#[async_trait]
pub trait Env: Send + Sync {
    /// The parts that agents play. The first names the run's model.
    fn roles(&self) -> Vec<Role>;

    /// Runs on every task before any call is bought. An error says why this one cannot be played.
    fn check(&self, _task: &Task) -> Result<(), String> {
        Ok(())
    }

    /// Whether graded roles play tasks that the env makes. If so, the taskset's own tasks need not
    /// suit the graders, and each task is checked when an agent is given it.
    fn makes_tasks(&self) -> bool {
        false
    }

    /// Runs before [`run`](Self::run), under the same timeout.
    async fn setup(&self, _task: &Arc<Task>, _agents: &Agents) -> Result<(), Failure> {
        Ok(())
    }

    /// Plays the task. Every rollout that begins joins the episode, failed or not. An error fails the
    /// episode and the rollouts that are still open, and skips [`finalize`](Self::finalize).
    async fn run(&self, task: &Arc<Task>, agents: &Agents) -> Result<(), Failure>;

    /// [Records](Trace::record) the scores that compare traces, some of which may have failed. They
    /// come by role, each role's in the order in which they were asked for.
    ///
    /// A replay runs this again, on the traces without the scores that it added.
    async fn finalize(&self, _task: &Task, _traces: &mut [Trace]) -> Result<(), Failure> {
        Ok(())
    }

    /// Whether `resume` should leave the episode alone. A failed episode that is complete stays
    /// unscored. One that did not fail and is not complete counts as failed, and is played afresh.
    async fn complete(&self, _task: &Task, episode: &Episode) -> Result<bool, Failure> {
        Ok(episode.is_ok())
    }
}

impl Trace {
    /// Adds `score`, in place of any of the same name.
    pub fn record(&mut self, score: Score) {
        match self.scores.iter_mut().find(|old| old.name == score.name) {
            Some(old) => *old = score,
            None => self.scores.push(score),
        }
    }
}

fn failure(message: impl Display) -> Failure {
    Failure::new(Boundary::Env, message)
}

fn needs_a_prompt(task: &Task) -> Result<(), String> {
    task.prompt.as_ref().map(drop).ok_or_else(|| "it has no prompt; set `task.prompt`".into())
}

/// Whether the agent wrote nothing new: all its replies were bought before the rollout began.
fn is_from_the_journal(trace: &Trace) -> bool {
    trace.calls.iter().filter(|call| call.node.is_some()).all(|it| it.started_at < trace.started_at)
}

//! The stages of one episode: run the agents, finalize, and ask the env whether it is complete.

use std::sync::Arc;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use tokio::time::Instant;

use super::agents::{Agents, EpisodeInputs, ReplyPolicy};
use super::configured::ConfiguredEnv;
use super::failure;
use super::finalize::{FailedStage, is_finite, is_from_finalize, timed_out};
use crate::agent::Rescore;
use crate::gateway::{Abort, Journal};
use crate::provider::Model;
use crate::score::PreviousGraders;
use crate::types::{Boundary, Episode, Failure, Task, Trace};

impl ConfiguredEnv {
    /// Runs one attempt, with the model of each role. Its calls are committed; the episode is not.
    pub fn run_episode<'a>(
        &'a self,
        models: &'a Arc<[Model]>,
        task: &'a Arc<Task>,
        journal: &'a Arc<Journal>,
    ) -> BoxFuture<'a, Result<Episode, Abort>> {
        async move {
            let mut reply_policy = ReplyPolicy::Reuse;
            loop {
                let agents = Agents::new(EpisodeInputs {
                    agents: self.agents.clone(),
                    models: models.clone(),
                    task: task.clone(),
                    journal: journal.clone(),
                    max_concurrent: self.max_concurrent_agents,
                    env_makes_tasks: self.env.makes_tasks(),
                    reply_policy,
                });
                // Boxed, or `unless_aborted` would hold room for it twice.
                let stages = self.run_stages(task, &agents, journal).boxed();
                let mut episode = match journal.unless_aborted(stages).await {
                    Ok(episode) => episode,
                    Err(abort) => {
                        // Only for their cleanup: the traces are not kept.
                        agents.close_all(Some(&failure(abort))).await;
                        return Err(abort);
                    }
                };
                let is_complete = self.env.complete(task, &episode).await;
                // Every resume would rebuild the same rejected episode from the stored replies, so
                // run it once more with new calls.
                if is_complete == Ok(false)
                    && reply_policy == ReplyPolicy::Reuse
                    && episode.is_ok()
                    && episode.resumed
                    && episode.traces.iter().all(Trace::reused_every_reply)
                {
                    reply_policy = ReplyPolicy::Ignore;
                    continue;
                }
                apply_completeness(&mut episode, is_complete);
                self.services().models.secrets().scrub_episode(&mut episode);
                return Ok(episode);
            }
        }
        .boxed()
    }

    /// Gives a stored episode today's scores, and calls no agent's model. `models` has the model of
    /// each role, for rebuilding a workspace from the journal, or says why that cannot be done.
    pub async fn rescore(
        &self,
        task: &Arc<Task>,
        episode: &mut Episode,
        journal: &Arc<Journal>,
        previous: &PreviousGraders,
        models: Result<&[Model], &str>,
    ) -> Result<(), Abort> {
        episode.error.take_if(|error| FailedStage::of(error) != FailedStage::Agents);
        let agents_finished = episode.error.is_none();
        for trace in &mut episode.traces {
            if agents_finished {
                trace.scores.retain(|score| !is_from_finalize(score));
            }
            match self.grading_role(trace) {
                Some(role) if agents_finished => {
                    let task = trace.task.clone().unwrap_or_else(|| task.clone());
                    let model = models.map(|models| &models[role]);
                    let rescore = Rescore { journal, previous, model };
                    self.agents[role].rescore(&task, trace, rescore).await?;
                }
                _ => {
                    for score in &mut trace.scores {
                        score.carried = true;
                    }
                }
            }
        }
        if agents_finished {
            episode.error = self.finalize(task, &mut episode.traces).await.err();
        }
        self.services().models.secrets().scrub_episode(episode);
        Ok(())
    }

    async fn run_stages(&self, task: &Arc<Task>, agents: &Agents, journal: &Journal) -> Episode {
        let start = Instant::now();
        let run = async {
            self.env.setup(task, agents).await?;
            self.env.run(task, agents).await
        };
        let mut error = tokio::select! {
            biased;
            outcome = run => outcome.err(),
            failure = timed_out(self.episode_timeout, "the episode") => Some(failure),
        };
        if let Some(error) = &mut error
            && error.boundary() == Some(Boundary::Task)
        {
            // A replay would take a `TaskError` for a failure of scoring, and clear it.
            error.kind = Boundary::Env.name().to_owned();
        }
        let mut traces = agents.close_all(error.as_ref()).await;
        if error.is_none() && traces.is_empty() {
            error = Some(failure("the env ran no agent"));
        }
        if error.is_none() {
            error = self.finalize(task, &mut traces).await.err();
        }
        for trace in traces.iter_mut().filter(|trace| trace.is_ok()) {
            trace.scores.retain(is_finite);
            if self.agent_of(trace).is_some_and(|agent| agent.role.provisional) {
                trace.error.clone_from(&error);
            }
        }
        Episode { duration: Some(start.elapsed()), traces, error, ..journal.episode() }
    }

    /// The position of the agent that scores this trace. `None` if the taskset's graders do not.
    fn grading_role(&self, trace: &Trace) -> Option<usize> {
        match self.agents.iter().position(|agent| agent.role.name == trace.agent) {
            Some(role) => self.agents[role].role.graded.then_some(role),
            // An imported run has roles that this env does not.
            None => (trace.trainable && !self.agents.is_empty()).then_some(0),
        }
    }
}

/// Makes the episode's error agree with the answer of [`Env::complete`](super::Env::complete).
fn apply_completeness(episode: &mut Episode, is_complete: Result<bool, Failure>) {
    episode.error = Some(match (is_complete, episode.failure()) {
        (Ok(false), None) => failure("the env does not count this episode complete"),
        (Ok(true), Some(failure)) => {
            let problem = format!("the env counts this episode complete: {failure}");
            Failure::new(Boundary::Abandoned, problem)
        }
        (Err(failure), None) => failure,
        _ => return,
    });
}

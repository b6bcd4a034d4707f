//! The scoring stage of a stored rollout, run again.

use std::sync::Arc;

use super::Agent;
use super::timeouts::Stage;
use crate::gateway::{Journal, ModelCaller};
use crate::hooks::{Scope, State};
use crate::score::{GradingContext, PreviousGraders};
use crate::types::{Task, Trace};

impl Agent {
    /// Mends a trace whose only failure was its scoring, and leaves any other failed trace alone.
    pub async fn rescore(
        &self,
        journal: &Arc<Journal>,
        task: &Task,
        trace: &mut Trace,
        previous_graders: &PreviousGraders,
    ) {
        if !trace.is_ok() && trace.timing.scoring.is_none() {
            return;
        }
        let caller = ModelCaller::for_stored(journal.clone(), trace);
        let runtimes = self.verifier.as_ref().map_or(&self.runtimes, |it| &it.runtimes);
        let (workspace, state) = (&runtimes.workspace(task), &State::from(trace.state.clone()));
        let deadline = self.timeouts.start(Stage::Scoring, task);
        let (caller, clock) = (Some(&caller), &deadline.clock);
        let context =
            GradingContext { workspace, state, caller, clock, exclusive: Default::default() };
        trace.error = None;
        let scoring = async {
            if let Some(verifier) = &self.verifier {
                verifier.prepare(self, task, trace, workspace, state).await?;
                // The graders never saw the agent's runtime, so they lose nothing by its absence.
                trace.timing.boot = None;
            }
            workspace.restrict_network().await?;
            deadline
                .run(self.services.scorer.rescore(task, trace, &context, previous_graders))
                .await
        };
        trace.error = scoring.await.err();
        if self.verifier.is_some() {
            self.clean_up(&Scope { task, trace: Some(trace), workspace: Some(workspace), state })
                .await;
        }
    }
}

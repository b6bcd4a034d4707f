//! The stages that follow an agent's work: preparing a verifier, scoring and cleanup.

use serde_json::Value;

use super::artifacts;
use super::configured::Agent;
use super::timeouts::Stage;
use super::verifier::Verifier;
use crate::gateway::{Clock, ModelCaller};
use crate::hooks::{Scope, State};
use crate::runtime::Workspace;
use crate::score::GradingContext;
use crate::types::{Failure, Object, Task, Trace};

/// The key in a trace's `info` of the state that its graders were given, if they changed it.
const STATE_BEFORE_SCORING: &str = "state_before_scoring";

/// A runtime, and the state that the tools and hooks which use it share.
#[derive(Clone)]
pub(super) struct WorkArea {
    pub workspace: Workspace,
    pub state: State,
}

impl WorkArea {
    pub fn scope<'a>(&'a self, task: &'a Task, trace: Option<&'a Trace>) -> Scope<'a> {
        Scope { task, trace, workspace: Some(&self.workspace), state: &self.state }
    }
}

impl Agent {
    /// A trace that lacks an artifact scores 0, and needs no verifier for that.
    pub(super) fn verifier_for(&self, trace: &Trace) -> Option<&Verifier> {
        self.verifier.as_ref().filter(|_| trace.missing_artifact().is_none())
    }

    /// A new runtime to score `trace` in, with the state that the agent left.
    pub(super) fn scoring_area(&self, task: &Task, trace: &Trace) -> WorkArea {
        let runtimes = self.verifier.as_ref().map_or(&self.runtimes, |it| &it.runtimes);
        WorkArea { workspace: runtimes.workspace(task), state: state_for_graders(trace).into() }
    }

    pub(super) async fn prepare_verifier(
        &self,
        verifier: &Verifier,
        task: &Task,
        trace: &Trace,
        area: &WorkArea,
    ) -> Result<(), Failure> {
        let runtime = area.workspace.runtime().await?;
        let prepare = async {
            self.services.setup.run(&area.scope(task, None)).await?;
            artifacts::restore(trace, runtime).await?;
            verifier.staging.run(&area.scope(task, Some(trace))).await?;
            area.workspace.restrict_network().await
        };
        self.timeouts.start(Stage::Setup, task).run(prepare).await
    }

    pub(super) async fn score(
        &self,
        caller: &ModelCaller,
        task: &Task,
        trace: &mut Trace,
        area: &WorkArea,
    ) -> Result<(), Failure> {
        if self.services.scorer.needs_workspace() {
            caller.check_workspace(trace).await;
        }
        let deadline = self.timeouts.start(Stage::Scoring, task);
        let context = grading_context(area, Some(caller), &deadline.clock);
        let scored = deadline.run(self.services.scorer.score(task, trace, &context)).await;
        trace.timing.scoring = Some(deadline.clock.spent());
        if area.state.get() != trace.state {
            trace.info.insert(STATE_BEFORE_SCORING.into(), trace.state.clone().into());
        }
        scored
    }

    /// A failure here is only a warning, and leaves the trace's result as it is.
    pub(super) async fn clean_up(&self, caller: Option<&ModelCaller>, scope: &Scope<'_>) {
        let deadline = self.timeouts.start(Stage::Finalize, scope.task);
        let mut outcome = deadline.run(self.services.cleanup.run(scope)).await;
        // The signal that stopped the run may have killed the step, or the worker that it went to.
        if outcome.is_err() && caller.is_some_and(ModelCaller::is_run_stopping) {
            outcome = deadline.run(self.services.cleanup.run(scope)).await;
        }
        if let Err(failure) = outcome {
            tracing::warn!("the cleanup of task {} failed: {}", scope.task.key, failure.message);
        }
    }
}

/// The state as the agent and the task's finalize left it.
pub(super) fn state_for_graders(trace: &Trace) -> Object {
    trace.info.get(STATE_BEFORE_SCORING).and_then(Value::as_object).unwrap_or(&trace.state).clone()
}

pub(super) fn grading_context<'a>(
    WorkArea { workspace, state }: &'a WorkArea,
    caller: Option<&'a ModelCaller>,
    clock: &'a Clock,
) -> GradingContext<'a> {
    GradingContext { workspace, state, caller, clock, exclusive: Default::default() }
}

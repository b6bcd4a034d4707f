//! The stages of one rollout: boot, setup, agent, finalize and scoring. The first failure is
//! recorded and the later stages are skipped; cleanup runs whatever happened.
//!
//! Every stage borrows the rollout, so one that is cancelled can still be closed.

use std::sync::Arc;
use std::time::Duration;

use super::lent::Loan;
use super::timeouts::Stage;
use super::{Agent, SharedRuntime, artifacts};
use crate::gateway::{Journal, ModelCaller, Session, TurnError};
use crate::harness::Segment;
use crate::hooks::{Scope, State};
use crate::runtime::Workspace;
use crate::score::GradingContext;
use crate::store::AgentRunId;
use crate::tools::Toolbox;
use crate::types::{Boundary, Failure, Message, Task, Trace, stop};

/// What an env asks of an agent.
#[derive(Clone)]
pub struct AgentRunSpec {
    pub task: Arc<Task>,
    /// Whether the prompt is kept from the harness. Hooks and graders still see it.
    pub masked: bool,
    pub borrowed: Option<SharedRuntime>,
}

pub struct AgentRun {
    agent: Arc<Agent>,
    task: Arc<Task>,
    /// The task as the harness has it.
    shown: Arc<Task>,
    session: Session,
    workspace: Workspace,
    loan: Option<Loan>,
    state: State,
    toolbox: Toolbox,
    history: Vec<Arc<Message>>,
    setup_time: Option<Duration>,
    failure: Option<Failure>,
}

impl AgentRun {
    pub fn new(
        agent: &Arc<Agent>,
        journal: &Arc<Journal>,
        seat: AgentRunId,
        brief: &AgentRunSpec,
    ) -> Self {
        let AgentRunSpec { task, masked, borrowed } = brief;
        let lent = borrowed.as_ref().map(|runtime| runtime.workspace.clone());
        let workspace = lent.unwrap_or_else(|| agent.runtimes.workspace(task));
        let state = State::default();
        let stops = agent.services.stops.watching(task, &workspace, &state);
        let session = Session::new(
            ModelCaller::new(journal.clone(), seat),
            agent.model.clone(),
            agent.limits,
            agent.timeouts.limit(Stage::Agent, task),
            stops.filter(|_| agent.role.graded),
        );
        let without_prompt = || Arc::new(Task { prompt: None, ..Task::clone(task) });
        Self {
            agent: agent.clone(),
            task: task.clone(),
            shown: if *masked { without_prompt() } else { task.clone() },
            session,
            workspace,
            loan: borrowed.as_ref().map(SharedRuntime::lend),
            state,
            toolbox: Toolbox::default(),
            history: Vec::new(),
            setup_time: None,
            failure: None,
        }
    }

    /// Boots and sets up.
    pub async fn open(&mut self) {
        if let Err(failure) = Box::pin(self.set_up()).await {
            self.fail(failure);
        }
    }

    /// The prompt that the agent may see.
    pub fn prompt(&self) -> Vec<Message> {
        self.shown.prompt_messages()
    }

    /// Gives the agent `incoming`, and lets it work until it has nothing more to do.
    pub async fn speak(&mut self, incoming: Vec<Message>) {
        let Self { agent, shown: task, session, workspace, state, toolbox, history, .. } = self;
        if session.is_stopped() {
            return;
        }
        let segment = Segment { task, session, workspace, history, incoming, toolbox, state };
        if let Err(TurnError::Failed(failure)) =
            session.within_time_limit(agent.harness.run(segment)).await
        {
            self.fail(failure);
        }
    }

    /// The trace so far.
    pub fn trace(&self) -> Trace {
        let mut trace = self.session.trace();
        (trace.timing.boot, trace.timing.setup) = (self.workspace.boot_time(), self.setup_time);
        (trace.state, trace.error) = (self.state.get(), self.failure.clone());
        trace.trainable = self.agent.role.trainable;
        trace.info.extend(self.loan.as_ref().map(|_| ("borrowed_runtime".into(), true.into())));
        trace
    }

    /// Stops with `condition`, unless it has stopped already, and scores.
    pub async fn close(&mut self, condition: &str) -> Trace {
        if self.setup_time.is_none() {
            self.fail(Failure::new(Boundary::Env, "the env dropped the rollout during its setup"));
        }
        self.session.stop(condition);
        self.toolbox = Toolbox::default();
        // Taken first: a runtime that only a grader starts is no part of what the agent did.
        let mut trace = self.trace();
        if self.agent.role.graded {
            Box::pin(self.grade(&mut trace)).await;
        }
        trace.state = self.state.get();
        trace.calls = self.session.caller().calls();
        trace
    }

    pub fn fail(&mut self, failure: Failure) {
        self.session.stop(stop::ERROR);
        self.failure.get_or_insert(failure);
    }

    async fn set_up(&mut self) -> Result<(), Failure> {
        let Self { agent, task, workspace, state, loan, .. } = &*self;
        let services = Some(&agent.services).filter(|_| agent.role.graded);
        if agent.harness.needs_runtime() || services.is_some_and(|it| it.setup.needs_runtime()) {
            workspace.runtime().await?;
        }
        let deadline = agent.timeouts.start(Stage::Setup, task);
        let setup = deadline.run(async {
            if loan.as_ref().is_none_or(Loan::is_alone) {
                workspace.open_network().await?;
            }
            if let Some(services) = services {
                services.setup.run(&self.scope(None)).await?;
            }
            agent.harness.setup(workspace).await?;
            match services {
                Some(services) => services.toolsets.open(task, workspace, state).await,
                None => Ok(Toolbox::default()),
            }
        });
        let toolbox = setup.await;
        workspace.restrict_network().await?;
        self.setup_time = Some(deadline.clock.spent());
        self.toolbox = toolbox?;
        Ok(())
    }

    /// The task's own stages: finalize, scoring and cleanup.
    async fn grade(&self, trace: &mut Trace) {
        let Self { agent, task, workspace, .. } = self;
        if trace.is_ok() {
            trace.error = self.finalize(trace).await.err();
        }
        if trace.is_ok() && agent.verifier.is_none() {
            trace.error = self.score(trace).await.err();
        }
        agent.clean_up(&self.scope(Some(trace))).await;
        if let Some(verifier) = agent.verifier.as_ref().filter(|_| trace.is_ok()) {
            if workspace.boot_time().is_some()
                && let Ok(runtime) = workspace.runtime().await
            {
                runtime.stop().await;
            }
            let caller = self.session.caller();
            trace.error = verifier.score(agent, caller, task, trace).await.err();
        }
    }

    async fn finalize(&self, trace: &mut Trace) -> Result<(), Failure> {
        let Self { agent, task, workspace, state, .. } = self;
        let deadline = agent.timeouts.start(Stage::Finalize, task);
        let finalize = deadline.run(async {
            agent.services.finalize.run(&self.scope(Some(trace))).await?;
            artifacts::collect(task, workspace).await
        });
        let artifacts = finalize.await;
        trace.timing.finalize = Some(deadline.clock.spent());
        (trace.artifacts, trace.state) = (artifacts?, state.get());
        Ok(())
    }

    async fn score(&self, trace: &mut Trace) -> Result<(), Failure> {
        let Self { agent, task, workspace, state, .. } = self;
        let deadline = agent.timeouts.start(Stage::Scoring, task);
        let (caller, clock) = (Some(self.session.caller()), &deadline.clock);
        let context =
            GradingContext { workspace, state, caller, clock, exclusive: Default::default() };
        let scored = deadline.run(agent.services.scorer.score(task, trace, &context)).await;
        trace.timing.scoring = Some(clock.spent());
        scored
    }

    fn scope<'s>(&'s self, trace: Option<&'s Trace>) -> Scope<'s> {
        Scope { task: &self.task, trace, workspace: Some(&self.workspace), state: &self.state }
    }
}

impl Agent {
    /// The result stands whatever happens here.
    pub(super) async fn clean_up(&self, scope: &Scope<'_>) {
        let deadline = self.timeouts.start(Stage::Finalize, scope.task);
        if let Err(failure) = deadline.run(self.services.cleanup.run(scope)).await {
            tracing::warn!("the cleanup of task {} failed: {}", scope.task.key, failure.message);
        }
    }
}

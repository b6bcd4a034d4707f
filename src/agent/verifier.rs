//! Scores a rollout in a runtime that its agent never touched, from its artifacts alone.

use super::steps::Steps;
use super::timeouts::Stage;
use super::{Agent, artifacts};
use crate::config::{Invalid, Table};
use crate::gateway::ModelCaller;
use crate::hooks::{Scope, State};
use crate::runtime::{Runtimes, Workspace};
use crate::score::GradingContext;
use crate::types::{Failure, Task, Trace};

const DEFAULT_RETRIES: u32 = 2;

pub struct Verifier {
    pub runtimes: Runtimes,
    /// What the graders need and the agent must not see.
    stage: Steps,
    retries: u32,
}

impl Agent {
    /// Moves this agent's scoring to the runtime that `env.verifier` describes.
    pub fn with_verifier(self, env: &Table) -> Result<Self, Invalid> {
        let (table, task) = (env.table("verifier"), env.table("taskset").table("task"));
        if !table.secrets("env")?.is_empty() {
            return Err(
                table.invalid("env", "cannot be set; set variables in the grader's command")
            );
        }
        let runtime = table.table("runtime");
        let verifier = Verifier {
            runtimes: match runtime.names().is_empty() {
                true => self.runtimes.clone(),
                false => Runtimes::from_config(&runtime, &self.services.janitor)?,
            },
            stage: Steps::from_config(&task, "stage_verifier", &self.services.hooks)?,
            retries: table.operational().get_or("retries", DEFAULT_RETRIES)?,
        };
        Ok(Self { verifier: Some(verifier), ..self })
    }
}

impl Verifier {
    /// Gives each try a new runtime, and the trace as the agent left it.
    pub async fn score(
        &self,
        agent: &Agent,
        caller: &ModelCaller,
        task: &Task,
        trace: &mut Trace,
    ) -> Result<(), Failure> {
        let mut tries_left = self.retries;
        loop {
            let (workspace, state) = (&self.runtimes.workspace(task), &trace.state.clone().into());
            let deadline = agent.timeouts.start(Stage::Scoring, task);
            let (caller, clock) = (Some(caller), &deadline.clock);
            let context =
                GradingContext { workspace, state, caller, clock, exclusive: Default::default() };
            let scored = match self.prepare(agent, task, trace, workspace, state).await {
                Ok(()) => deadline.run(agent.services.scorer.score(task, trace, &context)).await,
                Err(failure) => Err(failure),
            };
            trace.timing.scoring = Some(clock.spent());
            agent
                .clean_up(&Scope { task, trace: Some(trace), workspace: Some(workspace), state })
                .await;
            match scored {
                Err(failure) if tries_left > 0 => {
                    tries_left -= 1;
                    trace.scores.clear();
                    trace.retried.push(failure);
                }
                outcome => return outcome,
            }
        }
    }

    pub async fn prepare(
        &self,
        agent: &Agent,
        task: &Task,
        trace: &Trace,
        workspace: &Workspace,
        state: &State,
    ) -> Result<(), Failure> {
        let runtime = workspace.runtime().await?;
        let scope = |trace| Scope { task, trace, workspace: Some(workspace), state };
        let prepare = async {
            agent.services.setup.run(&scope(None)).await?;
            artifacts::restore(trace, runtime).await?;
            self.stage.run(&scope(Some(trace))).await?;
            workspace.restrict_network().await
        };
        agent.timeouts.start(Stage::Setup, task).run(prepare).await
    }
}

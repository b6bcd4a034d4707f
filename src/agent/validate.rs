//! Checks a task with no model: that it sets up, that its gold solution holds, and that its graders
//! tell a perfect reply from none.

use serde::Serialize;

use super::Agent;
use super::timeouts::Stage;
use crate::hooks::{Scope, State};
use crate::runtime::Workspace;
use crate::score::GradingContext;
use crate::types::{Failure, Task};

/// From the best to the worst.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    Valid,
    /// It sets up, but has no gold check and no grader that knows a perfect reply.
    Unchecked,
    Invalid,
    Error,
}

#[derive(Debug, Clone, Serialize)]
pub struct Finding {
    pub task_key: String,
    pub idx: u64,
    pub verdict: Verdict,
    pub problems: Vec<String>,
}

impl Agent {
    pub async fn validate(&self, task: &Task) -> Finding {
        let (verdict, problems) = match self.examine(task).await {
            Ok((problems, _)) if !problems.is_empty() => (Verdict::Invalid, problems),
            Ok((_, 0)) => (Verdict::Unchecked, Vec::new()),
            Ok(_) => (Verdict::Valid, Vec::new()),
            Err(failure) => (Verdict::Error, vec![failure.to_string()]),
        };
        Finding { task_key: task.key.clone(), idx: task.idx, verdict, problems }
    }

    /// The problems found, and how many checks were made. Each kind has a runtime of its own, so
    /// that the gold solution cannot make an empty reply pass.
    async fn examine(&self, task: &Task) -> Result<(Vec<String>, u32), Failure> {
        let (services, deadline) = (&self.services, self.timeouts.start(Stage::Scoring, task));
        let self_test = async |workspace: &Workspace, state: &State| {
            let (clock, exclusive) = (&deadline.clock, Default::default());
            let context = GradingContext { workspace, state, caller: None, clock, exclusive };
            deadline.run(services.scorer.self_test(task, &context)).await
        };
        let (mut problems, mut checks) = self.once_set_up(task, self_test).await?;
        if !services.validate.is_empty() {
            let gold = async |workspace: &Workspace, state: &State| {
                let scope = Scope { task, trace: None, workspace: Some(workspace), state };
                deadline.run(services.validate.first_objection(&scope)).await
            };
            problems.extend(self.once_set_up(task, gold).await?);
            checks += 1;
        }
        Ok((problems, checks))
    }

    async fn once_set_up<T>(
        &self,
        task: &Task,
        check: impl AsyncFnOnce(&Workspace, &State) -> Result<T, Failure>,
    ) -> Result<T, Failure> {
        let (workspace, state) = (&self.runtimes.workspace(task), &State::default());
        let scope = Scope { task, trace: None, workspace: Some(workspace), state };
        let outcome = async {
            if self.harness.needs_runtime() {
                workspace.runtime().await?;
            }
            self.timeouts.start(Stage::Setup, task).run(self.services.setup.run(&scope)).await?;
            workspace.restrict_network().await?;
            check(workspace, state).await
        };
        let outcome = outcome.await;
        let deadline = self.timeouts.start(Stage::Finalize, task);
        let cleanup = deadline.run(self.services.cleanup.run(&scope)).await;
        outcome.and_then(|checked| cleanup.map(|()| checked))
    }
}

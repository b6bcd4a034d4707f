//! Checks a task with no model: that it sets up, that its gold solution holds, and that its graders
//! tell a perfect reply from none.

use serde::Serialize;

use super::configured::Agent;
use super::scoring::{WorkArea, grading_context};
use super::timeouts::Stage;
use crate::hooks::State;
use crate::types::{Failure, Task};

/// From the best to the worst.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Validity {
    Valid,
    /// It sets up, but has no gold check and no grader that knows a perfect reply.
    Unchecked,
    Invalid,
    Error,
}

#[derive(Debug, Clone, Serialize)]
pub struct TaskCheck {
    pub task_key: String,
    pub idx: u64,
    pub verdict: Validity,
    pub problems: Vec<String>,
}

impl Agent {
    pub async fn validate(&self, task: &Task) -> TaskCheck {
        let (verdict, problems) = match self.run_checks(task).await {
            Ok((problems, _)) if !problems.is_empty() => (Validity::Invalid, problems),
            Ok((_, 0)) => (Validity::Unchecked, Vec::new()),
            Ok(_) => (Validity::Valid, Vec::new()),
            Err(failure) => (Validity::Error, vec![failure.to_string()]),
        };
        TaskCheck { task_key: task.key.clone(), idx: task.idx, verdict, problems }
    }

    /// The problems found, and how many checks were made. Each kind has a runtime of its own, so
    /// that the gold solution cannot make an empty reply pass.
    async fn run_checks(&self, task: &Task) -> Result<(Vec<String>, u32), Failure> {
        let (services, deadline) = (&self.services, self.timeouts.start(Stage::Scoring, task));
        let self_test = async |area: &WorkArea| {
            let context = grading_context(area, None, &deadline.clock);
            deadline.run(services.scorer.self_test(task, &context)).await
        };
        let (mut problems, mut checks) = self.after_setup(task, self_test).await?;
        if !services.validate.is_empty() {
            let gold = async |area: &WorkArea| {
                deadline.run(services.validate.first_problem(&area.scope(task, None))).await
            };
            problems.extend(self.after_setup(task, gold).await?);
            checks += 1;
        }
        Ok((problems, checks))
    }

    async fn after_setup<T>(
        &self,
        task: &Task,
        check: impl AsyncFnOnce(&WorkArea) -> Result<T, Failure>,
    ) -> Result<T, Failure> {
        let area = WorkArea { workspace: self.runtimes.workspace(task), state: State::default() };
        let (workspace, scope) = (&area.workspace, area.scope(task, None));
        let outcome = async {
            if self.harness.needs_runtime() {
                workspace.runtime().await?;
            }
            self.timeouts.start(Stage::Setup, task).run(self.services.setup.run(&scope)).await?;
            workspace.restrict_network().await?;
            check(&area).await
        };
        let outcome = outcome.await;
        let deadline = self.timeouts.start(Stage::Finalize, task);
        let cleanup = deadline.run(self.services.cleanup.run(&scope)).await;
        let checked = outcome?;
        cleanup?;
        Ok(checked)
    }
}

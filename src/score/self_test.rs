//! Tests a task's rewards with no model: the reference must pass, and saying nothing must not.

use std::sync::Arc;

use super::grader::{GradingContext, Submission, task_failure};
use super::named_grader::Entry;
use super::scorer::Scorer;
use super::time_limit::time_limit;
use crate::types::{Failure, Message, MessageRole, Node, Task, Trace, TraceId};

impl Scorer {
    /// The faults found, and how many checks were made. Only graders that know a perfect reply or a
    /// solution are tested.
    pub async fn self_test(
        &self,
        task: &Task,
        context: &GradingContext<'_>,
    ) -> Result<(Vec<String>, u32), Failure> {
        let (mut faults, mut checks) = (Vec::new(), 0);
        for entry in self.entries.iter().filter(|entry| entry.weight.is_some()) {
            if entry.grader.solves_in_the_workspace() {
                checks += entry.test_solution(task, context, &mut faults).await?;
            }
            let Some(ideal) = entry.grader.ideal_reply(task) else { continue };
            let name = &entry.name;
            // The empty reply goes first, before the perfect one can leave files behind.
            if entry.marks(task, "", context).await? >= 1.0 {
                faults.push(format!("`{name}` gives an empty reply full marks"));
            }
            let marks = entry.marks(task, &ideal, context).await?;
            if marks < 1.0 {
                faults.push(format!("`{name}` scores its own reference {marks}"));
            }
            checks += 2;
        }
        Ok((faults, checks))
    }
}

impl Entry {
    /// Returns how many checks were made: a task with no solution can fail, but cannot pass.
    async fn test_solution(
        &self,
        task: &Task,
        context: &GradingContext<'_>,
        faults: &mut Vec<String>,
    ) -> Result<u32, Failure> {
        let (name, trace) = (&self.name, &Trace::new(TraceId::mint(), "agent"));
        // The scoring deadline has room for one grading, so the steps before it have their own.
        let paused = context.clock.paused();
        let limit = time_limit(task, "scoring");
        let late = |_| task_failure(format!("`{name}` ran for over {limit:?}"));
        if tokio::time::timeout(limit, self.marks(task, "", context)).await.map_err(late)?? >= 1.0 {
            faults.push(format!("`{name}` gives an untouched workspace full marks"));
        }
        let solved = self.grader.solve(&Submission { task, trace, context }).await?;
        drop(paused);
        let Some(account) = solved else { return Ok(0) };
        let marks = self.marks(task, "", context).await?;
        if marks < 1.0 {
            faults.push(format!("`{name}` scores its own solution {marks} ({account})"));
        }
        Ok(2)
    }

    async fn marks(
        &self,
        task: &Task,
        reply: &str,
        context: &GradingContext<'_>,
    ) -> Result<f64, Failure> {
        let mut trace = Trace::new(TraceId::mint(), "agent");
        trace.nodes.push(Node::new(
            None,
            Arc::new(Message::new(MessageRole::Assistant, reply)),
            true,
        ));
        let scores = self.scores(&Submission { task, trace: &trace, context }).await?;
        Ok(scores
            .iter()
            .filter(|score| score.weight.is_some())
            .filter_map(|score| score.value)
            .sum())
    }
}

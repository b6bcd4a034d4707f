//! Scores a stored trace again. What cannot be computed again is carried over and marked.

use std::collections::HashSet;

use super::grader::GradingContext;
use super::named_grader::grader_of;
use super::scorer::Scorer;
use crate::types::{Failure, Score, Task, Trace};

/// Who gave the scores that a trace has now.
#[derive(Debug)]
pub enum PreviousGraders {
    /// Graders of these names, and whatever the env or the harness added.
    Named(HashSet<String>),
    /// The tool that wrote an imported run.
    Imported,
}

impl Scorer {
    /// Replaces the scores of `trace`. `context` has a fresh runtime, which can replace the agent's
    /// only if the agent never used its own.
    pub async fn rescore(
        &self,
        task: &Task,
        trace: &mut Trace,
        context: &GradingContext<'_>,
        previous_graders: &PreviousGraders,
    ) -> Result<(), Failure> {
        let old = std::mem::take(&mut trace.scores);
        let used_no_runtime = match previous_graders {
            PreviousGraders::Named(_) => trace.timing.boot.is_none(),
            PreviousGraders::Imported => {
                trace.nodes.iter().all(|node| node.message.tool_calls.is_empty())
            }
        };
        let earlier_scores = if used_no_runtime { None } else { Some(&old[..]) };
        self.score_in_phases(task, trace, context, earlier_scores).await?;

        let has_rewards = trace.scores.iter().any(|score| score.weight.is_some());
        for score in old {
            let is_superseded = trace.scores.iter().any(|new| new.name == score.name);
            let weight = match previous_graders {
                _ if is_superseded => continue,
                // The new config has replaced or removed its grader.
                PreviousGraders::Named(names) if names.contains(grader_of(&score)) => continue,
                // Both graded the same thing, so their sum would count it twice.
                PreviousGraders::Imported if has_rewards => score.weight.map(|_| 0.0),
                _ => score.weight,
            };
            trace.scores.push(Score { weight, carried: true, ..score });
        }
        Ok(())
    }
}

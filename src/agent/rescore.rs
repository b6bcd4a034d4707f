//! Gives a stored trace today's scores, in the runtime that its graders need.

use std::sync::Arc;

use futures_util::FutureExt;

use super::configured::Agent;
use super::rebuild::NotRebuilt;
use super::scoring::{WorkArea, grading_context};
use super::timeouts::Stage;
use crate::gateway::{Abort, Journal, ModelCaller};
use crate::provider::Model;
use crate::score::PreviousGraders;
use crate::types::{Boundary, Failure, Score, Task, Trace};

/// What a replay gives an agent beside the trace.
#[derive(Clone, Copy)]
pub struct Rescore<'a> {
    pub journal: &'a Arc<Journal>,
    pub previous: &'a PreviousGraders,
    /// The model by which the journal knows the agent's calls, or why the agent cannot run again.
    pub model: Result<&'a Model, &'a str>,
}

impl Agent {
    /// A trace that failed before its scoring is left alone.
    pub async fn rescore(
        self: &Arc<Self>,
        task: &Arc<Task>,
        trace: &mut Trace,
        rescore: Rescore<'_>,
    ) -> Result<(), Abort> {
        if !trace.is_ok() && trace.timing.scoring.is_none() {
            return Ok(());
        }
        trace.error = None;
        let Rescore { journal, previous, .. } = rescore;
        let caller = ModelCaller::for_stored(journal.clone(), trace);
        let area = self.scoring_area(task, trace);
        let (mut was_set_up, mut old) = (false, Vec::new());
        let scoring = async {
            let carried = self.prepare(task, trace, &area, rescore, &mut was_set_up).await?;
            area.workspace.restrict_network().await?;
            let deadline = self.timeouts.start(Stage::Scoring, task);
            let context = grading_context(&area, Some(&caller), &deadline.clock);
            old = std::mem::take(&mut trace.scores);
            deadline
                .run(self.services.scorer.score_in_phases(task, trace, &context, &carried))
                .await
        };
        let outcome = journal.unless_aborted(scoring).await;
        let outcome = outcome.map(|scored| trace.error = scored.err());
        self.services.scorer.carry_over(trace, old, previous);
        if was_set_up {
            self.clean_up(Some(&caller), &area.scope(task, Some(trace))).await;
        }
        outcome
    }

    /// Makes `area` what the graders need. Returns the stored scores that stand instead.
    async fn prepare(
        self: &Arc<Self>,
        task: &Arc<Task>,
        trace: &Trace,
        area: &WorkArea,
        Rescore { journal, previous, model }: Rescore<'_>,
        was_set_up: &mut bool,
    ) -> Result<Vec<Score>, Failure> {
        if trace.missing_artifact().is_some() {
            return Ok(Vec::new());
        }
        if let Some(verifier) = &self.verifier {
            *was_set_up = true;
            self.prepare_verifier(verifier, task, trace, area).boxed().await?;
            return Ok(Vec::new());
        }
        // An imported trace does not say whether it had a runtime.
        let called_tools = || trace.nodes.iter().any(|node| !node.message.tool_calls.is_empty());
        let had_workspace = trace.timing.boot.is_some()
            || self.services.finalize.needs_runtime()
            || (model.is_err() && called_tools());
        if !had_workspace {
            return Ok(Vec::new());
        }
        let scorer = &self.services.scorer;
        if let Some(scores) = scorer.unchanged_workspace_scores(task, trace, previous) {
            return Ok(scores);
        }
        let why = match model {
            Err(why) => why,
            Ok(_) if trace.info.contains_key("borrowed_runtime") => "other agents shared it",
            Ok(model) => {
                *was_set_up = true;
                match self.rebuild(task, trace, area, journal, model).boxed().await {
                    Ok(()) => return Ok(Vec::new()),
                    Err(NotRebuilt::Failed(failure)) => return Err(failure),
                    Err(NotRebuilt::Differs(why)) => why,
                }
            }
        };
        scorer.scores_for_lost_workspace(task, trace, previous).map_err(|name| {
            let problem = format!(
                "grader `{name}` is new or changed, and reads the agent's workspace, which cannot \
                 be rebuilt: {why}"
            );
            Failure::new(Boundary::Task, problem)
        })
    }
}

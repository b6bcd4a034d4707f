//! What corrections do to a run, and the tasks that look as if they need one.

use std::collections::HashMap;

use num_traits::Zero;
use serde::Serialize;

use super::threshold::pass_threshold;
use crate::store::corrections::{CorrectedTask, Correction, GivenAnswer, Miss};
use crate::store::reporting::TaskLabel;
use crate::store::{Reader, Run, Slot, StoreError};
use crate::types::{EpisodeId, TaskId};

/// One run's wrong answer says nothing about the reference.
const MIN_RUNS: usize = 2;

#[derive(Debug, Clone, Default, Serialize)]
pub struct RunCorrections {
    /// Those that the run's scoring was made with.
    #[serde(rename = "corrections", skip_serializing_if = "Vec::is_empty")]
    pub applied: Vec<AppliedCorrection>,
    /// The tasks that a replay would treat otherwise.
    #[serde(rename = "unapplied_corrections", skip_serializing_if = "Zero::is_zero")]
    pub unapplied: u64,
}

#[derive(Debug, Clone, Serialize)]
pub struct AppliedCorrection {
    #[serde(flatten)]
    pub correction: Correction,
    /// Its first 200 characters.
    pub prompt: Option<String>,
    /// Of the task's first rollout, if that has run.
    pub episode_id: Option<EpisodeId>,
}

/// How one task stands in a run's scoring, and in the history.
#[derive(Debug, Clone, Default, Serialize)]
pub struct TaskCorrection {
    #[serde(rename = "correction")]
    pub applied: Option<Correction>,
    /// The task's newest entry, if a replay has yet to apply it.
    #[serde(rename = "unapplied_correction")]
    pub unapplied: Option<Correction>,
}

/// A task that every run fails with the same answer.
#[derive(Debug, Clone)]
pub struct Suspect {
    pub task: TaskLabel,
    pub reference: String,
    pub answer: String,
    pub runs: usize,
    /// An example, from the newest run.
    pub run: String,
    pub episode_id: EpisodeId,
    /// The answer as the example gave it, so an option as its letter in that run.
    pub extracted: String,
}

pub fn run_corrections(reader: &Reader, run: &Run) -> Result<RunCorrections, StoreError> {
    let applied = reader.applied_corrections(run.scoring.id)?;
    let describe = |CorrectedTask { task, correction }| {
        let last_attempt = reader.attempts_at(run, Slot { task, rollout: 0 })?.pop();
        let episode_id = last_attempt.map(|entry| entry.attempt.id);
        Ok(AppliedCorrection { correction, prompt: reader.task_label(task)?.prompt, episode_id })
    };
    let applied = applied.into_iter().map(describe).collect::<Result<_, StoreError>>()?;
    Ok(RunCorrections { applied, unapplied: unapplied(reader, run)? })
}

/// How many of the run's tasks a replay would treat otherwise.
pub fn unapplied(reader: &Reader, run: &Run) -> Result<u64, StoreError> {
    let applied = reader.applied_corrections(run.scoring.id)?;
    let count = CorrectedTask::differing(&applied, &reader.due_corrections(run, None)?).len();
    Ok(if count > 0 && is_replaced(reader, run)? { 0 } else { count as u64 })
}

/// Whether the run is read through another scoring than its current one. No replay changes that.
fn is_replaced(reader: &Reader, run: &Run) -> Result<bool, StoreError> {
    Ok(reader.run_by_id(run.id)?.scoring != run.scoring)
}

impl TaskCorrection {
    pub(super) fn of(reader: &Reader, run: &Run, task: TaskId) -> Result<Self, StoreError> {
        let own = |all: Vec<CorrectedTask>| all.into_iter().find(|it| it.task == task);
        let applied = own(reader.applied_corrections(run.scoring.id)?).map(|it| it.correction);
        let newest = own(reader.task_histories(run, None)?).map(|it| it.correction);
        let effect =
            |it: Option<&Correction>| it.filter(|it| !it.is_undo()).map(|it| it.answer.clone());
        let is_applied = effect(applied.as_ref()) == effect(newest.as_ref());
        let is_due = !is_applied && !is_replaced(reader, run)?;
        Ok(Self { applied, unapplied: newest.filter(|_| is_due) })
    }

    /// Whether there is one to undo.
    pub fn is_in_force(&self) -> bool {
        self.unapplied.as_ref().map_or(self.applied.is_some(), |newest| !newest.is_undo())
    }
}

/// What the episodes of one task have answered so far.
struct Agreement {
    first: GivenAnswer,
    /// The positions of the first run that failed it, and of the last.
    runs: (usize, usize),
    count: usize,
}

/// Among `runs`, the newest first. Those that the most runs agree on come first, and tasks that wait
/// for a correction to be applied are left out.
pub fn suspects(reader: &Reader, runs: &[Run]) -> Result<Vec<Suspect>, StoreError> {
    // `None` once a task is cleared.
    let mut by_key: HashMap<String, Option<Agreement>> = HashMap::new();
    for (at, run) in runs.iter().enumerate() {
        reader.each_given_answer(run, pass_threshold(reader, run)?, |given| match &given.miss {
            // A reply with no answer in it speaks neither for the reference nor against it.
            Some(Miss { answer: None, .. } | Miss { reference: None, .. }) => {}
            None => {
                by_key.insert(given.task_key, None);
            }
            Some(_) => match by_key.get_mut(&given.task_key) {
                None => {
                    let key = given.task_key.clone();
                    by_key.insert(key, Some(Agreement { first: given, runs: (at, at), count: 1 }));
                }
                Some(Some(so_far)) if so_far.first.miss == given.miss => {
                    so_far.count += usize::from(so_far.runs.1 != at);
                    so_far.runs.1 = at;
                }
                Some(so_far) => *so_far = None,
            },
        })?;
        for due in reader.due_corrections(run, None)? {
            by_key.insert(due.correction.task_key, None);
        }
    }
    let mut agreed: Vec<_> =
        by_key.into_values().flatten().filter(|it| it.count >= MIN_RUNS).collect();
    agreed.sort_by_key(|it| (std::cmp::Reverse(it.count), it.first.slot.task));
    let mut suspects = Vec::new();
    for Agreement { first, runs: (newest, _), count } in agreed {
        if let Some(Miss { reference: Some(reference), answer: Some(answer) }) = first.miss {
            suspects.push(Suspect {
                task: reader.task_label(first.slot.task)?,
                reference,
                answer,
                runs: count,
                run: runs[newest].name.clone(),
                episode_id: reader.episode_id(first.slot, first.attempt)?,
                extracted: first.extracted.unwrap_or_default(),
            });
        }
    }
    Ok(suspects)
}

//! A run's scorings, and what changed from one to another.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::rewards::{Clusters, Reward};
use super::threshold::pass_threshold;
use crate::config::{Difference, Invalid};
use crate::stats::{TOLERANCE, reaches};
use crate::store::reporting::{ScoringEntry, SlotVerdicts, TaskLabel, Verdict};
use crate::store::{Reader, Run, Scoring, StoreError};
use crate::types::{EpisodeId, TaskId};

/// How many changed episodes are listed. The `score_history` view has them all.
const LISTED_CHANGES: usize = 1000;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ScoringSummary {
    pub number: u32,
    pub created_at: Timestamp,
    pub mean: Option<f64>,
}

#[derive(Debug, Clone, Serialize)]
pub struct Rescoring {
    pub from: ScoringReward,
    pub to: ScoringReward,
    #[serde(flatten)]
    pub counts: ChangeCounts,
    pub config_differences: Vec<Difference>,
    /// The first of the changed episodes, in task order.
    pub changes: Vec<Change>,
}

#[derive(Debug, Clone, Serialize)]
pub struct ScoringReward {
    pub scoring: u32,
    pub reward: Reward,
}

#[derive(Debug, Clone, Default, Serialize)]
pub struct ChangeCounts {
    /// The episodes that both scorings have a verdict on, and those where the verdicts differ,
    /// if only by the pass threshold.
    pub compared: u64,
    pub changed: u64,
    /// The changed episodes, by what happened to their reward.
    pub higher: u64,
    pub lower: u64,
    pub newly_scored: u64,
    pub no_longer_scored: u64,
    /// The episodes that crossed the pass threshold.
    pub now_passing: u64,
    pub now_failing: u64,
}

#[derive(Debug, Clone, Serialize)]
pub struct Change {
    pub episode_id: EpisodeId,
    #[serde(flatten)]
    pub task: TaskLabel,
    pub rollout: u32,
    pub from: Verdict,
    pub to: Verdict,
}

/// The episodes whose verdicts differ between two scorings.
#[derive(Debug)]
pub struct Changes {
    pub counts: ChangeCounts,
    /// The pass threshold before, and after.
    pub thresholds: [f64; 2],
    /// In task order.
    pub changed: Vec<SlotVerdicts>,
}

/// The scoring that was current before the run's own was made. Where the file does not say, the
/// complete one before it.
pub fn replaced_scoring(reader: &Reader, run: &Run) -> Result<Option<Scoring>, StoreError> {
    let entries = reader.scoring_entries(run.id)?;
    let replaced =
        entries.iter().find(|own| own.scoring == run.scoring).and_then(|own| own.replaced);
    let others = entries.iter().filter(|entry| entry.is_complete).map(|entry| entry.scoring);
    let recorded = others.clone().find(|other| Some(other.number) == replaced);
    Ok(recorded.or(others.rev().find(|other| other.number < run.scoring.number)))
}

/// The run as it reads through its scoring `number`, which must be complete.
pub fn with_scoring(reader: &Reader, run: &Run, number: u32) -> Result<Run, StoreError> {
    let entries = reader.scoring_entries(run.id)?;
    let name = &run.name;
    let problem = match entries.iter().find(|entry| entry.scoring.number == number) {
        Some(entry) if entry.is_complete => return Ok(in_scoring(run, entry.scoring)),
        Some(_) => {
            format!("scoring {number} of run `{name}` is unfinished; `rollbook replay` finishes it")
        }
        None => {
            let complete = entries.iter().filter(|entry| entry.is_complete);
            let numbers: Vec<_> = complete.map(|entry| entry.scoring.number.to_string()).collect();
            format!("run `{name}` has no scoring {number}; it has {}", numbers.join(", "))
        }
    };
    Err(Invalid::new(problem).into())
}

pub fn rescoring(
    reader: &Reader,
    run: &Run,
    from: Scoring,
    to: Scoring,
) -> Result<Rescoring, StoreError> {
    rescoring_up_to(reader, run, from, to, None)
}

/// Leaves out the tasks that come after `last_task`.
pub fn rescoring_up_to(
    reader: &Reader,
    run: &Run,
    from: Scoring,
    to: Scoring,
    last_task: Option<TaskId>,
) -> Result<Rescoring, StoreError> {
    let counts_in = |task: TaskId| last_task.is_none_or(|last| task <= last);
    let threshold = |scoring| pass_threshold(reader, &in_scoring(run, scoring));
    let Changes { counts, changed, .. } =
        Changes::among(reader, run, [from, to], counts_in, LISTED_CHANGES)?;
    let changes = Change::all(reader, &changed)?;
    let clusters = reader.clusters(run)?;
    let side = |scoring: Scoring| -> Result<_, StoreError> {
        let mut tasks = reader.task_results(&in_scoring(run, scoring), threshold(scoring)?)?;
        tasks.retain(|results| counts_in(results.task));
        Ok(ScoringReward { scoring: scoring.number, reward: Reward::of(tasks.iter(), &clusters) })
    };
    let config_differences = reader.settings(from.id)?.differences(&reader.settings(to.id)?);
    Ok(Rescoring { from: side(from)?, to: side(to)?, counts, config_differences, changes })
}

impl Changes {
    /// From the scoring `from` to the run's own.
    pub fn since(reader: &Reader, run: &Run, from: Scoring) -> Result<Self, StoreError> {
        Self::among(reader, run, [from, run.scoring], |_| true, usize::MAX)
    }

    /// Those that add to one of the counts.
    pub fn counted_in(&self, count: fn(&ChangeCounts) -> u64) -> Vec<SlotVerdicts> {
        let adds = |verdicts: &SlotVerdicts| {
            let mut alone = ChangeCounts::default();
            alone.add(verdicts.from, verdicts.to, self.thresholds);
            count(&alone) > 0
        };
        self.changed.iter().copied().filter(adds).collect()
    }

    /// Counts the episodes of the tasks that `counts_in` accepts, and keeps the first `limit`.
    fn among(
        reader: &Reader,
        run: &Run,
        [from, to]: [Scoring; 2],
        counts_in: impl Fn(TaskId) -> bool,
        limit: usize,
    ) -> Result<Self, StoreError> {
        let threshold = |scoring| pass_threshold(reader, &in_scoring(run, scoring));
        let thresholds = [threshold(from)?, threshold(to)?];
        let (mut counts, mut changed) = (ChangeCounts::default(), Vec::new());
        reader.each_verdict(from.id, to.id, |verdicts| {
            if counts_in(verdicts.slot.task)
                && counts.add(verdicts.from, verdicts.to, thresholds)
                && changed.len() < limit
            {
                changed.push(verdicts);
            }
        })?;
        Ok(Self { counts, thresholds, changed })
    }
}

impl Change {
    pub fn all(reader: &Reader, changed: &[SlotVerdicts]) -> Result<Vec<Self>, StoreError> {
        let labels =
            reader.task_labels(&Vec::from_iter(changed.iter().map(|one| one.slot.task)))?;
        let change = |(&SlotVerdicts { slot, attempt, from, to }, task): (&SlotVerdicts, _)| {
            let episode_id = reader.episode_id(slot, attempt)?;
            Ok(Self { episode_id, task, rollout: slot.rollout, from, to })
        };
        changed.iter().zip(labels).map(change).collect()
    }
}

impl ScoringSummary {
    /// The complete scorings. `own` is the reward in `run.scoring`.
    pub(super) fn all(
        reader: &Reader,
        run: &Run,
        entries: &[ScoringEntry],
        own: &Reward,
        clusters: &Clusters,
    ) -> Result<Vec<Self>, StoreError> {
        let summarize = |&ScoringEntry { scoring, created_at, .. }: &ScoringEntry| {
            let is_own = scoring == run.scoring;
            let reward =
                if is_own { *own } else { reward(reader, &in_scoring(run, scoring), clusters)? };
            Ok(Self { number: scoring.number, created_at, mean: reward.estimate.mean })
        };
        entries.iter().filter(|entry| entry.is_complete).map(summarize).collect()
    }
}

impl ChangeCounts {
    /// Returns whether the verdict changed.
    fn add(&mut self, from: Verdict, to: Verdict, [old_pass, new_pass]: [f64; 2]) -> bool {
        self.compared += 1;
        let mut has_crossed = false;
        if let (Some(old), Some(new)) = (from.reward, to.reward) {
            let (did_pass, passes) = (reaches(old, old_pass), reaches(new, new_pass));
            self.now_passing += u64::from(passes && !did_pass);
            self.now_failing += u64::from(did_pass && !passes);
            has_crossed = passes != did_pass;
        }
        match (from.reward, to.reward) {
            (Some(old), Some(new)) if new - old > TOLERANCE => self.higher += 1,
            (Some(old), Some(new)) if old - new > TOLERANCE => self.lower += 1,
            (None, Some(_)) => self.newly_scored += 1,
            (Some(_), None) => self.no_longer_scored += 1,
            _ if from.ok == to.ok && !has_crossed => return false,
            _ => {}
        }
        self.changed += 1;
        true
    }
}

fn in_scoring(run: &Run, scoring: Scoring) -> Run {
    Run { scoring, ..run.clone() }
}

fn reward(reader: &Reader, run: &Run, clusters: &Clusters) -> Result<Reward, StoreError> {
    Ok(Reward::of(reader.task_results(run, pass_threshold(reader, run)?)?.iter(), clusters))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_kind_of_change_is_counted_once() {
        let scored = |reward| Verdict { ok: true, reward: Some(reward) };
        let errored = Verdict { ok: false, reward: None };
        let pairs = [
            (scored(0.0), scored(1.0)),
            (scored(0.5), scored(0.25)),
            (scored(1.0), scored(0.7 + 0.2 + 0.1)),
            (errored, scored(1.0)),
            (scored(1.0), errored),
            (errored, errored),
        ];
        let mut counts = ChangeCounts::default();
        let changed = pairs.map(|(from, to)| counts.add(from, to, [1.0; 2]));
        assert_eq!(changed, [true, true, false, true, true, false]);
        let expected = serde_json::json!({"compared": 6, "changed": 4, "higher": 1, "lower": 1,
            "newly_scored": 1, "no_longer_scored": 1, "now_passing": 1, "now_failing": 0});
        assert_eq!(serde_json::json!(counts), expected);
    }
}

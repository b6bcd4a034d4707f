//! Two runs, task by task.

use serde::Serialize;

use super::breakdown::Breakdown;
use super::graders::scoring_difference;
use super::pair_by::PairBy;
use super::pairing::{ComparedRun, Paired, PairedDifference, TaskCounts};
use crate::config::Difference;
use crate::stats::reaches;
use crate::store::reporting::TaskLabel;
use crate::store::{Reader, Run, StoreError};
use crate::types::{EpisodeId, TaskId};

#[derive(Debug, Clone, Serialize)]
pub struct Comparison {
    pub a: ComparedRun,
    pub b: ComparedRun,
    pub paired_by: PairBy,
    /// The tasks that both runs scored, and those that only one did.
    pub paired: u64,
    pub unmatched: u64,
    #[serde(flatten)]
    pub outcomes: TaskCounts,
    /// B minus A.
    pub difference: PairedDifference,
    /// B minus A if B's episodes without a reward had failed; `None` if it has none that matter.
    pub difference_unscored_as_failed: Option<f64>,
    /// The key by which the runs' graders differ, so that the difference may be theirs.
    pub scored_differently: Option<String>,
    /// `None` unless `eval` made both runs: other tools' config keys mean other things.
    pub config_differences: Option<Vec<Difference>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub by: Option<Breakdown>,
    /// The largest drops, then the largest gains.
    pub flips: Vec<Flip>,
    /// Every task on which the runs differ, in that order.
    #[serde(skip)]
    pub differing: Vec<TaskPair>,
}

/// One task in A and in B, with its mean in each.
#[derive(Debug, Clone, Copy)]
pub struct TaskPair {
    pub tasks: [TaskId; 2],
    pub a: f64,
    pub b: f64,
}

/// A task on which the runs differ.
#[derive(Debug, Clone, Serialize)]
pub struct Flip {
    /// As run A has it.
    #[serde(flatten)]
    pub task: TaskLabel,
    pub a: f64,
    pub b: f64,
    /// The best episode of the run that did better, and the worst of the other.
    pub episode_a: EpisodeId,
    pub episode_b: EpisodeId,
}

/// Whether B is within some margin of A.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum GateVerdict {
    /// The whole interval is within it, and B scored every task that A did.
    Passed,
    /// The mean is within it, but the evidence does not rule a larger drop out.
    Inconclusive,
    Failed,
}

#[derive(Debug, Default)]
pub struct CompareOptions {
    pub pair_by: Option<PairBy>,
    /// The field to break the difference down by.
    pub by: Option<String>,
    /// How many tasks to list in each direction.
    pub flips: usize,
}

pub fn compare(
    reader: &Reader,
    runs: &[Run; 2],
    options: &CompareOptions,
) -> Result<Comparison, StoreError> {
    let paired = Paired::of(reader, runs, options.pair_by.clone())?;
    let by = options.by.as_ref().map(|column| Breakdown::of(reader, runs, &paired, column));
    let (difference, outcomes) = paired.difference(0, 1);
    let (mut differing, mut listed) = (Vec::new(), Vec::new());
    for sign in [-1.0, 1.0] {
        let moved = paired.pairs(0, 1).filter(|pair| sign * pair.2 > 0.0);
        let pairs = moved.filter_map(|(a, b, _)| {
            Some(TaskPair { tasks: [a.task, b.task], a: a.mean()?, b: b.mean()? })
        });
        let mut pairs: Vec<_> = pairs.collect();
        let size = |pair: &TaskPair| (pair.b - pair.a).abs();
        pairs.sort_unstable_by(|x, y| size(y).total_cmp(&size(x)).then(x.tasks.cmp(&y.tasks)));
        listed.extend(pairs.iter().take(options.flips).copied());
        differing.append(&mut pairs);
    }
    let settings = |run: &Run| reader.settings(run.scoring.id);
    let config_differences = settings(&runs[0])?.differences(&settings(&runs[1])?);
    Ok(Comparison {
        a: paired.runs[0].clone(),
        b: paired.runs[1].clone(),
        paired_by: paired.by.clone(),
        paired: paired.count(),
        unmatched: paired.unmatched,
        outcomes,
        difference,
        difference_unscored_as_failed: paired.difference_with_unscored(reader, runs)?,
        scored_differently: scoring_difference(reader, runs)?,
        config_differences: runs
            .iter()
            .all(|run| run.source.is_eval())
            .then_some(config_differences),
        by: by.transpose()?,
        flips: Flip::all(reader, runs, &listed)?,
        differing,
    })
}

impl Comparison {
    pub fn gate(&self, max_drop: f64) -> GateVerdict {
        let estimate = &self.difference.estimate;
        let is_within = |bound: Option<f64>| bound.is_some_and(|bound| reaches(bound, -max_drop));
        let with_unscored = self.difference_unscored_as_failed.or(estimate.mean);
        if !is_within(estimate.mean) || !is_within(with_unscored) {
            GateVerdict::Failed
        } else if is_within(estimate.ci95.map(|[low, _]| low)) && self.a.unmatched == 0 {
            GateVerdict::Passed
        } else {
            GateVerdict::Inconclusive
        }
    }
}

impl Flip {
    pub fn all(
        reader: &Reader,
        [run_a, run_b]: &[Run; 2],
        pairs: &[TaskPair],
    ) -> Result<Vec<Self>, StoreError> {
        let labels = reader.task_labels(&Vec::from_iter(pairs.iter().map(|pair| pair.tasks[0])))?;
        let mut flips = Vec::new();
        for (&TaskPair { tasks, a, b }, task) in pairs.iter().zip(labels) {
            let mut of_a = reader.ranked_episodes(run_a, tasks[0])?;
            let mut of_b = reader.ranked_episodes(run_b, tasks[1])?;
            // Each list has its best episode last. Take the worst one from the run that did worse.
            let worse = if a < b { &mut of_a } else { &mut of_b };
            worse.reverse();
            if let (Some(episode_a), Some(episode_b)) = (of_a.pop(), of_b.pop()) {
                flips.push(Self { task, a, b, episode_a, episode_b });
            }
        }
        Ok(flips)
    }
}

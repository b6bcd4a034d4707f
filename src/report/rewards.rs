//! Statistics over a run's episode rewards: the mean, pass rates, and the tasks that went worst.

use std::collections::{BTreeMap, HashMap};

use serde::{Deserialize, Serialize};

use crate::stats::{Cluster, Estimate, Sample, pass_at_k, pass_hat_k};
use crate::store::reporting::{TaskLabel, TaskResults};
use crate::store::{Reader, Run, StoreError};
use crate::types::{EpisodeId, TaskId};

const FAILED_EXAMPLES: usize = 3;

pub(super) type Clusters = HashMap<TaskId, Cluster>;

/// The mean over tasks of each task's mean reward.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Reward {
    #[serde(flatten)]
    pub estimate: Estimate,
    pub mean_errors_as_zero: Option<f64>,
    /// What a gate goes by: every episode without a reward counts as [failed](failed_reward).
    pub mean_unscored_as_failed: Option<f64>,
    /// Of single episodes.
    pub min: Option<f64>,
    pub max: Option<f64>,
}

/// How `k` tries at a task would go, over the tasks that have at least `k` scored episodes.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Passes {
    pub k: u32,
    /// pass@k.
    pub any: Estimate,
    /// pass^k.
    pub all: Estimate,
    /// The tasks that have episodes, but fewer than `k` with a reward.
    pub tasks_left_out: u64,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct FailedTask {
    #[serde(flatten)]
    pub task: TaskLabel,
    /// The task's worst episode, and its reward.
    pub episode_id: EpisodeId,
    pub reward: f64,
}

impl Reward {
    pub(super) fn of<'t>(
        tasks: impl Iterator<Item = &'t TaskResults> + Clone,
        clusters: &Clusters,
    ) -> Self {
        let (mut sample, mut any_ok) = (Sample::default(), false);
        let (mut lowest, mut highest) = (f64::INFINITY, f64::NEG_INFINITY);
        for task in tasks.clone() {
            if let Some(mean) = task.mean() {
                sample.add(mean, task.scored, clusters.get(&task.task).copied());
            }
            any_ok |= task.ok > 0;
            (lowest, highest) = (lowest.min(task.lowest), highest.max(task.highest));
        }
        let estimate = sample.estimate();
        let known = |value: f64| value.is_finite().then_some(value);
        // A run that has no grader has no mean of any kind, however many episodes failed.
        let is_ungraded = any_ok && estimate.tasks == 0;
        let mean_errors_as_zero =
            if is_ungraded { None } else { mean_of(tasks.clone().filter_map(mean_with_errors)) };
        let failed = failed_reward(lowest);
        let mean_unscored_as_failed =
            estimate.mean.and(mean_of(tasks.filter_map(|task| mean_with_unscored(task, failed))));
        let (min, max) = (known(lowest), known(highest));
        Self { estimate, mean_errors_as_zero, mean_unscored_as_failed, min, max }
    }
}

/// What an episode without a reward counts as in a gate: 0, or the lowest reward if that is less.
pub(super) fn failed_reward(lowest: f64) -> f64 {
    lowest.min(0.0)
}

/// The task's mean if each errored episode got 0.
fn mean_with_errors(task: &TaskResults) -> Option<f64> {
    let episodes = task.scored + task.errored;
    (episodes > 0).then(|| task.sum / f64::from(episodes))
}

/// The task's mean if each episode without a reward got `failed`. `None` if it has no episode.
pub(super) fn mean_with_unscored(task: &TaskResults, failed: f64) -> Option<f64> {
    let episodes = task.ok + task.errored;
    (episodes > 0).then(|| (task.sum + failed * f64::from(task.unscored())) / f64::from(episodes))
}

pub(super) fn mean_of(values: impl Iterator<Item = f64>) -> Option<f64> {
    let (sum, count) = values.fold((0.0, 0.0), |(sum, count), value| (sum + value, count + 1.0));
    Some(sum / count).filter(|mean: &f64| mean.is_finite())
}

impl Passes {
    pub(super) fn of(tasks: &[TaskResults], clusters: &Clusters, k: u32) -> Self {
        let estimate = |chance: fn(u32, u32, u32) -> Option<f64>| {
            let mut sample = Sample::default();
            for task in tasks {
                if let Some(chance) = chance(task.scored, task.passed, k) {
                    // With exactly `k` rollouts, a task is a single trial that passed or did not.
                    sample.add(chance, task.scored - k + 1, clusters.get(&task.task).copied());
                }
            }
            sample.estimate()
        };
        let (any, all) = (estimate(pass_at_k), estimate(pass_hat_k));
        Self { k, any, all, tasks_left_out: tasks.len() as u64 - any.tasks }
    }

    pub(super) fn means(passes: &[Self], of: fn(&Self) -> Estimate) -> BTreeMap<u32, Option<f64>> {
        passes.iter().map(|passes| (passes.k, of(passes).mean)).collect()
    }
}

/// Where `task` is in what [`Reader::task_results`] returned.
pub(super) fn results_of(results: &[TaskResults], task: TaskId) -> Option<usize> {
    // Ids seldom have gaps, and a search in no order waits for memory at each step.
    let likely = usize::try_from(task.0 - results.first()?.task.0).ok()?;
    if results.get(likely).is_some_and(|it| it.task == task) {
        return Some(likely);
    }
    results.binary_search_by_key(&task, |results| results.task).ok()
}

/// The powers of two below `rollouts`, and `rollouts` itself.
pub(super) fn usual_ks(rollouts: u32) -> Vec<u32> {
    let powers = std::iter::successors(Some(1_u32), |k| k.checked_mul(2));
    powers.take_while(|&k| k < rollouts).chain([rollouts.max(1)]).collect()
}

/// A few of the tasks with an episode that did not pass, those with the lowest mean first.
pub(super) fn failed_tasks(
    reader: &Reader,
    run: &Run,
    tasks: &[TaskResults],
) -> Result<Vec<FailedTask>, StoreError> {
    let mut worst: Vec<&TaskResults> = Vec::new();
    for task in tasks.iter().filter(|task| task.passed < task.scored) {
        worst.insert(worst.partition_point(|worse| worse.mean() <= task.mean()), task);
        worst.truncate(FAILED_EXAMPLES);
    }
    let mut failed = Vec::new();
    let labels = reader.task_labels(&Vec::from_iter(worst.iter().map(|task| task.task)))?;
    for (task, label) in worst.into_iter().zip(labels) {
        if let Some(episode_id) = reader.ranked_episodes(run, task.task)?.into_iter().next() {
            failed.push(FailedTask { task: label, episode_id, reward: task.lowest });
        }
    }
    Ok(failed)
}

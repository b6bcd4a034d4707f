//! Each step's reward on each task, with the tasks numbered alike in every step.

use std::collections::{BTreeMap, HashMap};

use crate::report::fields::TaskGroups;
use crate::report::rewards::{Clusters, Reward, mean_of, results_of};
use crate::report::threshold::pass_threshold;
use crate::stats::{Cluster, Estimate, Sample};
use crate::store::{Reader, Run, StoreError};
use crate::types::TaskId;

#[derive(Default)]
pub(super) struct Table<'r> {
    pub steps: Vec<StepRewards>,
    /// For each step, the episodes that ended with no reward.
    pub unscored: Vec<u64>,
    /// For each step, its mean if those had failed.
    pub means_as_failed: Vec<Option<f64>>,
    /// The runs that have a task which no earlier one has.
    pub with_new_tasks: Vec<&'r Run>,
    by_key: HashMap<String, u32>,
    /// A task's number, by its id in the first run that has it.
    by_first_id: HashMap<TaskId, u32>,
    /// For each task.
    clusters: Vec<Option<Cluster>>,
}

#[derive(Debug, Clone)]
pub(super) struct StepRewards {
    /// In order of task.
    pub tasks: Vec<TaskReward>,
    pub is_unfinished: bool,
}

#[derive(Debug, Clone, Copy)]
pub(super) struct TaskReward {
    /// The same in every step, as is the cluster.
    pub task: u32,
    pub cluster: Option<Cluster>,
    pub mean: f64,
    pub episodes: u32,
}

impl<'r> Table<'r> {
    pub fn read(reader: &Reader, runs: &'r [Run]) -> Result<Self, StoreError> {
        let mut table = Self::default();
        for run in runs {
            let numbers = table.number_tasks(reader, run)?;
            if table.clusters.len() < table.by_key.len() {
                table.add_clusters(&reader.clusters(run)?, &numbers);
                table.with_new_tasks.push(run);
            }
            let results = reader.task_results(run, pass_threshold(reader, run)?)?;
            let reward = |&(task, id): &(u32, TaskId)| {
                let (own, cluster) =
                    (results[results_of(&results, id)?], table.clusters[task as usize]);
                Some(TaskReward { task, cluster, mean: own.mean()?, episodes: own.scored })
            };
            let ended: u64 = results.iter().map(|task| u64::from(task.ok + task.errored)).sum();
            table.unscored.push(results.iter().map(|task| u64::from(task.unscored())).sum());
            let whole = Reward::of(results.iter(), &Clusters::new());
            table.means_as_failed.push(whole.mean_unscored_as_failed);
            let tasks = numbers.iter().filter_map(reward).collect();
            table.steps.push(StepRewards {
                tasks,
                is_unfinished: ended + reader.excluded_slots(run)? < run.size.planned,
            });
        }
        Ok(table)
    }

    /// For each group of the tasks of `with_new_tasks`, the steps with only its tasks.
    pub fn split(&self, grouping: &TaskGroups) -> Vec<Vec<StepRewards>> {
        let mut group_of = HashMap::new();
        for (at, group) in grouping.groups.iter().enumerate() {
            let numbers = group.tasks.iter().filter_map(|id| self.by_first_id.get(id));
            group_of.extend(numbers.map(|&task| (task, at)));
        }
        let empty = |step: &StepRewards| StepRewards { tasks: Vec::new(), ..*step };
        let mut groups = vec![Vec::from_iter(self.steps.iter().map(empty)); grouping.groups.len()];
        for (at, step) in self.steps.iter().enumerate() {
            for reward in &step.tasks {
                if let Some(&group) = group_of.get(&reward.task) {
                    groups[group][at].tasks.push(*reward);
                }
            }
        }
        groups
    }

    /// The run's tasks, in order of their numbers.
    fn number_tasks(
        &mut self,
        reader: &Reader,
        run: &Run,
    ) -> Result<Vec<(u32, TaskId)>, StoreError> {
        let mut numbers = Vec::new();
        reader.each_task_key(run, |id, key| {
            let number = self.by_key.get(key).copied().unwrap_or_else(|| {
                let next = self.by_key.len() as u32;
                self.by_key.insert(key.to_owned(), next);
                self.by_first_id.insert(id, next);
                next
            });
            numbers.push((number, id));
        })?;
        numbers.sort_unstable();
        Ok(numbers)
    }

    /// Each run numbers its own clusters. Here a cluster has the number of its first task.
    fn add_clusters(&mut self, clusters: &Clusters, tasks: &[(u32, TaskId)]) {
        let mut renumbered = BTreeMap::new();
        for &(number, id) in tasks {
            let known = self.clusters.get(number as usize).copied();
            let first = known.flatten().unwrap_or(Cluster(number));
            let cluster = clusters.get(&id).map(|own| *renumbered.entry(*own).or_insert(first));
            if known.is_none() {
                self.clusters.push(cluster);
            }
        }
    }
}

impl StepRewards {
    pub fn mean(&self) -> Option<f64> {
        mean_of(self.tasks.iter().map(|task| task.mean))
    }
}

impl TaskReward {
    /// The same task among `others`, which are in order of task.
    pub fn among<'o>(&self, others: &'o [Self]) -> Option<&'o Self> {
        others.binary_search_by_key(&self.task, |other| other.task).ok().map(|at| &others[at])
    }
}

pub(super) fn estimate<'t>(tasks: impl IntoIterator<Item = &'t TaskReward>) -> Estimate {
    let mut sample = Sample::default();
    for task in tasks {
        sample.add(task.mean, task.episodes, task.cluster);
    }
    sample.estimate()
}

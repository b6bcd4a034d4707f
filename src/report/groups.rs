//! A run's reward, broken down by a field of its tasks.

use std::collections::HashSet;

use serde::Serialize;
use serde_json::Value;

use super::fields::{TaskGroup, TaskGroups, unknown_to_flag};
use super::rewards::{Reward, mean_of, results_of};
use super::threshold::pass_threshold;
use crate::store::reporting::TaskResults;
use crate::store::{Reader, Run, StoreError};

#[derive(Debug, Clone, Serialize)]
pub struct Groups {
    pub column: String,
    /// In order of value.
    pub groups: Vec<Group>,
    /// The mean of the groups' means. The run's own mean weighs each group by its tasks.
    pub macro_mean: Option<f64>,
}

#[derive(Debug, Clone, Serialize)]
pub struct Group {
    /// `None` for the tasks that lack the field.
    pub value: Option<Value>,
    /// All of them. The reward's `tasks` are those that have a score.
    pub tasks: u64,
    pub ok: u64,
    pub errored: u64,
    pub reward: Reward,
}

pub fn groups(reader: &Reader, run: &Run, column: &str) -> Result<Groups, StoreError> {
    let Some(members) = TaskGroups::read(reader, run, column)? else {
        return Err(unknown_to_flag(reader, run, column, "--by")?.into());
    };
    Groups::of(reader, run, &members, &reader.task_results(run, pass_threshold(reader, run)?)?)
}

impl Groups {
    /// `results` are in the order of their tasks.
    pub fn of(
        reader: &Reader,
        run: &Run,
        members: &TaskGroups,
        results: &[TaskResults],
    ) -> Result<Self, StoreError> {
        let clusters = reader.clusters(run)?;
        let corrections = reader.applied_corrections(run.scoring.id)?.into_iter();
        let excluded: HashSet<_> =
            corrections.filter(|it| it.correction.excluded).map(|it| it.task).collect();
        let group = |group: &TaskGroup| {
            let found = group.tasks.iter().filter_map(|&task| results_of(results, task));
            let tasks: Vec<_> = found.map(|at| &results[at]).collect();
            Group {
                value: group.value.clone(),
                tasks: group.tasks.iter().filter(|task| !excluded.contains(task)).count() as u64,
                ok: tasks.iter().map(|task| u64::from(task.ok)).sum(),
                errored: tasks.iter().map(|task| u64::from(task.errored)).sum(),
                reward: Reward::of(tasks.iter().copied(), &clusters),
            }
        };
        let groups: Vec<_> = members.groups.iter().map(group).filter(|it| it.tasks > 0).collect();
        let macro_mean = mean_of(groups.iter().filter_map(|group| group.reward.estimate.mean));
        Ok(Self { column: members.field.clone(), groups, macro_mean })
    }
}

//! The difference between two runs, broken down by a field of their tasks.

use std::collections::HashMap;

use serde::Serialize;
use serde_json::Value;

use super::fields::{TaskGroup, TaskGroups, unknown_to_flag};
use super::pairing::{Paired, PairedDifference, SIGNIFICANCE, TaskCounts};
use crate::stats::holm;
use crate::store::{Reader, Run, StoreError};
use crate::types::TaskId;

#[derive(Debug, Clone, Serialize)]
pub struct Breakdown {
    pub column: String,
    /// In order of value.
    pub groups: Vec<GroupDifference>,
}

#[derive(Debug, Clone, Serialize)]
pub struct GroupDifference {
    /// `None` for the tasks that lack the field.
    pub value: Option<Value>,
    pub paired: u64,
    /// Each run's mean over the group's paired tasks.
    pub a: Option<f64>,
    pub b: Option<f64>,
    #[serde(flatten)]
    pub outcomes: TaskCounts,
    pub difference: PairedDifference,
    /// Adjusted over all the groups.
    pub p_holm: Option<f64>,
    /// Whether B is lower, by a difference that is significant after that adjustment.
    pub regressed: bool,
    /// The paired tasks as A has them, in order.
    #[serde(skip)]
    pub tasks: Vec<TaskId>,
}

impl Breakdown {
    /// Tasks are grouped by their values in A, or in B if A's tasks have none.
    pub(super) fn of(
        reader: &Reader,
        runs: &[Run; 2],
        paired: &Paired,
        column: &str,
    ) -> Result<Self, StoreError> {
        let (side, values) = match TaskGroups::read(reader, &runs[0], column)? {
            None => (1, TaskGroups::read(reader, &runs[1], column)?),
            of_a => (0, of_a),
        };
        let Some(values) = values else {
            return Err(unknown_to_flag(reader, &runs[0], column, "--by")?.into());
        };
        let tasks = paired.pairs(0, 1).map(|(a, b, _)| [a, b][side].task);
        let places: HashMap<TaskId, usize> = tasks.zip(0..).collect();

        let mut groups = Vec::new();
        for TaskGroup { value, tasks } in values.groups {
            let members: Vec<_> =
                tasks.iter().filter_map(|task| places.get(task).copied()).collect();
            if members.is_empty() {
                continue;
            }
            let group = paired.only(&members);
            let mut tasks: Vec<_> = group.pairs(0, 1).map(|(a, ..)| a.task).collect();
            tasks.sort_unstable();
            let (difference, outcomes) = group.difference(0, 1);
            groups.push(GroupDifference {
                value,
                paired: group.count(),
                a: group.runs[0].reward.mean,
                b: group.runs[1].reward.mean,
                outcomes,
                difference,
                p_holm: None,
                regressed: false,
                tasks,
            });
        }
        let adjusted = holm(&groups.iter().map(|group| group.difference.p).collect::<Vec<_>>());
        for (group, p) in groups.iter_mut().zip(adjusted) {
            group.p_holm = p;
            group.regressed = group.b < group.a && p.is_some_and(|p| p < SIGNIFICANCE);
        }
        Ok(Self { column: column.to_owned(), groups })
    }
}

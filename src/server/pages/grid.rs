//! Every episode of a run as one cell: a column for each task, and a row for each rollout. The style
//! sheet folds a long column into a block.

use std::cmp::Reverse;

use super::mark::Mark;
use crate::report::Results;
use crate::server::link::{Link, Pager};
use crate::store::reporting::TaskLabel;
use crate::store::{Reader, Run, StoreError};
use crate::types::TaskId;

/// A page of the grid has at most this many tasks and this many cells.
const MAX_TASKS: usize = 300;
const MAX_CELLS: usize = 2400;
/// A task's later rollouts are counted, but get no cell.
const MAX_GRID_ROWS: usize = 64;

pub struct Grid {
    /// The flaky ones first, from the most passed to the least; then the rest in task order.
    pub columns: Vec<Column>,
    pub pager: Pager,
    pub rollouts: usize,
    pub flaky: usize,
}

pub struct Column {
    pub task: TaskLabel,
    pub passed: u32,
    pub finished: usize,
    pub cells: Vec<Mark>,
}

impl Grid {
    /// Of the tasks in `group`, or else of all.
    pub fn new(
        reader: &Reader,
        run: &Run,
        results: &Results,
        group: Option<&[TaskId]>,
        here: &Link,
    ) -> Result<Self, StoreError> {
        let mut tasks: Vec<_> = results.by_task(group).collect();
        tasks.sort_by_key(|(task, _)| Reverse(task.is_flaky().then_some(task.passed)));
        let flaky = tasks.partition_point(|(task, _)| task.is_flaky());
        let rollouts = (run.size.rollouts as usize).clamp(1, MAX_GRID_ROWS);
        let pager = Pager::new(here, "grid", MAX_TASKS.min(MAX_CELLS / rollouts), tasks.len());
        let shown = &tasks[pager.range.clone()];
        let labels =
            reader.task_labels(&Vec::from_iter(shown.iter().map(|(task, _)| task.task)))?;
        let mut columns = Vec::new();
        for ((totals, episodes), task) in shown.iter().zip(labels) {
            let mut cells = vec![Mark::Unfinished; rollouts];
            for episode in *episodes {
                if let Some(cell) = cells.get_mut(episode.rollout as usize) {
                    *cell = Mark::of(Some(episode.ok), episode.reward, results.pass_threshold);
                }
            }
            columns.push(Column { task, passed: totals.passed, finished: episodes.len(), cells });
        }
        Ok(Self { columns, pager, rollouts, flaky })
    }
}

impl Column {
    /// To the task's episodes, with the grid as it is. It has no path, as a page has hundreds.
    pub fn link(&self, here: &Link) -> Link {
        let grid = Link::to("").keeping(here, &["scoring", "by", "field", "value", "grid"]);
        grid.with("task", &self.task.task_key)
    }
}

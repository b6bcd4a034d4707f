//! Every episode of a run as one cell: a column for each task, and a row for each rollout.

use std::cmp::Reverse;
use std::ops::Range;

use super::chart::{Bar, histogram};
use super::mark::Mark;
use crate::server::link::{Link, Pager};
use crate::store::reporting::TaskLabel;
use crate::store::{Reader, Run, StoreError};
use crate::types::TaskId;

/// A page of the grid has at most this many tasks and this many cells.
const MAX_TASKS: usize = 300;
const MAX_CELLS: usize = 2400;
/// A task's later rollouts are counted, but get no cell.
const MAX_GRID_ROWS: usize = 64;

/// What one pass over a run's results gives.
pub struct Results {
    pub histogram: Vec<Bar>,
    pub flaky: usize,
    /// The flaky ones first, from the most passed to the least; then the rest in task order.
    tasks: Vec<TaskMarks>,
    marks: Vec<(u32, Mark)>,
}

struct TaskMarks {
    id: TaskId,
    marks: Range<usize>,
    passed: usize,
    failed: usize,
}

pub struct Grid {
    pub columns: Vec<Column>,
    pub pager: Pager,
    pub rollouts: usize,
}

pub struct Column {
    pub task: TaskLabel,
    pub passed: usize,
    pub finished: usize,
    pub cells: Vec<Mark>,
}

impl TaskMarks {
    fn is_flaky(&self) -> bool {
        self.passed > 0 && self.failed > 0
    }
}

impl Results {
    pub fn of(reader: &Reader, run: &Run, pass_threshold: f64) -> Result<Self, StoreError> {
        let (mut tasks, mut marks, mut rewards) = (Vec::<TaskMarks>::new(), Vec::new(), Vec::new());
        reader.each_result(run, |slot, ok, reward| {
            let mark = Mark::of(Some(ok), reward, pass_threshold);
            let new = TaskMarks { id: slot.task, marks: marks.len()..0, passed: 0, failed: 0 };
            let mut task = tasks.pop_if(|last| last.id == slot.task).unwrap_or(new);
            marks.push((slot.rollout, mark));
            task.marks.end = marks.len();
            task.passed += usize::from(mark == Mark::Passed);
            task.failed += usize::from(mark == Mark::Failed);
            tasks.push(task);
            rewards.extend(reward);
        })?;
        tasks.sort_by_key(|task| Reverse(task.is_flaky().then_some(task.passed)));
        let flaky = tasks.partition_point(TaskMarks::is_flaky);
        Ok(Self { histogram: histogram(rewards, pass_threshold), flaky, tasks, marks })
    }

    pub fn grid(&self, reader: &Reader, run: &Run, here: &Link) -> Result<Grid, StoreError> {
        let rollouts = (run.size.rollouts as usize).clamp(1, MAX_GRID_ROWS);
        let pager = Pager::new(here, "grid", MAX_TASKS.min(MAX_CELLS / rollouts), self.tasks.len());
        let mut columns = Vec::new();
        for task in &self.tasks[pager.range.clone()] {
            let mut cells = vec![Mark::Unfinished; rollouts];
            for &(rollout, mark) in &self.marks[task.marks.clone()] {
                if let Some(cell) = cells.get_mut(rollout as usize) {
                    *cell = mark;
                }
            }
            let (passed, finished) = (task.passed, task.marks.len());
            columns.push(Column { task: reader.task_label(task.id)?, passed, finished, cells });
        }
        Ok(Grid { columns, pager, rollouts })
    }
}

//! The tasks on which two runs differ, a page at a time. One of them is open.

use crate::report::{Comparison, Flip, TaskPair, value_text};
use crate::server::link::{Link, Pager};
use crate::store::{Reader, Run, StoreError};

const PAGE_SIZE: usize = 8;

pub struct Flips {
    /// Within the chosen group.
    pub worse: usize,
    pub better: usize,
    pub shown: Vec<Flip>,
    /// Which of `shown`.
    pub open: usize,
    pub pager: Pager,
    /// To the tasks before and after the open one.
    pub previous: Option<Link>,
    pub next: Option<Link>,
}

impl Flips {
    /// Of the group and in the direction that the URL names, on the page of its `task`.
    pub fn read(
        reader: &Reader,
        runs: &[Run; 2],
        comparison: &Comparison,
        here: &Link,
    ) -> Result<Self, StoreError> {
        let mut all: Vec<TaskPair> = comparison.differing.clone();
        if let Some(by) = comparison.by.as_ref().filter(|by| by.column == here.get("field")) {
            let mut groups = by.groups.iter();
            let group = groups.find(|group| value_text(group.value.as_ref()) == here.get("value"));
            let tasks = group.map_or(&[][..], |group| &group.tasks);
            all.retain(|pair| tasks.binary_search(&pair.tasks[0]).is_ok());
        }
        let (worse, better) = all.split_at(all.partition_point(|pair| pair.b < pair.a));
        let chosen = match here.get("show") {
            "worse" => worse,
            "better" => better,
            _ => &all,
        };
        let task = reader.task_keyed(runs[0].id, here.get("task"))?.map(|(id, _)| id);
        let open = chosen.iter().position(|pair| Some(pair.tasks[0]) == task).unwrap_or(0);
        let start = open - open % PAGE_SIZE;
        let link = |at: Option<usize>| -> Result<_, StoreError> {
            let Some(pair) = at.and_then(|at| chosen.get(at)) else { return Ok(None) };
            Ok(Some(here.with("task", reader.task_label(pair.tasks[0])?.task_key)))
        };
        let pager = Pager {
            range: start..chosen.len().min(start + PAGE_SIZE),
            total: chosen.len(),
            previous: link(start.checked_sub(PAGE_SIZE))?,
            next: link(Some(start + PAGE_SIZE))?,
        };
        Ok(Self {
            worse: worse.len(),
            better: better.len(),
            shown: Flip::all(reader, runs, &chosen[pager.range.clone()])?,
            open: open - start,
            previous: link(open.checked_sub(1))?,
            next: link(Some(open + 1))?,
            pager,
        })
    }

    pub fn open_key(&self) -> &str {
        self.shown.get(self.open).map_or("", |flip| &flip.task.task_key)
    }

    /// Each tab's `show`, its label and its count.
    pub fn tabs(&self) -> [(&'static str, &'static str, usize); 3] {
        [
            ("", "Tasks that differ", self.worse + self.better),
            ("worse", "Worse in B", self.worse),
            ("better", "Better in B", self.better),
        ]
    }
}

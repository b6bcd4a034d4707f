//! What importing needs to know: which episodes are here already, and which slots are free.
//! Every query is a lookup in an index, so an episode costs the same in a run of any size.

use std::fmt::Display;

use super::read::columns::Columns;
use super::{Reader, Run, Slot, StoreError};
use crate::types::{EpisodeId, RunId, TaskId, TraceId};

/// The id that an episode or a trace gets in `run` when its own is taken. Ids stay unique in the
/// file, so that views can be joined on them.
pub fn copy_id<Id: Display + From<String>>(id: &Id, run: RunId) -> Id {
    format!("{id}@{}", run.0).into()
}

/// The latest attempt at a slot.
#[derive(Debug, Clone, Copy)]
pub struct SlotResult {
    pub attempt: u32,
    pub ok: bool,
}

/// A point in the order in which episodes were committed.
#[derive(Debug, Clone, Copy)]
pub struct CommitMark(i64);

impl Reader {
    /// The runs that hold the episode, under its own id or its [`copy_id`], each with the key of
    /// its task there.
    pub fn runs_with_episode(&self, id: &EpisodeId) -> Result<Vec<(RunId, String)>, StoreError> {
        // `A` is the character after `@`.
        let sql = "SELECT t.run, t.key FROM attempt a JOIN task t ON t.id = a.task WHERE a.uid = ?1
                   UNION ALL
                   SELECT t.run, t.key FROM attempt a JOIN task t ON t.id = a.task
                   WHERE a.uid > ?1 || '@' AND a.uid < ?1 || 'A' AND a.uid = ?1 || '@' || t.run";
        self.all(sql, [id.as_str()], |row| Ok((row.get(0)?, row.get(1)?)))
    }

    pub fn has_trace(&self, id: &TraceId) -> Result<bool, StoreError> {
        Ok(self.first("SELECT 1 FROM trace WHERE uid = ?", [id.as_str()], |_| Ok(()))?.is_some())
    }

    pub fn has_episodes(&self, run: &Run) -> Result<bool, StoreError> {
        let sql = "SELECT 1 FROM result WHERE scoring = ?";
        Ok(self.first(sql, [run.scoring.id], |_| Ok(()))?.is_some())
    }

    /// The task's id and `idx`.
    pub fn task_keyed(&self, run: RunId, key: &str) -> Result<Option<(TaskId, u64)>, StoreError> {
        self.first("SELECT id, idx FROM task WHERE run = ? AND key = ?", (run, key), |row| {
            let mut row = Columns::of(row);
            Ok((row.get()?, row.count()?))
        })
    }

    /// The rollout after the task's highest.
    pub fn next_rollout(&self, run: &Run, task: TaskId) -> Result<u32, StoreError> {
        let sql = "SELECT coalesce(max(rollout) + 1, 0) FROM result WHERE scoring = ? AND task = ?";
        self.one(sql, (run.scoring.id, task), |row| Ok(row.get(0)?))
    }

    pub fn slot_result(&self, run: &Run, slot: Slot) -> Result<Option<SlotResult>, StoreError> {
        let sql = "SELECT attempt, ok FROM result WHERE scoring = ? AND task = ? AND rollout = ?";
        self.first(sql, (run.scoring.id, slot.task, slot.rollout), |row| {
            Ok(SlotResult { attempt: row.get(0)?, ok: row.get(1)? })
        })
    }

    pub fn commit_mark(&self) -> Result<CommitMark, StoreError> {
        self.one("SELECT coalesce(max(id), 0) FROM episode", [], |row| Ok(CommitMark(row.get(0)?)))
    }

    /// Those of the task's first `rollouts` rollouts whose error was committed by `when`, last
    /// first.
    pub fn errored_rollouts(
        &self,
        run: &Run,
        task: TaskId,
        rollouts: u32,
        when: CommitMark,
    ) -> Result<Vec<u32>, StoreError> {
        let sql = "SELECT rollout FROM result
                   WHERE scoring = ? AND task = ? AND rollout < ? AND NOT ok AND episode <= ?
                   ORDER BY rollout DESC";
        self.all(sql, (run.scoring.id, task, rollouts, when.0), |row| Ok(row.get(0)?))
    }
}

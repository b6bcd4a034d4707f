//! Finds a run's pending slots, from narrow rows and without reading a transcript.

use std::collections::{HashMap, HashSet};

use super::Reader;
use super::columns::Columns;
use crate::config::Invalid;
use crate::secrets;
use crate::store::{Attempt, Images, Run, Slot, StoreError};
use crate::types::{Task, TaskId};

/// A page ends early once its tasks are about this large, with their pictures and their slots.
const PAGE_BYTES: usize = 2 << 20;

#[derive(Debug)]
pub struct PendingTask {
    pub position: u64,
    pub task: Task,
    /// The answer that a correction gives it in the run's scoring.
    pub corrected: Option<String>,
    pub slots: Vec<(Slot, Option<LastAttempt>)>,
}

/// The latest attempt at a pending slot.
#[derive(Debug)]
pub enum LastAttempt {
    /// Its process stopped before the episode was committed.
    Unfinished(Attempt),
    /// Its episode was committed with an error, or has no result in the current scoring.
    Finished(Attempt),
}

impl Reader {
    /// Up to `limit` tasks from `position` on that have a pending slot, in the order in which they
    /// run.
    pub fn pending_tasks(
        &self,
        run: &Run,
        position: u64,
        limit: u32,
    ) -> Result<Vec<PendingTask>, StoreError> {
        let sql = "SELECT id, position,
                          (SELECT w.answer FROM task_correction y CROSS JOIN task_answer w USING (scoring, task)
                           WHERE y.scoring = ?5 AND y.task = t.id),
                          EXISTS (SELECT 1 FROM attempt WHERE task = t.id)
                   FROM task t
                   WHERE run = ?1 AND position >= ?2 AND position < ?3 AND ?4 > (
                       SELECT count(*) FROM result
                       WHERE scoring = ?5 AND task = t.id AND (ok OR given_up OR attempt >= ?6))
                     AND id NOT IN (SELECT task FROM task_correction WHERE scoring = ?5 AND excluded)
                   ORDER BY position LIMIT ?7";
        let size = &run.size;
        let (from, end) = (position as i64, size.tasks as i64);
        let parameters =
            (run.id, from, end, size.rollouts, run.scoring.id, size.max_attempts, limit);
        let found = self.all(sql, parameters, |row| {
            let mut row = Columns::of(row);
            Ok((row.get::<TaskId>()?, row.count()?, row.get()?, row.get()?))
        })?;
        let (mut page, mut bytes) = (Vec::new(), 0);
        for (id, position, corrected, was_begun) in found {
            let mut task = self.task(id, Images::Inline)?;
            secrets::reveal(&mut task)
                .map_err(|missing| Invalid::new(format!("task `{}` {missing}", task.key)))?;
            bytes += task.bytes();
            let slots = if was_begun {
                self.pending_slots(run, id)?
            } else {
                (0..size.rollouts).map(|rollout| (Slot { task: id, rollout }, None)).collect()
            };
            bytes += size_of_val(&slots[..]);
            page.push(PendingTask { position, task, corrected, slots });
            if bytes > PAGE_BYTES {
                break;
            }
        }
        Ok(page)
    }

    fn pending_slots(
        &self,
        run: &Run,
        task: TaskId,
    ) -> Result<Vec<(Slot, Option<LastAttempt>)>, StoreError> {
        let sql = "SELECT rollout FROM result
                   WHERE scoring = ? AND task = ? AND (ok OR given_up OR attempt >= ?)";
        let parameters = (run.scoring.id, task, run.size.max_attempts);
        let done: HashSet<u32> =
            self.all(sql, parameters, |row| Ok(row.get(0)?))?.into_iter().collect();

        let sql = "SELECT a.task, a.rollout, number, origin, uid, started_at, e.id IS NOT NULL
                   FROM attempt a LEFT JOIN episode e
                        ON e.task = a.task AND e.rollout = a.rollout AND e.attempt = a.number
                   WHERE a.task = ? ORDER BY a.rollout, number";
        let attempts = self.all(sql, [task], |row| {
            let mut row = Columns::of(row);
            let attempt = row.attempt(run.id)?;
            let (rollout, is_finished) = (attempt.slot.rollout, row.get()?);
            if is_finished {
                Ok((rollout, LastAttempt::Finished(attempt)))
            } else {
                Ok((rollout, LastAttempt::Unfinished(attempt)))
            }
        })?;
        let mut latest: HashMap<_, _> = attempts.into_iter().collect();

        let pending = (0..run.size.rollouts).filter(|rollout| !done.contains(rollout));
        Ok(pending.map(|rollout| (Slot { task, rollout }, latest.remove(&rollout))).collect())
    }
}

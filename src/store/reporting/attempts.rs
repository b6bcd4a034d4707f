//! Finds an episode by what a user can type, and lists the attempts at its slot.

use crate::store::read::columns::Columns;
use crate::store::{Attempt, Images, Reader, Run, Slot, StoreError, StoredEpisode};
use crate::types::{EpisodeId, RunId};

#[derive(Debug, Clone)]
pub struct FoundEpisode {
    pub run: RunId,
    pub slot: Slot,
    pub id: EpisodeId,
    pub attempt: u32,
}

#[derive(Debug)]
pub struct AttemptEntry {
    pub attempt: Attempt,
    /// The error with which the episode ended, whatever later scorings found.
    pub error_type: Option<String>,
    pub error: Option<String>,
    row: Option<i64>,
}

impl AttemptEntry {
    pub fn is_finished(&self) -> bool {
        self.row.is_some()
    }
}

/// Conditions on `a`, the attempt, from the most exact to the loosest. Only the last needs a scan.
/// Within a run, an id also finds its copy there. An attempt that continues another has the same
/// traces, so a trace's id means the last attempt that has it.
pub(super) const MATCHES: [&str; 5] = [
    "a.uid IN (?1, ?1 || '@' || ?2)",
    "a.uid IN (SELECT uid FROM (
            SELECT e.task, e.rollout, max(e.attempt) AS number
            FROM trace c CROSS JOIN episode e ON e.id = c.episode
            WHERE c.uid IN (?1, ?1 || '@' || ?2) GROUP BY e.task, e.rollout
        ) CROSS JOIN attempt USING (task, rollout, number))",
    "a.uid IN (SELECT uid FROM (
            SELECT task, rollout, max(attempt) AS number FROM call
            WHERE trace = ?1 GROUP BY +task, +rollout
        ) CROSS JOIN attempt USING (task, rollout, number))",
    "length(?1) >= 4 AND a.uid > ?1 AND a.uid < ?1 || char(0x10ffff)",
    "length(?1) >= 4 AND substr(a.uid, -length(?1)) = ?1",
];

pub(super) fn find_sql(condition: &str) -> String {
    format!(
        "SELECT t.run, a.task, a.rollout, a.uid, a.number
         FROM attempt a CROSS JOIN task t ON t.id = a.task CROSS JOIN run r ON r.id = t.run
         WHERE {condition} AND r.scoring IS NOT NULL AND r.id = coalesce(?2, r.id) LIMIT 100"
    )
}

impl Reader {
    /// Up to 100 episodes whose id, or one of whose traces' ids, is `typed`; else those whose id
    /// starts with it; else those whose id ends with it. Part of an id is 4 characters or more.
    pub fn find_episodes(
        &self,
        typed: &str,
        within: Option<RunId>,
    ) -> Result<Vec<FoundEpisode>, StoreError> {
        for condition in MATCHES {
            let found = self.all(&find_sql(condition), (typed, within), |row| {
                let mut row = Columns::of(row);
                let (run, slot) = (row.get()?, Slot { task: row.get()?, rollout: row.get()? });
                Ok(FoundEpisode { run, slot, id: row.get()?, attempt: row.get()? })
            })?;
            if !found.is_empty() {
                return Ok(found);
            }
        }
        Ok(Vec::new())
    }

    /// Every attempt at `slot`, finished or not, the oldest first.
    pub fn attempts_at(&self, run: &Run, slot: Slot) -> Result<Vec<AttemptEntry>, StoreError> {
        let sql =
            "SELECT a.task, a.rollout, number, origin, uid, started_at, error_type, error, e.id
                   FROM attempt a LEFT JOIN episode e
                        ON e.task = a.task AND e.rollout = a.rollout AND e.attempt = a.number
                   WHERE a.task = ? AND a.rollout = ? ORDER BY number";
        self.all(sql, (slot.task, slot.rollout), |row| {
            let mut row = Columns::of(row);
            let attempt = row.attempt(run.id)?;
            Ok(AttemptEntry { attempt, error_type: row.get()?, error: row.get()?, row: row.get()? })
        })
    }

    /// `None` if the attempt has not finished.
    pub fn episode_of(
        &self,
        run: &Run,
        entry: &AttemptEntry,
        images: Images,
    ) -> Result<Option<StoredEpisode>, StoreError> {
        entry.row.map(|row| self.episode(run, row, images)).transpose()
    }
}

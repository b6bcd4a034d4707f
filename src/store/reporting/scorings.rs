//! A run's scorings, and the summary that each keeps as a cache.

use jiff::Timestamp;
use serde::Serialize;

use crate::store::read::columns::Columns;
use crate::store::{Reader, Scoring, Slot, StoreError};
use crate::types::{EpisodeId, RunId, ScoringId};

#[derive(Debug, Clone, Copy)]
pub struct ScoringEntry {
    pub scoring: Scoring,
    pub created_at: Timestamp,
    pub is_complete: bool,
    pub is_current: bool,
    /// The number of the scoring that was current until this one was completed, if that is known.
    pub replaced: Option<u32>,
}

/// An episode's result in one scoring.
#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
pub struct Verdict {
    pub ok: bool,
    pub reward: Option<f64>,
}

/// One episode as two scorings saw it.
#[derive(Debug, Clone, Copy)]
pub struct SlotVerdicts {
    pub slot: Slot,
    pub attempt: u32,
    pub from: Verdict,
    pub to: Verdict,
}

pub(super) const VERDICTS: &str = "
    SELECT a.task, a.rollout, a.attempt, a.ok, a.reward, b.ok, b.reward
    FROM result a
    CROSS JOIN result b ON b.scoring = ?2 AND b.task = a.task AND b.rollout = a.rollout
    WHERE a.scoring = ?1 AND b.episode = a.episode ORDER BY a.task, a.rollout";

impl Reader {
    /// The episodes that both scorings have a verdict on.
    pub fn each_verdict(
        &self,
        from: ScoringId,
        to: ScoringId,
        mut visit: impl FnMut(SlotVerdicts),
    ) -> Result<(), StoreError> {
        self.each(VERDICTS, (from, to), |mut row| {
            visit(SlotVerdicts {
                slot: Slot { task: row.get()?, rollout: row.get()? },
                attempt: row.get()?,
                from: Verdict { ok: row.get()?, reward: row.get()? },
                to: Verdict { ok: row.get()?, reward: row.get()? },
            });
            Ok(())
        })
    }

    pub fn episode_id(&self, slot: Slot, attempt: u32) -> Result<EpisodeId, StoreError> {
        let sql = "SELECT uid FROM attempt WHERE task = ? AND rollout = ? AND number = ?";
        self.one(sql, (slot.task, slot.rollout, attempt), |row| Ok(row.get(0)?))
    }

    /// The oldest first.
    pub fn scoring_entries(&self, run: RunId) -> Result<Vec<ScoringEntry>, StoreError> {
        let sql = "SELECT s.id, number, s.created_at, completed_at IS NOT NULL, s.id IS r.scoring,
                          replaced
                   FROM run r JOIN scoring s ON s.run = r.id WHERE r.id = ? ORDER BY number";
        self.all(sql, [run], |row| {
            let mut row = Columns::of(row);
            Ok(ScoringEntry {
                scoring: Scoring { id: row.get()?, number: row.get()? },
                created_at: row.time()?,
                is_complete: row.get()?,
                is_current: row.get()?,
                replaced: row.get()?,
            })
        })
    }

    /// The summary that was cached before another scoring was, if this one's results are as they were.
    pub fn former_summary(&self, scoring: ScoringId) -> Result<Option<String>, StoreError> {
        self.one(
            "SELECT former_summary FROM scoring WHERE id = ?",
            [scoring],
            |row| Ok(row.get(0)?),
        )
    }

    pub fn cached_summary(&self, scoring: ScoringId) -> Result<Option<String>, StoreError> {
        self.one("SELECT summary FROM scoring WHERE id = ?", [scoring], |row| Ok(row.get(0)?))
    }
}

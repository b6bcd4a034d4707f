//! The verdicts of a scan.

use serde::Serialize;

use crate::store::read::columns::Columns;
use crate::store::{Reader, Run, StoreError};
use crate::types::EpisodeId;

/// The traces that got one verdict, with the first of them.
#[derive(Debug, Clone, Serialize)]
pub struct VerdictCount {
    /// `None` for those on which the scan failed.
    pub verdict: Option<String>,
    pub count: u64,
    pub episode_id: EpisodeId,
    /// The judge's, or why the scan failed.
    pub reason: Option<String>,
}

const VERDICTS: &str = "
    SELECT verdict, count, a.uid, coalesce(detail ->> 'error', detail ->> 'reason')
    FROM (SELECT s.verdict, count(*) AS count, min(x.task), s.detail, x.task, x.rollout, x.attempt
          FROM result x CROSS JOIN trace c ON c.episode = x.episode
          CROSS JOIN score s ON s.scoring = x.scoring AND s.trace = c.id AND s.kind = 'metric'
          WHERE x.scoring = ? AND s.name = ? GROUP BY s.verdict) x
    CROSS JOIN attempt a ON a.task = x.task AND a.rollout = x.rollout AND a.number = x.attempt
    ORDER BY verdict IS NULL, count DESC, verdict";

impl Reader {
    /// The commonest first, and the failures last.
    pub fn verdict_counts(&self, run: &Run, name: &str) -> Result<Vec<VerdictCount>, StoreError> {
        self.all(VERDICTS, (run.scoring.id, name), |row| {
            let mut row = Columns::of(row);
            let (verdict, count) = (row.get()?, row.count()?);
            Ok(VerdictCount { verdict, count, episode_id: row.get()?, reason: row.get()? })
        })
    }

    /// Whether anything but a scan has given a score this name in the run's scoring.
    pub fn has_score_of_a_grader(&self, run: &Run, name: &str) -> Result<bool, StoreError> {
        let sql = "SELECT EXISTS (SELECT 1 FROM score WHERE scoring = ? AND name = ?
                                  AND (kind = 'reward' OR detail ->> 'question' IS NULL))";
        self.one(sql, (run.scoring.id, name), |row| Ok(row.get(0)?))
    }
}

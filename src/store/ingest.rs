//! What importing needs to know: which episodes are here already, and which slots are free.
//! Every query about one episode is a lookup in an index, so it costs the same in a run of any size.

use std::fmt::Display;

use jiff::Timestamp;

use super::read::columns::Columns;
use super::{Images, Reader, Run, Scoring, Slot, StoreError, StoredEpisode};
use crate::types::{EpisodeId, RunId, Score, TaskId, TraceId};

/// The id that an episode or a trace gets in `run` when its own is taken. Ids stay unique in the
/// file, so that views can be joined on them.
pub fn copy_id<Id: Display + From<String>>(id: &Id, run: RunId) -> Id {
    format!("{id}@{}", run.0).into()
}

/// The id that an episode of `run` came with.
pub fn source_id(id: &EpisodeId, run: RunId) -> &str {
    let suffix = copy_id(&String::new(), run);
    id.as_str().strip_suffix(suffix.as_str()).unwrap_or(id.as_str())
}

/// The latest attempt at a slot.
#[derive(Debug, Clone, Copy)]
pub struct SlotResult {
    pub attempt: u32,
    pub ok: bool,
    pub started_at: Timestamp,
}

/// An episode that a run holds.
#[derive(Debug)]
pub struct HeldEpisode {
    /// Its own id, or its [`copy_id`].
    pub id: EpisodeId,
    slot: Slot,
    row: i64,
}

/// What one scoring says of an episode.
#[derive(Debug)]
pub struct StoredScores {
    pub ok: bool,
    /// Each with the position of its trace.
    pub scores: Vec<(usize, Score)>,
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
        let sql = "SELECT x.attempt, x.ok, a.started_at FROM result x
                   JOIN attempt a ON a.task = x.task AND a.rollout = x.rollout AND a.number = x.attempt
                   WHERE x.scoring = ? AND x.task = ? AND x.rollout = ?";
        self.first(sql, (run.scoring.id, slot.task, slot.rollout), |row| {
            let mut row = Columns::of(row);
            Ok(SlotResult { attempt: row.get()?, ok: row.get()?, started_at: row.time()? })
        })
    }

    /// The complete scorings that came from the source, and not from a replay, oldest first.
    pub fn imported_scorings(&self, run: &Run) -> Result<Vec<Scoring>, StoreError> {
        let mut imported = Vec::new();
        for entry in self.scoring_entries(run.id)? {
            let stored = self.settings(entry.scoring.id)?.layers;
            if entry.is_complete && stored.layers.is_empty() && stored.copy_of.is_none() {
                imported.push(entry.scoring);
            }
        }
        Ok(imported)
    }

    pub fn held_episode(
        &self,
        run: &Run,
        id: &EpisodeId,
    ) -> Result<Option<HeldEpisode>, StoreError> {
        // `CROSS JOIN` makes SQLite start from the id, and not from the run's tasks.
        let sql = "SELECT a.uid, a.task, a.rollout, e.id FROM attempt a
                   CROSS JOIN task t ON t.id = a.task
                   JOIN episode e ON e.task = a.task AND e.rollout = a.rollout AND e.attempt = a.number
                   WHERE a.uid IN (?, ?) AND t.run = ?";
        self.first(sql, (id.as_str(), copy_id(id, run.id).as_str(), run.id), |row| {
            let slot = Slot { task: row.get(1)?, rollout: row.get(2)? };
            Ok(HeldEpisode { id: row.get::<_, String>(0)?.into(), slot, row: row.get(3)? })
        })
    }

    pub fn whole_episode(
        &self,
        run: &Run,
        held: &HeldEpisode,
    ) -> Result<StoredEpisode, StoreError> {
        self.episode(run, held.row, Images::Inline)
    }

    /// `None` unless the episode is its slot's latest in `scoring`.
    pub fn stored_scores(
        &self,
        HeldEpisode { slot, row, .. }: &HeldEpisode,
        scoring: Scoring,
    ) -> Result<Option<StoredScores>, StoreError> {
        let sql =
            "SELECT ok FROM result WHERE scoring = ? AND task = ? AND rollout = ? AND episode = ?";
        let ok =
            self.first(sql, (scoring.id, slot.task, slot.rollout, row), |it| Ok(it.get(0)?))?;
        let Some(ok) = ok else { return Ok(None) };
        let sql = "SELECT (SELECT count(*) FROM trace WHERE episode = t.episode AND id < t.id),
                          s.name, s.score, s.weight, s.detail
                   FROM trace t CROSS JOIN score s ON s.scoring = ? AND s.trace = t.id
                   WHERE t.episode = ?";
        let scores = self.all(sql, (scoring.id, row), |row| {
            let mut row = Columns::of(row);
            let (trace, mut score) = (row.count()?, Score::metric(row.get::<String>()?, 0.0));
            (score.value, score.weight, score.detail) = (row.get()?, row.get()?, row.json()?);
            Ok((trace as usize, score))
        })?;
        Ok(Some(StoredScores { ok, scores }))
    }

    /// Whether `is_known` accepts the id that each ok episode of the run came with.
    pub fn all_ok_episodes_are(
        &self,
        run: &Run,
        is_known: impl Fn(&str) -> bool,
    ) -> Result<bool, StoreError> {
        let sql = "SELECT a.uid FROM result x
                   JOIN attempt a ON a.task = x.task AND a.rollout = x.rollout AND a.number = x.attempt
                   WHERE x.scoring = ? AND x.ok";
        let suffix = copy_id(&String::new(), run.id);
        let known = self.all(sql, [run.scoring.id], |row| {
            let id: String = row.get(0)?;
            Ok(is_known(&id) || id.strip_suffix(&suffix).is_some_and(&is_known))
        })?;
        Ok(!known.contains(&false))
    }

    pub fn commit_mark(&self) -> Result<CommitMark, StoreError> {
        self.one("SELECT coalesce(max(id), 0) FROM episode", [], |row| Ok(CommitMark(row.get(0)?)))
    }

    /// This reads every episode that any run has gained since.
    pub fn has_episodes_since(&self, run: RunId, when: CommitMark) -> Result<bool, StoreError> {
        let sql = "SELECT 1 FROM episode e NOT INDEXED CROSS JOIN task t ON t.id = e.task
                   WHERE e.id > ? AND t.run = ?";
        Ok(self.first(sql, (when.0, run), |_| Ok(()))?.is_some())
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

//! People's labels, the episodes that were drawn for them, and the scores that they check.

use std::collections::HashMap;

use jiff::Timestamp;
use serde::Serialize;
use serde_json::Value;

use super::read::columns::Columns;
use super::rows::to_json;
use super::{Reader, Run, StoreError};
use crate::types::{EpisodeId, RunId, TaskId};

/// What a person or a grader said: a number, the name of a choice, or both.
#[derive(Debug, Clone, Default, PartialEq, Serialize)]
pub struct Rating {
    pub value: Option<f64>,
    pub verdict: Option<String>,
}

impl Rating {
    /// As a label, an empty rating withdraws those before it.
    pub fn is_empty(&self) -> bool {
        self.value.is_none() && self.verdict.is_none()
    }
}

#[derive(Debug, Clone, Serialize)]
pub struct Label {
    pub episode_id: EpisodeId,
    pub name: String,
    #[serde(flatten)]
    pub rating: Rating,
    pub note: Option<String>,
    pub author: Option<String>,
    /// Whether it was given because the episode was drawn.
    pub sampled: bool,
    pub created_at: Timestamp,
}

#[derive(Debug, Clone)]
pub struct NewLabel {
    pub run: RunId,
    pub episode_id: EpisodeId,
    pub name: String,
    pub rating: Rating,
    pub note: Option<String>,
    pub sampled: bool,
}

/// The values that one score took with one verdict, or with none.
#[derive(Debug)]
pub struct ScoreRange {
    pub name: String,
    pub is_reward: bool,
    pub verdict: Option<String>,
    pub lowest: f64,
    pub highest: f64,
    /// The detail of one of these scores.
    pub detail: Value,
}

#[derive(Debug)]
pub struct ScoredEpisode {
    pub task: TaskId,
    /// Of the first attempt at the task's first rollout, whatever became of it.
    pub first_of_task: EpisodeId,
    pub episode_id: EpisodeId,
    pub value: f64,
}

const LABELS: &str = "SELECT episode, name, value, verdict, note, author, sampled, created_at
                      FROM label WHERE run = ?1";

/// From `x`, a result, to `s`, the scores of its trainable traces.
const SCORES: &str = "
    CROSS JOIN trace c ON c.episode = x.episode
    CROSS JOIN score s ON s.scoring = x.scoring AND s.trace = c.id AND s.kind IN ('metric', 'reward')
    WHERE x.ok AND c.trainable AND s.score IS NOT NULL";
/// An episode's value for a score, as the `results` view has it.
const VALUE: &str = "coalesce(avg(s.score) FILTER (WHERE s.kind = 'reward'), avg(s.score))";

impl Reader {
    /// In the order of their episodes, their names and their times.
    pub fn labels(&self, run: RunId) -> Result<Vec<Label>, StoreError> {
        self.all(&format!("{LABELS} ORDER BY episode, name, created_at"), [run], label)
    }

    /// In the order of their names and their times.
    pub fn labels_of(&self, run: RunId, episode: &EpisodeId) -> Result<Vec<Label>, StoreError> {
        let sql = format!("{LABELS} AND episode = ?2 ORDER BY name, created_at");
        self.all(&sql, (run, episode.as_str()), label)
    }

    /// Rises whenever the run's labels or draws change.
    pub fn labels_revision(&self, run: RunId) -> Result<u64, StoreError> {
        let sql = "SELECT (SELECT count(*) FROM label WHERE run = ?1)
                        + (SELECT coalesce(sum(place), 0) FROM draw WHERE run = ?1)";
        self.one(sql, [run], |row| Columns::of(row).count())
    }

    /// Each episode that has been drawn, with its place from 1.
    pub fn draws(&self, run: RunId) -> Result<HashMap<EpisodeId, u32>, StoreError> {
        let sql = "SELECT episode, place FROM draw WHERE run = ?";
        Ok(self.all(sql, [run], |row| Ok((row.get(0)?, row.get(1)?)))?.into_iter().collect())
    }

    /// The rewards first, then by name.
    pub fn score_ranges(&self, run: &Run) -> Result<Vec<ScoreRange>, StoreError> {
        let sql = format!(
            "SELECT s.name, s.kind = 'reward', s.verdict, min(s.score), max(s.score), s.detail
             FROM result x {SCORES} AND x.scoring = ?1 GROUP BY 1, 2, 3 ORDER BY 2 DESC, 1, 5 DESC, 3"
        );
        self.all(&sql, [run.scoring.id], |row| {
            let mut row = Columns::of(row);
            let (name, is_reward, verdict) = (row.get()?, row.get()?, row.get()?);
            let (lowest, highest, detail) = (row.get()?, row.get()?, row.json()?);
            Ok(ScoreRange { name, is_reward, verdict, lowest, highest, detail })
        })
    }

    /// The ok episodes that have one of the scores `names`, in the order of their tasks.
    pub fn scored_episodes(
        &self,
        run: &Run,
        names: &[&str],
    ) -> Result<Vec<ScoredEpisode>, StoreError> {
        let sql = format!(
            "SELECT x.task,
                    (SELECT uid FROM attempt WHERE task = x.task ORDER BY rollout, number LIMIT 1),
                    (SELECT uid FROM attempt
                     WHERE task = x.task AND rollout = x.rollout AND number = x.attempt),
                    {VALUE}
             FROM result x {SCORES}
               AND x.scoring = ?1 AND s.name IN (SELECT value FROM json_each(?2))
             GROUP BY x.task, x.rollout ORDER BY x.task, x.rollout"
        );
        self.all(&sql, (run.scoring.id, to_json(&names)), |row| {
            let (task, first_of_task, episode_id, value) = row.try_into()?;
            Ok(ScoredEpisode { task, first_of_task, episode_id, value })
        })
    }

    /// For each task that the run's scoring corrects, its episodes' values for `name` in the last
    /// scoring that did not.
    pub fn scores_before_corrections(
        &self,
        run: &Run,
        name: &str,
    ) -> Result<HashMap<TaskId, HashMap<EpisodeId, f64>>, StoreError> {
        let sql = format!(
            "SELECT x.task, a.uid, {VALUE} FROM task_correction k
             CROSS JOIN result x ON x.task = k.task AND x.scoring = (
                 SELECT max(g.id) FROM scoring g
                 WHERE g.run = ?2 AND g.completed_at IS NOT NULL AND NOT EXISTS (
                     SELECT 1 FROM task_correction WHERE scoring = g.id AND task = k.task))
             CROSS JOIN attempt a ON a.task = x.task AND a.rollout = x.rollout AND a.number = x.attempt
             {SCORES} AND k.scoring = ?1 AND s.name = ?3 GROUP BY x.task, x.rollout"
        );
        let mut tasks = HashMap::<TaskId, HashMap<EpisodeId, f64>>::new();
        self.each(&sql, (run.scoring.id, run.id, name), |mut row| {
            tasks.entry(row.get()?).or_default().insert(row.get()?, row.get()?);
            Ok(())
        })?;
        Ok(tasks)
    }

    /// What the run's scoring gave an episode under `name`. Traces that differ give no verdict.
    pub fn score_of(
        &self,
        run: &Run,
        episode: &EpisodeId,
        name: &str,
    ) -> Result<Option<(TaskId, Rating)>, StoreError> {
        let sql = format!(
            "SELECT x.task, {VALUE}, iif(count(DISTINCT s.verdict) = 1, min(s.verdict), NULL)
             FROM attempt a
             CROSS JOIN result x ON x.task = a.task AND x.rollout = a.rollout AND x.attempt = a.number
             {SCORES} AND x.scoring = ?1 AND a.uid = ?2 AND s.name = ?3 GROUP BY a.uid"
        );
        self.first(&sql, (run.scoring.id, episode.as_str(), name), |row| {
            Ok((row.get(0)?, Rating { value: row.get(1)?, verdict: row.get(2)? }))
        })
    }
}

fn label(row: &rusqlite::Row<'_>) -> Result<Label, StoreError> {
    let mut row = Columns::of(row);
    Ok(Label {
        episode_id: row.get()?,
        name: row.get()?,
        rating: Rating { value: row.get()?, verdict: row.get()? },
        note: row.get()?,
        author: row.get()?,
        sampled: row.get()?,
        created_at: row.time()?,
    })
}

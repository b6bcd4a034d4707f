//! Rewards and errors, read from the `result` table alone.

use serde::{Deserialize, Serialize};

use crate::stats::reaches;
use crate::store::read::columns::Columns;
use crate::store::{Reader, Run, StoreError};
use crate::types::{EpisodeId, TaskId};

/// The results of one task's episodes in a scoring.
#[derive(Debug, Clone, Copy)]
pub struct TaskResults {
    pub task: TaskId,
    pub ok: u32,
    pub errored: u32,
    /// The errors that `resume` would try again.
    pub retryable: u32,
    /// The episodes that have a reward, and those of them that pass.
    pub scored: u32,
    pub passed: u32,
    pub sum: f64,
    pub lowest: f64,
    pub highest: f64,
}

impl TaskResults {
    pub fn mean(&self) -> Option<f64> {
        (self.scored > 0).then(|| self.sum / f64::from(self.scored))
    }

    /// The episodes that have ended with no reward.
    pub fn unscored(&self) -> u32 {
        (self.ok + self.errored).saturating_sub(self.scored)
    }

    /// Whether it both passed and failed.
    pub fn is_flaky(&self) -> bool {
        0 < self.passed && self.passed < self.scored
    }

    pub fn add(&mut self, ok: bool, reward: Option<f64>, pass_threshold: f64) {
        self.ok += u32::from(ok);
        self.errored += u32::from(!ok);
        if let Some(reward) = reward {
            self.scored += 1;
            self.passed += u32::from(reaches(reward, pass_threshold));
            self.sum += reward;
            (self.lowest, self.highest) = (self.lowest.min(reward), self.highest.max(reward));
        }
    }

    pub fn none(task: TaskId) -> Self {
        let (sum, lowest, highest) = (0.0, f64::INFINITY, f64::NEG_INFINITY);
        Self { task, ok: 0, errored: 0, retryable: 0, scored: 0, passed: 0, sum, lowest, highest }
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ErrorCount {
    #[serde(rename = "type")]
    pub kind: String,
    pub count: u64,
    /// The start of the first such error's message, and its episode.
    pub example: String,
    pub episode_id: EpisodeId,
}

pub(super) const RESULTS: &str = "
    SELECT task, reward, CASE WHEN ok THEN NULL ELSE NOT given_up AND attempt < ?2 END
    FROM result WHERE scoring = ?1 ORDER BY task";

pub(super) const ERRORS: &str = "
    SELECT coalesce(error_type, ''), count, coalesce(substr(error, 1, 1000), ''), a.uid
    FROM (SELECT error_type, count(*) AS count, min(episode), error, task, rollout, attempt
          FROM result WHERE scoring = ?1 AND NOT ok GROUP BY error_type) x
    CROSS JOIN attempt a ON a.task = x.task AND a.rollout = x.rollout AND a.number = x.attempt
    ORDER BY count DESC, error_type";

pub(super) const RANKED_EPISODES: &str = "
    SELECT a.uid FROM result x
    CROSS JOIN attempt a ON a.task = x.task AND a.rollout = x.rollout AND a.number = x.attempt
    WHERE x.scoring = ?1 AND x.task = ?2 AND x.reward IS NOT NULL ORDER BY x.reward, x.rollout";

impl Reader {
    /// The tasks that have an episode in the run's scoring, in the order of their ids.
    pub fn task_results(
        &self,
        run: &Run,
        pass_threshold: f64,
    ) -> Result<Vec<TaskResults>, StoreError> {
        let mut tasks: Vec<TaskResults> = Vec::new();
        // The rows come in task order.
        self.each(RESULTS, (run.scoring.id, run.size.max_attempts), |mut row| {
            let id = row.get()?;
            let mut task = tasks.pop_if(|last| last.task == id).unwrap_or(TaskResults::none(id));
            let (reward, retryable): (_, Option<bool>) = (row.get()?, row.get()?);
            task.add(retryable.is_none(), reward, pass_threshold);
            task.retryable += u32::from(retryable == Some(true));
            tasks.push(task);
            Ok(())
        })?;
        Ok(tasks)
    }

    /// The commonest first.
    pub fn error_counts(&self, run: &Run) -> Result<Vec<ErrorCount>, StoreError> {
        self.all(ERRORS, [run.scoring.id], |row| {
            let mut row = Columns::of(row);
            let (kind, count) = (row.get()?, row.count()?);
            Ok(ErrorCount { kind, count, example: row.get()?, episode_id: row.get()? })
        })
    }

    /// The episodes of `task` that have a reward, the lowest first.
    pub fn ranked_episodes(&self, run: &Run, task: TaskId) -> Result<Vec<EpisodeId>, StoreError> {
        self.all(RANKED_EPISODES, (run.scoring.id, task), |row| Ok(row.get(0)?))
    }
}

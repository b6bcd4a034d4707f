//! How each of a run's episodes came out.

use std::ops::RangeInclusive;

use crate::store::read::parallel::MANY_EPISODES;
use crate::store::{Reader, Run, Slot, StoreError};
use crate::types::TaskId;

/// Some of a run's tasks, or [all](Reader::task_range). Other runs can have ids in between.
pub type TaskRange = RangeInclusive<TaskId>;

#[derive(Debug, Clone, Copy)]
pub struct EpisodeResult {
    pub task: TaskId,
    pub rollout: u32,
    pub ok: bool,
    /// Only an episode that is ok counts as truncated.
    pub truncated: bool,
    pub reward: Option<f64>,
}

impl EpisodeResult {
    pub fn slot(&self) -> Slot {
        Slot { task: self.task, rollout: self.rollout }
    }
}

pub(super) const RESULTS: &str = "
    SELECT task, rollout, reward, ok FROM result
    WHERE scoring = ? AND task BETWEEN ? AND ? ORDER BY task, rollout";

pub(super) const TRUNCATED: &str = "
    SELECT e.task, e.rollout FROM episode e INDEXED BY episode_truncated
    CROSS JOIN result x ON x.scoring = ? AND x.task = e.task AND x.rollout = e.rollout
    WHERE e.truncated AND e.task BETWEEN ? AND ? AND x.episode = e.id AND x.ok";

impl Reader {
    /// What `read` gives for `tasks`, which for many episodes is read as two halves at once.
    pub(super) fn by_halves<T: Send>(
        &self,
        run: &Run,
        tasks: &TaskRange,
        read: impl Fn(&Self, &TaskRange) -> Result<Vec<T>, StoreError> + Sync,
    ) -> Result<Vec<T>, StoreError> {
        let (first, last) = (*tasks.start(), *tasks.end());
        let episodes = last.0.abs_diff(first.0).saturating_mul(run.size.rollouts.into());
        if episodes < MANY_EPISODES {
            return read(self, tasks);
        }
        let middle = first.0.midpoint(last.0);
        let [early, late] = [first..=TaskId(middle), TaskId(middle + 1)..=last];
        let (mut all, late) = self.both(run, |it| read(it, &early), |it| read(it, &late))?;
        all.extend(late);
        Ok(all)
    }

    /// From the first task that has an episode to the last.
    pub fn task_range(&self, run: &Run) -> Result<TaskRange, StoreError> {
        let sql = "SELECT coalesce((SELECT min(task) FROM result WHERE scoring = ?1), 0),
                          coalesce((SELECT max(task) FROM result WHERE scoring = ?1), 0)";
        self.one(sql, [run.scoring.id], |row| Ok(row.get(0)?..=row.get(1)?))
    }

    /// The tasks from `first` on that hold about so many `episodes`; `None` past the last task.
    pub fn next_tasks(
        &self,
        run: &Run,
        first: TaskId,
        episodes: u32,
    ) -> Result<Option<TaskRange>, StoreError> {
        let sql = "SELECT min(task), max(task) FROM (
                       SELECT task FROM result WHERE scoring = ? AND task >= ? ORDER BY task LIMIT ?)";
        self.one(sql, (run.scoring.id, first, episodes), |row| {
            let (first, last): (Option<TaskId>, Option<TaskId>) = row.try_into()?;
            Ok(first.zip(last).map(|(first, last)| first..=last))
        })
    }

    /// In the order of the slots.
    pub fn episode_results(
        &self,
        run: &Run,
        tasks: &TaskRange,
    ) -> Result<Vec<EpisodeResult>, StoreError> {
        self.by_halves(run, tasks, |reader, tasks| reader.results_within(run, tasks))
    }

    fn results_within(
        &self,
        run: &Run,
        tasks: &TaskRange,
    ) -> Result<Vec<EpisodeResult>, StoreError> {
        let (parameters, mut all) = ((run.scoring.id, tasks.start(), tasks.end()), Vec::new());
        self.each(RESULTS, parameters, |mut row| {
            let (task, rollout, reward) = (row.get()?, row.get()?, row.get::<Option<f64>>()?);
            let ok = reward.is_some() || row.get()?;
            all.push(EpisodeResult { task, rollout, ok, truncated: false, reward });
            Ok(())
        })?;
        self.each(TRUNCATED, parameters, |mut row| {
            let slot = Slot { task: row.get()?, rollout: row.get()? };
            if let Ok(at) = all.binary_search_by_key(&slot, EpisodeResult::slot) {
                all[at].truncated = true;
            }
            Ok(())
        })?;
        Ok(all)
    }

    /// The slots of `task` that have an episode, in order.
    pub fn task_slots(&self, run: &Run, task: TaskId) -> Result<Vec<Slot>, StoreError> {
        Ok(self.episode_results(run, &(task..=task))?.iter().map(EpisodeResult::slot).collect())
    }

    /// The rank that [`EpisodeOrder::Newest`](super::EpisodeOrder) gives the file's newest episode.
    /// Any that lands later has a higher one.
    pub fn newest_rank(&self) -> Result<i64, StoreError> {
        self.one("SELECT coalesce(max(id), 0) FROM episode", [], |row| Ok(row.get(0)?))
    }
}

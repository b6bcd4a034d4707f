//! The random sample of a run.
//!
//! Hashes of episode ids put the tasks in a random order, and pick one episode of each. The sample
//! is the start of that order, so nobody can choose or redraw it, every copy of the run has the same
//! one, and any first part of it is a random sample too.
//!
//! Episodes that arrive later take their places in the same order, and push others out. So the
//! sample is always one of the run as it now stands, and a place that a newcomer took has no label.

use std::collections::HashMap;

use crate::store::labels::ScoredEpisode;
use crate::store::{Reader, Run, StoreError};
use crate::types::{Digest, EpisodeId, TaskId};

/// A sheet is held in memory whole.
pub const MAX_SAMPLE: u32 = 100_000;

/// The tasks that count in the mean of some scores.
#[derive(Debug)]
pub struct RandomOrder(pub(super) Vec<Candidate>);

#[derive(Debug)]
pub struct Candidate {
    pub task: TaskId,
    /// The episode that stands for the task, and its score.
    pub episode_id: EpisodeId,
    pub score: f64,
    /// Over all the task's episodes.
    pub mean: f64,
}

impl RandomOrder {
    /// Of the tasks that have any of the scores `names`. Takes a pass over the run.
    pub fn of(reader: &Reader, run: &Run, names: &[&str]) -> Result<Self, StoreError> {
        let episodes = reader.scored_episodes(run, names)?;
        let rank = |purpose: &str, id: &EpisodeId| {
            Digest::of_fields([purpose.as_bytes(), id.as_str().as_bytes()]).0
        };
        let candidate = |episodes: &[ScoredEpisode]| {
            let picked = episodes.iter().min_by_key(|it| rank("episode", &it.episode_id))?;
            let mean = episodes.iter().map(|it| it.value).sum::<f64>() / episodes.len() as f64;
            let (task, episode_id) = (picked.task, picked.episode_id.clone());
            let candidate = Candidate { task, episode_id, score: picked.value, mean };
            Some((rank("task", &picked.first_of_task), candidate))
        };
        let mut ranked: Vec<_> =
            episodes.chunk_by(|a, b| a.task == b.task).filter_map(candidate).collect();
        ranked.sort_by_key(|(rank, _)| *rank);
        Ok(Self(ranked.into_iter().map(|(_, candidate)| candidate).collect()))
    }

    pub fn tasks(&self) -> usize {
        self.0.len()
    }

    /// As many places as were ever asked for, and any more that are drawn, as after a merge of shards.
    pub fn sample(&self, draws: &HashMap<EpisodeId, u32>) -> &[Candidate] {
        let asked = draws.values().max().map_or(0, |&place| place as usize).min(self.tasks());
        let more = self.0[asked..].iter().take_while(|it| draws.contains_key(&it.episode_id));
        &self.0[..asked + more.count()]
    }

    /// The first `size` episodes. They count as sampled once they are stored as drawn.
    pub fn draw(&self, size: u32) -> Vec<EpisodeId> {
        self.0.iter().take(size as usize).map(|candidate| candidate.episode_id.clone()).collect()
    }
}

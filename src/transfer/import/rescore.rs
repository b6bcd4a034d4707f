//! Notices that a source has other scores for episodes that are here, and adds them as a scoring.

use std::collections::{HashMap, HashSet};

use futures_util::future::try_join_all;

use crate::config::Invalid;
use crate::store::ingest::StoredScores;
use crate::store::{Reader, Run, RunSource, Scoring, StoreError, Writer};
use crate::types::{Digest, Episode, EpisodeId, Failure, Score};

const EPISODES_PER_PAGE: u32 = 256;

pub struct ScoreChanges {
    /// The imported scorings that have every score that the source has shown so far. Any of them
    /// will do, so that a folder with a log and its rescored copy can be imported twice.
    agreeing: Vec<Scoring>,
    /// What the source's scores are compared with: its own last ones, which lack no excluded task.
    base: Scoring,
    /// The digests of the source's ids.
    seen: HashSet<Digest>,
    /// What the source says where `base` differs, by the id in the store.
    changed: HashMap<EpisodeId, Verdict>,
}

struct Verdict {
    failure: Option<Failure>,
    /// For each trace.
    scores: Vec<Vec<Score>>,
}

impl ScoreChanges {
    pub fn new(reader: &Reader, run: &Run) -> Result<Self, StoreError> {
        let mut agreeing = reader.imported_scorings(run)?;
        let base = agreeing.last().copied().unwrap_or(run.scoring);
        if matches!(&run.source, RunSource::Imported(tool) if tool == "table") {
            // A table is edited in place, so what it says now counts even if it said so before.
            agreeing = agreeing.pop().into_iter().collect();
        }
        Ok(Self { agreeing, base, seen: HashSet::new(), changed: HashMap::new() })
    }

    /// Call it with each episode of the source, before that is added to `run`.
    pub fn check(&mut self, reader: &Reader, run: &Run, new: &Episode) -> Result<(), StoreError> {
        if !self.seen.insert(Digest::of(new.id.as_str().as_bytes())) {
            return Ok(());
        }
        let Some(held) = reader.held_episode(run, &new.id)? else { return Ok(()) };
        let Some(current) = reader.stored_scores(&held, self.base)? else { return Ok(()) };
        let mut agreeing = Vec::new();
        for &scoring in &self.agreeing {
            if reader.stored_scores(&held, scoring)?.is_some_and(|old| includes(&old, new)) {
                agreeing.push(scoring);
            }
        }
        self.agreeing = agreeing;
        let count: usize = new.traces.iter().map(|trace| trace.scores.len()).sum();
        if !includes(&current, new) || (new.is_ok() && current.scores.len() != count) {
            let scores = new.traces.iter().map(|trace| trace.scores.clone()).collect();
            self.changed.insert(held.id, Verdict { failure: new.failure().cloned(), scores });
        }
        Ok(())
    }

    /// Adds a scoring if the source's scores are new, and returns how many episodes it changed.
    /// The caller owns `run`.
    pub async fn commit(self, writer: &Writer, run: &Run) -> Result<u64, StoreError> {
        let Self { agreeing, base, seen, mut changed } = self;
        let run = &Run { scoring: base, ..run.clone() };
        if !agreeing.is_empty() || changed.is_empty() {
            return Ok(0);
        }
        let known = run.clone();
        let settings = writer.store().read(move |reader| {
            let is_seen = |id: &str| seen.contains(&Digest::of(id.as_bytes()));
            if !reader.all_ok_episodes_are(&known, is_seen)? {
                return Err(Invalid::new(format!(
                    "this has new scores for only some episodes of run `{}`, and one mean cannot \
                     have two scorings; import it with a new --name",
                    known.name
                ))
                .into());
            }
            reader.settings(base.id)
        });
        let scoring = writer.begin_scoring(run.id, &settings.await?).await?;
        let (count, mut after) = (changed.len() as u64, None);
        loop {
            let known = run.clone();
            let read = move |it: &Reader| it.episodes_after(&known, after, EPISODES_PER_PAGE);
            let mut page = writer.store().read(read).await?;
            let Some(last) = page.last() else { break };
            after = Some(last.attempt.slot);
            for episode in page.iter_mut().map(|stored| &mut stored.episode) {
                if let Some(Verdict { failure, scores }) = changed.remove(&episode.id) {
                    episode.clear_failures();
                    episode.error = failure;
                    for (trace, scores) in episode.traces.iter_mut().zip(scores) {
                        trace.scores = scores;
                    }
                }
            }
            try_join_all(page.into_iter().map(|stored| writer.rescore(scoring.id, stored))).await?;
        }
        writer.complete_scoring(run, scoring.id).await?;
        Ok(count)
    }
}

/// Whether `new` says nothing that `old` does not. A log from before it was scored does not.
fn includes(old: &StoredScores, new: &Episode) -> bool {
    if !old.ok || !new.is_ok() {
        return old.ok == new.is_ok();
    }
    let by_name = old.scores.iter().map(|(trace, it)| ((*trace, it.kind().as_str(), &it.name), it));
    let by_name: HashMap<_, _> = by_name.collect();
    new.traces.iter().enumerate().all(|(at, trace)| {
        trace.scores.iter().all(|new| {
            by_name.get(&(at, new.kind().as_str(), &new.name)).is_some_and(|old| {
                (old.value, old.weight, &old.detail) == (new.value, new.weight, &new.detail)
            })
        })
    })
}

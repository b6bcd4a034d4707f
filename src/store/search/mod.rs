//! Finds text in the transcripts of current episodes, the newest first.
//!
//! An index in a side file proposes messages; the database then confirms each one. So a stale or
//! lost index can slow a search, but cannot make it show what is not there.

mod index;
mod message;
mod terms;
mod text_filter;

use std::ops::ControlFlow;

use serde::Serialize;

pub use index::{IndexProgress, Occurrence};
pub use message::MessagePart;
pub use terms::{Snippet, Terms};
pub use text_filter::comparable;
pub(super) use text_filter::register_holds;

use self::index::Index;
use super::query::Cancellation;
use super::read::columns::Columns;
use super::{Reader, Store, StoreError};
use crate::types::{EpisodeId, MessageRole, RunId, TraceId};

#[derive(Debug, Clone)]
pub struct Search {
    pub terms: Terms,
    /// Empty for every run.
    pub runs: Vec<RunId>,
    /// Empty for every role.
    pub roles: Vec<MessageRole>,
    /// Bounds on the episode's reward, both included. An episode with no reward meets neither.
    pub min_reward: Option<f64>,
    pub max_reward: Option<f64>,
    /// The `next` of the page before. Messages that arrive meanwhile neither shift nor repeat a hit.
    pub after: Option<Occurrence>,
    pub limit: usize,
}

#[derive(Debug, Default)]
pub struct Found {
    pub hits: Vec<Hit>,
    /// The last hit's place, if more follow.
    pub next: Option<Occurrence>,
}

/// One message of one trace.
#[derive(Debug, Clone, Serialize)]
pub struct Hit {
    pub run: String,
    pub episode_id: EpisodeId,
    pub trace_id: TraceId,
    pub task_key: String,
    pub rollout: u32,
    pub agent: String,
    pub idx: u32,
    pub role: MessageRole,
    pub reward: Option<f64>,
    /// Which part of the message the snippet is from.
    pub part: MessagePart,
    #[serde(flatten)]
    pub snippet: Snippet,
}

impl Store {
    /// First indexes whatever was committed since the last search, keeping its progress if it is
    /// stopped. Where no index can be written, it reads every message instead. Blocks.
    pub fn search(
        &self,
        search: &Search,
        cancellation: &Cancellation,
    ) -> Result<Found, StoreError> {
        if let Some(words) = search.terms.indexed_words() {
            match self.search_index(search, &words, cancellation) {
                Err(error @ (StoreError::Sqlite { .. } | StoreError::Io { .. })) => {
                    tracing::info!("searching without an index: {error}");
                }
                outcome => return outcome,
            }
        }
        let reader = self.reader()?;
        let mut collector = HitCollector::new(&reader, search, cancellation);
        let sql = "SELECT message, trace, idx FROM node WHERE (trace, idx) < (?, ?)
                   ORDER BY trace DESC, idx DESC";
        let Occurrence { trace, idx, .. } = search.after.unwrap_or(Occurrence::START);
        for occurrence in reader.prepare(sql)?.query_map((trace, idx), Occurrence::read)? {
            if collector.consider(occurrence?)?.is_break() {
                break;
            }
        }
        Ok(collector.found)
    }

    /// Does now what the next search would begin with. Blocks.
    pub fn update_search_index(
        &self,
        cancellation: &Cancellation,
        tell: &dyn Fn(IndexProgress),
    ) -> Result<(), StoreError> {
        Index::open_and_update(self, cancellation, tell).map(drop)
    }

    /// Deletes the index, and with it the words of removed runs. Blocks.
    pub fn drop_search_index(&self, cancellation: &Cancellation) -> Result<(), StoreError> {
        index::discard(self, cancellation)
    }

    fn search_index(
        &self,
        search: &Search,
        words: &str,
        cancellation: &Cancellation,
    ) -> Result<Found, StoreError> {
        let index = Index::open_and_update(self, cancellation, &|_| ())?;
        let reader = self.reader()?;
        let mut collector = HitCollector::new(&reader, search, cancellation);
        let after = search.after.unwrap_or(Occurrence::START);
        index
            .occurrences(words, &search.runs, after, |occurrence| collector.consider(occurrence))?;
        Ok(collector.found)
    }
}

struct HitCollector<'a> {
    reader: &'a Reader,
    search: &'a Search,
    cancellation: &'a Cancellation,
    last: Option<Occurrence>,
    found: Found,
}

impl<'a> HitCollector<'a> {
    fn new(reader: &'a Reader, search: &'a Search, cancellation: &'a Cancellation) -> Self {
        Self { reader, search, cancellation, last: None, found: Found::default() }
    }

    fn consider(&mut self, occurrence: Occurrence) -> Result<ControlFlow<()>, StoreError> {
        self.cancellation.check()?;
        match self.hit(occurrence)? {
            None => {}
            Some(_) if self.found.hits.len() == self.search.limit => {
                self.found.next = self.last;
                return Ok(ControlFlow::Break(()));
            }
            Some(hit) => {
                self.found.hits.push(hit);
                self.last = Some(occurrence);
            }
        }
        Ok(ControlFlow::Continue(()))
    }

    fn hit(&self, occurrence: Occurrence) -> Result<Option<Hit>, StoreError> {
        let Search { terms, runs, roles, min_reward, max_reward, .. } = self.search;
        let wanted = |run, role| {
            (runs.is_empty() || runs.contains(&run)) && (roles.is_empty() || roles.contains(&role))
        };
        let Some((_, role, parts)) = self.reader.searchable(occurrence.message, wanted)? else {
            return Ok(None);
        };
        let Some((part, snippet)) = terms.snippet(&parts) else { return Ok(None) };
        let sql = "SELECT r.name, a.uid, c.uid, t.key, e.rollout, c.agent, x.reward
                   FROM node n JOIN trace c ON c.id = n.trace JOIN episode e ON e.id = c.episode
                   JOIN task t ON t.id = e.task JOIN run r ON r.id = t.run
                   JOIN attempt a ON a.task = e.task AND a.rollout = e.rollout AND a.number = e.attempt
                   JOIN result x ON x.scoring = r.scoring AND x.task = e.task
                        AND x.rollout = e.rollout AND x.episode = e.id
                   WHERE n.trace = ?1 AND n.idx = ?2 AND n.message = ?3
                     AND (?4 IS NULL OR x.reward >= ?4) AND (?5 IS NULL OR x.reward <= ?5)";
        let parameters =
            (occurrence.trace, occurrence.idx, occurrence.message, min_reward, max_reward);
        self.reader.first(sql, parameters, |row| {
            let mut row = Columns::of(row);
            Ok(Hit {
                run: row.get()?,
                episode_id: row.get()?,
                trace_id: row.get()?,
                task_key: row.get()?,
                rollout: row.get()?,
                agent: row.get()?,
                reward: row.get()?,
                idx: occurrence.idx,
                role,
                part,
                snippet: snippet.clone(),
            })
        })
    }
}

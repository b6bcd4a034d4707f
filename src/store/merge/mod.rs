//! Copies runs from other files, and joins shards into one run.
//!
//! Before a run is copied, a block of ids is reserved for each of its tables and noted in the
//! target's [history]. Every row then has one possible id there, so copying only inserts what is
//! absent, and can be interrupted and repeated at any point.

mod copy;
mod corrections;
mod extract;
mod history;
mod known;
mod labels;
mod place;
mod scorings;
mod shards;
mod source;

use std::collections::BTreeSet;

use parking_lot::Mutex;
use rusqlite::types::Value;
use rusqlite::{Connection, OptionalExtension};
use uuid::Uuid;

pub use place::Placement;
pub use shards::{ShardSet, TaskPositions};
pub use source::{Incoming, Source};

use self::copy::{Copier, copy_row};
use self::history::{MergeHistory, SourceRun};
use self::known::KnownRuns;
use self::place::Destination;
use super::file::writing::OpenFiles;
use super::rows::{to_iso, to_json};
use super::{Durability, Reader, Store, StoreError, Writer, pragmas};
use crate::types::RunId;

/// The file that is merged into. Its methods block.
pub struct Target {
    db: Connection,
    files: OpenFiles,
    store: Store,
    known: Mutex<KnownRuns>,
}

impl Writer {
    /// Drop it before closing the writer.
    pub fn merge_target(&self) -> Result<Target, StoreError> {
        let store = self.store().clone();
        let db = store.location().connect_bulk(Durability::Full)?;
        db.execute_batch(pragmas::MERGING)?;
        db.execute_batch(pragmas::PATIENT)?;
        Ok(Target { db, files: self.files().clone(), store, known: Mutex::default() })
    }

    /// Removes what a killed merge left of a new run. The caller owns `name`.
    pub async fn clear_for_merge(&self, name: &str) -> Result<(), StoreError> {
        self.sweep_hidden_runs(name).await
    }
}

impl Reader {
    /// Whether a merge into the run was interrupted.
    pub fn is_half_merged(&self, run: RunId) -> Result<bool, StoreError> {
        let history = self.merge_history(run)?;
        Ok(history
            .is_some_and(|history| history.sources.iter().any(|source| source.stamp.is_none())))
    }
}

impl Target {
    /// Decides where `incoming` goes. The answer holds only while the caller owns the run that it
    /// names.
    pub fn place(&self, incoming: &Incoming<'_>) -> Result<Placement, StoreError> {
        let (here, mut known) = (self.store.reader()?, self.known.lock());
        known.catch_up(&here)?;
        place::decide(&here, &mut known, incoming)
    }

    /// Adds what `incoming` has and its destination lacks. The caller must own the name of the
    /// destination. Returns how many episodes were added; `progress` is called with the count of
    /// each batch.
    pub fn merge(
        &self,
        incoming: &Incoming<'_>,
        destination: &Destination,
        progress: &dyn Fn(u64),
    ) -> Result<u64, StoreError> {
        let copy = || {
            self.db.execute_batch("BEGIN IMMEDIATE")?;
            self.files.check_in_place()?;
            let run = match destination.run {
                Some(run) => run,
                None => self.add_hidden_run(incoming, &destination.name)?,
            };
            let here = self.store.reader()?;
            let mut history =
                here.merge_history(run)?.unwrap_or_else(|| MergeHistory::of(incoming));
            let in_common = scorings::in_common(&here, run, &history, incoming)?;
            drop(here);
            let at = history.reserve_ids(&self.db, incoming)?;
            // Paired first, so that the run is sure to keep a complete scoring.
            if history.sources[at].scorings.is_empty() {
                history.sources[at].scorings.extend(in_common);
            }
            let scorings = scorings::pair(&self.db, run, incoming, &mut history.sources[at])?;
            self.save(run, &history)?;

            let copier = Copier::new(&self.db, run, &history.tasks, &history.sources[at], scorings);
            let added = copier.copy(incoming, progress)?;
            let has_grown = history.sources[at].finish(incoming);
            self.update_run(run, incoming, &history, has_grown)?;
            incoming.reader.check_unchanged()?;
            self.db.execute_batch("COMMIT")?;
            self.files.check_in_place()?;
            self.known.lock().note(run, &history);
            Ok(added)
        };
        let added = copy().inspect_err(|_: &StoreError| drop(self.db.execute_batch("ROLLBACK")))?;
        // The search index assumes that rows arrive in the order of their ids, and merged rows do
        // not.
        for suffix in [".search", ".search-journal"] {
            let _ = std::fs::remove_file(self.store.beside(suffix));
        }
        Ok(added)
    }

    fn add_hidden_run(&self, incoming: &Incoming<'_>, name: &str) -> Result<RunId, StoreError> {
        let run = &incoming.run;
        let taken = self.db.query_row("SELECT 1 FROM run WHERE uid = ?", [&run.uid], |_| Ok(()));
        let is_whole = incoming.share.as_ref().is_none_or(|share| share.missing().is_empty());
        let keeps_uid = is_whole && taken.optional()?.is_none();
        let uid = if keeps_uid { run.uid.clone() } else { Uuid::now_v7().simple().to_string() };
        let own = [("uid", uid.into()), ("name", name.to_owned().into())];
        let unset = ["scoring", "share", "places", "merged"].map(|column| (column, Value::Null));
        let changes = [&own[..], &unset].concat();
        Ok(RunId(copy_row(incoming.reader, &self.db, "run", run.id.0, &changes)?))
    }

    fn save(&self, run: RunId, history: &MergeHistory) -> Result<(), StoreError> {
        self.db.execute("UPDATE run SET merged = ? WHERE id = ?", (to_json(history), run))?;
        let forget = "UPDATE scoring SET summary = NULL, former_summary = NULL WHERE run = ?";
        self.db.execute(forget, [run])?;
        Ok(())
    }

    /// Brings the run's own row up to date with its sources. This makes a new run visible.
    fn update_run(
        &self,
        run: RunId,
        incoming: &Incoming<'_>,
        history: &MergeHistory,
        has_grown: bool,
    ) -> Result<(), StoreError> {
        let (theirs, size) = (&incoming.run, incoming.whole_size());
        let finished = history.sources.iter().filter(|source| source.stamp.is_some());
        let held = finished.flat_map(|source: &SourceRun| source.held.iter().copied()).collect();
        let share = incoming.share.as_ref().map(|share| ShardSet { held, ..share.clone() });
        let tags: String =
            self.db.query_row("SELECT tags FROM run WHERE id = ?", [run], |row| row.get(0))?;
        let mut tags: BTreeSet<String> = serde_json::from_str(&tags)?;
        tags.extend(theirs.tags.iter().cloned());
        self.db.execute(
            "UPDATE run SET tasks = ?, rollouts = ?, planned = ?, task_digest = ?, share = ?,
                    tags = ?, max_attempts = max(max_attempts, ?), created_at = min(created_at, ?),
                    step = coalesce(?, step)
             WHERE id = ?",
            rusqlite::params![
                size.tasks as i64,
                size.rollouts,
                size.planned as i64,
                size.task_digest,
                share.as_ref().map(to_json),
                to_json(&tags),
                size.max_attempts,
                to_iso(theirs.created_at),
                theirs.step,
                run,
            ],
        )?;
        scorings::update(&self.db, run, incoming, history, has_grown)?;
        self.save(run, history)
    }
}

//! Finds the target's runs that an incoming run may belong to, without reading all of them again
//! for each one.

use std::collections::{BTreeSet, HashMap};

use super::history::MergeHistory;
use super::source::Incoming;
use crate::store::{Reader, Run, StoreError};
use crate::types::RunId;

/// Only proposes runs. What it proposes is read afresh, so other processes may change them.
#[derive(Default)]
pub struct KnownRuns {
    /// The newest run that has been looked at.
    newest: i64,
    /// Merged runs, by the ids of their sources and by what they are called there.
    by_source: HashMap<String, BTreeSet<RunId>>,
    by_name: HashMap<String, BTreeSet<RunId>>,
    /// For a name that is taken, the number that was last put after it.
    numbers: HashMap<String, u64>,
}

impl KnownRuns {
    /// Takes note of the runs that have been added since the last call.
    pub fn catch_up(&mut self, here: &Reader) -> Result<(), StoreError> {
        // The planner takes the table for a small one, and would read all of an index.
        let sql = "SELECT id FROM run NOT INDEXED WHERE id > ? ORDER BY id";
        for run in here.all(sql, [self.newest], |row| Ok(row.get::<_, RunId>(0)?))? {
            if let Some(history) = here.merge_history(run)? {
                self.note(run, &history);
            }
            self.newest = run.0;
        }
        Ok(())
    }

    pub fn note(&mut self, run: RunId, history: &MergeHistory) {
        self.by_name.entry(history.name.clone()).or_default().insert(run);
        for source in &history.sources {
            self.by_source.entry(source.uid.clone()).or_default().insert(run);
        }
    }

    /// The visible runs that `incoming` was merged into before, or that it could join as a shard.
    /// The oldest first.
    pub fn related_to(
        &self,
        here: &Reader,
        incoming: &Incoming<'_>,
    ) -> Result<Vec<(Run, MergeHistory)>, StoreError> {
        let mut ids = self.by_source.get(&incoming.run.uid).cloned().unwrap_or_default();
        if incoming.share.is_some() {
            ids.extend(self.by_name.get(&incoming.run.name).into_iter().flatten());
        }
        let mut related = Vec::new();
        for id in ids {
            if let Some(run) = here.run_if_visible(id)?
                && let Some(history) = here.merge_history(id)?
            {
                related.push((run, history));
            }
        }
        Ok(related)
    }

    /// `name`, else the first of `name-2`, `name-3`, ... that no visible run or suite has.
    pub fn free_name(&mut self, here: &Reader, name: &str) -> Result<String, StoreError> {
        if !here.is_name_taken(name)? {
            return Ok(name.to_owned());
        }
        let number = self.numbers.entry(name.to_owned()).or_insert(2);
        while here.is_name_taken(&format!("{name}-{number}"))? {
            *number += 1;
        }
        Ok(format!("{name}-{number}"))
    }
}

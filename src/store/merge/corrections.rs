//! Copies corrections, which belong to a file and not to a run.

use std::collections::BTreeSet;

use rusqlite::Connection;
use rusqlite::types::Value;

use super::{Source, Target};
use crate::store::{Reader, Run, StoreError};

impl Target {
    /// Adds those that are new here, and returns how many. Call it before any of the source's runs is
    /// merged, as their scorings refer to them.
    pub fn merge_corrections(&self, source: &Source) -> Result<u64, StoreError> {
        let uids: BTreeSet<_> = source.reader.corrections()?.into_iter().map(|it| it.uid).collect();
        if uids.is_empty() {
            return Ok(0);
        }
        let transaction = self.db.unchecked_transaction()?;
        let added = copy(&source.reader, &self.db, &uids)?;
        transaction.commit()?;
        self.files.check_in_place()?;
        Ok(added)
    }
}

/// The history of the run's own tasks, and not of others that have their keys.
pub fn copy_those_of(run: &Run, from: &Reader, to: &Connection) -> Result<(), StoreError> {
    let mut entries = from.task_histories(run, None)?;
    for entry in from.scoring_entries(run.id)? {
        entries.extend(from.applied_corrections(entry.scoring.id)?);
    }
    copy(from, to, &entries.into_iter().map(|it| it.correction.uid).collect()).map(drop)
}

fn copy(from: &Reader, to: &Connection, uids: &BTreeSet<String>) -> Result<u64, StoreError> {
    let mut added = 0;
    for uid in uids {
        let values: Vec<Value> =
            from.one("SELECT * FROM correction WHERE uid = ?", [uid], |row| {
                Ok((0..row.as_ref().column_count())
                    .map(|at| row.get(at))
                    .collect::<Result<_, _>>()?)
            })?;
        let marks = vec!["?"; values.len()].join(", ");
        let insert = format!("INSERT INTO correction VALUES ({marks}) ON CONFLICT DO NOTHING");
        added += to.prepare_cached(&insert)?.execute(rusqlite::params_from_iter(values))? as u64;
    }
    Ok(added)
}

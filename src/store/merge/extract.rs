//! Copies some runs into a new file. Unlike a merge it changes nothing, not even an id.

use std::collections::BTreeSet;
use std::path::Path;

use rusqlite::types::ToSqlOutput;
use rusqlite::{Connection, Params};

use super::copy::{BY_RUN, BY_TASK, SCOPE};
use super::corrections;
use super::labels;
use super::source::Source;
use crate::store::file::location::{file_uri, open_uri};
use crate::store::open::migration_from;
use crate::store::query::Cancellation;
use crate::store::{Reader, Store, StoreError, pragmas};

impl Store {
    /// Copies the runs that `references` mean, in one state, into the empty file `empty`. Nothing
    /// of another run is ever written there. Blocks.
    pub fn copy_runs_into(
        &self,
        references: &[String],
        empty: &Path,
        cancellation: &Cancellation,
    ) -> Result<(), StoreError> {
        let Source { reader, messages } = Source::of(self)?;
        let mut runs = BTreeSet::new();
        for reference in references {
            runs.extend(reader.runs_meant(reference)?.iter().map(|run| run.id));
        }
        let db = open_uri(&file_uri(empty, "unix", "mode=rw"))?;
        for pragma in [pragmas::NEW_FILE, pragmas::UNSHARED, pragmas::MERGING, "BEGIN"] {
            db.execute_batch(pragma)?;
        }
        db.execute_batch(&migration_from(0))?;
        let copy = RowCopier { from: &reader, to: &db, cancellation };
        // First, so that they are only ever raised. A merged run may have reserved ids beyond its rows.
        copy.rows("sqlite_sequence", "SELECT * FROM sqlite_sequence", [])?;
        for run in runs {
            copy.rows("run", "SELECT * FROM run WHERE id = ?", [run])?;
            corrections::copy_those_of(&reader.run_by_id(run)?, &reader, &db)?;
            copy.rows("scoring", "SELECT * FROM scoring WHERE run = ?", [run])?;
            for (table, ..) in labels::TABLES {
                copy.rows(table, &format!("SELECT * FROM {table} WHERE run = ?"), [run])?;
            }
            copy.rows("suite_cell", "SELECT * FROM suite_cell WHERE run = ?", [run])?;
            let messages = messages.get(&run).copied().unwrap_or_default();
            let by_run = (&BY_RUN[..], (run, messages.first, messages.last + 1));
            for (tables, scope) in [by_run, (&BY_TASK[..], (run, 0, i64::MAX))] {
                for (table, condition) in tables {
                    let select = format!("{SCOPE} SELECT * FROM {table} x WHERE {condition}");
                    copy.rows(table, &select, scope)?;
                }
            }
        }
        reader.check_unchanged()?;
        Ok(db.execute_batch("COMMIT")?)
    }
}

struct RowCopier<'a> {
    from: &'a Reader,
    to: &'a Connection,
    cancellation: &'a Cancellation,
}

impl RowCopier<'_> {
    fn rows(&self, table: &str, select: &str, parameters: impl Params) -> Result<(), StoreError> {
        let mut select = self.from.prepare(select)?;
        let width = select.column_count();
        // Runs can share an attachment.
        let values = vec!["?"; width].join(", ");
        let insert = format!("INSERT INTO {table} VALUES ({values}) ON CONFLICT DO NOTHING");
        let (mut insert, mut rows) = (self.to.prepare_cached(&insert)?, select.query(parameters)?);
        while let Some(row) = rows.next()? {
            self.cancellation.check()?;
            for at in 0..width {
                insert.raw_bind_parameter(at + 1, ToSqlOutput::Borrowed(row.get_ref(at)?))?;
            }
            insert.raw_execute()?;
        }
        Ok(())
    }
}

//! Joins the labels of two copies of a run. People label copies whose episodes never change, so
//! this is apart from the copying of episodes, and is done even where that has nothing to add.

use rusqlite::types::Value;

use super::{Incoming, Target};
use crate::store::StoreError;

/// Each table, its columns after `run` and `episode`, and what becomes of a row that is here already.
pub(super) const TABLES: [(&str, &str, &str); 2] = [
    ("draw", "place", "UPDATE SET place = excluded.place WHERE excluded.place > place"),
    ("label", "name, created_at, value, verdict, note, author, sampled", "NOTHING"),
];

impl Target {
    /// Adds them to the run `name`, which has the episodes of `incoming`. Returns how many labels
    /// were new.
    pub fn merge_labels(&self, incoming: &Incoming<'_>, name: &str) -> Result<u64, StoreError> {
        let (mut transaction, mut added) = (None, 0);
        for (table, columns, on_conflict) in TABLES {
            let select = format!("SELECT episode, {columns} FROM {table} WHERE run = ?");
            let width = 1 + columns.split(',').count();
            let rows = incoming.reader.all(&select, [incoming.run.id], |row| {
                Ok((0..width).map(|at| row.get(at)).collect::<Result<Vec<Value>, _>>()?)
            })?;
            let insert = format!(
                "INSERT INTO {table} (run, episode, {columns})
                 SELECT id, {} FROM run WHERE name = ? AND scoring IS NOT NULL
                 ON CONFLICT DO {on_conflict}",
                vec!["?"; width].join(", ")
            );
            for mut row in rows {
                if transaction.is_none() {
                    transaction = Some(self.db.unchecked_transaction()?);
                }
                row.push(name.to_owned().into());
                let new =
                    self.db.prepare_cached(&insert)?.execute(rusqlite::params_from_iter(row))?;
                added += u64::from(table == "label" && new > 0);
            }
        }
        if let Some(transaction) = transaction {
            transaction.commit()?;
            self.files.check_in_place()?;
        }
        Ok(added)
    }
}

//! Streams a run's rows from one file into another. Columns and their references are read from the
//! schema, so only a new table needs a line here.

use std::collections::HashMap;
use std::time::Duration;

use rusqlite::types::{ToSqlOutput, Value, ValueRef};
use rusqlite::{Connection, Row};

use super::Incoming;
use super::history::{IdMap, SourceRun};
use crate::store::rows::to_json;
use crate::store::{Reader, StoreError};
use crate::types::RunId;

/// The episodes of a batch of tasks share a transaction, so a batch grows only while it is small.
const FIRST_BATCH_TASKS: i64 = 4;
const MAX_BATCH_TASKS: i64 = 256;
const BATCH_BYTES: usize = 8 << 20;
/// A transaction ends at the first chance after this much. It is large because each one rewrites
/// most of the index of task keys, and bounded so that other processes can write in between.
const TRANSACTION_BYTES: usize = 64 << 20;
/// A writer that waits for the lock tries every 100 ms, and would miss a shorter pause.
const BETWEEN_TRANSACTIONS: Duration = Duration::from_millis(110);
/// What a value counts for beyond its text.
const CELL_BYTES: usize = 8;

/// The tasks of run `?1` from position `?2` up to `?3`, and the rows that belong to them.
pub(super) const SCOPE: &str = "WITH
    tasks_ AS (SELECT id FROM task WHERE run = ?1 AND position >= ?2 AND position < ?3),
    scorings_ AS (SELECT id FROM scoring WHERE run = ?1),
    calls_ AS (SELECT id FROM call WHERE task IN tasks_),
    episodes_ AS (SELECT id FROM episode WHERE task IN tasks_),
    traces_ AS (SELECT id FROM trace WHERE episode IN episodes_)";

/// What no view shows until an episode refers to it. Here `?2` and `?3` bound the messages' ids.
pub(super) const BY_RUN: [(&str, &str); 7] = [
    ("long_text_use", "run = ?1"),
    ("long_text", "digest IN (SELECT digest FROM long_text_use WHERE run = ?1)"),
    ("attachment", "digest IN (SELECT digest FROM attachment_use WHERE run = ?1)"),
    ("attachment_use", "run = ?1"),
    ("toolset", "run = ?1"),
    ("message", "run = ?1 AND id >= ?2 AND id < ?3"),
    (
        "tool_call",
        "message >= ?2 AND message < ?3 AND ?1 = (SELECT run FROM message WHERE id = x.message)",
    ),
];

/// From `episode` on, a task's rows are in one transaction, so that an episode is whole or absent.
pub(super) const BY_TASK: [(&str, &str); 13] = [
    ("task", "id IN tasks_"),
    ("piece", "task IN tasks_"),
    ("task_answer", "scoring IN scorings_ AND task IN tasks_"),
    ("task_correction", "scoring IN scorings_ AND task IN tasks_"),
    ("attempt", "task IN tasks_"),
    ("call", "id IN calls_"),
    ("tool_result", "call IN calls_"),
    ("episode", "id IN episodes_"),
    ("trace", "id IN traces_"),
    ("node", "trace IN traces_"),
    ("tool_answer", "trace IN traces_"),
    ("score", "scoring IN scorings_ AND trace IN traces_"),
    ("result", "scoring IN scorings_ AND task IN tasks_"),
];

/// Works within a transaction, and leaves one open.
pub struct Copier<'a> {
    db: &'a Connection,
    run: RunId,
    task_ids: &'a IdMap,
    source: &'a SourceRun,
    scoring_ids: HashMap<i64, i64>,
    /// For the tasks being copied: maps each one's id in the source to its position in the whole
    /// run.
    positions: HashMap<i64, i64>,
    uncommitted_bytes: usize,
}

/// How to copy one table.
struct TablePlan<'a> {
    table: &'static str,
    select: String,
    insert: String,
    columns: Vec<ColumnRule<'a>>,
}

/// What becomes of a column's values.
#[derive(Clone, Copy)]
enum ColumnRule<'a> {
    Kept,
    Run,
    Task,
    Position,
    Scoring,
    ScoringNumber,
    Id(&'a IdMap),
    /// A JSON list of ids.
    Ids(&'a IdMap),
}

impl<'a> Copier<'a> {
    pub fn new(
        db: &'a Connection,
        run: RunId,
        task_ids: &'a IdMap,
        source: &'a SourceRun,
        scoring_ids: HashMap<i64, i64>,
    ) -> Self {
        Self {
            db,
            run,
            task_ids,
            source,
            scoring_ids,
            positions: HashMap::new(),
            uncommitted_bytes: 0,
        }
    }

    /// Returns how many episodes were new.
    pub fn copy(
        mut self,
        incoming: &Incoming<'_>,
        progress: &dyn Fn(u64),
    ) -> Result<u64, StoreError> {
        let (reader, run, messages) =
            (incoming.reader, incoming.run.id, incoming.id_ranges["message"]);
        for table in BY_RUN {
            let plan = self.plan(table)?;
            self.rows(
                reader,
                &plan,
                (run, messages.first, messages.last + 1),
                Self::commit_if_large,
            )?;
        }
        let plans = BY_TASK.into_iter().map(|table| self.plan(table));
        let plans = plans.collect::<Result<Vec<_>, _>>()?;
        let mut positions = incoming.places.as_ref().map(|positions| positions.iter());
        let (end, mut added) = (incoming.run.size.tasks as i64, 0);
        let (mut from, mut batch_tasks) = (0, FIRST_BATCH_TASKS);
        while from < end {
            let scope = (run, from, end.min(from + batch_tasks));
            let sql = "SELECT id, position FROM task
                       WHERE run = ? AND position >= ? AND position < ? ORDER BY position";
            let placed = reader.all(sql, scope, |row| {
                let position = match &mut positions {
                    Some(positions) => positions.next(),
                    None => Some(row.get(1)?),
                };
                Ok((row.get(0)?, position.ok_or_else(|| damaged("more tasks than its shard"))?))
            })?;
            self.positions = placed.into_iter().collect();
            let (journal, record) =
                plans.split_at(plans.iter().take_while(|plan| plan.table != "episode").count());
            for plan in journal {
                self.rows(reader, plan, scope, Self::commit_if_large)?;
            }
            let before = self.uncommitted_bytes;
            for plan in record {
                let inserted = self.rows(reader, plan, scope, |_, _| Ok(()))?;
                if plan.table == "episode" {
                    added += inserted;
                    progress(inserted);
                }
            }
            from += batch_tasks;
            batch_tasks = if self.uncommitted_bytes - before < BATCH_BYTES {
                MAX_BATCH_TASKS.min(batch_tasks * 2)
            } else {
                1.max(batch_tasks / 2)
            };
            self.commit_if_large(reader)?;
        }
        Ok(added)
    }

    /// Returns how many rows were new.
    fn rows(
        &mut self,
        reader: &Reader,
        plan: &TablePlan<'_>,
        scope: (RunId, i64, i64),
        after_each: fn(&mut Self, &Reader) -> Result<(), StoreError>,
    ) -> Result<u64, StoreError> {
        let (mut select, mut insert) =
            (reader.prepare(&plan.select)?, self.db.prepare_cached(&plan.insert)?);
        let (mut rows, mut inserted) = (select.query(scope)?, 0);
        while let Some(row) = rows.next()? {
            for (at, &column) in plan.columns.iter().enumerate() {
                let value = row.get_ref(at)?;
                self.uncommitted_bytes += CELL_BYTES + value.as_bytes().map_or(0, <[u8]>::len);
                let value = self.translate(column, value, row);
                let value =
                    value.ok_or_else(|| damaged("a reference to a row that is not its own"))?;
                insert.raw_bind_parameter(at + 1, value)?;
            }
            inserted += insert.raw_execute()? as u64;
            after_each(self, reader)?;
        }
        Ok(inserted)
    }

    fn translate<'v>(
        &self,
        column: ColumnRule<'_>,
        value: ValueRef<'v>,
        row: &Row<'_>,
    ) -> Option<ToSqlOutput<'v>> {
        let id = match (column, value) {
            (ColumnRule::Kept, _) | (_, ValueRef::Null) => {
                return Some(ToSqlOutput::Borrowed(value));
            }
            (ColumnRule::Ids(blocks), ValueRef::Text(json)) => {
                let ids = serde_json::from_slice::<Vec<i64>>(json).ok()?.into_iter();
                let ids: Vec<_> = ids.map(|id| blocks.map(id)).collect::<Option<_>>()?;
                return Some(to_json(&ids).into());
            }
            (ColumnRule::Run, _) => self.run.0,
            (ColumnRule::Position, _) => *self.positions.get(&row.get("id").ok()?)?,
            (ColumnRule::Task, ValueRef::Integer(id)) => {
                self.task_ids.map(self.positions.get(&id)? + 1)?
            }
            (ColumnRule::Scoring, ValueRef::Integer(id)) => *self.scoring_ids.get(&id)?,
            (ColumnRule::ScoringNumber, ValueRef::Integer(number)) => {
                (*self.source.scorings.get(&u32::try_from(number).ok()?)?).into()
            }
            (ColumnRule::Id(blocks), ValueRef::Integer(id)) => blocks.map(id)?,
            _ => return None,
        };
        Some(id.into())
    }

    fn commit_if_large(&mut self, source: &Reader) -> Result<(), StoreError> {
        if self.uncommitted_bytes >= TRANSACTION_BYTES {
            self.uncommitted_bytes = 0;
            source.check_unchanged()?;
            self.db.execute_batch("COMMIT")?;
            std::thread::sleep(BETWEEN_TRANSACTIONS);
            self.db.execute_batch("BEGIN IMMEDIATE")?;
        }
        Ok(())
    }

    fn plan(&self, (table, condition): (&'static str, &str)) -> Result<TablePlan<'a>, StoreError> {
        let (names, parents): (Vec<_>, Vec<_>) = columns(self.db, table)?.into_iter().unzip();
        let ids = |table: &str| self.source.ids.get(table);
        let column = |(name, parent): (&String, &Option<String>)| match (
            table,
            name.as_str(),
            if name == "id" { Some(table) } else { parent.as_deref() },
        ) {
            ("task", "position", _) => ColumnRule::Position,
            ("call", "scoring", _) => ColumnRule::ScoringNumber,
            ("call", "sent", _) => ids("message").map_or(ColumnRule::Kept, ColumnRule::Ids),
            (_, "task", _) | (.., Some("task")) => ColumnRule::Task,
            (.., Some("run")) => ColumnRule::Run,
            (.., Some("scoring")) => ColumnRule::Scoring,
            (.., parent) => parent.and_then(ids).map_or(ColumnRule::Kept, ColumnRule::Id),
        };
        let (list, values) = (names.join(", "), vec!["?"; names.len()].join(", "));
        // Only a result is ever updated, and only by a later attempt or by being given up.
        let on_conflict = match table {
            "result" => format!(
                "UPDATE SET ({list}) = (excluded.{})
                 WHERE (excluded.attempt, excluded.given_up) > (attempt, given_up)",
                names.join(", excluded.")
            ),
            _ => "NOTHING".to_owned(),
        };
        Ok(TablePlan {
            table,
            select: format!("{SCOPE} SELECT {list} FROM {table} x WHERE {condition}"),
            insert: format!(
                "INSERT INTO {table} ({list}) VALUES ({values}) ON CONFLICT DO {on_conflict}"
            ),
            columns: names.iter().zip(&parents).map(column).collect(),
        })
    }
}

/// Copies one row of `run` or `scoring`, with `changes`. Returns its new id.
pub fn copy_row(
    from: &Reader,
    to: &Connection,
    table: &str,
    id: i64,
    changes: &[(&str, Value)],
) -> Result<i64, StoreError> {
    let names = columns(to, table)?.into_iter().map(|(name, _)| name);
    let names: Vec<_> = names.filter(|name| name != "id").collect();
    let (list, values) = (names.join(", "), vec!["?"; names.len()].join(", "));
    let row = from.one(&format!("SELECT {list} FROM {table} WHERE id = ?"), [id], |row| {
        let value = |name: &String| match changes.iter().find(|(changed, _)| changed == name) {
            Some((_, value)) => Ok(value.clone()),
            None => row.get::<_, Value>(name.as_str()),
        };
        Ok(names.iter().map(value).collect::<Result<Vec<_>, _>>()?)
    })?;
    let insert = format!("INSERT INTO {table} ({list}) VALUES ({values})");
    to.execute(&insert, rusqlite::params_from_iter(row))?;
    Ok(to.last_insert_rowid())
}

/// Each column's name, and the table that it refers to.
fn columns(db: &Connection, table: &str) -> Result<Vec<(String, Option<String>)>, StoreError> {
    let sql = r#"SELECT name, (SELECT "table" FROM pragma_foreign_key_list(?1) WHERE "from" = name)
                 FROM pragma_table_info(?1) ORDER BY cid"#;
    let mut columns = db.prepare_cached(sql)?;
    Ok(columns.query_map([table], |row| row.try_into())?.collect::<Result<_, _>>()?)
}

fn damaged(what: &str) -> StoreError {
    let message = format!("a run that is being merged has {what}");
    StoreError::Sqlite { code: libsqlite3_sys::SQLITE_CORRUPT, message }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;
    use crate::store::merge::source::IDS;
    use crate::store::{Durability, Store};

    #[tokio::test]
    async fn every_table_is_copied_by_an_index_and_every_sequence_is_mapped() {
        let folder = tempfile::tempdir().unwrap();
        let created = Store::create(&folder.path().join("a.db"), Durability::Normal).await;
        let reader = created.unwrap().0.reader().unwrap();
        let tables = |pattern: &str| {
            let sql = "SELECT name FROM sqlite_schema
                       WHERE type = 'table' AND name NOT LIKE 'sqlite%' AND sql LIKE ?";
            let names = reader.all(sql, [pattern], |row| Ok(row.get::<_, String>(0)?));
            BTreeSet::from_iter(names.unwrap())
        };
        let named = |listed: &[(&str, &str)], more: &[&str]| -> BTreeSet<_> {
            listed.iter().map(|it| it.0).chain(more.iter().copied()).map(str::to_owned).collect()
        };
        let copied = [&BY_RUN[..], &BY_TASK].concat();
        assert_eq!(
            tables("%"),
            named(&copied, &["correction", "run", "scoring", "suite_cell", "draw", "label"])
        );
        assert_eq!(
            tables("%AUTOINCREMENT%"),
            named(&IDS, &["run", "scoring", "task", "message", "suite_cell"])
        );

        for (table, condition) in BY_TASK {
            let sql =
                format!("EXPLAIN QUERY PLAN {SCOPE} SELECT * FROM {table} x WHERE {condition}");
            let steps = reader.all(&sql, (1, 0, 9), |row| Ok(row.get::<_, String>(3)?)).unwrap();
            let is_scan = |step: &String| step.starts_with("SCAN") && !step.ends_with('_');
            assert!(!steps.iter().any(is_scan), "{table}: {steps:#?}");
        }
    }
}

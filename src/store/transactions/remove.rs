//! Removes a run in short transactions, so that other processes can write in between.

use sqlx::Row;

use super::connection::only_row;
use crate::store::rows::to_json;
use crate::store::value::{SqlValue, row};
use crate::store::{Run, StoreError, Writer};
use crate::types::RunId;

const TASKS_AT_ONCE: i64 = 500;
const MESSAGES_AT_ONCE: i64 = 20_000;

/// Hides a run for good. It gives up its name and its id for one that no run can have, so it needs
/// no owner from then on, and any process can remove its rows.
const DISCARD: &str =
    "UPDATE run SET scoring = NULL, name = char(10) || id, uid = char(10) || id WHERE id = ?1";

/// The rows that belong to the tasks of run `?1` from position `?2` on.
const SCOPE: &str = "WITH
    tasks_ AS (SELECT id FROM task WHERE run = ?1 AND position >= ?2),
    scorings_ AS (SELECT id FROM scoring WHERE run = ?1),
    calls_ AS (SELECT id FROM call WHERE task IN tasks_),
    episodes_ AS (SELECT id FROM episode WHERE task IN tasks_),
    traces_ AS (SELECT id FROM trace WHERE episode IN episodes_)";

/// Children before their parents.
const BY_TASK: [&str; 13] = [
    "task_correction WHERE scoring IN scorings_ AND task IN tasks_",
    "task_answer WHERE scoring IN scorings_ AND task IN tasks_",
    "score WHERE scoring IN scorings_ AND trace IN traces_",
    "tool_answer WHERE trace IN traces_",
    "node WHERE trace IN traces_",
    "trace WHERE episode IN episodes_",
    "result WHERE scoring IN scorings_ AND task IN tasks_",
    "episode WHERE task IN tasks_",
    "tool_result WHERE call IN calls_",
    "call WHERE task IN tasks_",
    "attempt WHERE task IN tasks_",
    "piece WHERE task IN tasks_",
    "task WHERE id IN tasks_",
];

/// No index leads from a run to its messages, so `?1` lists all the runs, for a single pass.
const BY_MESSAGE_RANGE: [&str; 2] = [
    "DELETE FROM tool_call WHERE message IN (
        SELECT id FROM message
        WHERE id > ?2 AND id <= ?3 AND run IN (SELECT value FROM json_each(?1)))",
    "DELETE FROM message WHERE id > ?2 AND id <= ?3 AND run IN (SELECT value FROM json_each(?1))",
];

const BY_RUN: [&str; 9] = [
    "DELETE FROM long_text WHERE digest IN (SELECT digest FROM long_text_use WHERE run = ?1)
        AND NOT EXISTS (SELECT 1 FROM long_text_use WHERE digest = long_text.digest AND run != ?1)",
    "DELETE FROM long_text_use WHERE run = ?1",
    "DELETE FROM attachment WHERE digest IN (SELECT digest FROM attachment_use WHERE run = ?1)
        AND NOT EXISTS (SELECT 1 FROM attachment_use WHERE digest = attachment.digest AND run != ?1)",
    "DELETE FROM attachment_use WHERE run = ?1",
    "DELETE FROM draw WHERE run = ?1",
    "DELETE FROM label WHERE run = ?1",
    "DELETE FROM toolset WHERE run = ?1",
    "DELETE FROM scoring WHERE run = ?1",
    "DELETE FROM run WHERE id = ?1",
];

impl Writer {
    /// Hides all of `runs` for good, or none if another process owns one.
    pub(in crate::store) async fn discard_runs(&self, runs: &[Run]) -> Result<(), StoreError> {
        let locks = self.store().locks();
        let mut connection = self.async_connection().await?;
        let mut transaction = connection.begin().await?;
        let _no_new_owner = locks.owning().await?;
        let discard = format!("{DISCARD} AND name = ?2 RETURNING id");
        for run in runs {
            if locks.is_owned(&run.name) {
                return Err(StoreError::run_in_use(&run.name));
            }
            if transaction.execute(&discard, &row![run.id, run.name.as_str()]).await?.is_empty() {
                return Err(StoreError::run_gone(&run.name));
            }
            transaction.execute("DELETE FROM suite_cell WHERE run = ?", &row![run.id]).await?;
        }
        transaction.commit().await
    }

    /// Drops the tasks that a killed `add_tasks` left beyond the run's size.
    pub async fn trim_tasks(&self, run: &Run) -> Result<(), StoreError> {
        self.remove_tasks(run.id, run.size.tasks).await
    }

    /// Removes what killed processes left of runs that they were planning or removing. The caller
    /// owns the name `owned`.
    pub(in crate::store) async fn sweep_hidden_runs(&self, owned: &str) -> Result<(), StoreError> {
        let (locks, mut discarded) = (self.store().locks(), Vec::new());
        let mut connection = self.async_connection().await?;
        let mut transaction = connection.begin().await?;
        let no_new_owner = locks.owning().await?;
        for run in
            transaction.execute("SELECT id, name FROM run WHERE scoring IS NULL", &[]).await?
        {
            let (id, name): (_, String) = (RunId(run.try_get(0)?), run.try_get(1)?);
            if name == owned || !locks.is_owned(&name) {
                transaction.execute(DISCARD, &row![id]).await?;
                discarded.push(id);
            }
        }
        transaction.commit().await?;
        drop((no_new_owner, connection));
        if discarded.is_empty() { Ok(()) } else { self.remove_discarded(&discarded).await }
    }

    /// If the process is killed part-way, the next `rm` or new run removes the rest.
    async fn remove_discarded(&self, runs: &[RunId]) -> Result<(), StoreError> {
        tracing::debug!(runs = runs.len(), "removing the rows of discarded runs");
        for &run in runs {
            self.remove_tasks(run, 0).await?;
        }
        let ids = to_json(&runs.iter().map(|run| run.0).collect::<Vec<_>>());
        let last = self.select_number("SELECT max(id) FROM message", &[]).await?.unwrap_or(0);
        for after in (0..last).step_by(MESSAGES_AT_ONCE as usize) {
            let range = row![ids.as_str(), after, after + MESSAGES_AT_ONCE];
            self.execute_all(&BY_MESSAGE_RANGE, &range).await?;
        }
        for &run in runs {
            self.execute_all(&BY_RUN, &row![run]).await?;
        }
        Ok(())
    }

    /// Removes the run's tasks from position `from` on, the last ones first.
    async fn remove_tasks(&self, run: RunId, from: u64) -> Result<(), StoreError> {
        let from = from as i64;
        let statements = BY_TASK.map(|rows| format!("{SCOPE} DELETE FROM {rows}"));
        let statements = statements.each_ref().map(String::as_str);
        let last_position = "SELECT max(position) FROM task WHERE run = ?1";
        while let Some(last) = self.select_number(last_position, &row![run]).await?
            && last >= from
        {
            self.execute_all(&statements, &row![run, from.max(last - TASKS_AT_ONCE)]).await?;
        }
        Ok(())
    }

    /// Runs statements in one transaction, each with the same parameters.
    async fn execute_all(
        &self,
        statements: &[&str],
        parameters: &[SqlValue],
    ) -> Result<(), StoreError> {
        let mut connection = self.async_connection().await?;
        let mut transaction = connection.begin().await?;
        for sql in statements {
            transaction.execute(sql, parameters).await?;
        }
        transaction.commit().await
    }

    async fn select_number(
        &self,
        sql: &str,
        parameters: &[SqlValue],
    ) -> Result<Option<i64>, StoreError> {
        Ok(only_row(self.execute(sql, parameters).await?)?.try_get(0)?)
    }
}

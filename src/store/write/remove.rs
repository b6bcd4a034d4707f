//! Removes a run in short transactions, so that other processes can write in between.

use sqlx::AssertSqlSafe;

use super::Writer;
use crate::store::{Run, StoreError};
use crate::types::RunId;

const TASKS_AT_ONCE: i64 = 500;
const MESSAGES_AT_ONCE: i64 = 20_000;
/// Frees 16 MB at the usual page size.
const SHRINK: &str = "PRAGMA incremental_vacuum(4096)";

/// The rows that hang on the tasks of run `?1` from position `?2` on.
const DOOMED: &str = "WITH
    tasks_ AS (SELECT id FROM task WHERE run = ?1 AND position >= ?2),
    scorings_ AS (SELECT id FROM scoring WHERE run = ?1),
    calls_ AS (SELECT id FROM call WHERE task IN tasks_),
    episodes_ AS (SELECT id FROM episode WHERE task IN tasks_),
    traces_ AS (SELECT id FROM trace WHERE episode IN episodes_)";

/// Children before their parents.
const BY_TASK: [&str; 10] = [
    "score WHERE scoring IN scorings_ AND trace IN traces_",
    "tool_answer WHERE trace IN traces_",
    "node WHERE trace IN traces_",
    "trace WHERE episode IN episodes_",
    "result WHERE scoring IN scorings_ AND task IN tasks_",
    "episode WHERE task IN tasks_",
    "tool_result WHERE call IN calls_",
    "call WHERE task IN tasks_",
    "attempt WHERE task IN tasks_",
    "task WHERE id IN tasks_",
];

const BY_MESSAGE_RANGE: [&str; 2] = [
    "DELETE FROM tool_call WHERE message IN
        (SELECT id FROM message WHERE run = ?1 AND id > ?2 AND id <= ?3)",
    "DELETE FROM message WHERE run = ?1 AND id > ?2 AND id <= ?3",
];

const BY_RUN: [&str; 5] = [
    "DELETE FROM attachment WHERE digest IN (SELECT digest FROM attachment_use WHERE run = ?1)
        AND digest NOT IN (SELECT digest FROM attachment_use WHERE run != ?1)",
    "DELETE FROM attachment_use WHERE run = ?1",
    "DELETE FROM toolset WHERE run = ?1",
    "DELETE FROM scoring WHERE run = ?1",
    "DELETE FROM run WHERE id = ?1",
];

impl Writer {
    /// Removes all of `runs`, or none if another process owns one, and gives the space back.
    pub async fn erase_runs(&self, runs: &[Run]) -> Result<(), StoreError> {
        let mut owned = Vec::new();
        for run in runs {
            owned.push(self.store.own(&run.name).await?);
            let name = run.name.clone();
            let now = self.store.read(move |reader| reader.run_named(&name)).await?;
            now.filter(|now| now.id == run.id).ok_or_else(|| StoreError::run_gone(&run.name))?;
        }
        for run in runs {
            self.remove_run(run.id).await?;
        }
        drop(owned);
        self.sweep_hidden_runs("").await?;
        self.shrink().await
    }

    /// Cuts the free pages off the file. Readers of an older state delay that, but not this call.
    async fn shrink(&self) -> Result<(), StoreError> {
        let mut before = None;
        loop {
            self.execute([SHRINK], &[]).await?;
            let free = self.greatest("PRAGMA freelist_count", &[]).await?;
            if free == Some(0) || std::mem::replace(&mut before, free) == free {
                break;
            }
        }
        let mut open = self.open.lock().await;
        let connection = &mut open.as_mut().ok_or(StoreError::Closed)?.connection;
        sqlx::query("PRAGMA wal_checkpoint(PASSIVE)").execute(connection).await?;
        Ok(())
    }

    /// The caller must own the run. It vanishes at once; if the process is killed part-way, the
    /// next new run sweeps up the rest.
    pub async fn remove_run(&self, run: RunId) -> Result<(), StoreError> {
        self.execute(["UPDATE run SET scoring = NULL WHERE id = ?1"], &[run.0]).await?;
        self.remove_tasks(run, 0).await?;
        let last = self.greatest("SELECT max(id) FROM message", &[]).await?.unwrap_or(0);
        for after in (0..last).step_by(MESSAGES_AT_ONCE as usize) {
            self.execute(BY_MESSAGE_RANGE, &[run.0, after, after + MESSAGES_AT_ONCE]).await?;
        }
        self.execute(BY_RUN, &[run.0]).await
    }

    pub(super) async fn remove_tasks(&self, run: RunId, from: u64) -> Result<(), StoreError> {
        let (last_position, from) = ("SELECT max(position) FROM task WHERE run = ?1", from as i64);
        while let Some(last) =
            self.greatest(last_position, &[run.0]).await?.filter(|&at| at >= from)
        {
            let statements = BY_TASK.map(|rows| format!("{DOOMED} DELETE FROM {rows}"));
            self.execute(statements, &[run.0, from.max(last - TASKS_AT_ONCE)]).await?;
        }
        Ok(())
    }

    /// Removes what killed processes left of runs that they were planning or removing. The caller
    /// owns the name `owned`.
    pub(in crate::store) async fn sweep_hidden_runs(&self, owned: &str) -> Result<(), StoreError> {
        let hidden = async || {
            let hidden = sqlx::query_as("SELECT id, name FROM run WHERE scoring IS NULL");
            self.transaction(async |db| Ok(hidden.fetch_all(db).await?)).await
        };
        let candidates: Vec<(i64, String)> = hidden().await?;
        for run in candidates {
            let lock = self.store.locks().try_own(&run.1)?;
            // Its planner may have published it and let go since the list was read.
            if (lock.is_some() || run.1 == owned) && hidden().await?.contains(&run) {
                self.remove_run(RunId(run.0)).await?;
            }
        }
        Ok(())
    }

    /// Runs statements of our own in one transaction, each with the same parameters.
    async fn execute(
        &self,
        statements: impl IntoIterator<Item: Into<String>>,
        parameters: &[i64],
    ) -> Result<(), StoreError> {
        let statements: Vec<String> = statements.into_iter().map(Into::into).collect();
        let run_all = async |db: &mut sqlx::SqliteConnection| {
            for sql in statements {
                let query = sqlx::query(AssertSqlSafe(sql));
                let query = parameters.iter().fold(query, |query, &value| query.bind(value));
                query.execute(&mut *db).await?;
            }
            Ok(())
        };
        self.transaction(run_all).await
    }

    async fn greatest(
        &self,
        sql: &'static str,
        parameters: &[i64],
    ) -> Result<Option<i64>, StoreError> {
        let query =
            parameters.iter().fold(sqlx::query_scalar(sql), |query, &value| query.bind(value));
        self.transaction(async |db| Ok(query.fetch_one(db).await?)).await
    }
}

//! Creates a run and changes its row. A new run stays hidden until all its tasks are stored.

use sqlx::Row;
use sqlx::sqlite::SqliteRow;
use uuid::Uuid;

use super::connection::{Transaction, only_row};
use super::suites::refuse_name_of_suite;
use crate::store::merge::{ShardSet, TaskPositions};
use crate::store::rows::{to_iso, to_json};
use crate::store::value::{SqlValue, row};
use crate::store::{NewRun, Run, RunSize, Settings, StoreError, Writer, check_run_name};
use crate::types::{RunId, ScoringId};

/// For the `results` view. A run that an earlier release began can hold the number as text.
pub(super) const COPY_PASS_THRESHOLD: &str = "
    UPDATE scoring SET pass_threshold = coalesce(config ->> 'pass_threshold' + 0.0, 1.0) WHERE id = ?";

impl Writer {
    /// Adds a hidden run. The caller must own its name.
    pub async fn begin_run(&self, run: &NewRun) -> Result<RunId, StoreError> {
        check_run_name(&run.name)?;
        self.sweep_hidden_runs(&run.name).await?;
        let sql = "INSERT INTO run (uid, name, taskset, env, model, source, created_at)
                   VALUES (?, ?, ?, ?, ?, ?, ?) RETURNING id";
        let values = row![
            run.uid.clone().unwrap_or_else(|| Uuid::now_v7().simple().to_string()),
            run.name.as_str(),
            run.taskset.as_str(),
            run.env.as_str(),
            run.model.as_deref(),
            run.source.as_str(),
            to_iso(run.created_at),
        ];
        let mut connection = self.async_connection().await?;
        let mut transaction = connection.begin().await?;
        refuse_name_of_suite(&mut transaction, &run.name).await?;
        let id = RunId(only_row(transaction.execute(sql, &values).await?)?.try_get(0)?);
        transaction.commit().await?;
        Ok(id)
    }

    /// Records which shard a hidden run is, and which of the whole run's tasks it has.
    pub async fn mark_as_shard(
        &self,
        run: RunId,
        shards: &ShardSet,
        positions: &TaskPositions,
    ) -> Result<(), StoreError> {
        // An empty blob can be bound as NULL.
        let sql = "UPDATE run SET share = ?, places = coalesce(?, x'') WHERE id = ?";
        self.execute(sql, &row![to_json(shards), positions.to_blob(), run]).await?;
        Ok(())
    }

    /// Makes a hidden run visible, with its first scoring.
    pub async fn publish_run(
        &self,
        run: RunId,
        size: &RunSize,
        settings: &Settings,
    ) -> Result<Run, StoreError> {
        let sql =
            "INSERT INTO scoring (run, number, created_at, completed_at, config, identity, layers)
             SELECT id, 1, created_at, created_at, '', '', '' FROM run WHERE id = ? RETURNING id";
        let mut connection = self.async_connection().await?;
        let mut transaction = connection.begin().await?;
        let scoring = ScoringId(only_row(transaction.execute(sql, &row![run]).await?)?.try_get(0)?);
        set_size_and_settings(&mut transaction, run, scoring, size, settings).await?;
        transaction.commit().await?;
        drop(connection);
        self.store().read(move |reader| reader.run_by_id(run)).await
    }

    /// Records the size and the settings with which a run continues.
    pub async fn update_run(
        &self,
        run: &Run,
        size: &RunSize,
        settings: &Settings,
    ) -> Result<Run, StoreError> {
        let id = run.id;
        let mut connection = self.async_connection().await?;
        let mut transaction = connection.begin().await?;
        set_size_and_settings(&mut transaction, id, run.scoring.id, size, settings).await?;
        transaction.commit().await?;
        drop(connection);
        self.store().read(move |reader| reader.run_by_id(id)).await
    }

    /// For a run whose first episodes did not name them.
    pub async fn set_taskset_and_model(
        &self,
        run: RunId,
        taskset: &str,
        model: Option<&str>,
    ) -> Result<(), StoreError> {
        let sql = "UPDATE run SET taskset = ?, model = ? WHERE id = ?";
        self.execute(sql, &row![taskset, model, run]).await?;
        Ok(())
    }

    /// For a folder that has moved: in the fields of the run's tasks, rewrites each value that is
    /// the absolute path `old`, or a path under it.
    pub async fn relocate_tasks(&self, run: RunId, old: &str, new: &str) -> Result<(), StoreError> {
        // Each path as a JSON string without its closing quote.
        let [old, new] = [old, new].map(|path| {
            let mut unclosed = to_json(&path);
            unclosed.pop();
            unclosed
        });
        let sql = r#"UPDATE task
            SET fields = replace(replace(w.fields, ?2 || '/', ?3 || '/'), ?2 || '"', ?3 || '"')
            FROM whole_task w WHERE w.id = task.id AND w.run = ?1 AND instr(w.fields, ?2)"#;
        self.execute(sql, &row![run, old, new]).await?;
        Ok(())
    }

    /// Runs one statement in a transaction of its own, and returns its rows.
    pub(super) async fn execute(
        &self,
        sql: &str,
        parameters: &[SqlValue],
    ) -> Result<Vec<SqliteRow>, StoreError> {
        let mut connection = self.async_connection().await?;
        let mut transaction = connection.begin().await?;
        let rows = transaction.execute(sql, parameters).await?;
        transaction.commit().await?;
        Ok(rows)
    }
}

async fn set_size_and_settings(
    transaction: &mut Transaction<'_>,
    run: RunId,
    scoring: ScoringId,
    size: &RunSize,
    settings: &Settings,
) -> Result<(), StoreError> {
    let Settings { config, identity, layers } = settings;
    let sql = "UPDATE scoring SET config = ?, identity = ?, layers = ?, summary = NULL,
                                  former_summary = NULL
               WHERE id = ?";
    let values = row![to_json(config), to_json(identity), to_json(layers), scoring];
    transaction.execute(sql, &values).await?;
    transaction.execute(COPY_PASS_THRESHOLD, &row![scoring]).await?;

    let sql = "UPDATE run SET scoring = ?, tasks = ?, rollouts = ?, planned = ?, max_attempts = ?,
                              task_digest = ?
               WHERE id = ?";
    let digest = size.task_digest.as_deref();
    let values =
        row![scoring, size.tasks, size.rollouts, size.planned, size.max_attempts, digest, run];
    transaction.execute(sql, &values).await?;
    Ok(())
}

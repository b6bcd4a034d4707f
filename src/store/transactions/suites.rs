//! Changes which runs a suite lists, and its name.

use sqlx::Row;

use super::connection::Transaction;
use crate::config::Invalid;
use crate::store::suite::{MAX_CELLS, name_taken};
use crate::store::value::row;
use crate::store::{Run, StoreError, SuiteCell, Writer, check_suite_name};

impl Writer {
    /// Adds all of `cells`, or none if another run has the place of one. A run that the suite lists
    /// already moves to its new place.
    pub async fn add_to_suite(&self, suite: &str, cells: &[SuiteCell]) -> Result<(), StoreError> {
        check_suite_name(suite)?;
        self.sweep_hidden_runs("").await?;
        let mut connection = self.async_connection().await?;
        let mut transaction = connection.begin().await?;
        refuse_name_of_run(&mut transaction, suite).await?;
        for SuiteCell { taskset, model, run } in cells {
            let values = row![suite, taskset.as_str(), model.as_str(), run.id];
            let sql = "SELECT r.name FROM suite_cell c JOIN run r ON r.id = c.run
                       WHERE (c.suite, c.taskset, c.model) = (?1, ?2, ?3) AND c.run != ?4";
            if let Some(other) = transaction.execute(sql, &values).await?.first() {
                let other: String = other.try_get(0)?;
                return Err(Invalid::new(format!(
                    "in suite `{suite}`, runs `{other}` and `{}` would both be `{model}` on \
                     `{taskset}`; give one another name with --as-model",
                    run.name
                ))
                .into());
            }
            let sql = "INSERT INTO suite_cell (suite, taskset, model, run)
                       SELECT ?1, ?2, ?3, id FROM run WHERE id = ?4 AND scoring IS NOT NULL
                       ON CONFLICT (run, suite) DO UPDATE SET taskset = ?2, model = ?3 RETURNING id";
            if transaction.execute(sql, &values).await?.is_empty() {
                return Err(StoreError::run_gone(&run.name));
            }
        }
        let beyond = "SELECT 1 FROM suite_cell WHERE suite = ? LIMIT 1 OFFSET ?";
        if !transaction.execute(beyond, &row![suite, MAX_CELLS as u64]).await?.is_empty() {
            let problem = format!("suite `{suite}` would have over {MAX_CELLS} runs; split it");
            return Err(Invalid::new(problem).into());
        }
        transaction.commit().await
    }

    /// The runs themselves stay. Takes out all of them, or none if the suite lacks one.
    pub async fn remove_from_suite(&self, suite: &str, runs: &[Run]) -> Result<(), StoreError> {
        let mut connection = self.async_connection().await?;
        let mut transaction = connection.begin().await?;
        for run in runs {
            let sql = "DELETE FROM suite_cell WHERE suite = ? AND run = ? RETURNING id";
            if transaction.execute(sql, &row![suite, run.id]).await?.is_empty() {
                let problem = format!("suite `{suite}` does not list run `{}`", run.name);
                return Err(Invalid::new(problem).into());
            }
        }
        transaction.commit().await
    }

    /// Its runs stay.
    pub(in crate::store) async fn remove_suite(&self, suite: &str) -> Result<(), StoreError> {
        self.execute("DELETE FROM suite_cell WHERE suite = ?", &row![suite]).await?;
        Ok(())
    }

    /// Its runs keep their names.
    pub async fn rename_suite(&self, suite: &str, name: &str) -> Result<(), StoreError> {
        check_suite_name(name)?;
        if suite == name {
            return Ok(());
        }
        self.sweep_hidden_runs("").await?;
        let mut connection = self.async_connection().await?;
        let mut transaction = connection.begin().await?;
        refuse_name_of_run(&mut transaction, name).await?;
        refuse_name_of_suite(&mut transaction, name).await?;
        let sql = "UPDATE suite_cell SET suite = ? WHERE suite = ?";
        transaction.execute(sql, &row![name, suite]).await?;
        transaction.commit().await
    }
}

pub(super) async fn refuse_name_of_run(
    transaction: &mut Transaction<'_>,
    name: &str,
) -> Result<(), StoreError> {
    let found = transaction.execute("SELECT 1 FROM run WHERE name = ?", &row![name]).await?;
    if found.is_empty() { Ok(()) } else { Err(name_taken("run", name).into()) }
}

pub(super) async fn refuse_name_of_suite(
    transaction: &mut Transaction<'_>,
    name: &str,
) -> Result<(), StoreError> {
    let sql = "SELECT 1 FROM suite_cell WHERE suite = ? LIMIT 1";
    let found = transaction.execute(sql, &row![name]).await?;
    if found.is_empty() { Ok(()) } else { Err(name_taken("suite", name).into()) }
}

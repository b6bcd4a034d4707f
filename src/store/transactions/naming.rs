//! Changes a run's name, tags and step.

use sqlx::Row;

use super::suites::{refuse_name_of_run, refuse_name_of_suite};
use crate::config::Invalid;
use crate::store::rows::to_json;
use crate::store::run::check_tag;
use crate::store::value::row;
use crate::store::{Run, StoreError, Writer, check_run_name};
use crate::types::RunId;

impl Writer {
    /// Refuses while another process owns either name.
    pub async fn rename_run(&self, run: &Run, name: &str) -> Result<(), StoreError> {
        check_run_name(name)?;
        if run.name == name {
            return Ok(());
        }
        let _owned = (self.store().own(&run.name).await?, self.store().own(name).await?);
        self.sweep_hidden_runs(name).await?;
        let mut connection = self.async_connection().await?;
        let mut transaction = connection.begin().await?;
        refuse_name_of_run(&mut transaction, name).await?;
        refuse_name_of_suite(&mut transaction, name).await?;
        let sql = "UPDATE run SET name = ? WHERE id = ? AND name = ? RETURNING id";
        let renamed = transaction.execute(sql, &row![name, run.id, run.name.as_str()]).await?;
        if renamed.is_empty() {
            return Err(StoreError::run_gone(&run.name));
        }
        transaction.commit().await
    }

    /// Returns the tags that the run ends up with, sorted. A run can be tagged while it is running.
    pub async fn tag_run(
        &self,
        run: &Run,
        add: &[String],
        remove: &[String],
    ) -> Result<Vec<String>, StoreError> {
        for tag in add {
            check_tag(tag)?;
        }
        let mut connection = self.async_connection().await?;
        let mut transaction = connection.begin().await?;
        let found = transaction.execute("SELECT tags FROM run WHERE id = ?", &row![run.id]).await?;
        let Some(found) = found.first() else { return Err(StoreError::run_gone(&run.name)) };
        let stored: String = found.try_get(0)?;
        let mut tags: Vec<String> = serde_json::from_str(&stored)?;
        if let Some(absent) = remove.iter().find(|tag| !tags.contains(tag)) {
            let problem = format!("run `{}` has no tag `{absent}`; it has {stored}", run.name);
            return Err(Invalid::new(problem).into());
        }
        tags.retain(|tag| !remove.contains(tag));
        tags.extend_from_slice(add);
        tags.sort();
        tags.dedup();
        let sql = "UPDATE run SET tags = ? WHERE id = ?";
        transaction.execute(sql, &row![to_json(&tags), run.id]).await?;
        transaction.commit().await?;
        Ok(tags)
    }

    /// Gives a run, which may still be hidden, more tags, and a step if there is one.
    pub async fn describe_run(
        &self,
        run: RunId,
        tags: &[String],
        step: Option<u32>,
    ) -> Result<(), StoreError> {
        if tags.is_empty() && step.is_none() {
            return Ok(());
        }
        let sql = "UPDATE run SET step = coalesce(?3, step), tags = (
                       SELECT json_group_array(value ORDER BY value) FROM (
                           SELECT value FROM json_each(run.tags) UNION SELECT value FROM json_each(?2)))
                   WHERE id = ?1";
        self.execute(sql, &row![run, to_json(&tags), step]).await?;
        Ok(())
    }
}

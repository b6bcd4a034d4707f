//! What statistics need to know about tasks: their clusters, keys, prompts and fields.

use std::collections::HashMap;

use serde_json::Value;

use crate::stats::Cluster;
use crate::store::{Reader, Run, StoreError};
use crate::types::{Prompt, TaskId};

pub(super) const CLUSTERS: &str =
    "SELECT id, cluster FROM task WHERE run = ? AND cluster <> '' ORDER BY position";

pub(super) const KEYS: &str = "SELECT id, key FROM task WHERE run = ? ORDER BY key";

pub(super) const PROMPTS: &str = "
    SELECT id, idx, messages, prompt FROM whole_task
    WHERE run = ? AND prompt <> '' ORDER BY position";

pub(super) const VALUES: &str = "
    SELECT id, coalesce(nullif(fields -> ?2, 'null'), nullif(data -> ?2, 'null'),
                        nullif(fields -> ?3, 'null'), nullif(data -> ?3, 'null'))
    FROM whole_task WHERE run = ?1 AND position < ?4 ORDER BY position";

impl Reader {
    /// The tasks that name a cluster.
    pub fn clusters(&self, run: &Run) -> Result<HashMap<TaskId, Cluster>, StoreError> {
        let (mut by_name, mut by_task) = (HashMap::<String, _>::new(), HashMap::new());
        self.each(CLUSTERS, [run.id], |mut row| {
            let (task, next) = (row.get()?, Cluster(by_name.len() as u32));
            by_task.insert(task, *by_name.entry(row.get()?).or_insert(next));
            Ok(())
        })?;
        Ok(by_task)
    }

    pub fn each_task_key(
        &self,
        run: &Run,
        mut visit: impl FnMut(TaskId, &str),
    ) -> Result<(), StoreError> {
        self.each(KEYS, [run.id], |mut row| {
            visit(row.get()?, row.text()?.unwrap_or_default());
            Ok(())
        })
    }

    /// The tasks that have a prompt, each with its `idx`. Pictures are linked, not loaded.
    pub fn each_prompt(
        &self,
        run: &Run,
        mut visit: impl FnMut(TaskId, u64, Prompt),
    ) -> Result<(), StoreError> {
        self.each(PROMPTS, [run.id], |mut row| {
            let (task, idx, messages) = (row.get()?, row.count()?, row.json::<Option<_>>()?);
            visit(task, idx, messages.map_or(Prompt::Text(row.get()?), Prompt::Messages));
            Ok(())
        })
    }

    /// Each task's field or column called `name`, as JSON. Dots also reach into objects.
    pub fn each_task_value(
        &self,
        run: &Run,
        name: &str,
        mut visit: impl FnMut(TaskId, Option<&str>),
    ) -> Result<(), StoreError> {
        let step = |key: &str| format!(".{}", Value::from(key));
        let nested: String = name.split('.').map(step).collect();
        let parameters =
            (run.id, format!("${}", step(name)), format!("${nested}"), run.size.tasks as i64);
        self.each(VALUES, parameters, |mut row| {
            visit(row.get()?, row.text()?);
            Ok(())
        })
    }

    /// Whether the runs' current scorings used different references for a task that both have, and
    /// its rows differ. One row has another letter for its answer if its options are shuffled.
    pub fn answers_differ(&self, a: &Run, b: &Run) -> Result<bool, StoreError> {
        let sql = "SELECT EXISTS (SELECT 1 FROM tasks a JOIN tasks b USING (task_key)
                   WHERE a.run = ? AND b.run = ? AND a.current_answer <> b.current_answer
                     AND a.data <> b.data)";
        self.one(sql, [&a.name, &b.name], |row| Ok(row.get(0)?))
    }

    /// The row and then the rendered fields of one task in every `stride`.
    pub fn each_task_record(
        &self,
        run: &Run,
        stride: u64,
        mut visit: impl FnMut(Value),
    ) -> Result<(), StoreError> {
        let sql = "SELECT data, fields FROM whole_task
                   WHERE run = ? AND position < ? AND position % ? = 0 ORDER BY position";
        self.each(sql, (run.id, run.size.tasks as i64, stride as i64), |mut row| {
            visit(row.json()?);
            visit(row.json()?);
            Ok(())
        })
    }
}

//! Creates a run and its tasks. The run stays hidden until all of them are stored.

use uuid::Uuid;

use super::Writer;
use super::batch::{Batch, Table, row};

use crate::store::rows::{to_iso, to_json};
use crate::store::{NewRun, Run, RunSize, Settings, StoreError, check_run_name};
use crate::types::{Prompt, RunId, ScoringId, Task, TaskId};

const TASK: Table<11> = Table::new(
    "INSERT INTO task (id, run, position, idx, key, cluster, answer, fields, prompt, messages, data)",
);

impl Writer {
    /// Adds a hidden run. The caller must own its name.
    pub async fn begin_run(&self, run: &NewRun) -> Result<RunId, StoreError> {
        check_run_name(&run.name)?;
        self.sweep_hidden_runs(&run.name).await?;
        let insert = sqlx::query(
            "INSERT INTO run (uid, name, taskset, env, model, source, created_at)
             VALUES (?, ?, ?, ?, ?, ?, ?)",
        );
        let uid = run.uid.clone().unwrap_or_else(|| Uuid::now_v7().simple().to_string());
        let insert = (insert.bind(uid).bind(&run.name))
            .bind(&run.taskset)
            .bind(&run.env)
            .bind(&run.model)
            .bind(&run.source)
            .bind(to_iso(run.created_at));
        self.transaction(async |db| Ok(RunId(insert.execute(db).await?.last_insert_rowid()))).await
    }

    /// Stores tasks from `position` on. They join the run when its size is raised to cover them.
    pub async fn add_tasks(
        &self,
        run: RunId,
        position: u64,
        tasks: Vec<Task>,
    ) -> Result<Vec<TaskId>, StoreError> {
        let stage = move |batch: &mut Batch<'_>| {
            tasks.iter().zip(position..).map(|(task, at)| batch.task(run, at, task)).collect()
        };
        self.write(stage).await
    }

    /// Drops the tasks that a killed `add_tasks` left beyond the run's size.
    pub async fn trim_tasks(&self, run: &Run) -> Result<(), StoreError> {
        self.remove_tasks(run.id, run.size.tasks).await
    }

    /// Shows a hidden run, with its first scoring.
    pub async fn publish_run(
        &self,
        run: RunId,
        size: &RunSize,
        settings: &Settings,
    ) -> Result<Run, StoreError> {
        let publish = async |db: &mut sqlx::SqliteConnection| {
            let scoring = sqlx::query(
                "INSERT INTO scoring (run, number, created_at, completed_at, config, identity, layers)
                 SELECT id, 1, created_at, created_at, '', '', '' FROM run WHERE id = ?",
            );
            let scoring =
                ScoringId(scoring.bind(run.0).execute(&mut *db).await?.last_insert_rowid());
            update(db, run, scoring, size, settings).await
        };
        self.transaction(publish).await?;
        self.store.read(move |reader| reader.run_by_id(run)).await
    }

    /// Records the size and the settings with which a run goes on.
    pub async fn update_run(
        &self,
        run: &Run,
        size: &RunSize,
        settings: &Settings,
    ) -> Result<Run, StoreError> {
        let id = run.id;
        self.transaction(async |db| update(db, id, run.scoring.id, size, settings).await).await?;
        self.store.read(move |reader| reader.run_by_id(id)).await
    }

    /// The slots that have errored stay so, and are no longer owed.
    pub async fn give_up_errors(&self, scoring: ScoringId) -> Result<(), StoreError> {
        let update = sqlx::query("UPDATE result SET given_up = 1 WHERE scoring = ? AND NOT ok");
        self.transaction(async |db| Ok(update.bind(scoring.0).execute(db).await.map(drop)?)).await
    }
}

async fn update(
    db: &mut sqlx::SqliteConnection,
    run: RunId,
    scoring: ScoringId,
    size: &RunSize,
    settings: &Settings,
) -> Result<(), StoreError> {
    sqlx::query(
        "UPDATE scoring SET config = ?, identity = ?, layers = ?, summary = NULL WHERE id = ?",
    )
    .bind(to_json(&settings.config))
    .bind(to_json(&settings.identity))
    .bind(to_json(&settings.layers))
    .bind(scoring.0)
    .execute(&mut *db)
    .await?;
    let resize = sqlx::query(
        "UPDATE run SET scoring = ?, tasks = ?, rollouts = ?, planned = ?, max_attempts = ?,
                        task_digest = ?
         WHERE id = ?",
    );
    let resize = (resize.bind(scoring.0).bind(size.tasks as i64).bind(size.rollouts))
        .bind(size.planned as i64)
        .bind(size.max_attempts)
        .bind(&size.task_digest)
        .bind(run.0);
    resize.execute(db).await?;
    Ok(())
}

impl Batch<'_> {
    fn task(&mut self, run: RunId, position: u64, task: &Task) -> TaskId {
        let id = self.next_id("task");
        let messages = match &task.prompt {
            Some(Prompt::Messages(messages)) => Some(self.detach(run, to_json(messages))),
            _ => None,
        };
        let row = row![
            id,
            run,
            position,
            task.idx,
            task.key.as_str(),
            task.fields.get("cluster").and(task.text("cluster").as_deref()),
            task.text("answer").as_deref(),
            self.detach(run, to_json(&task.fields)),
            task.prompt_text().as_deref(),
            messages,
            self.detach(run, to_json(&task.row)),
        ];
        self.insert(&TASK, row);
        TaskId(id)
    }
}

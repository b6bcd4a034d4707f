//! Stores a run's tasks.

use super::Writer;
use super::batch::{Batch, Table};
use super::long_text::Cutter;
use crate::store::StoreError;
use crate::store::rows::to_json;
use crate::store::value::row;
use crate::types::{Prompt, RunId, ScoringId, Task, TaskId};

const TASK: Table<11> = Table::new(
    "INSERT INTO task (id, run, position, idx, key, cluster, answer, fields, prompt, messages, data)",
);
const TASK_ANSWER: Table<3> =
    Table::new("INSERT OR REPLACE INTO task_answer (scoring, task, answer)");

impl Writer {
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

    /// Records the references that `scoring` gives tasks in place of those that they were stored with.
    pub async fn add_answers(
        &self,
        scoring: ScoringId,
        answers: Vec<(TaskId, Option<String>)>,
    ) -> Result<(), StoreError> {
        let stage = move |batch: &mut Batch<'_>| {
            for (task, answer) in &answers {
                batch.insert(&TASK_ANSWER, row![scoring, *task, answer.as_deref()]);
            }
        };
        self.write(stage).await
    }
}

impl Batch<'_> {
    fn task(&mut self, run: RunId, position: u64, task: &Task) -> TaskId {
        let (id, prompt) = (TaskId(self.next_id("task")), task.prompt_text());
        let messages = match &task.prompt {
            Some(Prompt::Messages(messages)) => Some(&messages[..]),
            _ => None,
        };
        let mut cutter = Cutter::new(self, run, id);
        let prompt =
            prompt.as_deref().map(|text| cutter.prompt(text, messages.unwrap_or_default()));
        let cluster = if task.fields.contains_key("cluster") { task.text("cluster") } else { None };
        let row = row![
            id,
            run,
            position,
            task.idx,
            task.key.as_str(),
            cluster.as_deref(),
            task.text("answer").as_deref(),
            cutter.json("fields", to_json(&task.fields)),
            prompt,
            messages.map(|messages| cutter.json("messages", to_json(&messages))),
            cutter.json("data", to_json(&task.row)),
        ];
        self.insert(&TASK, row);
        id
    }
}

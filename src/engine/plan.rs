//! Reads, checks and counts the selected tasks before the database is touched or a call is sent.

use std::io;
use std::sync::Arc;

use super::blocking::blocking;
use super::error::EngineError;
use super::options::RunOptions;
use super::shard::Shard;
use super::task_config::TaskConfig;
use super::task_queue::{TaskQueue, TaskQueueBuilder};
use crate::config::Invalid;
use crate::env::ConfiguredEnv;
use crate::store::merge::{ShardSet, TaskPositions};
use crate::store::{RunSize, Writer};
use crate::types::{Digest, RunId, Task};

/// About how much of the tasks goes into one transaction.
const CHUNK_BYTES: usize = 1 << 20;

pub struct Plan {
    pub tasks: u64,
    /// Of every task's key, row, prompt and shots, in order; of other shards' tasks too.
    digest: Digest,
    /// For a shard: which it is, and where its tasks stand among all.
    pub(super) shard: Option<(ShardSet, TaskPositions)>,
    waiting: TaskQueue,
}

impl Plan {
    /// For a shard it keeps only that shard's tasks, which may be none.
    pub(super) async fn new(
        source: Arc<TaskConfig>,
        env: Arc<ConfiguredEnv>,
        shard: Option<Shard>,
    ) -> Result<Self, EngineError> {
        env.services().hooks.check().await?;
        blocking(move || {
            let mut waiting = TaskQueueBuilder::default();
            let (mut tasks, mut selected) = (0, 0);
            let (mut digest, mut positions) = (Digest::default(), TaskPositions::default());
            for task in source.selection.apply(&*source.taskset)? {
                let task = task?;
                selected += 1;
                digest = digest.then(digest_of(&task));
                if shard.is_some_and(|shard| !shard.holds(&task.key)) {
                    continue;
                }
                env.check(&task).map_err(|problem| unusable_task(&task, &problem))?;
                waiting.push(task)?;
                positions.insert(selected - 1);
                tasks += 1;
            }
            if selected == 0 {
                let problem = "no task is selected; check the data and the `select` keys";
                return Err(EngineError::from(Invalid::new(problem)));
            }
            let shard_set =
                |Shard { index, count }| ShardSet { count, held: [index].into(), tasks: selected };
            let shard = shard.map(|shard| (shard_set(shard), positions));
            Ok(Self { tasks, digest, shard, waiting: waiting.finish()? })
        })
        .await
    }

    pub fn size(&self, options: &RunOptions) -> RunSize {
        options.size(self.tasks, Some(self.digest.to_string()))
    }

    /// The next few tasks; none at the end.
    pub fn next_chunk(&mut self) -> io::Result<Vec<Task>> {
        let (mut chunk, mut bytes) = (Vec::new(), 0);
        while bytes < CHUNK_BYTES
            && let Some(task) = self.waiting.pop()?
        {
            bytes += task.bytes();
            chunk.push(task);
        }
        Ok(chunk)
    }

    /// Skips the tasks that a run has already, and says whether they are the same ones.
    pub(super) fn skip_known(&mut self, known: &RunSize) -> io::Result<bool> {
        let mut digest = Digest::default();
        for _ in 0..known.tasks {
            let Some(task) = self.waiting.pop()? else { return Ok(false) };
            digest = digest.then(digest_of(&task));
        }
        Ok(known.task_digest == Some(digest.to_string()))
    }

    /// Stores the remaining tasks, the first of them at `position`.
    pub(super) async fn store(
        &mut self,
        writer: &Writer,
        run: RunId,
        mut position: u64,
    ) -> Result<(), EngineError> {
        while position < self.tasks {
            let chunk = tokio::task::block_in_place(|| self.next_chunk())?;
            position += writer.add_tasks(run, position, chunk).await?.len() as u64;
        }
        Ok(())
    }

    /// The next task, which stays the next.
    pub(super) fn peek(&mut self) -> io::Result<Option<&Task>> {
        self.waiting.peek()
    }
}

/// Leaves out the fields that only scoring reads, which a replay may render again.
fn digest_of(task: &Task) -> Digest {
    let seen = (&task.key, &task.row, &task.prompt, task.system_prompt());
    let mut bytes = serde_json::to_vec(&seen).unwrap_or_default();
    for shot in task.shots() {
        bytes.extend(serde_json::to_vec(&shot).unwrap_or_default());
    }
    Digest::of(&bytes)
}

pub(super) fn unusable_task(task: &Task, problem: &Invalid) -> Invalid {
    let prompt = task.prompt_text().unwrap_or_default();
    let start: String = prompt.chars().take(60).collect();
    let start = if start.is_empty() { String::new() } else { format!(" ({start:?})") };
    Invalid::new(format!("row {} of the data{start} cannot be used: {problem}", task.idx + 1))
}

//! The groups that a trainer has asked for. Each is one task of its step's run, with a [`GroupIdentity`]
//! among its fields.

use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{Images, Reader, Run, StoreError, StoredEpisode};
use crate::types::{Task, TaskId};

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct GroupIdentity {
    pub step: u32,
    /// The request's idempotency key.
    pub key: String,
    /// The task's own key. The stored one has a counter if its step has the task more than once.
    pub task_key: String,
}

impl GroupIdentity {
    pub const FIELD: &str = "trainer_group";

    pub fn of(task: &Task) -> Option<Self> {
        Self::deserialize(task.fields.get(Self::FIELD)?).ok()
    }

    pub fn attach(&self, task: &mut Task) {
        task.fields.insert(Self::FIELD.to_owned(), json!(self));
    }
}

#[derive(Debug, Clone)]
pub struct Group {
    pub task: TaskId,
    pub position: u64,
    pub stored_key: String,
    pub identity: GroupIdentity,
}

impl Reader {
    pub fn groups_of_step(&self, run: &Run) -> Result<Vec<Group>, StoreError> {
        let sql = "SELECT id, position, key, json_extract(fields, '$.' || ?3) FROM whole_task
                   WHERE run = ?1 AND position < ?2";
        self.all(sql, (run.id, run.size.tasks as i64, GroupIdentity::FIELD), |row| {
            let identity = serde_json::from_str(&row.get::<_, String>(3)?)?;
            let position = row.get::<_, i64>(1)? as u64;
            Ok(Group { task: row.get(0)?, position, stored_key: row.get(2)?, identity })
        })
    }

    /// In the order of their rollouts.
    pub fn episodes_of_task(
        &self,
        run: &Run,
        task: TaskId,
    ) -> Result<Vec<StoredEpisode>, StoreError> {
        let sql = "SELECT episode FROM result WHERE scoring = ? AND task = ? ORDER BY rollout";
        self.all(sql, (run.scoring.id, task), |row| self.episode(run, row.get(0)?, Images::Inline))
    }
}

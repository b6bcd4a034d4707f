//! One agent answers the task's prompt.

use std::sync::Arc;

use async_trait::async_trait;

use super::{Agents, Env, Role, needs_a_prompt};
use crate::types::{Failure, Task};

pub struct SingleAgent;

#[async_trait]
impl Env for SingleAgent {
    fn roles(&self) -> Vec<Role> {
        vec![Role::trainable("agent")]
    }

    fn check(&self, task: &Task) -> Result<(), String> {
        needs_a_prompt(task)
    }

    async fn run(&self, task: &Arc<Task>, agents: &Agents) -> Result<(), Failure> {
        agents.run("agent", task).await.map(drop)
    }
}

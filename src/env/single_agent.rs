//! One agent answers the task's prompt.

use std::sync::Arc;

use async_trait::async_trait;

use super::agents::Agents;
use super::interface::{Env, require_prompt};
use crate::agent::Role;
use crate::config::Invalid;
use crate::types::{Failure, Task};

pub struct SingleAgent {
    pub has_verifier: bool,
}

#[async_trait]
impl Env for SingleAgent {
    fn roles(&self) -> Vec<Role> {
        vec![Role { has_verifier: self.has_verifier, ..Role::trainable("agent") }]
    }

    fn check(&self, task: &Task) -> Result<(), Invalid> {
        require_prompt(task)
    }

    async fn run(&self, task: &Arc<Task>, agents: &Agents) -> Result<(), Failure> {
        agents.run("agent", task).await.map(drop)
    }
}

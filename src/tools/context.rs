//! What a tool can see of the agent run that calls it.

use std::sync::Arc;

use crate::hooks::State;
use crate::runtime::Workspace;
use crate::types::Task;

pub struct ToolContext {
    pub task: Arc<Task>,
    pub workspace: Workspace,
    pub state: State,
}

//! Programs that drive a model. The built-in ones run in this process and call the gateway directly;
//! any other runs in the runtime and calls it over HTTP.

mod chat;
mod compaction;
mod environment;
mod program;
mod shell;

use std::sync::Arc;

use async_trait::async_trait;

use self::chat::Chat;
use self::program::Program;
use self::shell::Shell;
use crate::config::{Invalid, Table};
use crate::gateway::{Session, TurnError};
use crate::hooks::State;
use crate::runtime::Workspace;
use crate::tools::Toolbox;
use crate::types::{Failure, Message, Task};

#[async_trait]
pub trait Harness: Send + Sync {
    /// If so, the runtime is started before the first call is bought.
    fn needs_runtime(&self) -> bool {
        false
    }

    /// Installs what it needs, while the network is still open.
    async fn setup(&self, _workspace: &Workspace) -> Result<(), Failure> {
        Ok(())
    }

    /// Works until the model has nothing more to do, or the session refuses a turn.
    async fn run(&self, segment: Segment<'_>) -> Result<(), TurnError>;
}

/// One run of a harness. A rollout that an env plays turn by turn has several.
#[non_exhaustive]
pub struct Segment<'a> {
    pub task: &'a Task,
    pub session: &'a Session,
    pub workspace: &'a Workspace,
    /// The conversation so far, which the harness keeps from one segment to the next.
    pub history: &'a mut Vec<Arc<Message>>,
    /// What the user says now: the task's prompt, or an env's next message.
    pub incoming: Vec<Message>,
    pub(crate) toolbox: &'a Toolbox,
    pub(crate) state: &'a State,
}

pub fn from_config(table: &Table) -> Result<Box<dyn Harness>, Invalid> {
    let default = if table.peek("command").is_some() { "command" } else { "null" };
    let programs = || std::iter::once("command").chain(program::presets());
    let id = table.get_or("id", default.to_owned())?;
    if id != "bash" {
        table.ignore("tool_timeout", "each entry of `[tools]` has its own `timeout`");
    }
    Ok(match id.as_str() {
        "null" => Box::new(Chat::from_config(table, None)?),
        "bash" => Box::new(Chat::from_config(table, Some(Shell::from_config(table)?))?),
        id if programs().any(|known| known == id) => Box::new(Program::from_config(table, id)?),
        other => {
            let known: Vec<_> = ["null", "bash"].into_iter().chain(programs()).collect();
            return Err(table.not_one_of("id", other, known));
        }
    })
}

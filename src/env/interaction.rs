//! An agent run that stays open, with the env as its user.

use std::sync::Arc;

use super::agents::{Agents, RunHandle};
use super::failure;
use crate::types::{Content, Failure, Message, MessageRole, Trace};

/// An agent that the env speaks to turn by turn. If it is dropped, it is closed when the env's
/// [`run`](super::Env::run) ends.
pub struct Interaction<'a> {
    agents: &'a Agents,
    run: RunHandle,
    trace: Trace,
    /// The task's prompt, until the agent has been given it.
    prompt: Vec<Message>,
    is_terminated: bool,
}

/// What an agent did in one turn of an [`Interaction`].
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Reply {
    /// Its messages, and the results of the tools that they called. Never empty.
    pub messages: Vec<Arc<Message>>,
}

impl Reply {
    /// The text of the agent's last message, trimmed.
    pub fn text(&self) -> String {
        let last = self.messages.iter().rfind(|message| message.role == MessageRole::Assistant);
        last.map(|message| message.text().trim().to_owned()).unwrap_or_default()
    }
}

impl<'a> Interaction<'a> {
    /// Says `content` as the user. See [`turn`](Self::turn).
    pub async fn say(&mut self, content: impl Into<Content>) -> Result<Option<Reply>, Failure> {
        self.turn(vec![Message::new(MessageRole::User, content)]).await
    }

    /// Gives the agent `messages`, and lets it work until it has nothing more to do. If the task has
    /// a prompt that is not masked, the first turn gives that, and `messages` must be empty.
    ///
    /// `None` means that the agent has stopped, at a limit or by a failure, and takes no more turns.
    pub async fn turn(&mut self, messages: Vec<Message>) -> Result<Option<Reply>, Failure> {
        let misuse = |problem| Err(failure(format!("`{}` {problem}", self.trace.agent)));
        let incoming = match (self.prompt.is_empty(), messages.is_empty()) {
            _ if self.is_terminated => return misuse("has terminated, and takes no more turns"),
            (true, true) => return misuse("needs a message for this turn"),
            (false, false) => {
                return misuse(
                    "has a prompt, so its first turn takes no message; or mask the prompt",
                );
            }
            (false, true) => std::mem::take(&mut self.prompt),
            (true, false) => messages,
        };
        let known = self.trace.nodes.len();
        self.trace = self.agents.respond(&self.run, incoming).await?;

        let new = self.trace.nodes[known..].iter().skip_while(|node| !node.sampled);
        let new = new.filter(|node| node.sampled || node.message.role == MessageRole::Tool);
        let messages: Vec<_> = new.map(|node| node.message.clone()).collect();
        self.is_terminated = messages.is_empty();
        Ok((!self.is_terminated).then_some(Reply { messages }))
    }

    /// The trace as of the last turn, without scores.
    pub fn trace(&self) -> &Trace {
        &self.trace
    }

    /// Ends the conversation and scores it. Unless the agent had stopped, its stop condition is
    /// `user_closed`.
    pub async fn close(self) -> Trace {
        self.agents.close(&self.run, None).await.unwrap_or(self.trace)
    }

    /// Ends the conversation unscored, as one that went wrong.
    pub async fn fail(self, failure: Failure) -> Trace {
        self.agents.close(&self.run, Some(&failure)).await.unwrap_or(self.trace)
    }

    pub(super) fn new(
        agents: &'a Agents,
        run: RunHandle,
        trace: Trace,
        prompt: Vec<Message>,
    ) -> Self {
        Self { agents, run, trace, prompt, is_terminated: false }
    }
}

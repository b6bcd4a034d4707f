//! Journals what tools return, so that a resumed episode sends the model exactly what it saw before
//! and finds its later calls in the journal.

use std::sync::Arc;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use tokio::time::Instant;

use super::journal::Abort;
use super::run::Halt;
use super::session::{Session, Turn};
use crate::hooks::State;
use crate::store::{JournaledTool, ToolEntry};
use crate::types::{Content, Failure, Message, MessageId, MessageRole, Object};

/// What a resumed episode does about a tool call whose result is recorded.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ToolOnResume {
    /// It built up the runtime's or the agent run's own state, so it must happen again.
    RunAgain,
    /// Its effects are outside the agent run, and must not happen twice.
    Skip,
}

#[derive(Debug, Clone)]
pub struct ToolResult {
    pub content: Content,
    /// 0 for success. If it differs when the tool is run again, the episode starts over.
    pub exit_code: i32,
}

type ToolFuture<'a> = BoxFuture<'a, Result<ToolResult, Failure>>;

impl ToolResult {
    /// A mistake of the model's, which it is told about and can fix.
    pub fn error(problem: impl std::fmt::Display) -> Self {
        Self { content: format!("error: {problem}").into(), exit_code: 1 }
    }
}

impl Session {
    /// The message that answers tool call number `position` of `turn`. `tool` is awaited unless
    /// the journal has its result and `on_resume` is `Skip`.
    pub(crate) fn answer<'a>(
        &'a self,
        turn: &'a Turn,
        position: u32,
        on_resume: ToolOnResume,
        state: &'a State,
        tool: ToolFuture<'a>,
    ) -> BoxFuture<'a, Result<Arc<Message>, Failure>> {
        async move {
            let recorded = turn.recorded.iter().find(|tool| tool.entry.position == position);
            let (message, stored) = match (recorded, on_resume) {
                (None, _) => self.run_and_record(turn, position, on_resume, state, tool).await?,
                (Some(recorded), ToolOnResume::Skip) => self.restore(recorded, state),
                (Some(recorded), ToolOnResume::RunAgain) => self.run_again(recorded, tool).await?,
            };
            self.state.lock().graph.note_stored(message.clone(), stored);
            Ok(message)
        }
        .boxed()
    }

    async fn run_and_record(
        &self,
        turn: &Turn,
        position: u32,
        on_resume: ToolOnResume,
        state: &State,
        tool: ToolFuture<'_>,
    ) -> Result<(Arc<Message>, MessageId), Failure> {
        let journal = &self.caller.journal;
        let in_flight = journal.in_flight();
        // A tool that will not run again needs its changes to the state stored with its result.
        let state_before = (on_resume == ToolOnResume::Skip).then(|| state.get());
        let start = Instant::now();
        let ToolResult { content, exit_code } = self.without_secrets(tool.await?);
        let call = &turn.reply.tool_calls[position as usize];
        let message = Arc::new(Message {
            tool_call_id: Some(call.id.clone()),
            name: Some(call.name.clone()),
            ..Message::new(MessageRole::Tool, content)
        });
        let entry = ToolEntry {
            call: turn.call,
            position,
            message: message.clone(),
            exit_code: Some(exit_code),
            duration: start.elapsed(),
            state: state_before.and_then(|before| self.changed_state(&before, state)),
        };
        let stored = journal.gateway.writer().record_tool(journal.attempt.run, entry).await;
        drop(in_flight);
        match stored {
            Ok(stored) => Ok((message, stored)),
            Err(error) => journal.halt_run(Halt::Store(error)).await,
        }
    }

    fn restore(&self, recorded: &JournaledTool, state: &State) -> (Arc<Message>, MessageId) {
        let JournaledTool { entry, stored } = recorded;
        self.clock.charge(entry.duration);
        // Parallel tools were stored as they ended, so the highest id has the latest state.
        let newest = &mut self.state.lock().restored;
        if let Some(after) = &entry.state
            && *newest < Some(*stored)
        {
            state.set(after.clone());
            *newest = Some(*stored);
        }
        (entry.message.clone(), *stored)
    }

    /// Runs the tool for its effects. The model gets the recorded result.
    async fn run_again(
        &self,
        JournaledTool { entry, stored }: &JournaledTool,
        tool: ToolFuture<'_>,
    ) -> Result<(Arc<Message>, MessageId), Failure> {
        let (again, journal) = (self.without_secrets(tool.await?), &self.caller.journal);
        if entry.exit_code != Some(again.exit_code) {
            return journal.abort(Abort::RebuildFailed).await;
        }
        if entry.message.content != again.content {
            journal.note_divergence();
        }
        Ok((entry.message.clone(), *stored))
    }

    fn without_secrets(&self, mut result: ToolResult) -> ToolResult {
        self.model().secrets().scrub_content(&mut result.content);
        result
    }

    fn changed_state(&self, before: &Object, state: &State) -> Option<Object> {
        let mut now = state.get();
        if now == *before {
            return None;
        }
        self.model().secrets().scrub_object(&mut now);
        Some(now)
    }
}

//! Journals what tools return, so that a resumed episode sends the model exactly what it saw before
//! and finds its later calls in the journal.

use std::sync::Arc;

use tokio::time::Instant;

use super::{Fate, Halt, Session, Turn, TurnError};
use crate::hooks::State;
use crate::store::{JournaledTool, ToolEntry};
use crate::types::{Boundary, Content, Failure, Message, MessageId, MessageRole};

/// What a resumed episode does about a tool call whose result is recorded.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ToolOnResume {
    /// It built up the runtime's or the rollout's own state, so it must happen again.
    RunAgain,
    /// Its effects are outside the rollout, and must not happen twice.
    Skip,
}

#[derive(Debug, Clone)]
pub struct ToolResult {
    pub content: Content,
    /// 0 for success. If it differs when the tool is run again, the episode starts afresh.
    pub exit_code: i32,
}

impl ToolResult {
    /// A mistake of the model's, which it is told about and can mend.
    pub fn error(problem: impl std::fmt::Display) -> Self {
        Self { content: format!("error: {problem}").into(), exit_code: 1 }
    }
}

impl Session {
    /// The message that answers tool call number `position` of `turn`. `tool` is awaited unless
    /// the journal makes that needless.
    pub(crate) async fn answer(
        &self,
        turn: &Turn,
        position: u32,
        on_resume: ToolOnResume,
        state: &State,
        tool: impl Future<Output = Result<ToolResult, Failure>>,
    ) -> Result<Arc<Message>, TurnError> {
        let tool = async {
            let mut result = tool.await?;
            self.model().secrets().scrub_content(&mut result.content);
            Ok::<_, Failure>(result)
        };
        let recorded = turn.recorded.iter().find(|recorded| recorded.entry.position == position);
        let (message, stored) = match (recorded, on_resume) {
            (None, _) => self.record(turn, position, on_resume, state, tool).await?,
            (Some(recorded), ToolOnResume::Skip) => self.restore(recorded, state),
            (Some(recorded), ToolOnResume::RunAgain) => self.compare(recorded, &tool.await?)?,
        };
        self.state.lock().graph.expect(message.clone(), stored);
        Ok(message)
    }

    async fn record(
        &self,
        turn: &Turn,
        position: u32,
        on_resume: ToolOnResume,
        state: &State,
        tool: impl Future<Output = Result<ToolResult, Failure>>,
    ) -> Result<(Arc<Message>, MessageId), Failure> {
        let (start, before) =
            (Instant::now(), (on_resume == ToolOnResume::Skip).then(|| state.get()));
        let ToolResult { content, exit_code } = tool.await?;
        let call = &turn.reply.tool_calls[position as usize];
        let message = Arc::new(Message {
            tool_call_id: Some(call.id.clone()),
            name: Some(call.name.clone()),
            ..Message::new(MessageRole::Tool, content)
        });
        let mut state = before.and_then(|before| Some(state.get()).filter(|now| *now != before));
        state.iter_mut().for_each(|state| self.model().secrets().scrub_object(state));
        let entry = ToolEntry {
            call: turn.call,
            position,
            message: message.clone(),
            exit_code: Some(exit_code),
            duration: start.elapsed(),
            state,
        };
        let journal = &self.caller.journal;
        let stored = journal.gateway.writer().record_tool(journal.attempt.run, entry).await;
        Ok((message, stored.map_err(|error| journal.suspend(Some(Halt::Store(error))))?))
    }

    fn restore(&self, recorded: &JournaledTool, state: &State) -> (Arc<Message>, MessageId) {
        let JournaledTool { entry, stored } = recorded;
        self.clock.charge(entry.duration);
        // Tools that ran side by side were stored as they ended, so the highest id saw the most.
        let newest = &mut self.state.lock().restored;
        if let Some(after) = entry.state.as_ref().filter(|_| *newest < Some(*stored)) {
            state.set(after.clone());
            *newest = Some(*stored);
        }
        (entry.message.clone(), *stored)
    }

    fn compare(
        &self,
        recorded: &JournaledTool,
        again: &ToolResult,
    ) -> Result<(Arc<Message>, MessageId), Failure> {
        let (JournaledTool { entry, stored }, journal) = (recorded, &self.caller.journal);
        if entry.exit_code != Some(again.exit_code) {
            journal.seal(Fate::Forfeited);
            return Err(Failure::new(Boundary::Sandbox, "the workspace could not be rebuilt"));
        }
        if entry.message.content != again.content {
            journal.note_divergence();
        }
        Ok((entry.message.clone(), *stored))
    }
}

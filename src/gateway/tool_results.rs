//! Journals what tools return, so that a resumed episode sends the model exactly what it saw before
//! and finds its later calls in the journal.

use std::sync::Arc;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use tokio::time::Instant;

use super::divergence::differs_beyond_times;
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
                (Some(recorded), _) => {
                    match on_resume {
                        // Such tools start together, when the reply comes.
                        ToolOnResume::Skip => {
                            self.clock.charge(turn.replied_at, recorded.entry.duration);
                        }
                        ToolOnResume::RunAgain => self.run_again(&recorded.entry, tool).await?,
                    }
                    self.restore_state(recorded, on_resume, state);
                    (recorded.entry.message.clone(), recorded.stored)
                }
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
        let start = Instant::now();
        let Some(outcome) = self.run_unless_stopped(on_resume, tool).await else {
            drop(in_flight);
            return journal.abort(Abort::Halted).await;
        };
        let ToolResult { content, exit_code } = self.without_secrets(outcome?);
        let call = &turn.reply.tool_calls[position as usize];
        let message = Arc::new(Message {
            tool_call_id: Some(call.id.clone()),
            name: Some(call.name.clone()),
            ..Message::new(MessageRole::Tool, content)
        });
        let (now, is_rerun) = (self.storable(state), on_resume == ToolOnResume::RunAgain);
        let state = self.state.lock().journaled.change_to_store(now, is_rerun);
        let entry = ToolEntry {
            call: turn.call,
            position,
            message: message.clone(),
            exit_code: Some(exit_code),
            duration: start.elapsed(),
            state,
        };
        let paused = self.clock.paused();
        let stored = journal.gateway.writer().record_tool(journal.attempt.run, entry).await;
        drop((paused, in_flight));
        match stored {
            Ok(stored) => Ok((message, stored)),
            Err(error) => journal.halt_run(Halt::Store(error)).await,
        }
    }

    /// `None` if the run's attempts are aborted, as the signal that did that may have shaped the
    /// result. Only a tool that must not run twice is waited for, and only its success is kept.
    async fn run_unless_stopped(
        &self,
        on_resume: ToolOnResume,
        tool: ToolFuture<'_>,
    ) -> Option<Result<ToolResult, Failure>> {
        let (gateway, runs_once) = (&self.caller.journal.gateway, on_resume == ToolOnResume::Skip);
        if gateway.has_aborted_attempts() {
            return None;
        }
        let outcome = tokio::select! {
            outcome = tool => outcome,
            () = gateway.attempts_aborted(), if !runs_once => return None,
        };
        let must_keep = runs_once && outcome.as_ref().is_ok_and(|result| result.exit_code == 0);
        (must_keep || !gateway.has_aborted_attempts()).then_some(outcome)
    }

    fn restore_state(&self, recorded: &JournaledTool, on_resume: ToolOnResume, state: &State) {
        let is_rerun = on_resume == ToolOnResume::RunAgain;
        let Some(mut stored) = self.state.lock().journaled.after(recorded, is_rerun) else {
            return;
        };
        // A value that was stored with a secret masked is better as it has been rebuilt.
        let (rebuilt, masked) = (state.get(), self.storable(state));
        for (name, value) in &mut stored {
            if masked.get(name) == Some(value)
                && let Some(whole) = rebuilt.get(name)
            {
                value.clone_from(whole);
            }
        }
        state.set(stored);
    }

    /// Runs the tool for its effects. The model gets the recorded result.
    async fn run_again(&self, entry: &ToolEntry, tool: ToolFuture<'_>) -> Result<(), Failure> {
        let (again, journal) = (self.without_secrets(tool.await?), &self.caller.journal);
        if entry.exit_code != Some(again.exit_code) {
            return journal.abort(Abort::RebuildFailed).await;
        }
        if entry.message.content != again.content {
            let (seen, now) = (entry.message.content.text(), again.content.text());
            // A replay would put the model's answer about one workspace to the test in another.
            if journal.is_offline && differs_beyond_times(&seen, &now) {
                return journal.abort(Abort::RebuildFailed).await;
            }
            journal.note_divergence(&seen, &now);
        }
        Ok(())
    }

    fn without_secrets(&self, mut result: ToolResult) -> ToolResult {
        self.model().secrets().scrub_content(&mut result.content);
        result
    }

    fn storable(&self, state: &State) -> Object {
        let mut now = state.get();
        self.model().secrets().scrub_object(&mut now);
        now
    }
}

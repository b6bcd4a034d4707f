//! Does what one program asks, and keeps track of whether it may go on.

use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::job::{Answer, Job, ProxyError, ProxyRequest};
use crate::config::Invalid;
use crate::gateway::caller::CallError;
use crate::gateway::clock::ClockGuard;
use crate::gateway::session::{Session, TurnError};
use crate::provider::InterceptedRequest;
use crate::types::Failure;

/// A program whose calls have failed this many times running is not going to recover.
const MAX_FAILURES_IN_A_ROW: u32 = 10;

/// Answers what a program posts to `/mcp`.
#[async_trait]
pub trait ToolServer: Sync {
    /// `None` if `message` needs no answer. A failure ends the program and the agent run.
    async fn answer(&self, message: Value) -> Result<Option<Value>, Failure>;
}

/// Picks the session for a script's request, or tells the script why there is none.
pub type SessionFor<'a> = dyn Fn(&InterceptedRequest) -> Result<Arc<Session>, Invalid> + Sync + 'a;

/// Whose calls these are: an agent under test, or a script that is only recorded.
#[derive(Clone, Copy)]
pub enum Client<'a> {
    Agent(&'a Session),
    Script(&'a SessionFor<'a>),
}

pub struct ProxyHandler<'a> {
    client: Client<'a>,
    tools: Option<&'a dyn ToolServer>,
    state: Mutex<State>,
    refused: CancellationToken,
    ended: CancellationToken,
}

#[derive(Default)]
struct State {
    /// Why the program may not go on.
    refusal: Option<TurnError>,
    last_failure: Option<FailedCall>,
}

/// The latest failed call. One that starts after it and succeeds clears it.
struct FailedCall {
    error: CallError,
    at: Instant,
    in_a_row: u32,
}

impl FailedCall {
    fn is_final(&self) -> bool {
        self.in_a_row >= MAX_FAILURES_IN_A_ROW
    }
}

impl<'a> ProxyHandler<'a> {
    pub fn new(client: Client<'a>, tools: Option<&'a dyn ToolServer>) -> Self {
        let (refused, ended) = (CancellationToken::new(), CancellationToken::new());
        Self { client, tools, state: Mutex::default(), refused, ended }
    }

    pub async fn handle(&self, Job { request, sender }: Job) {
        sender.send(self.answer(request).await);
    }

    pub async fn refused(&self) {
        self.refused.cancelled().await;
    }

    /// Cancels whatever has not reached the provider yet. The agent's clock is paused for as long
    /// as the result is kept.
    pub fn program_ended(&self) -> Option<ClockGuard<'a>> {
        self.ended.cancel();
        self.agent().map(|session| session.clock.paused())
    }

    pub fn into_error(self) -> Option<TurnError> {
        let State { refusal, last_failure } = std::mem::take(&mut *self.state.lock());
        match (refusal, self.agent(), last_failure) {
            (Some(refusal), ..) => Some(refusal),
            (None, Some(session), Some(failed)) => Some(session.give_up(failed.error)),
            _ => None,
        }
    }

    fn agent(&self) -> Option<&'a Session> {
        if let Client::Agent(session) = self.client { Some(session) } else { None }
    }

    async fn answer(&self, request: ProxyRequest) -> Answer {
        let (intercepted, is_call) = match request {
            ProxyRequest::Tools(message) => return self.use_tools(message).await,
            ProxyRequest::Call(intercepted) => (intercepted, true),
            ProxyRequest::CountTokens(intercepted) => (intercepted, false),
        };
        let scripts_session;
        let session = match self.client {
            Client::Agent(session) => session,
            Client::Script(session_for) => {
                scripts_session = session_for(&intercepted)
                    .map_err(|problem| ProxyError::new(400, "model_not_found", problem))?;
                &scripts_session
            }
        };
        if is_call {
            return self.call(session, &intercepted).await;
        }
        let counting = self.ended.run_until_cancelled(session.model().count_tokens(&intercepted));
        let count = counting.await.ok_or_else(ProxyError::ended)?;
        Ok(json!({"input_tokens": count}).to_string().into())
    }

    async fn call(&self, session: &Session, request: &InterceptedRequest) -> Answer {
        let began = Instant::now();
        if self.state.lock().last_failure.as_ref().is_some_and(FailedCall::is_final) {
            return Err(ProxyError::stopped("too many calls have failed"));
        }
        let outcome = tokio::select! {
            biased;
            outcome = session.relay(request, &self.ended) => outcome,
            abort = session.caller.journal.aborted() => {
                return Err(ProxyError::stopped(&abort.to_string()));
            }
        };
        match outcome {
            Ok(Ok(response)) => {
                if !self.ended.is_cancelled() {
                    self.state.lock().last_failure.take_if(|last_failure| last_failure.at <= began);
                }
                Ok(request.reply_format().adapt_response(response))
            }
            Ok(Err(error)) => Err(self.note_failure(error, began)),
            Err(TurnError::Failed(failure)) => Err(self.fail(failure)),
            Err(TurnError::Stopped) => {
                self.refuse(TurnError::Stopped);
                let condition = session.stop_condition().unwrap_or_default();
                Err(ProxyError::stopped(&condition))
            }
        }
    }

    async fn use_tools(&self, message: Value) -> Answer {
        let tools =
            self.tools.ok_or_else(|| ProxyError::new(404, "not_found", "there are no tools"))?;
        match self.ended.run_until_cancelled(tools.answer(message)).await {
            Some(Ok(answer)) => Ok(answer.map_or_else(Bytes::new, |it| it.to_string().into())),
            Some(Err(failure)) => Err(self.fail(failure)),
            None => Err(ProxyError::ended()),
        }
    }

    /// Passes every failed call on to the program, which after an overflow may shorten its history.
    fn note_failure(&self, error: CallError, began: Instant) -> ProxyError {
        let problem = match &error {
            CallError::ContextOverflow(failure) => {
                ProxyError::new(400, "context_length_exceeded", &failure.message)
            }
            CallError::Failed(Failure { status_code, message, .. }) => {
                let status = status_code.filter(|status| *status >= 400).unwrap_or(502);
                ProxyError::new(status, "provider_error", message)
            }
        };
        if self.agent().is_some() && !self.ended.is_cancelled() {
            let last_failure = &mut self.state.lock().last_failure;
            let in_a_row = match last_failure {
                None => 1,
                // Calls that were in flight together count as one failure.
                Some(last) if last.at > began => last.in_a_row,
                Some(last) => last.in_a_row + 1,
            };
            if last_failure.insert(FailedCall { error, at: Instant::now(), in_a_row }).is_final() {
                self.refused.cancel();
            }
        }
        problem
    }

    fn fail(&self, failure: Failure) -> ProxyError {
        let problem = ProxyError::stopped(&failure.message);
        self.refuse(failure.into());
        problem
    }

    fn refuse(&self, refusal: TurnError) {
        self.state.lock().refusal.get_or_insert(refusal);
        self.refused.cancel();
    }
}

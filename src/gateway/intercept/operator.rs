//! Does what one program asks, and keeps track of whether it may go on.

use bytes::Bytes;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::repeats::{Answer, Problem, Promise};
use super::{SessionFor, ToolServer};
use crate::gateway::caller::CallError;
use crate::gateway::clock::Hold;
use crate::gateway::{Fate, Session, TurnError};
use crate::provider::InterceptedRequest;
use crate::types::Failure;

/// A program whose calls have failed this many times running is not going to recover.
const MAX_FAILURES_IN_A_ROW: u32 = 10;

pub struct Job {
    pub errand: ProxyRequest,
    pub promise: Promise,
}

pub enum ProxyRequest {
    Call(InterceptedRequest),
    CountTokens(InterceptedRequest),
    Tools(Value),
}

#[derive(Clone, Copy)]
pub enum Party<'a> {
    Agent(&'a Session),
    Script(&'a SessionFor<'a>),
}

pub struct ProxyHandler<'a> {
    party: Party<'a>,
    tools: Option<&'a dyn ToolServer>,
    state: Mutex<State>,
    refused: CancellationToken,
    ended: CancellationToken,
}

#[derive(Default)]
struct State {
    /// Why the program may not go on.
    refusal: Option<TurnError>,
    setback: Option<Setback>,
}

/// The latest failed call. One that starts after it and succeeds makes it good.
struct Setback {
    error: CallError,
    at: Instant,
    in_a_row: u32,
}

impl Setback {
    fn is_final(&self) -> bool {
        self.in_a_row >= MAX_FAILURES_IN_A_ROW
    }
}

impl<'a> ProxyHandler<'a> {
    pub fn new(party: Party<'a>, tools: Option<&'a dyn ToolServer>) -> Self {
        let (refused, ended) = (CancellationToken::new(), CancellationToken::new());
        Self { party, tools, state: Mutex::default(), refused, ended }
    }

    pub async fn handle(&self, Job { errand, promise }: Job) {
        let answer = match errand {
            ProxyRequest::Tools(message) => self.use_tools(message).await,
            ProxyRequest::Call(ref request) | ProxyRequest::CountTokens(ref request) => {
                let is_call = matches!(errand, ProxyRequest::Call(_));
                match self.party {
                    Party::Agent(session) => self.ask(session, request, is_call).await,
                    Party::Script(session_for) => match session_for(request) {
                        Ok(session) => self.ask(&session, request, is_call).await,
                        Err(problem) => Err(Problem::new(400, "model_not_found", problem)),
                    },
                }
            }
        };
        promise.keep(answer);
    }

    pub async fn refused(&self) {
        self.refused.cancelled().await;
    }

    /// Gives up whatever has not reached the provider yet. The agent's time stands still for as
    /// long as the result is kept.
    pub fn hang_up(&self) -> Option<Hold<'a>> {
        self.ended.cancel();
        self.agent().map(|session| session.clock.paused())
    }

    pub fn into_refusal(self) -> Option<TurnError> {
        let State { refusal, setback } = std::mem::take(&mut *self.state.lock());
        refusal.or_else(|| Some(self.agent()?.give_up(setback?.error)))
    }

    fn agent(&self) -> Option<&'a Session> {
        if let Party::Agent(session) = self.party { Some(session) } else { None }
    }

    async fn ask(&self, session: &Session, request: &InterceptedRequest, is_call: bool) -> Answer {
        if is_call {
            return self.call(session, request).await;
        }
        let counting = self.ended.run_until_cancelled(session.model().count_tokens(request));
        let count = counting.await.ok_or_else(Problem::ended)?;
        Ok(json!({"input_tokens": count}).to_string().into())
    }

    async fn call(&self, session: &Session, request: &InterceptedRequest) -> Answer {
        let began = Instant::now();
        if self.state.lock().setback.as_ref().is_some_and(Setback::is_final) {
            return Err(Problem::stopped("too many calls have failed"));
        }
        match session.relay(request, &self.ended).await {
            Ok(Ok(response)) => {
                if !self.ended.is_cancelled() {
                    self.state.lock().setback.take_if(|setback| setback.at <= began);
                }
                Ok(request.reply_format().adapt_response(response))
            }
            Ok(Err(CallError::Failed(failure))) if session.caller.journal.fate() != Fate::Lands => {
                Err(self.fail(failure))
            }
            Ok(Err(error)) => Err(self.note(error, began)),
            Err(TurnError::Failed(failure)) => Err(self.fail(failure)),
            Err(TurnError::Stopped) => {
                self.refuse(TurnError::Stopped);
                let condition = session.stop_condition().unwrap_or_default();
                Err(Problem::stopped(&condition))
            }
        }
    }

    async fn use_tools(&self, message: Value) -> Answer {
        let tools =
            self.tools.ok_or_else(|| Problem::new(404, "not_found", "there are no tools"))?;
        match self.ended.run_until_cancelled(tools.answer(message)).await {
            Some(Ok(answer)) => Ok(answer.map_or_else(Bytes::new, |it| it.to_string().into())),
            Some(Err(failure)) => Err(self.fail(failure)),
            None => Err(Problem::ended()),
        }
    }

    /// An overflow too is the program's to see: it may shorten its history and go on.
    fn note(&self, error: CallError, began: Instant) -> Problem {
        let problem = match &error {
            CallError::ContextOverflow(failure) => {
                Problem::new(400, "context_length_exceeded", &failure.message)
            }
            CallError::Failed(Failure { status_code, message, .. }) => {
                let status = status_code.filter(|status| *status >= 400).unwrap_or(502);
                Problem::new(status, "provider_error", message)
            }
        };
        if self.agent().is_some() && !self.ended.is_cancelled() {
            let setback = &mut self.state.lock().setback;
            let in_a_row = setback.as_ref().map_or(1, |it| it.in_a_row + u32::from(it.at <= began));
            if setback.insert(Setback { error, at: Instant::now(), in_a_row }).is_final() {
                self.refused.cancel();
            }
        }
        problem
    }

    fn fail(&self, failure: Failure) -> Problem {
        let problem = Problem::stopped(&failure.message);
        self.refuse(failure.into());
        problem
    }

    fn refuse(&self, refusal: TurnError) {
        self.state.lock().refusal.get_or_insert(refusal);
        self.refused.cancel();
    }
}

//! The gateway's HTTP face, through which any program's calls are limited, journaled and recorded.
//!
//! One server takes every program's requests, and a secret says which [`ProxyEndpoint`] each is for. The
//! calls are made by whoever attends the line, not by the server, so they go on if the program
//! hangs up, and a reply is released only once it is committed.

mod operator;
mod repeats;
mod server;

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use serde_json::Value;
use tokio::sync::mpsc;

use self::operator::{Job, Party, ProxyHandler};
use self::server::Registration;
pub(super) use self::server::Server;
use super::{Gateway, Session, TurnError};
use crate::provider::{Caller, InterceptedRequest};
use crate::types::{Boundary, Failure};

/// How long a program that has been refused for good has to write its files and exit.
const GRACE: Duration = Duration::from_millis(500);
/// How long the calls that a program has left behind are waited for. They are being paid for.
const MAX_DRAIN: Duration = Duration::from_secs(300);
/// One program's further requests wait their turn.
const MAX_IN_FLIGHT: usize = 1024;

/// One program's way to the gateway. Its secret opens nothing else, and dies with it.
pub struct ProxyEndpoint {
    gateway: Gateway,
    registration: Registration,
    jobs: mpsc::Receiver<Job>,
}

/// Answers what a program posts to `/mcp`.
#[async_trait]
pub trait ToolServer: Sync {
    /// `None` if `message` needs no answer. A failure ends the program and the rollout.
    async fn answer(&self, message: Value) -> Result<Option<Value>, Failure>;
}

/// Picks the session for a script's request, or tells the script why there is none.
pub type SessionFor<'a> = dyn Fn(&InterceptedRequest) -> Result<Arc<Session>, String> + Sync + 'a;

impl Session {
    /// A line for this session's agent. The server starts with the first.
    pub async fn line(&self) -> Result<ProxyEndpoint, Failure> {
        self.caller.journal.gateway.open_line(Caller::Agent, Some(self.model().name())).await
    }
}

impl Gateway {
    /// A line for a script that is only recorded. `model` is what `/v1/models` lists.
    pub async fn line(&self, model: Option<&str>) -> Result<ProxyEndpoint, Failure> {
        self.open_line(Caller::Script, model).await
    }

    async fn open_line(
        &self,
        caller: Caller,
        model: Option<&str>,
    ) -> Result<ProxyEndpoint, Failure> {
        let server = self.0.server.get_or_try_init(Server::start).await.map_err(|error| {
            Failure::new(Boundary::Harness, format!("cannot listen on 127.0.0.1: {error}"))
        })?;
        let (registration, jobs) = server.register(caller, model);
        Ok(ProxyEndpoint { gateway: self.clone(), registration, jobs })
    }
}

impl ProxyEndpoint {
    /// On the host's loopback.
    pub fn port(&self) -> u16 {
        self.registration.port
    }

    /// As a program on the host reaches it. Anthropic's base URL is this, and OpenAI's adds `/v1`.
    pub fn origin(&self) -> String {
        format!("http://127.0.0.1:{}", self.port())
    }

    /// What the program sends as its API key.
    pub fn secret(&self) -> &str {
        &self.registration.secret
    }

    /// The variables that aim the usual clients at this line, which the program sees at `origin`.
    pub fn variables(&self, origin: &str) -> [(&'static str, String); 5] {
        [
            ("OPENAI_BASE_URL", format!("{origin}/v1")),
            ("OPENAI_API_BASE", format!("{origin}/v1")),
            ("OPENAI_API_KEY", self.secret().to_owned()),
            ("ANTHROPIC_BASE_URL", origin.to_owned()),
            ("ANTHROPIC_API_KEY", self.secret().to_owned()),
        ]
    }

    /// Makes the calls of `program` as turns of `session`, until it ends. It is dropped early if the
    /// rollout stops or the run halts. A failed call that no later one made good is the error,
    /// however the program ended.
    pub async fn serve<T>(
        self,
        session: &Session,
        tools: Option<&dyn ToolServer>,
        program: impl Future<Output = T>,
    ) -> Result<T, TurnError> {
        let operator = ProxyHandler::new(Party::Agent(session), tools);
        let outcome = self.attend(&operator, program).await;
        match (operator.into_refusal(), outcome) {
            (None, Some(outcome)) => Ok(outcome),
            (Some(refusal), _) => Err(refusal),
            (None, None) => Err(session.caller.journal.suspend(None).into()),
        }
    }

    /// Records the calls of `script`, which deals with their failures itself. `None` if the run
    /// halted, and it was dropped.
    pub async fn observe<T>(
        self,
        session_for: &SessionFor<'_>,
        script: impl Future<Output = T>,
    ) -> Option<T> {
        self.attend(&ProxyHandler::new(Party::Script(session_for), None), script).await
    }

    async fn attend<T>(
        mut self,
        operator: &ProxyHandler<'_>,
        program: impl Future<Output = T>,
    ) -> Option<T> {
        let mut in_flight = FuturesUnordered::new();
        let outcome = {
            let mut program = pin!(program);
            let mut dismissed = pin!(async {
                tokio::select! { () = operator.refused() => {}, () = self.gateway.halted() => {} }
                tokio::time::sleep(GRACE).await;
            });
            loop {
                tokio::select! {
                    biased;
                    outcome = &mut program => break Some(outcome),
                    () = &mut dismissed => break None,
                    Some(()) = in_flight.next() => {}
                    Some(job) = self.jobs.recv(), if in_flight.len() < MAX_IN_FLIGHT => {
                        in_flight.push(operator.handle(job));
                    }
                }
            }
        };
        drop(self);
        let _waiting = operator.hang_up();
        if tokio::time::timeout(MAX_DRAIN, in_flight.count()).await.is_err() {
            tracing::warn!("a call was still unanswered {MAX_DRAIN:?} after its program had ended");
        }
        outcome
    }
}

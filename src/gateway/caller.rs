//! The model calls of one trace. Each is taken from the journal if it is there, and otherwise sent
//! and committed.

use std::fmt::Display;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures_util::FutureExt;
use futures_util::future::{BoxFuture, OptionFuture};
use jiff::Timestamp;
use parking_lot::Mutex;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;
use tracing::Instrument;

use super::budget::Reservation;
use super::clock::Clock;
use super::journal::{Abort, InFlight, Journal, JournaledReply, question};
use super::run::Halt;
use crate::provider::{ErrorKind, Model, Permit, ProviderError, Reply, Request};
use crate::store::{AgentRunId, CallEntry, JournaledTool, RecentTokens, StoreError, StoredCallIds};
use crate::types::{
    Boundary, Call, Digest, Failure, FinishReason, Message, MessageId, MessageRole, Purpose,
    Tokens, Trace, TraceId, Usage,
};

#[derive(Debug)]
pub struct ModelCaller {
    pub(super) journal: Arc<Journal>,
    pub(super) agent_run: AgentRunId,
    trace: TraceId,
    calls: Mutex<Vec<Call>>,
    recent_tokens: Mutex<RecentTokens>,
}

pub(super) struct CallRequest<'a> {
    pub purpose: Purpose,
    pub model: &'a Model,
    /// A digest of what is asked.
    pub content: Digest,
    /// Makes the request's body. It is not called if the journal has the reply.
    pub encode: &'a (dyn Fn() -> Request + Sync),
    /// The request's new messages, and the stored message that they follow.
    pub parent: Option<MessageId>,
    pub sent: Vec<Arc<Message>>,
    /// Is charged with the call's latency, and paused while the call waits to be sent.
    pub clock: &'a Clock,
    /// Once this is cancelled, nothing more is sent. A request in flight goes on.
    pub cancelled: Option<&'a CancellationToken>,
}

/// A reply that is committed.
pub(super) struct StoredReply {
    pub reply: Arc<Message>,
    pub call: Call,
    pub stored_ids: StoredCallIds,
    /// `Some` if the reply came from the journal: the recorded results of its tool calls.
    pub reused: Option<Vec<JournaledTool>>,
    /// The body that an outside program is answered with.
    pub response: Option<Bytes>,
}

pub(super) enum CallError {
    ContextOverflow(Failure),
    Failed(Failure),
}

impl ModelCaller {
    pub fn new(journal: Arc<Journal>, agent_run: AgentRunId) -> Self {
        let trace = journal.trace_id(&agent_run);
        Self { journal, agent_run, trace, calls: Mutex::default(), recent_tokens: Mutex::default() }
    }

    /// The caller of a stored trace, for the judges of a replay.
    pub fn for_stored(journal: Arc<Journal>, trace: &Trace) -> Self {
        let agent_run = AgentRunId { agent: trace.agent.clone(), ordinal: 0, retry: 0 };
        let trace = trace.id.clone();
        Self { journal, agent_run, trace, calls: Mutex::default(), recent_tokens: Mutex::default() }
    }

    /// Puts one question to a judge, outside any conversation. If `read` cannot parse a reply from
    /// the journal, that reply failed in an earlier attempt, and the question is sent again.
    pub async fn ask<T, E: Display>(
        &self,
        model: &Model,
        prompt: String,
        clock: &Clock,
        read: impl Fn(&str, Option<&FinishReason>) -> Result<T, E>,
    ) -> Result<T, Failure> {
        self.ask_judge(model, prompt, clock, read).await.map_err(CallError::into_failure)
    }

    /// As [`ask`](Self::ask), and `None` if the prompt is more than the model's context holds.
    pub async fn ask_if_it_fits<T, E: Display>(
        &self,
        model: &Model,
        prompt: String,
        clock: &Clock,
        read: impl Fn(&str, Option<&FinishReason>) -> Result<T, E>,
    ) -> Result<Option<T>, Failure> {
        match self.ask_judge(model, prompt, clock, read).await {
            Ok(verdict) => Ok(Some(verdict)),
            Err(CallError::ContextOverflow(_)) => Ok(None),
            Err(CallError::Failed(failure)) => Err(failure),
        }
    }

    async fn ask_judge<T, E: Display>(
        &self,
        model: &Model,
        prompt: String,
        clock: &Clock,
        read: impl Fn(&str, Option<&FinishReason>) -> Result<T, E>,
    ) -> Result<T, CallError> {
        let content = question(&self.trace, &prompt);
        let messages = [Arc::new(Message::new(MessageRole::User, prompt))];
        loop {
            let request = CallRequest {
                purpose: Purpose::Judge,
                model,
                content,
                encode: &|| model.request(&messages, &[]),
                parent: None,
                sent: messages.to_vec(),
                clock,
                cancelled: None,
            };
            let StoredReply { reply, call, reused, .. } = self.call(request).await?;
            let was_cut = call.finish_reason == Some(FinishReason::Length);
            let verdict = read(&reply.text(), call.finish_reason.as_ref());
            self.add_to_trace(call);
            match verdict {
                Ok(verdict) => return Ok(verdict),
                Err(_) if reused.is_some() => {}
                Err(problem) => {
                    let start: String = reply.text().chars().take(200).collect();
                    let cut = if was_cut { " was cut off at its `max_tokens`, and" } else { "" };
                    let message =
                        format!("the judge's reply{cut} cannot be read: {problem}: {start:?}");
                    return Err(CallError::Failed(Failure::new(Boundary::Task, message)));
                }
            }
        }
    }

    /// For work that calls no model, and that an abort must wait for.
    pub fn delay_abort(&self) -> InFlight<'_> {
        self.journal.in_flight()
    }

    /// Whether every attempt of the run is being aborted, as after a signal.
    pub fn is_run_stopping(&self) -> bool {
        self.journal.gateway.has_aborted_attempts()
    }

    /// For a workspace that is about to be graded. If a resume has drawn a value there anew, and the
    /// model answered with the old one, this aborts the attempt and the episode starts again.
    pub async fn check_workspace(&self, trace: &Trace) {
        if self.journal.has_lost_a_value_of(trace) {
            self.journal.abort(Abort::RebuildFailed).await
        }
    }

    pub fn calls(&self) -> Vec<Call> {
        self.calls.lock().clone()
    }

    /// A trace with this caller's id, role and calls.
    pub(super) fn trace(&self) -> Trace {
        Trace { calls: self.calls(), ..Trace::new(self.trace.clone(), &self.agent_run.agent) }
    }

    /// Whoever gets a reply from [`call`](Self::call) adds it. Failed calls are added here.
    pub(super) fn add_to_trace(&self, call: Call) {
        self.calls.lock().push(call);
    }

    /// The stored reply to `request`, or else the provider's, after as many retries as the model
    /// allows. If the run halts, this [aborts](Journal::abort) the attempt and never returns.
    pub(super) fn call<'a>(
        &'a self,
        request: CallRequest<'a>,
    ) -> BoxFuture<'a, Result<StoredReply, CallError>> {
        async move {
            let key = self.key(&request);
            if let Some(stored) = self.reuse(key, &request) {
                return Ok(stored);
            }
            if self.journal.is_offline {
                // Like an overflow, and unlike a failure, this ends an agent that has had its turns.
                let failure = Failure::new(Boundary::Harness, "no reply to this call is stored");
                return Err(CallError::ContextOverflow(failure));
            }
            let body = (request.encode)();
            let mut backoff = Duration::ZERO;
            loop {
                let (reservation, permit) = self.wait_for_permit(&request, &body, backoff).await?;
                let sent = self.send(&request, key, &body, permit).await;
                if let (Some(reservation), Ok(Ok(stored))) = (reservation, &sent) {
                    reservation.end_with_reply(&stored.call);
                }
                let error = match sent {
                    Ok(Ok(_)) if self.journal.gateway.has_aborted_attempts() => {
                        return self.journal.abort(Abort::Halted).await;
                    }
                    Ok(Ok(stored)) => return Ok(stored),
                    Ok(Err(error)) => error,
                    Err(error) => return self.journal.halt_run(Halt::Store(error)).await,
                };
                let Some(wait) = request.model.retry_after(&body, &error) else {
                    // Boxed, or every call would hold room for it.
                    return Err(self.give_up(&request, error).boxed().await);
                };
                backoff = wait;
            }
        }
        .boxed()
    }

    fn reuse(&self, key: Digest, request: &CallRequest<'_>) -> Option<StoredReply> {
        let JournaledReply { call, stored_ids, tools, response, .. } =
            self.journal.reuse(key, request.model, request.content)?;
        let reply = call.reply.clone()?;
        if let Some(latency) = call.latency {
            request.clock.charge(call.started_at, latency);
        }
        tracing::trace!(model = call.model, "reusing a stored reply");
        Some(StoredReply { reply, call, stored_ids, reused: Some(tools), response })
    }

    /// Waits out the backoff, for room in the budget, and for the rate limits.
    async fn wait_for_permit(
        &self,
        request: &CallRequest<'_>,
        body: &Request,
        backoff: Duration,
    ) -> Result<(Option<Reservation<'_>>, Permit), CallError> {
        let _paused = request.clock.paused();
        let (journal, gateway) = (&self.journal, &self.journal.gateway);
        let permit = async {
            if !backoff.is_zero() {
                tokio::time::sleep(backoff).await;
            }
            let began = journal.attempt.started_at;
            let reserving = gateway.budget().reserve(request.purpose, request.model, body, began);
            let (mut reservation, permit) = (reserving.await, request.model.admit(body).await);
            if let Some(reservation) = &mut reservation {
                reservation.mark_sent();
            }
            (reservation, permit)
        };
        let cancelled = OptionFuture::from(request.cancelled.map(CancellationToken::cancelled));
        tokio::select! {
            biased;
            Some(()) = cancelled => {
                let failure = Failure::new(Boundary::Harness, "the program has ended");
                return Err(CallError::Failed(failure));
            }
            permit = permit => {
                if !journal.is_aborted() && gateway.admits_calls() {
                    return Ok(permit);
                }
            }
            () = gateway.halted() => {}
        }
        journal.abort(Abort::Halted).await
    }

    /// Sends the request once, and commits the call whether or not it succeeded.
    async fn send(
        &self,
        request: &CallRequest<'_>,
        key: Digest,
        body: &Request,
        permit: Permit,
    ) -> Result<Result<StoredReply, ProviderError>, StoreError> {
        let _in_flight = self.journal.in_flight();
        let open = OpenCall::begin(self, request);
        let (model, purpose) = (request.model.name(), request.purpose.as_str());
        let span = tracing::trace_span!("call", model, role = self.agent_run.agent, purpose);
        let outcome = request.model.send(body, permit).instrument(span).await;
        // Boxed, or every call would hold room for its reply while it waits for one.
        self.finish(request, key, open.end(), outcome).boxed().await
    }

    async fn finish(
        &self,
        request: &CallRequest<'_>,
        key: Digest,
        mut call: Call,
        outcome: Result<Reply, ProviderError>,
    ) -> Result<Result<StoredReply, ProviderError>, StoreError> {
        match outcome {
            Ok(answer) => {
                let (reply, response) = (Arc::new(answer.message), answer.response);
                call.usage = answer.usage;
                call.finish_reason = answer.finish_reason;
                call.reply = Some(reply.clone());
                let stored_ids =
                    self.commit(request, key, &mut call, response.clone(), answer.tokens).await?;
                Ok(Ok(StoredReply { reply, call, stored_ids, reused: None, response }))
            }
            Err(error) => {
                if error.kind == ErrorKind::Transient {
                    request.clock.refund(call.latency.unwrap_or_default());
                }
                call.usage = error.usage;
                call.error = Some(error.failure());
                self.commit(request, key, &mut call, None, None).await?;
                self.add_to_trace(call);
                Ok(Err(error))
            }
        }
    }

    async fn commit(
        &self,
        request: &CallRequest<'_>,
        key: Digest,
        call: &mut Call,
        response: Option<Bytes>,
        tokens: Option<Tokens>,
    ) -> Result<StoredCallIds, StoreError> {
        let journal = &self.journal;
        journal.charge(call);
        let entry = CallEntry {
            attempt: journal.attempt.clone(),
            agent_run: self.agent_run.clone(),
            trace: self.trace.clone(),
            scoring: self.scoring(request),
            request: Some(key),
            parent: request.parent,
            sent: request.sent.clone(),
            call: call.clone(),
            response,
            tokens: tokens.as_ref().map(|tokens| self.recent_tokens.lock().pack(tokens)),
        };
        // Another process can hold the database for longer than the stage may take.
        let _paused = request.clock.paused();
        let stored_ids = journal.gateway.writer().record_call(entry).await?;
        call.id = Some(stored_ids.call);
        if let Some(tokens) = &tokens {
            self.recent_tokens.lock().add(call.seq, tokens);
        }
        Ok(stored_ids)
    }

    async fn give_up(&self, request: &CallRequest<'_>, error: ProviderError) -> CallError {
        let _paused = request.clock.paused();
        let error = request.model.settle(error).await;
        match error.kind {
            ErrorKind::ContextOverflow => CallError::ContextOverflow(error.failure()),
            ErrorKind::Transient | ErrorKind::Rejected => CallError::Failed(error.failure()),
            ErrorKind::Fatal => self.journal.halt_run(Halt::Provider(error.to_string())).await,
        }
    }

    fn scoring(&self, request: &CallRequest<'_>) -> Option<u32> {
        (request.purpose == Purpose::Judge).then_some(self.journal.scoring)
    }

    /// What a resume finds the call by, so it must never change. It names the agent run, so that
    /// two runs of one role never share a reply.
    fn key(&self, request: &CallRequest<'_>) -> Digest {
        let AgentRunId { agent, ordinal, retry } = &self.agent_run;
        let numbers = [*ordinal, *retry, self.scoring(request).unwrap_or(0)].map(u32::to_le_bytes);
        Digest::of_fields([
            agent.as_bytes(),
            request.purpose.as_str().as_bytes(),
            request.model.name().as_bytes(),
            numbers.as_flattened(),
            &request.content.0[..],
        ])
    }
}

impl CallError {
    pub fn into_failure(self) -> Failure {
        match self {
            Self::ContextOverflow(failure) | Self::Failed(failure) => failure,
        }
    }
}

/// A request that has been sent. If a timeout drops it, it joins the trace as a failed call, since
/// the provider may charge for it all the same.
struct OpenCall<'a> {
    caller: &'a ModelCaller,
    request: &'a CallRequest<'a>,
    started_at: Timestamp,
    start: Instant,
    has_ended: bool,
}

impl<'a> OpenCall<'a> {
    fn begin(caller: &'a ModelCaller, request: &'a CallRequest<'a>) -> Self {
        let (started_at, start) = (Timestamp::now(), Instant::now());
        Self { caller, request, started_at, start, has_ended: false }
    }

    fn end(mut self) -> Call {
        self.has_ended = true;
        self.call()
    }

    fn call(&self) -> Call {
        Call {
            id: None,
            seq: self.caller.journal.next_seq(&self.caller.trace),
            purpose: self.request.purpose,
            model: self.request.model.name().to_owned(),
            started_at: self.started_at,
            latency: Some(self.start.elapsed()),
            usage: Usage::default(),
            finish_reason: None,
            reply: None,
            node: None,
            error: None,
        }
    }
}

impl Drop for OpenCall<'_> {
    fn drop(&mut self) {
        if !self.has_ended {
            let error =
                Failure::new(Boundary::Timeout, "the call was given up before its reply came");
            self.caller.add_to_trace(Call { error: Some(error), ..self.call() });
        }
    }
}

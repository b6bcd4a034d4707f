//! The calls of one trace: each is taken from the journal if it is there, else bought and committed.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures_util::future::OptionFuture;
use jiff::Timestamp;
use parking_lot::Mutex;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::clock::Clock;
use super::journal::Recorded;
use super::{Fate, Halt, Journal};
use crate::provider::{ErrorKind, Model, Permit, ProviderError, Request};
use crate::store::{AgentRunId, CallEntry, JournaledTool, RecentTokens, StoredCallIds};
use crate::types::{
    Boundary, Call, Digest, Failure, FinishReason, Message, MessageId, MessageRole, Purpose,
    Tokens, Trace, TraceId, Usage,
};

#[derive(Debug)]
pub struct ModelCaller {
    pub(super) journal: Arc<Journal>,
    pub(super) seat: AgentRunId,
    trace: TraceId,
    calls: Mutex<Vec<Call>>,
    tips: Mutex<RecentTokens>,
}

pub(super) struct CallRequest<'a> {
    pub purpose: Purpose,
    pub model: &'a Model,
    /// A digest of what is asked.
    pub content: Digest,
    /// The request's new messages, and the stored message that they follow.
    pub parent: Option<MessageId>,
    pub sent: Vec<Arc<Message>>,
    /// The budget to charge, and to keep waits off.
    pub clock: Option<&'a Clock>,
    /// Once this is cancelled, no further exchange starts. One in flight goes on.
    pub withdrawn: Option<&'a CancellationToken>,
}

/// A reply that is in the store.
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
    pub fn new(journal: Arc<Journal>, seat: AgentRunId) -> Self {
        Self {
            trace: journal.trace_id(&seat),
            journal,
            seat,
            calls: Mutex::default(),
            tips: Mutex::default(),
        }
    }

    /// The caller of a stored trace, for the judges of a replay.
    pub fn continuing(journal: Arc<Journal>, trace: &Trace) -> Self {
        let seat = AgentRunId { agent: trace.agent.clone(), ordinal: 0, retry: 0 };
        Self {
            journal,
            seat,
            trace: trace.id.clone(),
            calls: Mutex::default(),
            tips: Mutex::default(),
        }
    }

    /// Puts one question to a judge, outside any conversation. A recorded reply that `read` cannot
    /// make sense of has failed before, so the question is put again.
    pub async fn ask<T>(
        &self,
        model: &Model,
        prompt: String,
        clock: &Clock,
        read: impl Fn(&str) -> Result<T, String>,
    ) -> Result<T, Failure> {
        let content = Digest::of_fields([self.trace.as_str().as_bytes(), prompt.as_bytes()]);
        let messages = [Arc::new(Message::new(MessageRole::User, prompt))];
        loop {
            let (purpose, sent, clock) = (Purpose::Judge, messages.to_vec(), Some(clock));
            let order =
                CallRequest { purpose, model, content, parent: None, sent, clock, withdrawn: None };
            let bought = self.obtain(order, || model.request(&messages, &[])).await;
            let StoredReply { reply, call, reused, .. } = bought.map_err(|error| match error {
                CallError::ContextOverflow(failure) | CallError::Failed(failure) => failure,
            })?;
            let was_cut = call.finish_reason == Some(FinishReason::Length);
            self.keep(call);
            match read(&reply.text()) {
                Ok(verdict) => return Ok(verdict),
                Err(_) if reused.is_some() => {}
                Err(problem) => {
                    let start: String = reply.text().chars().take(200).collect();
                    let cut = if was_cut { " was cut off at its `max_tokens`, and" } else { "" };
                    let message =
                        format!("the judge's reply{cut} cannot be read: {problem}: {start:?}");
                    return Err(Failure::new(Boundary::Task, message));
                }
            }
        }
    }

    /// A trace with this caller's id, role and calls.
    pub(super) fn trace(&self) -> Trace {
        Trace { calls: self.calls(), ..Trace::new(self.trace.clone(), &self.seat.agent) }
    }

    pub fn calls(&self) -> Vec<Call> {
        self.calls.lock().clone()
    }

    /// Lists a call that succeeded; the caller lists failed ones itself.
    pub(super) fn keep(&self, call: Call) {
        self.calls.lock().push(call);
    }

    /// `encode` runs only if the call has to be bought.
    pub(super) async fn obtain(
        &self,
        order: CallRequest<'_>,
        encode: impl FnOnce() -> Request,
    ) -> Result<StoredReply, CallError> {
        let key = self.key(&order);
        if let Some(recorded) = self.journal.reuse(key)
            && let Some(reply) = recorded.call.reply.clone()
        {
            order
                .clock
                .zip(recorded.call.latency)
                .into_iter()
                .for_each(|(clock, t)| clock.charge(t));
            let Recorded { call, stored_ids, tools, response, .. } = recorded;
            return Ok(StoredReply { reply, call, stored_ids, reused: Some(tools), response });
        }
        self.buy(&order, key, &encode()).await
    }

    async fn buy(
        &self,
        order: &CallRequest<'_>,
        key: Digest,
        request: &Request,
    ) -> Result<StoredReply, CallError> {
        let (mut retries, mut backoff) = (0, Duration::ZERO);
        loop {
            let permit = self.admit(order, request, backoff).await?;
            let (mut call, tokens, outcome) = self.exchange(order, request, permit).await;
            let response = outcome.as_ref().ok().and_then(|(_, response)| response.clone());
            let stored_ids = self.commit(order, key, &mut call, response, tokens).await?;
            let error = match outcome {
                Ok((reply, response)) => {
                    return Ok(StoredReply { reply, call, stored_ids, reused: None, response });
                }
                Err(error) => error,
            };
            self.keep(call);
            match order.model.retry_after(&error, retries) {
                Some(wait) => (retries, backoff) = (retries + 1, wait),
                None => return Err(self.give_up(&error)),
            }
        }
    }

    /// Waits out the backoff and the rate limits, unless the run halts first.
    async fn admit(
        &self,
        order: &CallRequest<'_>,
        request: &Request,
        backoff: Duration,
    ) -> Result<Permit, CallError> {
        let _waiting = order.clock.map(Clock::paused);
        let gateway = &self.journal.gateway;
        let admission = async {
            if !backoff.is_zero() {
                tokio::time::sleep(backoff).await;
            }
            order.model.admit(request).await
        };
        let withdrawn = OptionFuture::from(order.withdrawn.map(CancellationToken::cancelled));
        let permit = tokio::select! {
            biased;
            Some(()) = withdrawn => {
                return Err(CallError::Failed(Failure::new(Boundary::Harness, "the program has ended")));
            }
            permit = admission => Some(permit),
            () = gateway.halted() => None,
        };
        let is_wanted = || self.journal.fate() == Fate::Lands && gateway.is_open();
        permit.filter(|_| is_wanted()).ok_or_else(|| CallError::Failed(self.journal.suspend(None)))
    }

    async fn exchange(
        &self,
        order: &CallRequest<'_>,
        request: &Request,
        permit: Permit,
    ) -> (Call, Option<Tokens>, Result<(Arc<Message>, Option<Bytes>), ProviderError>) {
        let flight = Flight::begin(self, order);
        let mut sent = order.model.send(request, permit).await;
        let tokens = sent.as_mut().ok().and_then(|reply| reply.tokens.take());
        let (usage, finish_reason, outcome) = match sent {
            Ok(reply) => {
                (reply.usage, reply.finish_reason, Ok((Arc::new(reply.message), reply.response)))
            }
            Err(error) => (error.usage, None, Err(error)),
        };
        let call = Call {
            usage,
            finish_reason,
            reply: outcome.as_ref().ok().map(|(reply, _)| reply.clone()),
            error: outcome.as_ref().err().map(ProviderError::failure),
            ..flight.end()
        };
        (call, tokens, outcome)
    }

    async fn commit(
        &self,
        order: &CallRequest<'_>,
        key: Digest,
        call: &mut Call,
        response: Option<Bytes>,
        tokens: Option<Tokens>,
    ) -> Result<StoredCallIds, CallError> {
        let journal = &self.journal;
        journal.charge(call);
        let entry = CallEntry {
            attempt: journal.attempt.clone(),
            agent_run: self.seat.clone(),
            trace: self.trace.clone(),
            scoring: self.scoring(order),
            request: Some(key),
            parent: order.parent,
            sent: order.sent.clone(),
            call: call.clone(),
            response,
            tokens: tokens.as_ref().map(|tokens| self.tips.lock().pack(tokens)),
        };
        let stored_ids = journal.gateway.writer().record_call(entry).await;
        let stored_ids = stored_ids
            .map_err(|error| CallError::Failed(journal.suspend(Some(Halt::Store(error)))))?;
        call.id = Some(stored_ids.call);
        if let Some(tokens) = &tokens {
            self.tips.lock().add(call.seq, tokens);
        }
        Ok(stored_ids)
    }

    fn give_up(&self, error: &ProviderError) -> CallError {
        match error.kind {
            ErrorKind::ContextOverflow => CallError::ContextOverflow(error.failure()),
            ErrorKind::Transient | ErrorKind::Rejected => CallError::Failed(error.failure()),
            ErrorKind::Fatal => {
                CallError::Failed(self.journal.suspend(Some(Halt::Provider(error.to_string()))))
            }
        }
    }

    fn scoring(&self, order: &CallRequest<'_>) -> Option<u32> {
        (order.purpose == Purpose::Judge).then_some(self.journal.scoring)
    }

    /// The seat is part of the key, so that sibling rollouts never share a reply.
    fn key(&self, order: &CallRequest<'_>) -> Digest {
        let numbers = [self.seat.ordinal, self.seat.retry, self.scoring(order).unwrap_or(0)];
        let names = [&*self.seat.agent, order.purpose.as_str(), order.model.name()];
        let numbers = numbers.map(u32::to_le_bytes);
        let fields = names.into_iter().map(str::as_bytes);
        Digest::of_fields(fields.chain([numbers.as_flattened(), &order.content.0[..]]))
    }
}

/// An exchange that has begun. If a timeout drops it, the caller lists it as a failed call, which
/// is stored when its trace lands: the provider may charge for it all the same.
struct Flight<'a> {
    caller: &'a ModelCaller,
    order: &'a CallRequest<'a>,
    started_at: Timestamp,
    start: Instant,
    has_ended: bool,
}

impl<'a> Flight<'a> {
    fn begin(caller: &'a ModelCaller, order: &'a CallRequest<'a>) -> Self {
        Self {
            caller,
            order,
            started_at: Timestamp::now(),
            start: Instant::now(),
            has_ended: false,
        }
    }

    fn end(mut self) -> Call {
        self.has_ended = true;
        self.call()
    }

    fn call(&self) -> Call {
        Call {
            id: None,
            seq: self.caller.journal.next_seq(&self.caller.trace),
            purpose: self.order.purpose,
            model: self.order.model.name().to_owned(),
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

impl Drop for Flight<'_> {
    fn drop(&mut self) {
        if !self.has_ended {
            let error =
                Failure::new(Boundary::Timeout, "the call was given up before its reply came");
            self.caller.keep(Call { error: Some(error), ..self.call() });
        }
    }
}

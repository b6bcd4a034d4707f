//! Writes calls and tool results while their episode is still running.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use bytes::Bytes;
use futures_util::TryFutureExt;

use super::Writer;
use super::batch::{Batch, Table};
use crate::secrets;
use crate::store::rows::{to_iso, to_json};
use crate::store::value::row;
use crate::store::{AgentRunId, Attempt, PackedTokens, StoreError};
use crate::types::{Call, CallId, Digest, Message, MessageId, Object, RunId, TraceId};

/// A stream repeats itself so much that the fastest level does nearly as well as any.
const ZSTD_LEVEL: i32 = 1;

const ATTEMPT: Table<6> =
    Table::new("INSERT OR IGNORE INTO attempt (task, rollout, number, origin, uid, started_at)");
const CALL: Table<31> = Table::new(
    "INSERT INTO call (id, task, rollout, attempt, agent, ordinal, retry, trace, seq, purpose,
        scoring, model, finish_reason, input_tokens, cached_tokens, output_tokens,
        reasoning_tokens, cost, started_ms, latency_ms, request, parent, sent, reply, error_type,
        status_code, error, response, tokens, cache_write_tokens, hour_cache_write_tokens)",
);
const TOOL_RESULT: Table<6> = Table::new(
    "INSERT OR IGNORE INTO tool_result (call, position, message, exit_code, duration_ms, state)",
);

#[derive(Debug)]
pub struct CallEntry {
    pub attempt: Arc<Attempt>,
    pub agent_run: AgentRunId,
    pub trace: TraceId,
    /// The number of the scoring that a judge's call serves.
    pub scoring: Option<u32>,
    /// The hash by which a resumed episode finds this call.
    pub request: Option<Digest>,
    /// The last message of the request that is stored already.
    pub parent: Option<MessageId>,
    /// The messages of the request that follow `parent`.
    pub sent: Vec<Arc<Message>>,
    pub call: Call,
    /// The body that an outside program is answered with.
    pub response: Option<Bytes>,
    pub tokens: Option<PackedTokens>,
}

/// Where a call and its messages were stored.
#[derive(Debug, Clone)]
pub struct StoredCallIds {
    pub call: CallId,
    pub sent: Vec<MessageId>,
    pub reply: Option<MessageId>,
}

#[derive(Debug, Clone)]
pub struct ToolEntry {
    /// The call whose reply asked for the tool.
    pub call: CallId,
    /// Which of that reply's tool calls this answers.
    pub position: u32,
    pub message: Arc<Message>,
    pub exit_code: Option<i32>,
    pub duration: Duration,
    /// The agent run's state afterwards, unless an earlier result has the same.
    pub state: Option<Object>,
}

impl Writer {
    /// Resolves once the call is committed. Act on a reply only after this returns.
    pub fn record_call(
        &self,
        entry: CallEntry,
    ) -> impl Future<Output = Result<StoredCallIds, StoreError>> {
        let attempt = entry.attempt.clone();
        let stage = move |batch: &mut Batch<'_>| {
            batch.attempt(&entry.attempt);
            batch.call(&entry, None)
        };
        self.write(stage).inspect_ok(move |_| attempt.is_stored.store(true, Ordering::Relaxed))
    }

    pub async fn record_tool(&self, run: RunId, entry: ToolEntry) -> Result<MessageId, StoreError> {
        let stage = move |batch: &mut Batch<'_>| {
            let ToolEntry { call, position, exit_code, duration, .. } = entry;
            let message = batch.output(run, &entry.message);
            let state = entry.state.as_ref().map(to_json);
            batch.insert(&TOOL_RESULT, row![call, position, message, exit_code, duration, state]);
            message
        };
        self.write(stage).await
    }
}

/// Masks it first, as no secret can be seen afterwards.
fn compress(response: &[u8]) -> Option<Vec<u8>> {
    let text = String::from_utf8_lossy(response);
    zstd::bulk::compress(secrets::mask(&text).as_bytes(), ZSTD_LEVEL).ok()
}

impl Batch<'_> {
    pub(super) fn attempt(&mut self, attempt: &Attempt) {
        if !attempt.is_stored.load(Ordering::Relaxed) {
            let Attempt { slot, number, origin, .. } = *attempt;
            let (id, started_at) = (attempt.id.as_str(), to_iso(attempt.started_at));
            self.insert(&ATTEMPT, row![slot.task, slot.rollout, number, origin, id, started_at]);
        }
    }

    /// `reply` is the reply's row, if it has one already.
    pub(super) fn call(&mut self, entry: &CallEntry, reply: Option<MessageId>) -> StoredCallIds {
        let CallEntry { attempt, agent_run, call, .. } = entry;
        let sent: Vec<_> = entry.sent.iter().map(|sent| self.input(attempt.run, sent)).collect();
        let reply = match (reply, &call.reply) {
            (None, Some(message)) => Some(self.output(attempt.run, message)),
            (stored, _) => stored,
        };
        let id = CallId(self.next_id("call"));
        let (usage, error) = (call.usage, call.error.as_ref());
        let row = row![
            id,
            attempt.slot.task,
            attempt.slot.rollout,
            attempt.number,
            agent_run.agent.as_str(),
            agent_run.ordinal,
            agent_run.retry,
            entry.trace.as_str(),
            call.seq,
            call.purpose.as_str(),
            entry.scoring,
            Some(call.model.as_str()).filter(|model| !model.is_empty()),
            call.finish_reason.as_ref().map(|reason| reason.as_str()),
            usage.input_tokens,
            usage.cached_tokens,
            usage.output_tokens,
            usage.reasoning_tokens,
            usage.cost,
            call.started_at.as_millisecond(),
            call.latency,
            entry.request,
            entry.parent,
            (!sent.is_empty()).then(|| to_json(&sent.iter().map(|id| id.0).collect::<Vec<_>>())),
            reply,
            error.map(|error| error.kind.as_str()),
            error.and_then(|error| error.status_code),
            error.map(|error| error.message.as_str()),
            entry.response.as_deref().and_then(compress),
            entry.tokens.as_ref().and_then(PackedTokens::to_blob),
            usage.cache_write_tokens,
            usage.hour_cache_write_tokens,
        ];
        self.insert(&CALL, row);
        StoredCallIds { call: id, sent, reply }
    }
}

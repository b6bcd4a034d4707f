//! What one attempt at an episode has bought already, and how the attempt stands.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;

use bytes::Bytes;
use parking_lot::Mutex;

use super::{Gateway, Halt, halted};
use crate::store::{AgentRunId, Attempt, Images, JournaledTool, Reader, StoreError, StoredCallIds};
use crate::types::{Call, Digest, Episode, Failure, Purpose, TraceId, Usage};

#[derive(Debug)]
pub struct Journal {
    pub(super) gateway: Gateway,
    pub(super) attempt: Arc<Attempt>,
    /// The number of the scoring that judges' calls serve.
    pub(super) scoring: u32,
    state: Mutex<State>,
}

#[derive(Debug, Default)]
struct State {
    /// The replies not yet reused, by request, in the order in which they were bought.
    replies: HashMap<Digest, VecDeque<Recorded>>,
    /// The latest try of each rollout.
    tries: HashMap<(String, u32), (u32, TraceId)>,
    calls_by_trace: HashMap<TraceId, u32>,
    /// Of the calls that this attempt bought, and those that it reused from earlier ones.
    usage: Usage,
    resumed: bool,
    diverged: u32,
    fate: Fate,
}

/// A reply from the journal.
#[derive(Debug)]
pub(super) struct Recorded {
    attempt: u32,
    pub call: Call,
    pub stored_ids: StoredCallIds,
    pub tools: Vec<JournaledTool>,
    pub response: Option<Bytes>,
}

/// What is to become of an attempt once its env returns.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Fate {
    #[default]
    Lands,
    /// The run halted under it. It stays unfinished, for `resume` to continue.
    Suspended,
    /// Playing it again did not rebuild the workspace that the model saw. It starts afresh.
    Forfeited,
}

impl Journal {
    /// The journal of an attempt that has bought nothing.
    pub fn fresh(gateway: Gateway, attempt: Arc<Attempt>, scoring: u32) -> Self {
        Self { gateway, attempt, scoring, state: Mutex::default() }
    }

    pub async fn load(
        gateway: Gateway,
        attempt: Arc<Attempt>,
        scoring: u32,
    ) -> Result<Self, StoreError> {
        let wanted = attempt.clone();
        let state =
            gateway.writer().store().read(move |reader| State::read(reader, &wanted)).await?;
        Ok(Self { gateway, attempt, scoring, state: Mutex::new(state) })
    }

    /// The try at which a rollout goes on. The earlier ones failed, and are not played again.
    pub fn seat(&self, agent: &str, ordinal: u32) -> AgentRunId {
        let agent = agent.to_owned();
        let latest =
            self.state.lock().tries.get(&(agent.clone(), ordinal)).map(|(retry, _)| *retry);
        AgentRunId { agent, ordinal, retry: latest.unwrap_or(0) }
    }

    /// A continued trace keeps its id, so that the calls it reuses still name it.
    pub(super) fn trace_id(&self, seat: &AgentRunId) -> TraceId {
        match self.state.lock().tries.get(&(seat.agent.clone(), seat.ordinal)) {
            Some((retry, trace)) if *retry == seat.retry => trace.clone(),
            _ => TraceId::mint(),
        }
    }

    pub(super) fn next_seq(&self, trace: &TraceId) -> u32 {
        let mut state = self.state.lock();
        let calls = state.calls_by_trace.entry(trace.clone()).or_default();
        *calls += 1;
        *calls - 1
    }

    /// The next reply to this request that has not been reused yet.
    pub(super) fn reuse(&self, request: Digest) -> Option<Recorded> {
        let mut state = self.state.lock();
        let recorded = state.replies.get_mut(&request)?.pop_front()?;
        state.resumed = true;
        if recorded.attempt != self.attempt.number {
            state.usage += recorded.call.usage;
        }
        Some(recorded)
    }

    pub(super) fn charge(&self, call: &Call) {
        self.state.lock().usage += call.usage;
        self.gateway.charge(&call.model, call.usage, call.error.is_none());
    }

    /// Leaves the attempt unfinished, and returns the failure with which its layers unwind.
    pub(super) fn suspend(&self, halt: Option<Halt>) -> Failure {
        halt.into_iter().for_each(|halt| self.gateway.halt(halt));
        self.seal(Fate::Suspended);
        halted()
    }

    /// The first fate is kept.
    pub(super) fn seal(&self, fate: Fate) {
        let mut state = self.state.lock();
        if state.fate == Fate::Lands {
            state.fate = fate;
        }
    }

    pub(super) fn note_divergence(&self) {
        self.state.lock().diverged += 1;
    }

    pub fn fate(&self) -> Fate {
        self.state.lock().fate
    }

    pub fn attempt(&self) -> &Arc<Attempt> {
        &self.attempt
    }

    /// The attempt's episode, as far as the journal knows it: without traces.
    pub fn episode(&self) -> Episode {
        let State { usage, resumed, diverged, .. } = *self.state.lock();
        let (id, started_at) = (self.attempt.id.clone(), self.attempt.started_at);
        let (duration, traces, error) = (None, Vec::new(), None);
        Episode { id, started_at, duration, traces, error, usage, resumed, diverged }
    }
}

impl State {
    fn read(reader: &Reader, attempt: &Attempt) -> Result<Self, StoreError> {
        let mut state = Self::default();
        for entry in reader.journal(attempt)? {
            let (mut call, stored_ids) = (entry.call, entry.stored_ids);
            if entry.attempt == attempt.number {
                state.usage += call.usage;
            }
            let calls = state.calls_by_trace.entry(entry.trace.clone()).or_default();
            *calls = (*calls).max(call.seq + 1);
            // A replay's judges know only the trace that they serve, and so does a call given up.
            if call.purpose == Purpose::Agent && entry.request.is_some() {
                let AgentRunId { agent, ordinal, retry } = entry.agent_run;
                state.tries.insert((agent, ordinal), (retry, entry.trace));
            }

            let Some((request, reply)) = entry.request.zip(stored_ids.reply) else { continue };
            let reply = call.reply.insert(reader.message(reply, Images::Inline)?);
            let has_tools = !reply.tool_calls.is_empty();
            let tools =
                if has_tools { reader.journaled_tools(stored_ids.call)? } else { Vec::new() };
            let response = reader.journaled_response(stored_ids.call)?;
            let recorded = Recorded { attempt: entry.attempt, call, stored_ids, tools, response };
            state.replies.entry(request).or_default().push_back(recorded);
        }
        Ok(state)
    }
}

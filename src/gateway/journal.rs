//! One attempt at an episode: the replies that are stored for it, and whether it was aborted.
//!
//! An abort is not a [`Failure`](crate::types::Failure), which a grader or an env could catch and
//! turn into a score. The call that meets it never returns, and [`Journal::unless_aborted`] drops
//! the whole attempt and returns the [`Abort`].

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;

use bytes::Bytes;
use parking_lot::Mutex;
use tokio::sync::Notify;

use super::divergence::LostWords;
use super::run::{Gateway, Halt};
use crate::provider::Model;
use crate::secrets;
use crate::store::{AgentRunId, Attempt, Images, JournaledTool, Reader, StoreError, StoredCallIds};
use crate::types::{Call, Digest, Episode, Purpose, Trace, TraceId, Usage};

#[derive(Debug)]
pub struct Journal {
    pub(super) gateway: Gateway,
    pub(super) attempt: Arc<Attempt>,
    /// The number of the scoring that judges' calls serve.
    pub(super) scoring: u32,
    /// If so, no call is sent: one that has no stored reply fails.
    pub(super) is_offline: bool,
    state: Mutex<State>,
    /// Notified when the attempt is aborted and nothing is in flight.
    drained: Notify,
}

#[derive(Debug, Default)]
struct State {
    /// The replies not yet reused, by request, in the order in which they were stored.
    replies: HashMap<Digest, VecDeque<JournaledReply>>,
    /// Those of judges in other scorings, by the scoring, the model and the [`question`].
    verdicts: HashMap<(u32, String, Digest), VecDeque<JournaledReply>>,
    /// The latest try of each agent run.
    tries: HashMap<(String, u32), (u32, TraceId)>,
    calls_by_trace: HashMap<TraceId, u32>,
    /// Of the calls that this attempt sent, and those that it reused from earlier ones.
    usage: Usage,
    resumed: bool,
    diverged: u32,
    lost_words: LostWords,
    abort: Option<Abort>,
    /// How many [`InFlight`]s there are.
    in_flight: u32,
}

/// A reply from the journal.
#[derive(Debug)]
pub(super) struct JournaledReply {
    attempt: u32,
    pub call: Call,
    pub stored_ids: StoredCallIds,
    pub tools: Vec<JournaledTool>,
    pub response: Option<Bytes>,
}

/// Why an attempt ends with no episode to commit.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum Abort {
    /// The run has [halted](Halt). The attempt stays unfinished, for `resume` to continue.
    #[error("the run has stopped")]
    Halted,
    /// Running its commands again did not rebuild the workspace that the model saw, so the slot
    /// needs a new attempt.
    #[error("the workspace could not be rebuilt")]
    RebuildFailed,
}

/// Holds an abort back until it is dropped, so that a call, a tool or a cleanup is not cut short.
pub struct InFlight<'a>(&'a Journal);

impl Journal {
    /// The journal of an attempt that has no stored calls.
    pub fn fresh(gateway: Gateway, attempt: Arc<Attempt>, scoring: u32) -> Self {
        let (state, drained) = (Mutex::default(), Notify::new());
        Self { gateway, attempt, scoring, is_offline: false, state, drained }
    }

    pub async fn load(
        gateway: Gateway,
        attempt: Arc<Attempt>,
        scoring: u32,
    ) -> Result<Self, StoreError> {
        let wanted = attempt.clone();
        let read = move |reader: &Reader| State::read(reader, &wanted, scoring);
        let state = Mutex::new(gateway.writer().store().read(read).await?);
        Ok(Self { state, ..Self::fresh(gateway, attempt, scoring) })
    }

    /// Another journal of this attempt, with all its replies, that sends no call.
    pub async fn offline(&self) -> Result<Self, StoreError> {
        let journal = Self::load(self.gateway.clone(), self.attempt.clone(), self.scoring).await?;
        Ok(Self { is_offline: true, ..journal })
    }

    /// The agent run that made a stored trace of this attempt.
    pub fn agent_run_of(&self, trace: &Trace) -> AgentRunId {
        let state = self.state.lock();
        let found = state.tries.iter().find(|(_, (_, id))| *id == trace.id);
        // One that made no call must not get the replies of another.
        let (ordinal, retry) =
            found.map_or((u32::MAX, 0), |((_, ordinal), (retry, _))| (*ordinal, *retry));
        AgentRunId { agent: trace.agent.clone(), ordinal, retry }
    }

    /// The try at which an agent run continues. Its earlier tries failed, and are not repeated.
    pub fn latest_try(&self, agent: &str, ordinal: u32) -> AgentRunId {
        let agent = agent.to_owned();
        let latest =
            self.state.lock().tries.get(&(agent.clone(), ordinal)).map(|(retry, _)| *retry);
        AgentRunId { agent, ordinal, retry: latest.unwrap_or(0) }
    }

    /// A continued trace keeps its id, so that the calls it reuses still name it.
    pub(super) fn trace_id(&self, run: &AgentRunId) -> TraceId {
        match self.state.lock().tries.get(&(run.agent.clone(), run.ordinal)) {
            Some((retry, trace)) if *retry == run.retry => trace.clone(),
            _ => TraceId::mint(),
        }
    }

    pub(super) fn next_seq(&self, trace: &TraceId) -> u32 {
        let mut state = self.state.lock();
        let calls = state.calls_by_trace.entry(trace.clone()).or_default();
        *calls += 1;
        *calls - 1
    }

    /// The next reply to this request that has not been reused yet. For a judge, that may be its
    /// reply to the same `content` in another scoring.
    pub(super) fn reuse(
        &self,
        request: Digest,
        model: &Model,
        content: Digest,
    ) -> Option<JournaledReply> {
        let mut state = self.state.lock();
        let own = state.replies.get_mut(&request).and_then(VecDeque::pop_front);
        let recorded = own.or_else(|| {
            let scorings = self.gateway.scorings_with_same_judge(model.config_key());
            scorings.iter().find_map(|&scoring| {
                state.verdicts.get_mut(&(scoring, model.name().to_owned(), content))?.pop_front()
            })
        })?;
        state.resumed = true;
        if recorded.attempt != self.attempt.number {
            state.usage += recorded.call.usage;
        }
        Some(recorded)
    }

    pub(super) fn charge(&self, call: &Call) {
        self.state.lock().usage += call.usage;
        self.gateway.charge(call);
    }

    pub(super) fn note_divergence(&self, seen: &str, now: &str) {
        let mut state = self.state.lock();
        state.diverged += 1;
        state.lost_words.add(seen, now);
    }

    /// Whether the model used a value that a command gave when it first ran, and no longer gives.
    pub(super) fn has_lost_a_value_of(&self, trace: &Trace) -> bool {
        let state = self.state.lock();
        trace.nodes.iter().any(|node| node.sampled && state.lost_words.are_in(&node.message))
    }

    /// Runs `work`, and drops it if the attempt is aborted.
    pub async fn unless_aborted<T>(&self, work: impl Future<Output = T>) -> Result<T, Abort> {
        if self.gateway.has_aborted_attempts() {
            return Err(Abort::Halted);
        }
        let outcome = tokio::select! {
            biased;
            outcome = work => outcome,
            abort = self.aborted() => return Err(abort),
        };
        // A timeout inside `work` may have dropped the call that met the abort.
        match self.abort_reason() {
            Some(abort) => Err(abort),
            None => Ok(outcome),
        }
    }

    /// Resolves once the attempt is aborted and has nothing in flight that is still waited for.
    pub(super) async fn aborted(&self) -> Abort {
        loop {
            let (drained, reason) = (self.drained.notified(), self.abort_reason());
            match reason {
                Some(abort) if self.state.lock().in_flight == 0 => return abort,
                Some(abort) => tokio::select! {
                    () = drained => {}
                    () = self.gateway.calls_dropped() => return abort,
                },
                None => tokio::select! {
                    () = drained => {}
                    () = self.gateway.attempts_aborted() => {}
                },
            }
        }
    }

    pub(super) fn is_aborted(&self) -> bool {
        self.abort_reason().is_some()
    }

    fn abort_reason(&self) -> Option<Abort> {
        if self.gateway.has_aborted_attempts() {
            Some(Abort::Halted)
        } else {
            self.state.lock().abort
        }
    }

    /// Never returns. A caller that holds an [`InFlight`] would deadlock. The first reason is kept.
    pub(super) async fn abort<Never>(&self, reason: Abort) -> Never {
        self.state.lock().abort.get_or_insert(reason);
        self.drained.notify_waiters();
        std::future::pending().await
    }

    /// Halts the whole run, and [aborts](Self::abort) this attempt.
    pub(super) async fn halt_run<Never>(&self, reason: Halt) -> Never {
        self.gateway.halt(reason);
        self.abort(Abort::Halted).await
    }

    pub(super) fn in_flight(&self) -> InFlight<'_> {
        self.state.lock().in_flight += 1;
        InFlight(self)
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

impl Drop for InFlight<'_> {
    fn drop(&mut self) {
        self.0.state.lock().in_flight -= 1;
        if self.0.is_aborted() {
            self.0.drained.notify_waiters();
        }
    }
}

impl JournaledReply {
    /// Later calls are found by a hash of these as they were sent. If this process lacks a secret,
    /// its mask stays, and the episode goes live from there.
    fn reveal_secrets(&mut self) {
        secrets::reveal(&mut self.call.reply).ok();
        for JournaledTool { entry, .. } in &mut self.tools {
            secrets::reveal(&mut entry.message).ok();
            secrets::reveal(&mut entry.state).ok();
        }
        if let Some(response) = &mut self.response {
            *response = secrets::reveal_text(&String::from_utf8_lossy(response)).into();
        }
    }
}

impl State {
    fn read(reader: &Reader, attempt: &Attempt, scoring: u32) -> Result<Self, StoreError> {
        let mut state = Self::default();
        for entry in reader.journal(attempt)? {
            let (mut call, stored_ids) = (entry.call, entry.stored_ids);
            if entry.attempt == attempt.number {
                state.usage += call.usage;
            }
            let calls = state.calls_by_trace.entry(entry.trace.clone()).or_default();
            *calls = (*calls).max(call.seq + 1);
            // Judges' calls and cancelled calls do not say which try they belong to.
            if call.purpose == Purpose::Agent && entry.request.is_some() {
                let AgentRunId { agent, ordinal, retry } = entry.agent_run;
                state.tries.insert((agent, ordinal), (retry, entry.trace.clone()));
            }

            let (Some(request), Some(reply)) = (entry.request, stored_ids.reply) else { continue };
            let reply = call.reply.insert(reader.message(reply, Images::Inline)?);
            let has_tools = !reply.tool_calls.is_empty();
            let tools =
                if has_tools { reader.journaled_tools(stored_ids.call)? } else { Vec::new() };
            let response = reader.journaled_response(stored_ids.call)?;
            let mut recorded =
                JournaledReply { attempt: entry.attempt, call, stored_ids, tools, response };
            recorded.reveal_secrets();
            let queue = match (entry.scoring, &recorded.stored_ids.sent[..]) {
                // The request's key will not do, as it holds the number of its scoring.
                (Some(other), &[prompt]) if other != scoring => {
                    let prompt = reader.message(prompt, Images::Inline)?;
                    let asked = question(&entry.trace, &secrets::reveal_text(&prompt.text()));
                    state.verdicts.entry((other, recorded.call.model.clone(), asked)).or_default()
                }
                _ => state.replies.entry(request).or_default(),
            };
            queue.push_back(recorded);
        }
        Ok(state)
    }
}

/// A digest of what a judge is asked about a trace. It is part of a call's key, so it must never
/// change.
pub(super) fn question(trace: &TraceId, prompt: &str) -> Digest {
    Digest::of_fields([trace.as_str().as_bytes(), prompt.as_bytes()])
}

//! Commits a finished episode in one transaction: whatever the journal does not hold yet, and its
//! scores.

use std::borrow::Cow;
use std::cmp::Ordering;
use std::collections::HashMap;
use std::sync::Arc;

use super::Writer;
use super::batch::{Batch, Table};
use crate::store::rows::{TraceExtra, to_json};
use crate::store::value::row;
use crate::store::{AgentRunId, Attempt, CallEntry, Scoring, StoreError, StoredEpisode};
use crate::types::{
    Boundary, Episode, MessageId, MessageRole, Purpose, Score, ScoringId, Trace, json,
};

const EPISODE: Table<17> = Table::new(
    "INSERT INTO episode (id, task, rollout, attempt, turns, truncated, input_tokens, cached_tokens,
        output_tokens, reasoning_tokens, cost, duration_ms, resumed, diverged, error_type, error,
        failure)",
);
const TRACE: Table<19> = Table::new(
    "INSERT INTO trace (id, episode, uid, agent, trainable, model, ok, stop_condition, truncated,
        turns, last_reply, toolset, started_ms, boot_ms, setup_ms, agent_ms, finalize_ms,
        scoring_ms, extra)",
);
const NODE: Table<5> = Table::new("INSERT INTO node (trace, idx, parent, message, sampled)");
const TOOL_ANSWER: Table<4> =
    Table::new("INSERT OR IGNORE INTO tool_answer (trace, idx, position, message)");
const SCORE: Table<10> = Table::new(
    "INSERT OR REPLACE INTO score (scoring, trace, kind, name, score, weight, carried, detail,
        extracted, verdict)",
);
const RESULT: Table<10> = Table::new(
    "INSERT OR REPLACE INTO result (scoring, task, rollout, attempt, episode, ok, reward, given_up,
        error_type, error)",
);

impl Writer {
    /// Makes `episode` its slot's latest in `scoring`. Resolves once it is committed.
    pub async fn commit_episode(
        &self,
        scoring: Scoring,
        attempt: Arc<Attempt>,
        episode: Arc<Episode>,
    ) -> Result<(), StoreError> {
        let stage = move |batch: &mut Batch<'_>| {
            batch.attempt(&attempt);
            let id = batch.episode(&attempt, &episode);
            let mut ordinals = HashMap::new();
            for trace in &episode.traces {
                let ordinal = *ordinals.entry(&trace.agent).and_modify(|n| *n += 1).or_insert(0);
                let (row, messages) = batch.trace(&attempt, id, trace);
                batch.unjournaled_calls(scoring, &attempt, ordinal, trace, &messages);
                batch.scores(scoring.id, row, trace);
            }
            batch.result(scoring.id, &attempt, id, &episode);
        };
        self.write(stage).await
    }

    /// Records what a stored episode's traces now hold as their scores in `scoring`.
    pub async fn rescore(
        &self,
        scoring: ScoringId,
        stored: StoredEpisode,
    ) -> Result<(), StoreError> {
        let stage = move |batch: &mut Batch<'_>| {
            for (&row, trace) in stored.trace_rows.iter().zip(&stored.episode.traces) {
                batch.scores(scoring, row, trace);
            }
            batch.result(scoring, &stored.attempt, stored.row, &stored.episode);
        };
        self.write(stage).await
    }
}

impl Batch<'_> {
    fn episode(&mut self, attempt: &Attempt, episode: &Episode) -> i64 {
        let id = self.next_id("episode");
        let (usage, failure) = (episode.usage, episode.failure());
        let row = row![
            id,
            attempt.slot.task,
            attempt.slot.rollout,
            attempt.number,
            episode.traces.iter().map(Trace::turns).sum::<usize>(),
            episode.traces.iter().any(|trace| trace.trainable && trace.truncated),
            usage.input_tokens,
            usage.cached_tokens,
            usage.output_tokens,
            usage.reasoning_tokens,
            usage.cost,
            episode.duration,
            episode.resumed,
            episode.diverged,
            failure.map(|failure| failure.kind.as_str()),
            failure.map(|failure| failure.message.as_str()),
            episode.error.as_ref().map(to_json),
        ];
        self.insert(&EPISODE, row);
        id
    }

    /// Returns the trace's row, and the message of each node.
    fn trace(&mut self, attempt: &Attempt, episode: i64, trace: &Trace) -> (i64, Vec<MessageId>) {
        let (id, run) = (self.next_id("trace"), attempt.run);
        let mut messages = Vec::with_capacity(trace.nodes.len());
        for (idx, node) in trace.nodes.iter().enumerate() {
            let message = match node.stored {
                Some(stored) => stored,
                None if node.sampled => self.output(run, &node.message),
                None => self.input(run, &node.message),
            };
            self.insert(&NODE, row![id, idx, node.parent, message, node.sampled]);
            if let Some((asker, position)) = answered_call(trace, idx) {
                self.insert(&TOOL_ANSWER, row![id, asker, position, message]);
            }
            messages.push(message);
        }
        let extra = TraceExtra {
            error: trace.error.clone(),
            retried: trace.retried.clone(),
            state: trace.state.clone(),
            artifacts: trace.artifacts.clone(),
            info: trace.info.clone(),
            task: trace.task.clone(),
        };
        let row = row![
            id,
            episode,
            trace.id.as_str(),
            trace.agent.as_str(),
            trace.trainable,
            trace.model.as_deref(),
            trace.is_ok(),
            trace.stop_condition.as_deref(),
            trace.truncated,
            trace.turns(),
            trace.nodes.iter().rposition(|node| node.sampled).map(|last| messages[last]),
            self.toolset(run, &trace.tools),
            trace.started_at.as_millisecond(),
            trace.timing.boot,
            trace.timing.setup,
            trace.timing.agent,
            trace.timing.finalize,
            trace.timing.scoring,
            (extra != TraceExtra::default()).then(|| self.detach(run, to_json(&extra))),
        ];
        self.insert(&TRACE, row);
        (id, messages)
    }

    /// Stores the calls that were not committed one by one: all those of an imported episode, and
    /// any that was abandoned before its reply came.
    fn unjournaled_calls(
        &mut self,
        scoring: Scoring,
        attempt: &Arc<Attempt>,
        ordinal: u32,
        trace: &Trace,
        messages: &[MessageId],
    ) {
        for call in trace.calls.iter().filter(|call| call.id.is_none()) {
            let entry = CallEntry {
                attempt: attempt.clone(),
                agent_run: AgentRunId { agent: trace.agent.clone(), ordinal, retry: 0 },
                trace: trace.id.clone(),
                scoring: (call.purpose == Purpose::Judge).then_some(scoring.number),
                request: None,
                parent: None,
                sent: Vec::new(),
                call: call.clone(),
                response: None,
                tokens: None,
            };
            self.call(&entry, call.node.and_then(|node| messages.get(node).copied()));
        }
    }

    fn scores(&mut self, scoring: ScoringId, row: i64, trace: &Trace) {
        let readers = trace.scores.iter().filter_map(|score| Some((score, extracted(score)?)));
        let heaviest = readers.min_by(|(a, _), (b, _)| {
            b.weight.partial_cmp(&a.weight).unwrap_or(Ordering::Equal).then(a.name.cmp(&b.name))
        });
        for score in &trace.scores {
            let (kind, name) = (score.kind().as_str(), score.name.as_str());
            let (value, detail) = (score.value, score.detail.as_ref().map(to_json));
            let own = heaviest.as_ref().filter(|(reader, _)| std::ptr::eq(*reader, score));
            let (weight, extracted) = (score.weight, own.map(|(_, answer)| &**answer));
            let verdict = score.detail.as_ref().and_then(|detail| detail["verdict"].as_str());
            self.insert(
                &SCORE,
                row![
                    scoring,
                    row,
                    kind,
                    name,
                    value,
                    weight,
                    score.carried,
                    detail,
                    extracted,
                    verdict
                ],
            );
        }
    }

    fn result(&mut self, scoring: ScoringId, attempt: &Attempt, row: i64, episode: &Episode) {
        let failure = episode.failure();
        let row = row![
            scoring,
            attempt.slot.task,
            attempt.slot.rollout,
            attempt.number,
            row,
            failure.is_none(),
            episode.reward(),
            failure.is_some_and(|failure| failure.boundary() == Some(Boundary::Abandoned)),
            failure.map(|failure| failure.kind.as_str()),
            failure.map(|failure| failure.message.as_str()),
        ];
        self.insert(&RESULT, row);
    }
}

/// The answer that a grader read, as text.
fn extracted(score: &Score) -> Option<Cow<'_, str>> {
    json::text(score.detail.as_ref()?.get("extracted")?)
}

/// If node `idx` is a tool result: the node that asked for it, and which of its calls it answers.
fn answered_call(trace: &Trace, idx: usize) -> Option<(usize, usize)> {
    let id = trace.nodes[idx].message.tool_call_id.as_ref()?;
    let mut above = std::iter::successors(Some(idx), |&node| trace.nodes[node].parent);
    let asker = above.find(|&node| trace.nodes[node].message.role == MessageRole::Assistant)?;
    let position = trace.nodes[asker].message.tool_calls.iter().position(|call| call.id == *id)?;
    Some((asker, position))
}

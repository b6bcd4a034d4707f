//! One episode in full, finished or not, with the other attempts at its slot.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use indexmap::IndexMap;
use jiff::Timestamp;
use serde::Serialize;
use serde_json::Value;

use super::corrections::TaskCorrection;
use super::grading::{JudgeReply, References, ScoreReport, judge_replies};
use super::journal;
use super::spend::{Shares, is_judges};
use crate::config::Invalid;
use crate::store::labels::Label;
use crate::store::reporting::{AttemptEntry, FoundEpisode};
use crate::store::{Images, Reader, Run, StoreError};
use crate::types::{
    Call, Episode, EpisodeId, Failure, FinishReason, Message, Object, Purpose, Task, Timing,
    ToolSpec, Trace, TraceId, Usage,
};

#[derive(Debug, Clone, Serialize)]
pub struct EpisodeReport {
    pub run: String,
    pub episode_id: EpisodeId,
    pub task_key: String,
    pub rollout: u32,
    pub attempt: u32,
    pub scoring: u32,
    /// If not, the traces are what the journal holds, and `ok` is unknown.
    pub finished: bool,
    pub ok: Option<bool>,
    pub reward: Option<f64>,
    pub error: Option<Failure>,
    pub started_at: Timestamp,
    pub duration_ms: Option<u64>,
    #[serde(flatten)]
    pub usage: Usage,
    /// With the judges of this scoring.
    #[serde(flatten)]
    pub shares: Shares,
    pub resumed: bool,
    pub diverged: u32,
    pub task: Task,
    #[serde(flatten)]
    pub correction: TaskCorrection,
    pub traces: Vec<TraceReport>,
    /// Every attempt at the slot, this one included.
    pub attempts: Vec<AttemptReport>,
    /// With their history, by name and the oldest first.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub labels: Vec<Label>,
}

#[derive(Debug, Clone, Serialize)]
pub struct TraceReport {
    pub trace_id: TraceId,
    pub agent: String,
    pub model: Option<String>,
    pub trainable: bool,
    pub reward: Option<f64>,
    pub stop_condition: Option<String>,
    pub truncated: bool,
    pub error: Option<Failure>,
    pub retried: Vec<Failure>,
    pub scores: Vec<ScoreReport>,
    pub judges: Vec<JudgeReply>,
    /// The task that the env gave this agent, where it is not the episode's own.
    pub task: Option<Arc<Task>>,
    pub messages: Vec<NodeReport>,
    pub tools: Vec<ToolSpec>,
    pub calls: Vec<CallReport>,
    /// The stages that were reached.
    pub timing_ms: IndexMap<&'static str, u64>,
    pub state: Object,
    /// Files kept from the runtime, by path: each a tar archive, as `attachment:DIGEST`.
    pub artifacts: BTreeMap<String, String>,
    pub info: Object,
}

#[derive(Debug, Clone, Serialize)]
pub struct NodeReport {
    pub idx: usize,
    pub parent: Option<usize>,
    pub sampled: bool,
    #[serde(flatten)]
    pub message: Arc<Message>,
}

#[derive(Debug, Clone, Serialize)]
pub struct CallReport {
    pub seq: u32,
    pub purpose: Purpose,
    pub model: String,
    pub finish_reason: Option<FinishReason>,
    pub latency_ms: Option<u64>,
    #[serde(flatten)]
    pub usage: Usage,
    pub error: Option<Failure>,
    /// The `idx` of the reply among the trace's messages; or, as for a judge, the reply itself.
    pub message: Option<usize>,
    pub reply: Option<Arc<Message>>,
}

#[derive(Debug, Clone, Serialize)]
pub struct AttemptReport {
    pub attempt: u32,
    pub episode_id: EpisodeId,
    pub started_at: Timestamp,
    pub finished: bool,
    /// The error with which the episode ended; a later scoring may have fixed it.
    pub error_type: Option<String>,
    pub error: Option<String>,
}

/// The episode that `typed` names: by its id or a trace's, or by the start or the end of its id.
/// A log that was imported twice has its ids in two runs; the newer is meant.
pub fn find_episode(
    reader: &Reader,
    typed: &str,
    within: Option<&Run>,
) -> Result<Option<FoundEpisode>, StoreError> {
    let mut found = reader.find_episodes(typed, within.map(|run| run.id))?;
    if let Some(other) = found.iter().find(|other| other.id != found[0].id) {
        let (first, other) = (&found[0].id, &other.id);
        let problem = format!(
            "`{typed}` fits several episodes, such as {first} and {other}; type more of the id"
        );
        return Err(Invalid::new(problem).into());
    }
    found.sort_by_key(|episode| episode.run);
    Ok(found.pop())
}

/// Reads through `run.scoring`. Pictures are linked as `attachment:DIGEST`.
pub fn episode(
    reader: &Reader,
    run: &Run,
    found: &FoundEpisode,
) -> Result<EpisodeReport, StoreError> {
    let attempts = reader.attempts_at(run, found.slot)?;
    let entry = attempts.iter().find(|entry| entry.attempt.number == found.attempt);
    let entry = entry.ok_or_else(|| Invalid::new("the episode has been removed"))?;
    let episode = match reader.episode_of(run, entry, Images::Linked)? {
        Some(stored) => stored.episode,
        None => unfinished(reader, entry)?,
    };
    let stored = reader.task(found.slot.task, Images::Linked)?;
    let mut task = stored.clone();
    if let Some(answer) = reader.changed_answer(run, found.slot.task)? {
        task.fields.insert("answer".to_owned(), answer.into());
    }
    let references = References::new(reader, run, found.slot.task, &stored, &task)?;
    let calls = reader.journal(&entry.attempt)?;
    let trace_report = |trace: Trace| -> Result<_, StoreError> {
        let (scores, judges) =
            (references.scores(&trace), judge_replies(reader, run, &calls, &trace)?);
        Ok(TraceReport::new(trace, scores, judges))
    };
    Ok(EpisodeReport {
        run: run.name.clone(),
        episode_id: found.id.clone(),
        task_key: task.key.clone(),
        rollout: found.slot.rollout,
        attempt: found.attempt,
        scoring: run.scoring.number,
        finished: entry.is_finished(),
        ok: entry.is_finished().then(|| episode.is_ok()),
        reward: episode.reward(),
        error: episode.failure().cloned(),
        started_at: episode.started_at,
        duration_ms: episode.duration.map(millis),
        usage: episode.usage,
        shares: shares(run, &episode),
        resumed: episode.resumed,
        diverged: episode.diverged,
        task,
        correction: TaskCorrection::of(reader, run, found.slot.task)?,
        traces: episode.traces.into_iter().map(trace_report).collect::<Result<_, _>>()?,
        attempts: attempts.into_iter().map(AttemptReport::from).collect(),
        labels: reader.labels_of(run.id, &found.id)?,
    })
}

fn shares(run: &Run, episode: &Episode) -> Shares {
    let mut shares = Shares::default();
    for trace in &episode.traces {
        for call in &trace.calls {
            shares.add(call.usage, is_judges(run, &trace.agent, call.purpose));
        }
    }
    // The episode also counts tries that were replaced, and another tool may have kept no calls.
    if shares.judges.is_none() { Shares { agents: episode.usage, judges: None } } else { shares }
}

fn unfinished(
    reader: &Reader,
    AttemptEntry { attempt, .. }: &AttemptEntry,
) -> Result<Episode, StoreError> {
    let traces = journal::traces(reader, attempt, Images::Linked)?;
    Ok(Episode {
        id: attempt.id.clone(),
        started_at: attempt.started_at,
        duration: None,
        usage: traces.iter().flat_map(|trace| &trace.calls).map(|call| call.usage).sum(),
        traces,
        error: None,
        resumed: attempt.origin < attempt.number,
        diverged: 0,
    })
}

fn millis(duration: Duration) -> u64 {
    duration.as_millis() as u64
}

impl EpisodeReport {
    /// The task's answer, where no score of `trace` says which reference it used.
    pub fn unclaimed_reference<'e>(&'e self, trace: &'e TraceReport) -> Option<&'e Value> {
        let is_graded = trace.trainable || !trace.scores.is_empty();
        let is_claimed = trace.scores.iter().any(|score| score.reference.is_some());
        let task = trace.task.as_deref().unwrap_or(&self.task);
        task.get("answer").filter(|_| is_graded && !is_claimed)
    }
}

impl TraceReport {
    fn new(trace: Trace, scores: Vec<ScoreReport>, judges: Vec<JudgeReply>) -> Self {
        let reward = trace.reward();
        let Timing { boot, setup, agent, finalize, scoring } = trace.timing;
        let stages = ["boot", "setup", "agent", "finalize", "scoring"];
        let timing = stages.into_iter().zip([boot, setup, agent, finalize, scoring]);
        let nodes = trace.nodes.into_iter().enumerate().map(|(idx, node)| NodeReport {
            idx,
            parent: node.parent,
            sampled: node.sampled,
            message: node.message,
        });
        Self {
            trace_id: trace.id,
            agent: trace.agent,
            model: trace.model,
            trainable: trace.trainable,
            reward,
            stop_condition: trace.stop_condition,
            truncated: trace.truncated,
            error: trace.error,
            retried: trace.retried,
            scores,
            judges,
            task: trace.task,
            messages: nodes.collect(),
            tools: trace.tools,
            calls: trace.calls.into_iter().map(CallReport::from).collect(),
            timing_ms: timing.filter_map(|(stage, took)| Some((stage, millis(took?)))).collect(),
            state: trace.state,
            artifacts: trace.artifacts,
            info: trace.info,
        }
    }
}

impl From<Call> for CallReport {
    fn from(call: Call) -> Self {
        Self {
            seq: call.seq,
            purpose: call.purpose,
            model: call.model,
            finish_reason: call.finish_reason,
            latency_ms: call.latency.map(millis),
            usage: call.usage,
            error: call.error,
            message: call.node,
            reply: if call.node.is_none() { call.reply } else { None },
        }
    }
}

impl From<AttemptEntry> for AttemptReport {
    fn from(entry: AttemptEntry) -> Self {
        Self {
            finished: entry.is_finished(),
            attempt: entry.attempt.number,
            episode_id: entry.attempt.id,
            started_at: entry.attempt.started_at,
            error_type: entry.error_type,
            error: entry.error,
        }
    }
}

//! From rollbook's records to a line that every v1 loader accepts.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::extras::{self, Tokens, TraceExtras, WholeCall};
use super::message::Message;
use super::{read, task, wire};
use crate::store::{Reader, Run, StoreError};
use crate::transfer::python;
use crate::types::{
    Call, Episode, FinishReason, MessageRole, Object, Purpose, Score, Task, ToolSpec, Trace, Usage,
};

/// The release whose layout is written.
const VERSION: &str = "0.4.0";

/// Writes the episodes of one run.
#[derive(Debug, Default)]
pub struct Encoder {
    run: wire::Run,
    taskset: String,
    env: String,
    model: Option<String>,
    config: Value,
}

impl Encoder {
    pub fn new(reader: &Reader, run: &Run) -> Result<Self, StoreError> {
        let Run { uid, name, taskset, env, model, .. } = run.clone();
        let config = reader.settings(run.scoring.id)?.config;
        let run = wire::Run { kind: "eval".into(), id: uid, name: Some(name) };
        Ok(Self { run, taskset, env, model, config })
    }

    pub fn encode(&self, task: &Task, rollout: u32, episode: &Episode) -> impl Serialize + use<> {
        let env = match self.env.as_str() {
            "single-agent" => self.taskset.clone(),
            env => format!("{env}+{}", self.taskset),
        };
        let extras = wire::EpisodeExtras {
            taskset: self.taskset.clone(),
            env: self.env.clone(),
            model: self.model.clone(),
            task: task.clone(),
            rollout,
            started_at: python::seconds(episode.started_at),
            duration: episode.duration.map(|duration| duration.as_secs_f64()),
            usage: episode.usage,
            resumed: episode.resumed,
            diverged: episode.diverged,
        };
        wire::Episode {
            id: episode.id.to_string(),
            env: json!({"id": env}),
            task: Some(task::write(task)),
            run: Some(self.run.clone()),
            ok: Some(episode.is_ok()),
            is_timeout: false,
            errors: episode.error.iter().cloned().collect(),
            traces: Some(episode.traces.iter().map(|trace| self.trace(task, trace)).collect()),
            info: Some(wire::EpisodeInfo { rollbook: Some(extras) }),
        }
    }

    fn trace(&self, episode_task: &Task, trace: &Trace) -> wire::Trace {
        let mut info = trace.info.clone();
        let tokens = info.get(extras::TOKENS_KEY).and_then(|all| BTreeMap::deserialize(all).ok());
        if tokens.is_some() {
            info.shift_remove(extras::TOKENS_KEY);
        }
        let (agent, judges): (Vec<_>, Vec<_>) =
            trace.calls.iter().partition(|call| call.purpose == Purpose::Agent);
        let mut wire = wire::Trace {
            id: trace.id.to_string(),
            verifiers: wire::Release { version: VERSION.into() },
            run: Some(self.run.clone()),
            task: Some(task::write(trace.task.as_deref().unwrap_or(episode_task))),
            agent: self.agent(trace),
            tools: trace.tools.iter().map(Into::into).collect(),
            nodes: nodes(trace, tokens.unwrap_or_default()),
            calls: agent.into_iter().map(Into::into).collect(),
            rewards: trace.scores.iter().filter_map(reward).collect(),
            metrics: trace.scores.iter().filter_map(metric).collect(),
            info,
            extra_usage: judges.into_iter().filter_map(|call| usage(call.usage)).collect(),
            is_completed: true,
            ok: Some(trace.is_ok()),
            stop_condition: trace.stop_condition.clone(),
            is_timeout: false,
            errors: trace.retried.iter().chain(&trace.error).cloned().collect(),
            timing: timing(trace),
        };
        let extras = what_is_lost(trace, &wire);
        wire.info.insert(extras::KEY.into(), json!(extras));
        wire
    }

    fn agent(&self, trace: &Trace) -> wire::Agent {
        let role = &self.config["env"][&trace.agent];
        let runtime = match role["runtime"]["type"].as_str() {
            Some("docker" | "podman") => "docker",
            Some(remote @ ("prime" | "modal")) => remote,
            _ => "subprocess",
        };
        let sampling = [&self.config["sampling"], &role["sampling"]];
        let sampling = sampling.into_iter().filter_map(Value::as_object).flatten();
        let sampling = sampling.filter(|(_, value)| !value.is_null());
        let config = wire::AgentConfig {
            harness: Some(json!({"id": role["harness"]["id"].as_str().unwrap_or("null")})),
            runtime: Some(json!({"type": runtime})),
            model: trace.model.clone(),
            sampling: Some(sampling.map(|(key, value)| (key.clone(), value.clone())).collect()),
        };
        let (name, trainable) = (Some(trace.agent.clone()), Some(trace.trainable));
        wire::Agent { config, name, trainable, model: None }
    }
}

/// Reads `wire` back, and keeps whatever does not come out as it is in `trace`.
fn what_is_lost(trace: &Trace, wire: &wire::Trace) -> TraceExtras {
    let changed = |(at, node): (usize, &crate::types::Node)| {
        let read_back = Message::from(&*node.message).read(MessageRole::User).ok();
        (read_back.as_ref() != Some(&node.message)).then(|| (at, node.message.clone()))
    };
    let whole = |calls: &[Call]| calls.iter().map(WholeCall::from).collect::<Vec<_>>();
    let calls = read::calls(trace, wire.calls.clone(), wire.extra_usage.clone());
    let scores = read::scores(wire.rewards.clone(), wire.metrics.clone());
    TraceExtras {
        truncated: trace.truncated,
        state: trace.state.clone(),
        task: trace.task.clone(),
        messages: trace.nodes.iter().enumerate().filter_map(changed).collect(),
        calls: Some(whole(&trace.calls)).filter(|all| *all != whole(&calls)),
        scores: (scores != trace.scores)
            .then(|| trace.scores.iter().cloned().map(Into::into).collect()),
        displaced: trace.info.get(extras::KEY).cloned(),
    }
}

/// rollbook times calls and not messages, so a node has the time of the last reply up to it.
fn nodes(trace: &Trace, mut tokens: BTreeMap<usize, Tokens>) -> Vec<wire::Node> {
    let ended = |call: &Call| {
        let latency = call.latency.unwrap_or_default().as_secs_f64();
        Some((call.node?, python::seconds(call.started_at) + latency))
    };
    let replied: BTreeMap<_, _> = trace.calls.iter().filter_map(ended).collect();
    let mut now = python::seconds(trace.started_at);
    let nodes = trace.nodes.iter().enumerate().map(|(at, node)| {
        now = replied.get(&at).copied().unwrap_or(now);
        let Tokens { token_ids, mask, is_content, logprobs } =
            tokens.remove(&at).unwrap_or_default();
        wire::Node {
            parent: node.parent,
            message: Some((&*node.message).into()),
            sampled: node.sampled,
            timestamp: Some(now),
            token_ids,
            mask,
            is_content,
            logprobs,
            ..Default::default()
        }
    });
    nodes.collect()
}

fn reward(score: &Score) -> Option<(String, Value)> {
    let value = score.value.filter(|value| value.is_finite())?;
    Some((score.name.clone(), json!({"score": value, "weight": score.weight?})))
}

fn metric(score: &Score) -> Option<(String, Value)> {
    let value = score.value.filter(|value| value.is_finite() && score.weight.is_none())?;
    Some((score.name.clone(), value.into()))
}

/// verifiers needs both counts, and a zero in place of a missing one would be a guess.
fn usage(usage: Usage) -> Option<wire::Usage> {
    Some(wire::Usage {
        prompt_tokens: Some(usage.input_tokens?.saturating_sub(usage.cached_tokens.unwrap_or(0))),
        completion_tokens: Some(usage.output_tokens?),
        cached_input_tokens: usage.cached_tokens,
        reasoning_tokens: usage.reasoning_tokens,
        cost: usage.cost,
    })
}

/// Lays the stages end to end.
fn timing(trace: &Trace) -> wire::Timing {
    let start = python::seconds(trace.started_at);
    let mut now = start;
    let mut span = |length: Option<Duration>| {
        let Some(length) = length else { return wire::Span::default() };
        let start = now;
        now += length.as_secs_f64();
        wire::Span { start, end: now }
    };
    wire::Timing {
        start,
        boot: span(trace.timing.boot),
        setup: span(trace.timing.setup),
        agent: span(trace.timing.agent),
        finalize: span(trace.timing.finalize),
        scoring: span(trace.timing.scoring),
    }
}

impl From<&Call> for wire::Call {
    fn from(call: &Call) -> Self {
        let start = python::seconds(call.started_at);
        let end = call.latency.map_or(0.0, |latency| start + latency.as_secs_f64());
        let reason = call.finish_reason.as_ref();
        let reason = reason.filter(|reason| !matches!(reason, FinishReason::Other(_)));
        Self {
            node: call.node,
            model: Some(call.model.clone()).filter(|model| !model.is_empty()),
            finish_reason: reason.map(|reason| reason.as_str().to_owned()),
            usage: usage(call.usage),
            time: wire::Span { start, end },
            error: call.error.clone(),
        }
    }
}

impl From<&ToolSpec> for wire::Tool {
    fn from(tool: &ToolSpec) -> Self {
        let parameters = tool.parameters.as_object().cloned().unwrap_or_else(Object::new);
        Self { name: tool.name.clone(), description: tool.description.clone(), parameters }
    }
}

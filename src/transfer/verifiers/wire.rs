//! verifiers' records, with the fields of all its versions. Null reads as absent.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::message::Message;
use crate::transfer::python::{nullable, tokens};
use crate::types::{self, Failure, Object, Task};

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Episode {
    #[serde(deserialize_with = "nullable")]
    pub id: String,
    #[serde(deserialize_with = "nullable")]
    pub env: Env,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub task: Option<TaskRef>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub run: Option<Run>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ok: Option<bool>,
    #[serde(deserialize_with = "nullable", skip_serializing)]
    pub is_timeout: bool,
    #[serde(deserialize_with = "nullable")]
    pub errors: Vec<Failure>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub traces: Option<Vec<Trace>>,
    /// Not in verifiers' schema, whose loaders pass over it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub info: Option<EpisodeInfo>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct EpisodeInfo {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rollbook: Option<EpisodeExtras>,
}

/// What rollbook records of an episode and verifiers has no field for.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct EpisodeExtras {
    pub taskset: String,
    pub env: String,
    pub model: Option<String>,
    pub task: Task,
    pub rollout: u32,
    pub started_at: f64,
    pub duration: Option<f64>,
    /// Counts the calls of rollouts that were retried, too.
    pub usage: types::Usage,
    pub resumed: bool,
    pub diverged: u32,
}

/// `[ENV+]TASKSET`, under `id` or, in early 0.2.2, bare.
pub type Env = Value;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Run {
    #[serde(rename = "type", deserialize_with = "nullable")]
    pub kind: String,
    #[serde(deserialize_with = "nullable")]
    pub id: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct TaskRef {
    #[serde(rename = "type", deserialize_with = "nullable")]
    pub kind: String,
    #[serde(deserialize_with = "nullable")]
    pub data: Object,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub key: Option<String>,
    #[serde(skip_serializing)]
    pub hash: Option<String>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Trace {
    #[serde(deserialize_with = "nullable")]
    pub id: String,
    #[serde(deserialize_with = "nullable")]
    pub verifiers: Release,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub run: Option<Run>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub task: Option<TaskRef>,
    #[serde(deserialize_with = "nullable")]
    pub agent: Agent,
    #[serde(deserialize_with = "nullable")]
    pub tools: Vec<Tool>,
    #[serde(deserialize_with = "nullable")]
    pub nodes: Vec<Node>,
    #[serde(deserialize_with = "nullable")]
    pub calls: Vec<Call>,
    /// `{score, weight}`, null, or before 0.2.2 a number that is already weighted.
    #[serde(deserialize_with = "nullable")]
    pub rewards: Object,
    #[serde(deserialize_with = "nullable")]
    pub metrics: Object,
    #[serde(deserialize_with = "nullable")]
    pub info: Object,
    /// What judges used.
    #[serde(deserialize_with = "nullable")]
    pub extra_usage: Vec<Usage>,
    #[serde(deserialize_with = "nullable")]
    pub is_completed: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ok: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stop_condition: Option<String>,
    #[serde(deserialize_with = "nullable", skip_serializing)]
    pub is_timeout: bool,
    #[serde(deserialize_with = "nullable")]
    pub errors: Vec<Failure>,
    #[serde(deserialize_with = "nullable")]
    pub timing: Timing,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Release {
    #[serde(deserialize_with = "nullable")]
    pub version: String,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Agent {
    #[serde(deserialize_with = "nullable")]
    pub config: AgentConfig,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub trainable: Option<bool>,
    /// Where 0.2.1 has the model.
    #[serde(skip_serializing)]
    pub model: Option<String>,
}

/// Only the keys that every version accepts. The client is never read, as it can hold secrets.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct AgentConfig {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub harness: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub runtime: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub model: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sampling: Option<Value>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Tool {
    #[serde(deserialize_with = "nullable")]
    pub name: String,
    #[serde(deserialize_with = "nullable")]
    pub description: String,
    #[serde(deserialize_with = "nullable")]
    pub parameters: Object,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Node {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub parent: Option<usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub message: Option<Message>,
    #[serde(deserialize_with = "nullable")]
    pub sampled: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub timestamp: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub token_ids: Option<Vec<i64>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub mask: Option<Vec<Value>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub is_content: Option<Vec<Value>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub logprobs: Option<Vec<Option<f64>>>,
    /// 0.4.0 lists tools on root nodes too.
    #[serde(deserialize_with = "nullable", skip_serializing)]
    pub tools: Vec<Tool>,
    /// 0.2.0 has no calls, and keeps this and `usage` here.
    #[serde(skip_serializing)]
    pub finish_reason: Option<String>,
    #[serde(skip_serializing)]
    pub usage: Option<Usage>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Call {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub node: Option<usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub model: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub finish_reason: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub usage: Option<Usage>,
    #[serde(deserialize_with = "nullable")]
    pub time: Span,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<Failure>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Usage {
    /// Without the tokens that were read from a cache.
    #[serde(deserialize_with = "tokens", skip_serializing_if = "Option::is_none")]
    pub prompt_tokens: Option<u64>,
    #[serde(deserialize_with = "tokens", skip_serializing_if = "Option::is_none")]
    pub completion_tokens: Option<u64>,
    #[serde(deserialize_with = "tokens", skip_serializing_if = "Option::is_none")]
    pub cached_input_tokens: Option<u64>,
    #[serde(deserialize_with = "tokens", skip_serializing_if = "Option::is_none")]
    pub reasoning_tokens: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cost: Option<f64>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Timing {
    #[serde(deserialize_with = "nullable")]
    pub start: f64,
    #[serde(deserialize_with = "nullable")]
    pub boot: Span,
    #[serde(deserialize_with = "nullable")]
    pub setup: Span,
    #[serde(alias = "generation", deserialize_with = "nullable")]
    pub agent: Span,
    #[serde(deserialize_with = "nullable")]
    pub finalize: Span,
    #[serde(deserialize_with = "nullable")]
    pub scoring: Span,
}

/// Seconds since 1970; zero if never reached.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Span {
    #[serde(deserialize_with = "nullable")]
    pub start: f64,
    #[serde(deserialize_with = "nullable")]
    pub end: f64,
}

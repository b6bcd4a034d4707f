//! What rollbook records of a trace and verifiers has no field for. It goes under `info.rollbook`.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::wire;
use crate::types::{Call, FinishReason, Message, Object, Purpose, Score, Task, Usage};

pub const KEY: &str = "rollbook";
/// The key of a trace's `info` that holds its nodes' [`Tokens`], by node.
pub const TOKENS_KEY: &str = "node_tokens";

/// Messages, calls and scores are repeated here only where verifiers' form of them loses something.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct TraceExtras {
    pub truncated: bool,
    #[serde(skip_serializing_if = "Object::is_empty")]
    pub state: Object,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub task: Option<Arc<Task>>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub messages: BTreeMap<usize, Arc<Message>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub calls: Option<Vec<WholeCall>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub scores: Option<Vec<WholeScore>>,
    /// What the trace's own `info` had under [`KEY`].
    #[serde(skip_serializing_if = "Option::is_none")]
    pub displaced: Option<Value>,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct WholeCall {
    pub call: wire::Call,
    pub seq: u32,
    pub purpose: Purpose,
    pub finish_reason: Option<FinishReason>,
    pub usage: Usage,
    /// A reply that no node holds.
    pub reply: Option<Arc<Message>>,
}

impl From<&Call> for WholeCall {
    fn from(call: &Call) -> Self {
        Self {
            call: call.into(),
            seq: call.seq,
            purpose: call.purpose,
            finish_reason: call.finish_reason.clone(),
            usage: call.usage,
            reply: call.reply.clone().filter(|_| call.node.is_none()),
        }
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub struct WholeScore {
    name: String,
    value: Option<f64>,
    weight: Option<f64>,
    detail: Option<Value>,
    carried: bool,
}

impl From<Score> for WholeScore {
    fn from(Score { name, value, weight, detail, carried }: Score) -> Self {
        Self { name, value, weight, detail, carried }
    }
}

impl From<WholeScore> for Score {
    fn from(WholeScore { name, value, weight, detail, carried }: WholeScore) -> Self {
        Self { name, value, weight, detail, carried }
    }
}

/// What a trainer needs of a node, as the inference server gave it.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Tokens {
    pub token_ids: Option<Vec<i64>>,
    pub mask: Option<Vec<Value>>,
    pub is_content: Option<Vec<Value>>,
    pub logprobs: Option<Vec<Option<f64>>>,
}

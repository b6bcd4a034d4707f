//! What a hook is given, and the answers to what it asks of its `trace` and `runtime`.

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use async_trait::async_trait;
use base64::prelude::{BASE64_STANDARD, Engine};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::callback::CallbackHandler;
use super::error::failure;
use super::state::State;
use crate::runtime::{Command, Exit, Runtime, Workspace};
use crate::types::{
    Failure, Message, MessageRole, Object, ScoreKind, Task, ToolCall, Trace, Usage,
};

const MAX_READ_BYTES: usize = 32 << 20;

pub struct Scope<'a> {
    pub task: &'a Task,
    pub trace: Option<&'a Trace>,
    pub workspace: Option<&'a Workspace>,
    pub state: &'a State,
}

#[derive(Deserialize)]
struct RunParams {
    argv: Vec<String>,
    env: BTreeMap<String, String>,
    stdin: String,
    cwd: Option<String>,
    timeout: Option<f64>,
}

#[async_trait]
impl CallbackHandler for Scope<'_> {
    async fn answer(&self, method: &str, params: Value) -> Result<Value, Failure> {
        match method {
            "trace" => {
                let field = self.trace.and_then(|trace| lazy_field(trace, params.as_str()?));
                field.ok_or_else(|| failure(format!("a trace has no field {params}")))
            }
            "runtime.run" => self.run(parse(method, params)?).await,
            "runtime.read" => {
                let path: String = parse(method, params)?;
                let bytes = self.runtime().await?.read(&path, MAX_READ_BYTES).await?;
                Ok(bytes.map(|bytes| BASE64_STANDARD.encode(bytes)).into())
            }
            "runtime.write" => {
                let (path, data): (String, String) = parse(method, params)?;
                self.runtime().await?.write(&path, &decode_base64(&data)?).await?;
                Ok(Value::Null)
            }
            _ => Err(failure(format!("`{method}` cannot be used here"))),
        }
    }
}

impl Scope<'_> {
    /// The part of a request that carries the arguments named in `wants`.
    pub(super) fn arguments(&self, wants: &[String]) -> Object {
        let wants_a = |name: &str| wants.iter().any(|wanted| wanted == name);
        let mut request = Object::from_iter([("wants".to_owned(), wants.into())]);
        if wants_a("task") {
            request.insert("task".into(), self.task.flattened().into());
        }
        if wants_a("trace") {
            request.insert("trace".into(), self.trace.map(eager_fields).into());
        }
        if wants_a("state") || wants_a("trace") {
            request.insert("state".into(), self.state.get().into());
        }
        request
    }

    async fn runtime(&self) -> Result<&dyn Runtime, Failure> {
        self.workspace.ok_or_else(|| failure("there is no runtime here"))?.runtime().await
    }

    async fn run(&self, run: RunParams) -> Result<Value, Failure> {
        let timeout = run.timeout.map(Duration::try_from_secs_f64).transpose();
        let timeout = timeout.map_err(|_| failure("`timeout` must be a number of seconds"))?;
        let mut command =
            Command::new(run.argv).envs(run.env).stdin(decode_base64(&run.stdin)?).timeout(timeout);
        if let Some(cwd) = run.cwd {
            command = command.cwd(cwd);
        }
        let output = self.runtime().await?.run(command).await?;
        Ok(json!({
            "exit_code": output.exit.code(),
            "ok": output.exit.success(),
            "timed_out": output.exit == Exit::TimedOut,
            "stdout": String::from_utf8_lossy(&output.stdout),
            "stderr": String::from_utf8_lossy(&output.stderr),
        }))
    }
}

fn parse<T: DeserializeOwned>(method: &str, params: Value) -> Result<T, Failure> {
    serde_json::from_value(params)
        .map_err(|error| failure(format!("bad arguments to `{method}`: {error}")))
}

fn decode_base64(data: &str) -> Result<Vec<u8>, Failure> {
    BASE64_STANDARD.decode(data).map_err(failure)
}

/// Sent with every call. The other fields are fetched on demand, or a stop predicate would make
/// the cost of an episode quadratic in its length.
fn eager_fields(trace: &Trace) -> Value {
    let scores = |kind| {
        let of_kind = trace.scores.iter().filter(|score| score.kind() == kind);
        of_kind.map(|score| (score.name.clone(), score.value.into())).collect::<Object>()
    };
    let turns = trace.calls.iter().filter(|call| call.node.is_some());
    json!({
        "id": trace.id,
        "agent": trace.agent,
        "model": trace.model,
        "last_reply": trace.last_reply(),
        "turns": trace.turns(),
        "stop_condition": trace.stop_condition,
        "truncated": trace.truncated,
        "error": trace.error,
        "usage": turns.map(|call| call.usage).sum::<Usage>(),
        "metrics": scores(ScoreKind::Metric),
        "rewards": scores(ScoreKind::Reward),
        "reward": trace.reward(),
        "info": trace.info,
    })
}

fn lazy_field(trace: &Trace, name: &str) -> Option<Value> {
    let branch = trace.nodes.len().checked_sub(1).map(|leaf| trace.branch(leaf));
    let messages = branch.into_iter().flatten().map(|node| &*trace.nodes[node].message);
    let sampled = trace.nodes.iter().filter(|node| node.sampled);
    Some(match name {
        "messages" => messages.map(message).collect(),
        "transcript" => messages.map(transcript_block).collect::<Vec<_>>().join("\n\n").into(),
        "replies" => sampled.map(|node| node.message.text().trim().to_owned()).collect(),
        "tool_calls" => tool_calls(trace),
        "tools" => json!(trace.tools),
        _ => return None,
    })
}

/// Every key is there whatever the role, so that a hook can read any of them without a guard.
fn message(message: &Message) -> Value {
    json!({
        "role": message.role,
        "content": message.content,
        "text": message.text(),
        "reasoning": message.reasoning,
        "tool_calls": message.tool_calls.iter().map(tool_call).collect::<Value>(),
        "tool_call_id": message.tool_call_id,
        "name": message.name,
    })
}

fn tool_call(call: &ToolCall) -> Value {
    let arguments = serde_json::from_str::<Object>(&call.arguments).unwrap_or_default();
    json!({"id": call.id, "name": call.name, "arguments": arguments, "raw_arguments": call.arguments})
}

/// The model's calls on every branch, each with its result if it got one.
fn tool_calls(trace: &Trace) -> Value {
    let (mut calls, mut unanswered) = (Vec::new(), HashMap::new());
    for node in &trace.nodes {
        if node.sampled {
            for call in &node.message.tool_calls {
                let mut entry = tool_call(call);
                entry["result"] = Value::Null;
                unanswered.insert(call.id.as_str(), calls.len());
                calls.push(entry);
            }
        }
        if let Some(at) = node.message.tool_call_id.as_deref().and_then(|id| unanswered.remove(id))
        {
            calls[at]["result"] = node.message.text().into();
        }
    }
    calls.into()
}

fn transcript_block(message: &Message) -> String {
    let header = match (message.role, &message.name) {
        (MessageRole::Tool, Some(name)) => format!("[tool {name}]"),
        (role, _) => format!("[{}]", role.as_str()),
    };
    let mut lines = vec![header];
    let text = message.text();
    if !text.is_empty() {
        lines.push(text.into_owned());
    }
    for call in &message.tool_calls {
        lines.push(format!("[tool_call {}({})]", call.name, call.arguments));
    }
    lines.join("\n")
}

//! Reads Chat Completions replies.

use serde::Deserialize;
use serde_json::Value;

use super::reasoning::Reasoning;
use crate::provider::dialect::assembler::{Assembler, MAX_PARTS, cut_short, too_large, unreadable};
use crate::provider::dialect::json::parse;
use crate::provider::dialect::kind::Dialect;
use crate::provider::dialect::usage::OpenAiUsage;
use crate::provider::fault::Fault;
use crate::types::json::into_text;
use crate::types::{FinishReason, Message, MessageRole, Object, ToolCall, Usage};

/// Finish reasons that mean the server gave up. What came before them is not an answer.
const FAILURES: [&str; 6] = [
    "abort",
    "aborted",
    "error",
    "network_error",
    "server_interrupted",
    "insufficient_system_resource",
];
/// Finish reasons that mean a filter stopped the reply. Gemini adds a colon and its own reason.
const FILTERS: [&str; 5] =
    ["content_filter", "sensitive", "safety", "prohibited_content", "guardrail_intervened"];

/// Reads an assistant's message from an outside program's request.
pub fn assistant_message(message: Value) -> Message {
    let mut assembler = ChatAssembler { is_complete: true, ..ChatAssembler::default() };
    let delta = Delta::deserialize(&message)
        .unwrap_or_else(|_| Delta { content: message, ..Delta::default() });
    let read = assembler.add_delta(delta).and_then(|()| assembler.finish());
    read.map_or_else(unreadable, |(message, _)| message)
}

/// A whole reply or one event of a stream.
#[derive(Deserialize)]
struct Chunk {
    choices: Option<Vec<Choice>>,
    usage: Option<OpenAiUsage>,
    error: Option<Value>,
    /// SGLang's errors are flat, with this at the top.
    message: Option<Value>,
}

#[derive(Deserialize)]
struct Choice {
    index: Option<u64>,
    message: Option<Delta>,
    delta: Option<Delta>,
    finish_reason: Option<String>,
    error: Option<Value>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Delta {
    content: Value,
    refusal: Option<String>,
    tool_calls: Option<Vec<CallDelta>>,
    function_call: Option<Function>,
    #[serde(flatten)]
    others: Object,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct CallDelta {
    index: Option<i64>,
    id: Value,
    function: Option<Function>,
    custom: Option<Custom>,
    /// Where Gemini puts the signature of its reasoning.
    extra_content: Value,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Function {
    name: Option<String>,
    arguments: Value,
}

/// A call whose input is free text.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Custom {
    name: Option<String>,
    input: Value,
}

struct PartialCall {
    index: Option<i64>,
    call: ToolCall,
    extra_content: Value,
}

#[derive(Default)]
pub struct ChatAssembler {
    content: String,
    reasoning: Reasoning,
    calls: Vec<PartialCall>,
    finish_reason: Option<String>,
    usage: Usage,
    has_message: bool,
    is_refusal: bool,
    is_complete: bool,
    is_streamed: bool,
}

impl Assembler for ChatAssembler {
    fn whole(&mut self, body: &[u8]) -> Result<(), Fault> {
        self.add(body)?;
        // Gemini leaves out the message of a reply that it withholds.
        if !self.has_message && self.finish_reason.is_none() {
            let body = parse::<Value>(body)?;
            return Err(Fault::broken(format!("the reply has no choices: {body}")));
        }
        self.is_complete = true;
        Ok(())
    }

    fn event(&mut self, data: &str) -> Result<bool, Fault> {
        self.is_streamed = true;
        if data == "[DONE]" {
            self.is_complete |= self.has_message;
            return Ok(true);
        }
        self.add(data.as_bytes()).map(|()| false)
    }

    fn usage(&self) -> Usage {
        self.usage
    }

    fn finish(&mut self) -> Result<(Message, Option<FinishReason>), Fault> {
        let finish_reason = self.finish_reason()?;
        let Self { content, reasoning, calls, .. } = self;
        let mut message = Message::new(MessageRole::Assistant, std::mem::take(content));
        let mut saved = std::mem::take(reasoning).finish(&mut message);
        if calls.iter().any(|partial| !partial.extra_content.is_null()) {
            let extras = calls.iter_mut().map(|partial| partial.extra_content.take());
            saved.insert("extra_content".into(), extras.collect());
        }
        message.tool_calls = calls.drain(..).map(|partial| partial.call).collect();
        if !saved.is_empty() {
            Dialect::Chat.save_state(saved.into(), &mut message);
        }
        Ok((message, finish_reason))
    }
}

impl ChatAssembler {
    fn finish_reason(&self) -> Result<Option<FinishReason>, Fault> {
        let given = self.finish_reason.as_deref();
        let kind = given.and_then(|reason| reason.split(':').next()).map(str::to_lowercase);
        Ok(match kind.as_deref() {
            Some(kind) if FAILURES.contains(&kind) => {
                return Err(Fault::broken(format!("the server gave up on the reply (`{kind}`)")));
            }
            None if !self.is_complete => return Err(cut_short()),
            Some(kind) if FILTERS.contains(&kind) => Some(FinishReason::CONTENT_FILTER.into()),
            _ if self.is_refusal => Some(FinishReason::REFUSAL.into()),
            Some("function_call") => Some(FinishReason::ToolCalls),
            Some("model_length" | "max_tokens" | "model_context_window_exceeded") => {
                Some(FinishReason::Length)
            }
            _ => given.map(FinishReason::from),
        })
    }

    fn add(&mut self, json: &[u8]) -> Result<(), Fault> {
        let chunk: Chunk = parse(json)?;
        if let Some(usage) = chunk.usage.map(Usage::from).filter(|usage| *usage != Usage::default())
        {
            self.usage = usage;
        }
        if chunk.error.is_some() || (chunk.choices.is_none() && chunk.message.is_some()) {
            return Err(Fault::reported(&parse(json)?));
        }
        let mut choices = chunk.choices.into_iter().flatten();
        let Some(choice) = choices.find(|choice| choice.index.unwrap_or(0) == 0) else {
            return Ok(());
        };
        if let Some(error) = &choice.error {
            return Err(Fault::reported(error));
        }
        if let Some(reason) = choice.finish_reason.filter(|reason| !reason.is_empty()) {
            self.finish_reason = Some(reason);
        }
        let delta = if self.is_streamed {
            choice.delta.or(choice.message)
        } else {
            choice.message.or(choice.delta)
        };
        match delta {
            Some(delta) => self.add_delta(delta),
            None => Ok(()),
        }
    }

    fn add_delta(&mut self, delta: Delta) -> Result<(), Fault> {
        self.has_message = true;
        match delta.content {
            Value::Null => {}
            Value::Array(parts) => {
                for part in &parts {
                    self.add_part(part);
                }
            }
            other => self.add_part(&into_text(other).into()),
        }
        if let Some(refusal) = delta.refusal.filter(|refusal| !refusal.is_empty()) {
            self.content += &refusal;
            self.is_refusal = true;
        }
        self.reasoning.add_fields(delta.others, self.is_streamed);
        let calls = match (delta.tool_calls, delta.function_call) {
            (Some(calls), _) => calls,
            // The older form of a single call.
            (None, Some(function)) => {
                vec![CallDelta { function: Some(function), ..CallDelta::default() }]
            }
            (None, None) => Vec::new(),
        };
        for call in calls {
            self.add_call(call)?;
        }
        Ok(())
    }

    fn add_part(&mut self, part: &Value) {
        self.reasoning.add_chunk(part, &self.content, self.is_streamed);
        self.is_refusal |= part["type"] == "refusal";
        self.content.extend(part.as_str().or(part["text"].as_str()).or(part["refusal"].as_str()));
    }

    fn add_call(&mut self, delta: CallDelta) -> Result<(), Fault> {
        let custom = delta.custom.map(|Custom { name, input }| Function { name, arguments: input });
        let Function { name, arguments } = delta.function.or(custom).unwrap_or_default();
        let (id, name) = (into_text(delta.id), name.unwrap_or_default());
        let latest = self
            .calls
            .iter()
            .rposition(|partial| delta.index.is_none() || partial.index == delta.index);
        // Servers that send each call whole may give them all one index, or none.
        let continued = latest.filter(|&at| {
            let known = &self.calls[at].call;
            let is_same = if id.is_empty() { delta.index.is_some() } else { id == known.id };
            self.is_streamed && (name.is_empty() || known.name.is_empty() || is_same)
        });
        let Some(at) = continued else {
            let call = ToolCall { id, name, arguments: into_text(arguments) };
            self.calls.push(PartialCall {
                index: delta.index,
                call,
                extra_content: delta.extra_content,
            });
            return if self.calls.len() > MAX_PARTS { Err(too_large()) } else { Ok(()) };
        };
        let PartialCall { call, extra_content, .. } = &mut self.calls[at];
        call.arguments += &into_text(arguments);
        for (known, given) in [(&mut call.id, id), (&mut call.name, name)] {
            if known.is_empty() {
                *known = given;
            }
        }
        if extra_content.is_null() {
            *extra_content = delta.extra_content;
        }
        Ok(())
    }
}

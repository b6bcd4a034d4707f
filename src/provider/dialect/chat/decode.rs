//! Reads Chat Completions replies.

use serde::Deserialize;
use serde_json::Value;

use crate::provider::dialect::assembler::{Assembler, MAX_PARTS, cut_short, too_large, unreadable};
use crate::provider::dialect::json::{append, into_text, parse};
use crate::provider::dialect::kind::Dialect;
use crate::provider::dialect::usage::OpenAiUsage;
use crate::provider::fault::Fault;
use crate::types::{FinishReason, Message, MessageRole, Object, ToolCall, Usage};

/// Finish reasons that mean the server gave up. What came before them is not an answer.
const FAILURES: [&str; 5] =
    ["abort", "aborted", "error", "server_interrupted", "insufficient_system_resource"];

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
    reasoning: Value,
    reasoning_content: Option<String>,
    reasoning_details: Option<Vec<Value>>,
    tool_calls: Option<Vec<CallDelta>>,
    function_call: Option<Function>,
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
    reasoning: Option<String>,
    /// Whether the server's field is `reasoning` and not `reasoning_content`. Later requests must
    /// use the same name.
    has_short_name: bool,
    details: Vec<Value>,
    calls: Vec<PartialCall>,
    finish_reason: Option<String>,
    usage: Usage,
    has_message: bool,
    is_complete: bool,
    is_streamed: bool,
}

impl Assembler for ChatAssembler {
    fn whole(&mut self, body: &[u8]) -> Result<(), Fault> {
        self.add(body)?;
        if !self.has_message {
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
        let finish_reason = match self.finish_reason.as_deref() {
            Some(reason) if FAILURES.contains(&reason) => {
                return Err(Fault::broken(format!("the server gave up on the reply (`{reason}`)")));
            }
            Some("function_call") => Some(FinishReason::ToolCalls),
            None if !self.is_complete => return Err(cut_short()),
            reason => reason.map(FinishReason::from),
        };
        let Self { content, reasoning, has_short_name, details, calls, .. } = self;
        let mut message = Message::new(MessageRole::Assistant, std::mem::take(content));
        let mut saved = Object::new();
        message.reasoning = reasoning.take();
        if message.reasoning.is_none() {
            let text: String = details
                .iter()
                .filter_map(|part| part["text"].as_str().or(part["summary"].as_str()))
                .collect();
            *has_short_name = !text.is_empty();
            if !text.is_empty() {
                message.reasoning = Some(text);
            }
        }
        if *has_short_name {
            saved.insert("reasoning_field".into(), "reasoning".into());
        }
        if !details.is_empty() {
            saved.insert("reasoning_details".into(), std::mem::take(details).into());
        }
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
            Value::String(text) if self.content.is_empty() => self.content = text,
            Value::Array(parts) => {
                for part in &parts {
                    self.add_part(part);
                }
            }
            other => self.content += &into_text(other),
        }
        self.content.extend(delta.refusal);
        // DeepSeek wants even an empty `reasoning_content` back.
        let short = delta.reasoning.as_str().filter(|text| !text.is_empty());
        let long = delta.reasoning_content.as_deref();
        let text = match long {
            Some("") | None => short.or(long),
            Some(_) => long,
        };
        if let Some(text) = text {
            self.has_short_name |= long.is_none();
            self.reasoning.get_or_insert_default().push_str(text);
        }
        for detail in delta.reasoning_details.unwrap_or_default() {
            self.add_detail(detail);
        }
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
        self.content.extend(part["text"].as_str().or(part.as_str()));
        let thoughts =
            part["thinking"].as_array().into_iter().flatten().map(|thought| &thought["text"]);
        for thought in thoughts.chain([&part["thinking"]]).filter_map(Value::as_str) {
            self.reasoning.get_or_insert_default().push_str(thought);
        }
    }

    /// A stream cuts one detail into many, and its signature holds only for the whole.
    fn add_detail(&mut self, detail: Value) {
        let continues = |last: &&mut Value| {
            self.is_streamed
                && ["type", "index"].iter().all(|name| last[name] == detail[name])
                && (detail["type"] == "reasoning.text" || detail["type"] == "reasoning.summary")
        };
        let Some(last) = self.details.last_mut().filter(continues) else {
            return self.details.push(detail);
        };
        for (name, value) in detail.as_object().into_iter().flatten() {
            match (name.as_str(), value) {
                ("text" | "summary", Value::String(piece)) => append(last, name, piece),
                _ if value.is_null() || value == "" => {}
                _ => last[name] = value.clone(),
            }
        }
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

//! Writes Responses requests.

use std::sync::Arc;

use serde::Serialize;
use serde_json::Value;

use crate::provider::dialect::body::{Body, List};
use crate::provider::dialect::kind::Dialect;
use crate::types::{Content, Message, MessageRole, Part, ToolCall, ToolSpec};

pub fn write(body: &mut Body, messages: &[Arc<Message>], tools: &[ToolSpec]) {
    let mut input = Vec::with_capacity(messages.len());
    for message in messages {
        if let Some(saved) = Dialect::Responses.saved_state(message).and_then(Value::as_array) {
            input.extend(saved.iter().map(Item::Saved));
        } else if let Some(call_id) = &message.tool_call_id {
            input.push(Item::FunctionCallOutput { call_id, output: content(message) });
        } else {
            if message.tool_calls.is_empty() || !message.text().is_empty() {
                input.push(Item::Message { role: message.role, content: content(message) });
            }
            input.extend(message.tool_calls.iter().map(|ToolCall { id, name, arguments }| {
                Item::FunctionCall { call_id: id, name, arguments }
            }));
        }
    }
    body.field("input", input);
    if !tools.is_empty() {
        body.field("tools", List(tools.iter().map(|spec| SentTool { spec, strict: false })));
    }
}

#[derive(Serialize)]
#[serde(tag = "type", rename = "function")]
struct SentTool<'a> {
    #[serde(flatten)]
    spec: &'a ToolSpec,
    /// On by default in this dialect alone, where it would make optional parameters required.
    strict: bool,
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Item<'a> {
    Message {
        role: MessageRole,
        content: Sent<'a>,
    },
    FunctionCall {
        call_id: &'a str,
        name: &'a str,
        arguments: &'a str,
    },
    FunctionCallOutput {
        call_id: &'a str,
        output: Sent<'a>,
    },
    #[serde(untagged)]
    Saved(&'a Value),
}

#[derive(Serialize)]
#[serde(untagged)]
enum Sent<'a> {
    Text(&'a str),
    Parts(Vec<SentPart<'a>>),
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum SentPart<'a> {
    InputText { text: &'a str },
    OutputText { text: &'a str },
    InputImage { image_url: &'a str, detail: &'a str },
}

fn content<'a>(message: &'a Message) -> Sent<'a> {
    let part = |part: &'a Part| match part {
        Part::Text { text } if message.role == MessageRole::Assistant => {
            SentPart::OutputText { text }
        }
        Part::Text { text } => SentPart::InputText { text },
        Part::Image { url } => SentPart::InputImage { image_url: url, detail: "auto" },
    };
    match &message.content {
        Content::Text(text) => Sent::Text(text),
        Content::Parts(parts) => Sent::Parts(parts.iter().map(part).collect()),
    }
}

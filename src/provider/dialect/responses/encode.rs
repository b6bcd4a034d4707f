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
            input.extend(saved.iter().map(InputItem::Saved));
        } else if let Some(call_id) = &message.tool_call_id {
            input.push(InputItem::FunctionCallOutput { call_id, output: content(message) });
        } else {
            if message.tool_calls.is_empty() || !message.text().is_empty() {
                input.push(InputItem::Message { role: message.role, content: content(message) });
            }
            input.extend(message.tool_calls.iter().map(|ToolCall { id, name, arguments }| {
                InputItem::FunctionCall { call_id: id, name, arguments }
            }));
        }
    }
    body.field("input", input);
    if !tools.is_empty() {
        body.field("tools", List(tools.iter().map(|spec| WireTool { spec, strict: false })));
    }
}

#[derive(Serialize)]
#[serde(tag = "type", rename = "function")]
struct WireTool<'a> {
    #[serde(flatten)]
    spec: &'a ToolSpec,
    /// On by default in this dialect alone, where it would make optional parameters required.
    strict: bool,
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum InputItem<'a> {
    Message {
        role: MessageRole,
        content: WireContent<'a>,
    },
    FunctionCall {
        call_id: &'a str,
        name: &'a str,
        arguments: &'a str,
    },
    FunctionCallOutput {
        call_id: &'a str,
        output: WireContent<'a>,
    },
    #[serde(untagged)]
    Saved(&'a Value),
}

#[derive(Serialize)]
#[serde(untagged)]
enum WireContent<'a> {
    Text(&'a str),
    Parts(Vec<WirePart<'a>>),
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum WirePart<'a> {
    InputText { text: &'a str },
    OutputText { text: &'a str },
    InputImage { image_url: &'a str, detail: &'a str },
}

fn content<'a>(message: &'a Message) -> WireContent<'a> {
    let part = |part: &'a Part| match part {
        Part::Text { text } if message.role == MessageRole::Assistant => {
            WirePart::OutputText { text }
        }
        Part::Text { text } => WirePart::InputText { text },
        Part::Image { url } => WirePart::InputImage { image_url: url, detail: "auto" },
    };
    match &message.content {
        Content::Text(text) => WireContent::Text(text),
        Content::Parts(parts) => WireContent::Parts(parts.iter().map(part).collect()),
    }
}

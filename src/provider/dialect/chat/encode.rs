//! Writes Chat Completions requests.

use std::sync::Arc;

use serde::ser::SerializeMap;
use serde::{Serialize, Serializer};
use serde_json::{Value, json};

use crate::provider::dialect::body::{Body, List};
use crate::provider::dialect::kind::Dialect;
use crate::types::{Content, Message, Part, ToolSpec};

/// A conversation as Chat Completions takes it.
pub fn chat_messages(messages: &[Arc<Message>]) -> Value {
    messages.iter().map(|message| message_json(message)).collect()
}

pub fn message_json(message: &Message) -> Value {
    json!(WireMessage(message))
}

pub fn write(body: &mut Body, messages: &[Arc<Message>], tools: &[ToolSpec]) {
    body.field("messages", List(messages.iter().map(|message| WireMessage(message))));
    if !tools.is_empty() {
        body.field("tools", List(tools.iter().map(|function| WireTool { function })));
    }
}

#[derive(Serialize)]
#[serde(tag = "type", rename = "function")]
struct WireTool<'a> {
    function: &'a ToolSpec,
}

#[derive(Serialize)]
#[serde(tag = "type", rename = "function")]
struct WireCall<'a> {
    id: &'a str,
    function: WireFunction<'a>,
    #[serde(skip_serializing_if = "Option::is_none")]
    extra_content: Option<&'a Value>,
}

#[derive(Serialize)]
struct WireFunction<'a> {
    name: &'a str,
    arguments: &'a str,
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum WirePart<'a> {
    Text { text: &'a str },
    ImageUrl { image_url: WireImage<'a> },
}

#[derive(Serialize)]
struct WireImage<'a> {
    url: &'a str,
}

struct WireMessage<'a>(&'a Message);

impl Serialize for WireMessage<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let message = self.0;
        let saved = Dialect::Chat.saved_state(message).unwrap_or(&Value::Null);
        let mut map = serializer.serialize_map(None)?;
        map.serialize_entry("role", &message.role)?;
        match &message.content {
            // Some servers refuse an empty text beside tool calls, and Ollama a null without them.
            Content::Text(text) if text.is_empty() && !message.tool_calls.is_empty() => {
                map.serialize_entry("content", &())?;
            }
            Content::Text(text) => map.serialize_entry("content", text)?,
            Content::Parts(parts) => {
                let parts = parts.iter().map(|part| match part {
                    Part::Text { text } => WirePart::Text { text },
                    Part::Image { url } => WirePart::ImageUrl { image_url: WireImage { url } },
                });
                map.serialize_entry("content", &List(parts))?;
            }
        }
        if let Some(reasoning) = &message.reasoning {
            let field = saved["reasoning_field"].as_str().unwrap_or("reasoning_content");
            map.serialize_entry(field, reasoning)?;
        }
        if let Some(details) = saved.get("reasoning_details") {
            map.serialize_entry("reasoning_details", details)?;
        }
        if !message.tool_calls.is_empty() {
            let calls = message.tool_calls.iter().enumerate().map(|(at, call)| WireCall {
                id: &call.id,
                function: WireFunction { name: &call.name, arguments: &call.arguments },
                extra_content: saved["extra_content"].get(at).filter(|extra| !extra.is_null()),
            });
            map.serialize_entry("tool_calls", &List(calls))?;
        }
        if let Some(id) = &message.tool_call_id {
            map.serialize_entry("tool_call_id", id)?;
        }
        map.end()
    }
}

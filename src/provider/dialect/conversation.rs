//! The conversation in a request that an outside program wrote.
//!
//! The model's earlier messages go through the code that read them as replies, so the two agree.
//! Nothing here refuses an odd message: that is for the provider, which gets the program's bytes.

use serde_json::{Value, json};

use super::json::take;
use crate::types::json::into_text;
use crate::types::{Content, Digest, Message, MessageRole, Part, ToolSpec};

#[derive(Default)]
pub struct Conversation {
    pub messages: Vec<Message>,
    pub tools: Vec<ToolSpec>,
}

impl Conversation {
    /// Adds a message, unless `value` is null or an empty list.
    pub(super) fn add_message(&mut self, role: MessageRole, value: Value) {
        let is_empty = value.is_null() || value.as_array().is_some_and(Vec::is_empty);
        if !is_empty {
            self.messages.push(Message::new(role, content(value)));
        }
    }

    pub(super) fn add_tool_result(&mut self, call_id: Value, output: Value) {
        let mut message = Message::new(MessageRole::Tool, content(output));
        message.tool_call_id = Some(into_text(call_id));
        self.messages.push(message);
    }

    pub(super) fn add_tools(&mut self, tools: Value) {
        let Value::Array(tools) = tools else { return };
        for mut tool in tools {
            let kind = into_text(tool["type"].clone());
            if kind == "namespace" {
                self.add_tools(take(&mut tool, "tools"));
                continue;
            }
            let mut spec = tool.get_mut(&kind).map(Value::take).unwrap_or(tool);
            let schemas = ["parameters", "input_schema"].map(|name| take(&mut spec, name));
            self.tools.push(ToolSpec {
                name: spec["name"].as_str().map_or(kind, str::to_owned),
                description: into_text(take(&mut spec, "description")),
                parameters: schemas.into_iter().find(Value::is_object).unwrap_or_else(|| json!({})),
            });
        }
    }
}

pub fn role(turn: &Value) -> MessageRole {
    match turn["role"].as_str() {
        Some("system" | "developer") => MessageRole::System,
        Some("assistant") => MessageRole::Assistant,
        Some("tool" | "function") => MessageRole::Tool,
        _ => MessageRole::User,
    }
}

pub fn content(value: Value) -> Content {
    let mut parts = match value {
        Value::Array(parts) => parts.into_iter().map(part).collect(),
        other => vec![part(other)],
    };
    match &mut parts[..] {
        [] => Content::default(),
        [Part::Text { text }] => Content::Text(std::mem::take(text)),
        _ => Content::Parts(parts),
    }
}

fn part(mut part: Value) -> Part {
    if !part.is_object() {
        return Part::Text { text: into_text(part) };
    }
    if let Value::String(text) = take(&mut part, "text") {
        return Part::Text { text };
    }
    if let Some(url) = image(&part) {
        return Part::Image { url };
    }
    // A document or a sound is not kept, but requests that differ in one must not look alike.
    take(&mut part, "cache_control");
    let kind = part["type"].as_str().unwrap_or("part").to_owned();
    Part::Text { text: format!("[{kind} {}]", Digest::of_json(part)) }
}

fn image(part: &Value) -> Option<String> {
    let source = if part["type"] == "image" { &part["source"] } else { &part["image_url"] };
    let inline = || {
        Some(format!("data:{};base64,{}", source["media_type"].as_str()?, source["data"].as_str()?))
    };
    source.as_str().or(source["url"].as_str()).map(str::to_owned).or_else(inline)
}

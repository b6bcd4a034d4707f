//! Messages: the flat form of v1, and the looser ones of 0.1.

use serde::de::Error as _;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::transfer::python;
use crate::types::{self, Content, MessageRole, Part, ToolCall};

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Message {
    role: String,
    #[serde(default)]
    content: Value,
    #[serde(skip_serializing_if = "Option::is_none")]
    reasoning_content: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    tool_calls: Option<Vec<Value>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    provider_state: Option<Vec<Value>>,
    #[serde(skip_serializing)]
    thinking_blocks: Option<Vec<Value>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    tool_call_id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    name: Option<String>,
}

impl Message {
    /// `plain` is who speaks in a message of the role `text`, which completion models have.
    pub fn read(self, plain: MessageRole) -> serde_json::Result<types::Message> {
        let role = match self.role.as_str() {
            "system" | "developer" => MessageRole::System,
            "user" => MessageRole::User,
            "assistant" => MessageRole::Assistant,
            "tool" | "function" => MessageRole::Tool,
            "text" => plain,
            other => {
                return Err(serde_json::Error::custom(format!("a message has the role `{other}`")));
            }
        };
        let tool_calls = self.tool_calls.into_iter().flatten().map(tool_call);
        Ok(types::Message {
            role,
            content: content(self.content),
            reasoning: self.reasoning_content,
            tool_calls: tool_calls.collect::<Result<_, _>>()?,
            tool_call_id: self.tool_call_id,
            name: self.name,
            provider_state: self.provider_state.or(self.thinking_blocks).unwrap_or_default(),
        })
    }
}

/// Keeps what verifiers allows for the message's role.
impl From<&types::Message> for Message {
    fn from(message: &types::Message) -> Self {
        let plain = Self {
            role: message.role.as_str().to_owned(),
            content: content_parts(&message.content),
            ..Self::default()
        };
        match message.role {
            MessageRole::System | MessageRole::User => plain,
            MessageRole::Tool => Self {
                tool_call_id: Some(message.tool_call_id.clone().unwrap_or_default()),
                name: message.name.clone(),
                ..plain
            },
            MessageRole::Assistant => {
                let calls: Vec<_> = message.tool_calls.iter().map(|call| json!(call)).collect();
                Self {
                    content: message.text().into(),
                    reasoning_content: message.reasoning.clone(),
                    tool_calls: Some(calls).filter(|calls| !calls.is_empty()),
                    provider_state: Some(message.provider_state.clone())
                        .filter(|state| !state.is_empty()),
                    ..plain
                }
            }
        }
    }
}

/// Reads a list of messages, or a bare string as one message of `plain`.
pub fn read_all(value: Value, plain: MessageRole) -> serde_json::Result<Vec<types::Message>> {
    match value {
        Value::Null => Ok(Vec::new()),
        Value::String(text) => Ok(vec![types::Message::new(plain, text)]),
        list => {
            let messages: Vec<Message> = serde_json::from_value(list)?;
            messages.into_iter().map(|message| message.read(plain)).collect()
        }
    }
}

/// Content as both verifiers and Chat Completions spell it.
pub fn content_parts(content: &Content) -> Value {
    let part = |part: &Part| match part {
        Part::Text { text } => json!({"type": "text", "text": text}),
        Part::Image { url } => json!({"type": "image_url", "image_url": {"url": url}}),
    };
    match content {
        Content::Text(text) => text.as_str().into(),
        Content::Parts(parts) => parts.iter().map(part).collect(),
    }
}

fn content(value: Value) -> Content {
    match value {
        Value::Null => Content::default(),
        Value::Array(parts) => Content::Parts(parts.into_iter().map(part).collect()),
        other => Content::Text(python::text(other)),
    }
}

fn part(part: Value) -> Part {
    let image = &part["image_url"];
    if let Some(url) = image["url"].as_str().or(image.as_str()) {
        return Part::Image { url: url.to_owned() };
    }
    let text = part["text"].as_str().or(part.as_str()).map(str::to_owned);
    let kind = || format!("[{}]", part["type"].as_str().unwrap_or("unknown"));
    Part::Text { text: text.unwrap_or_else(kind) }
}

/// A call may be flat, nested under `function`, or either of those inside a string.
fn tool_call(call: Value) -> serde_json::Result<ToolCall> {
    let call = match call {
        Value::String(json) => python::parse(json.as_bytes())?,
        call => call,
    };
    let function = call.get("function").filter(|nested| nested.is_object()).unwrap_or(&call);
    let name = function["name"].as_str();
    let name = name.ok_or_else(|| serde_json::Error::custom("a tool call has no `name`"))?;
    let text = |value: &Value| match value {
        Value::Null => String::new(),
        other => python::text(other.clone()),
    };
    Ok(ToolCall {
        id: text(&call["id"]),
        name: name.to_owned(),
        arguments: text(&function["arguments"]),
    })
}

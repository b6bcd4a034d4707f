//! Inspect's messages, whose long texts and pictures can be references to a sample's attachments.

use std::cell::Cell;
use std::collections::HashMap;

use serde::Deserialize;
use serde_json::Value;

use crate::transfer::import::file::MAX_RECORD_BYTES;
use crate::transfer::python::{self, nullable};
use crate::types::{self, Content, MessageRole, Part, ToolCall};

#[derive(Default, Deserialize)]
#[serde(transparent)]
pub struct Attachments {
    texts: HashMap<String, String>,
    /// The bytes that references have stood for so far.
    #[serde(skip)]
    resolved: Cell<usize>,
}

impl Attachments {
    /// What `text` refers to, if it is a reference that is known; else `text` itself.
    pub fn resolve<'a>(&'a self, text: &'a str) -> &'a str {
        let hash = text.strip_prefix("attachment://").or_else(|| text.strip_prefix("tc://"));
        let Some(found) = hash.and_then(|hash| self.texts.get(hash)) else { return text };
        self.resolved.update(|bytes| bytes.saturating_add(found.len()));
        if self.are_too_large() { text } else { found }
    }

    /// If so, references are no longer resolved, and the sample must be refused.
    pub fn are_too_large(&self) -> bool {
        self.resolved.get() > MAX_RECORD_BYTES
    }

    pub fn extend(&mut self, more: Self) {
        self.texts.extend(more.texts);
    }

    pub fn resolve_within(&self, value: &mut Value) {
        match value {
            Value::String(text) => *text = self.resolve(text).to_owned(),
            Value::Array(items) => {
                for item in items {
                    self.resolve_within(item);
                }
            }
            Value::Object(table) => {
                for item in table.values_mut() {
                    self.resolve_within(item);
                }
            }
            _ => {}
        }
    }
}

#[derive(Deserialize)]
pub struct Message {
    pub id: Option<String>,
    pub role: MessageRole,
    /// `input`, or `generate` on what a model wrote.
    pub source: Option<String>,
    #[serde(default)]
    content: Value,
    reasoning: Option<String>,
    #[serde(default, deserialize_with = "nullable")]
    tool_calls: Vec<Call>,
    /// On a user's message, a list.
    #[serde(default)]
    tool_call_id: Value,
    function: Option<String>,
    #[serde(default, alias = "tool_error")]
    error: Value,
}

#[derive(Deserialize)]
struct Call {
    id: String,
    function: String,
    #[serde(default)]
    arguments: Value,
}

impl Message {
    pub fn read(&self, attachments: &Attachments) -> types::Message {
        let (mut content, mut thoughts) = (self.content.clone(), Vec::new());
        attachments.resolve_within(&mut content);
        if let Some(reasoning) = &self.reasoning {
            thoughts.push(attachments.resolve(reasoning).to_owned());
        }
        let mut content = match content {
            Value::Null => Content::default(),
            Value::Array(parts) => read_parts(&parts, &mut thoughts),
            other => python::text(other).into(),
        };
        // A tool that fails has no output, and the model is shown its error.
        if let Some(error) = self.error["message"].as_str().or(self.error.as_str()) {
            content = format!("Error: {}", attachments.resolve(error)).into();
        }
        let call = |call: &Call| {
            let mut arguments = call.arguments.clone();
            attachments.resolve_within(&mut arguments);
            let (id, name) = (call.id.clone(), call.function.clone());
            ToolCall { id, name, arguments: python::text(arguments) }
        };
        types::Message {
            reasoning: (!thoughts.is_empty()).then(|| thoughts.join("\n")),
            tool_calls: self.tool_calls.iter().map(call).collect(),
            tool_call_id: self.tool_call_id.as_str().map(str::to_owned),
            name: self.function.clone(),
            ..types::Message::new(self.role, content)
        }
    }
}

/// Reasoning goes to `thoughts`, and a part that rollbook has no form for becomes `[its type]`.
fn read_parts(parts: &[Value], thoughts: &mut Vec<String>) -> Content {
    let mut kept = Vec::new();
    for part in parts {
        let text = |key: &str| part[key].as_str().unwrap_or_default().to_owned();
        match part["type"].as_str().unwrap_or("text") {
            "text" => kept.push(Part::Text { text: text("text") }),
            "image" => kept.push(Part::Image { url: text("image") }),
            "reasoning" => {
                let readable = if part["redacted"] == true { "summary" } else { "reasoning" };
                let thought = text(readable);
                if !thought.is_empty() {
                    thoughts.push(thought);
                }
            }
            other => kept.push(Part::Text { text: format!("[{other}]") }),
        }
    }
    match &mut kept[..] {
        [] => Content::default(),
        [Part::Text { text }] => std::mem::take(text).into(),
        _ => Content::Parts(kept),
    }
}

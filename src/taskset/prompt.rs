//! From what the `prompt` template gave to a [`Prompt`]. Message lists are read in the spellings
//! that datasets use: OpenAI's, Hugging Face's and ShareGPT's.

use serde_json::Value;

use super::columns::{listed, quoted};
use super::picture::{self, Folders};
use crate::config::Invalid;
use crate::types::{Content, Message, MessageRole, Part, Prompt, ToolCall, json};

/// `pictures` go before the text of the last user message.
pub fn build(
    prompt: Option<Value>,
    pictures: Vec<Value>,
    folders: &Folders<'_>,
) -> Result<Option<Prompt>, Invalid> {
    let pictures = flatten(pictures).filter(|picture| !is_blank(picture));
    let pictures =
        pictures.map(|picture| Ok(Part::Image { url: picture::url(&picture, folders)? }));
    let mut parts = pictures.collect::<Result<Vec<_>, Invalid>>()?;
    let mut messages = match prompt {
        None if parts.is_empty() => return Ok(None),
        Some(prompt) if is_blank(&prompt) && parts.is_empty() => {
            return Err(Invalid::new("the prompt is empty; fill this row in or remove it"));
        }
        Some(Value::Array(items)) => {
            let read = |(item, number)| {
                message(&item, folders)
                    .map_err(|why| Invalid::new(format!("message {number} of the prompt: {why}")))
            };
            flatten(items).zip(1..).map(read).collect::<Result<_, _>>()?
        }
        Some(one @ Value::Object(_)) => {
            vec![
                message(&one, folders)
                    .map_err(|why| Invalid::new(format!("the prompt is not text: {why}")))?,
            ]
        }
        other if parts.is_empty() => return Ok(other.map(|it| Prompt::Text(text(&it)))),
        other => vec![Message::new(MessageRole::User, text(&other.unwrap_or_default()))],
    };
    if !parts.is_empty() {
        let last = messages.iter_mut().rfind(|message| message.role == MessageRole::User);
        let last = last.ok_or_else(|| {
            Invalid::new("the prompt has no user message to attach its pictures to")
        })?;
        match std::mem::take(&mut last.content) {
            Content::Text(text) if text.is_empty() => {}
            Content::Text(text) => parts.push(Part::Text { text }),
            Content::Parts(others) => parts.extend(others),
        }
        last.content = Content::Parts(parts);
    }
    Ok(Some(Prompt::Messages(messages)))
}

pub fn role(message: &Value) -> Result<MessageRole, Invalid> {
    let Some(role) = member(message, &["role", "from"]) else {
        let found = match message {
            Value::Object(table) => format!("the keys {}", listed(table.keys())),
            other => quoted(&text(other)),
        };
        return Err(Invalid::new(format!("expected a `role` and a `content`, found {found}")));
    };
    match text(role).to_lowercase().as_str() {
        "system" | "developer" => Ok(MessageRole::System),
        "user" | "human" => Ok(MessageRole::User),
        "assistant" | "gpt" => Ok(MessageRole::Assistant),
        "tool" => Ok(MessageRole::Tool),
        other => Err(Invalid::new(format!(
            "the role {} is not system, user, assistant or tool",
            quoted(other)
        ))),
    }
}

fn message(value: &Value, folders: &Folders<'_>) -> Result<Message, Invalid> {
    let mut message = Message::new(role(value)?, "");
    let calls = value["tool_calls"].as_array().into_iter().flatten();
    message.tool_calls = calls.map(tool_call).collect::<Result<_, _>>()?;
    message.tool_call_id = member(value, &["tool_call_id"]).map(text);
    if message.role == MessageRole::Tool {
        message.name = member(value, &["name"]).map(text);
    }
    message.content = match member(value, &["content", "value"]) {
        Some(Value::Array(parts)) => {
            Content::Parts(parts.iter().map(|it| part(it, folders)).collect::<Result<_, _>>()?)
        }
        Some(other) => text(other).into(),
        None if message.tool_calls.is_empty() => return Err(Invalid::new("it has no `content`")),
        None => Content::default(),
    };
    Ok(message)
}

fn part(value: &Value, folders: &Folders<'_>) -> Result<Part, Invalid> {
    if let Some(text) = value.as_str() {
        return Ok(Part::Text { text: text.to_owned() });
    }
    let picture = member(value, &["image_url", "image", "url", "path"]);
    match (value["type"].as_str(), member(value, &["text"]), picture) {
        (Some("text" | "input_text" | "output_text") | None, Some(words), _) => {
            Ok(Part::Text { text: text(words) })
        }
        (Some("image" | "image_url" | "input_image") | None, _, Some(picture)) => {
            Ok(Part::Image { url: picture::url(picture, folders)? })
        }
        _ => Err(Invalid::new(format!(
            "the part {} is neither text nor a picture",
            quoted(&value.to_string())
        ))),
    }
}

fn tool_call(value: &Value) -> Result<ToolCall, Invalid> {
    let function = member(value, &["function"]).unwrap_or(value);
    let required = |table, name| {
        member(table, &[name])
            .map(text)
            .ok_or_else(|| Invalid::new(format!("a tool call has no `{name}`")))
    };
    Ok(ToolCall {
        id: required(value, "id")?,
        name: required(function, "name")?,
        arguments: member(function, &["arguments"]).map_or_else(|| "{}".to_owned(), text),
    })
}

/// Parquet gives every struct all the keys of its column, so null counts as absent.
fn member<'a>(table: &'a Value, names: &[&str]) -> Option<&'a Value> {
    names.iter().map(|name| &table[name]).find(|value| !value.is_null())
}

/// Splices in lists, so that `["{{ shots }}", {role = "user", ...}]` is one list of messages.
fn flatten(items: Vec<Value>) -> impl Iterator<Item = Value> {
    items.into_iter().flat_map(|item| match item {
        Value::Array(items) => items,
        one => vec![one],
    })
}

pub fn is_blank(value: &Value) -> bool {
    match value {
        Value::String(text) => text.trim().is_empty(),
        Value::Array(items) => items.iter().all(is_blank),
        other => other.is_null(),
    }
}

pub fn text(value: &Value) -> String {
    json::text(value).unwrap_or_default().into_owned()
}

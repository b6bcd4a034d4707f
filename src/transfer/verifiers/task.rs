//! verifiers keeps a task as one object, in which a few names have a fixed meaning and type.

use serde_json::{Value, json};

use super::message::{self, Message};
use super::wire::TaskRef;
use crate::types::{self, Content, Digest, MessageRole, Object, Prompt, Task};

/// The columns that are also rendered fields in rollbook's own tasks.
const FIELDS: [&str; 5] = ["answer", "system_prompt", "name", "image", "workdir"];

/// The task, and whether its `idx` is known.
pub fn read(reference: TaskRef) -> serde_json::Result<(Task, bool)> {
    let mut row = reference.data;
    row.retain(|name, value| !value.is_null() && !is_default(name, value));
    let idx = row.get("idx").and_then(Value::as_u64);
    let field = |name: &str| Some((name.to_owned(), row.get(name)?.clone()));
    let fields = FIELDS.into_iter().filter_map(field).collect();
    let mut task = Task { idx: idx.unwrap_or(0), fields, ..Task::default() };
    set_prompt(&mut task, message::read_all(row.get("prompt").cloned().into(), MessageRole::User)?);

    // A key that equals the hash was not chosen, and differs between versions of verifiers.
    let chosen = reference.key.filter(|key| Some(key) != reference.hash.as_ref());
    task.key = chosen.unwrap_or_else(|| {
        let mut content = row.clone();
        // Without a prompt, what is left is often the same for different tasks.
        if task.prompt.is_some() {
            content.remove("idx");
        }
        Digest::of_json(content.into()).to_string()
    });
    Ok((Task { row, ..task }, idx.is_some()))
}

/// Sets the prompt as a taskset of rollbook's would have it, so that runs pair up by prompt: the
/// system prompt apart, and a lone question as text.
pub fn set_prompt(task: &mut Task, mut messages: Vec<types::Message>) {
    if messages.len() > 1
        && messages[0].role == MessageRole::System
        && task.system_prompt().is_none()
    {
        task.fields.insert("system_prompt".into(), messages.remove(0).text().into());
    }
    task.prompt = match &messages[..] {
        [] => None,
        [types::Message { role: MessageRole::User, content: Content::Text(text), .. }] => {
            Some(Prompt::Text(text.clone()))
        }
        _ => Some(Prompt::Messages(messages)),
    };
}

pub fn write(task: &Task) -> TaskRef {
    let mut data: Object = task.row.clone();
    data.extend(task.fields.clone());
    data.retain(|name, value| verifiers_accepts(name, value));
    data.insert("idx".into(), task.idx.into());
    if let Some(prompt) = &task.prompt {
        let prompt = match prompt {
            Prompt::Text(text) => json!(text),
            Prompt::Messages(all) => json!(all.iter().map(Message::from).collect::<Vec<_>>()),
        };
        data.insert("prompt".into(), prompt);
    }
    TaskRef { kind: "Task".into(), data, key: Some(task.key.clone()), hash: None }
}

/// Whether verifiers writes this for every task that does not set it.
fn is_default(name: &str, value: &Value) -> bool {
    match name {
        "network_allow" => *value == json!(["*"]),
        "network_block" | "artifacts" | "skills" => *value == json!([]),
        "timeout" | "resources" => {
            value.as_object().is_some_and(|table| table.values().all(Value::is_null))
        }
        "artifact_max_bytes" => *value == 32 << 20,
        _ => false,
    }
}

/// A dataset's column can have one of verifiers' own names, and a type that fails its loader.
fn verifiers_accepts(name: &str, value: &Value) -> bool {
    let fits = |(key, value): (&String, &Value)| match key.as_str() {
        "gpu" => value.is_string(),
        "setup" | "agent" | "finalize" | "scoring" | "cpu" | "memory" | "disk" => value.is_number(),
        _ => false,
    };
    match name {
        "id" | "name" | "description" | "system_prompt" | "image" | "workdir" | "agent_user" => {
            value.is_string()
        }
        "network_allow" | "network_block" => {
            value.as_array().is_some_and(|hosts| hosts.iter().all(Value::is_string))
        }
        "timeout" | "resources" => value.as_object().is_some_and(|table| table.iter().all(fits)),
        "idx" | "prompt" | "artifacts" | "skills" | "artifact_max_bytes" => false,
        _ => true,
    }
}

//! One immutable row of a taskset, with the fields rendered from it.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Message, MessageRole, Object, json};

/// The field that holds a task's shots. They are kept out of its prompt, which lists, searches,
/// graders and judges take for the question.
const SHOTS: &str = "shot_messages";

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Task {
    /// Names the task across runs, whatever its position or prompt.
    pub key: String,
    /// The position in load order, before any selection.
    pub idx: u64,
    /// Absent where the env speaks first.
    pub prompt: Option<Prompt>,
    /// The source row.
    pub row: Object,
    /// What the `[task]` templates gave, apart from the key and the prompt: `answer`,
    /// `system_prompt`, `cluster`, `name` and so on.
    pub fields: Object,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Prompt {
    Text(String),
    Messages(Vec<Message>),
}

impl Prompt {
    /// Roughly the memory that it takes.
    pub(crate) fn bytes(&self) -> usize {
        match self {
            Self::Text(text) => text.len(),
            Self::Messages(messages) => {
                messages.iter().map(|message| message.content.bytes()).sum()
            }
        }
    }
}

impl Task {
    /// A rendered field, else the column of that name. Null counts as absent.
    pub fn get(&self, name: &str) -> Option<&Value> {
        self.fields.get(name).or_else(|| self.row.get(name)).filter(|value| !value.is_null())
    }

    /// [`Task::get`] as plain text; a value that is not a string is given as JSON.
    pub fn text(&self, name: &str) -> Option<Cow<'_, str>> {
        json::text(self.get(name)?)
    }

    /// The prompt, or the texts of its messages with a blank line between them.
    pub fn prompt_text(&self) -> Option<Cow<'_, str>> {
        Some(match self.prompt.as_ref()? {
            Prompt::Text(text) => Cow::Borrowed(text),
            Prompt::Messages(messages) => {
                let texts = messages.iter().map(Message::text).filter(|text| !text.is_empty());
                Cow::Owned(texts.collect::<Vec<_>>().join("\n\n"))
            }
        })
    }

    /// Roughly the memory that it takes.
    pub(crate) fn bytes(&self) -> usize {
        let values = self.row.values().chain(self.fields.values()).map(super::json::bytes);
        size_of::<Self>() + self.prompt.as_ref().map_or(0, Prompt::bytes) + values.sum::<usize>()
    }

    pub fn system_prompt(&self) -> Option<&str> {
        self.fields.get("system_prompt")?.as_str().filter(|text| !text.is_empty())
    }

    /// The solved examples that come before the prompt, as a user's and an assistant's turns.
    pub(crate) fn shots(&self) -> Vec<Message> {
        self.fields.get(SHOTS).and_then(|it| Vec::deserialize(it).ok()).unwrap_or_default()
    }

    pub(crate) fn set_shots(&mut self, messages: &[Message]) {
        self.fields.insert(SHOTS.into(), serde_json::json!(messages));
    }

    /// The prompt as messages, with any shots and without the system prompt.
    pub fn prompt_messages(&self) -> Vec<Message> {
        let mut messages = match &self.prompt {
            None => return Vec::new(),
            Some(Prompt::Text(text)) => vec![Message::new(MessageRole::User, text.as_str())],
            Some(Prompt::Messages(messages)) => messages.clone(),
        };
        let start = messages.iter().take_while(|it| it.role == MessageRole::System).count();
        messages.splice(start..start, self.shots());
        messages
    }

    /// The task as graders and hooks see it: a rendered field hides a column of the same name.
    pub(crate) fn flattened(&self) -> Object {
        let mut all = self.row.clone();
        all.extend(self.fields.clone());
        all.entry("idx").or_insert_with(|| self.idx.into());
        all.entry("key").or_insert_with(|| self.key.clone().into());
        if let Some(prompt) = &self.prompt {
            all.insert("prompt".into(), serde_json::json!(prompt));
        }
        all
    }
}

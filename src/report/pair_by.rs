//! What makes a task of one run the same as a task of another.

use std::collections::HashSet;
use std::fmt::{self, Display};

use serde::{Serialize, Serializer};
use serde_json::Value;

use super::fields::unknown_to_flag;
use crate::config::Invalid;
use crate::store::{Reader, Run, StoreError};
use crate::types::{Content, Digest, MessageRole, Part, Prompt, TaskId};

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum PairBy {
    Key,
    /// Without system messages, and whatever the spacing.
    Prompt,
    /// A field or column of the tasks, such as `question_id`.
    Field(String),
}

impl PairBy {
    /// The run's tasks, in order of a label that is the same for a task in every run. A task without
    /// the prompt or the field has none.
    pub(super) fn labels(
        &self,
        reader: &Reader,
        run: &Run,
    ) -> Result<Vec<(u128, TaskId)>, StoreError> {
        let mut tasks: Vec<(u128, u64, TaskId)> = Vec::new();
        let mut add = |digest: Digest, idx, task| {
            tasks.push((u128::from_be_bytes(digest.0), idx, task));
        };
        match self {
            Self::Key => {
                reader.each_task_key(run, |task, key| add(Digest::of(key.as_bytes()), 0, task))?;
            }
            Self::Prompt => {
                reader.each_prompt(run, |task, idx, prompt| add(digest(&prompt), idx, task))?;
            }
            Self::Field(field) => {
                each_unique_value(reader, run, field, |task, value| add(value, 0, task))?;
            }
        }
        tasks.sort_unstable();
        // Tasks that share a prompt pair off in the order in which they were loaded.
        let counted = tasks.chunk_by(|a, b| a.0 == b.0).flat_map(|same| (0..).zip(same));
        Ok(counted
            .map(|(earlier, &(label, _, task))| (label.saturating_add(earlier), task))
            .collect())
    }
}

impl From<&str> for PairBy {
    fn from(name: &str) -> Self {
        match name {
            "key" => Self::Key,
            "prompt" => Self::Prompt,
            field => Self::Field(field.to_owned()),
        }
    }
}

impl Display for PairBy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Key => "key",
            Self::Prompt => "prompt",
            Self::Field(field) => field,
        })
    }
}

impl Serialize for PairBy {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

/// Refuses a field that no task has, or that does not tell the tasks apart.
fn each_unique_value(
    reader: &Reader,
    run: &Run,
    field: &str,
    mut visit: impl FnMut(TaskId, Digest),
) -> Result<(), StoreError> {
    let (mut seen, mut repeated) = (HashSet::new(), None);
    reader.each_task_value(run, field, |task, json| {
        let Some(text) = json.map(as_text).filter(|text| !text.is_empty()) else { return };
        let digest = Digest::of(text.as_bytes());
        if !seen.insert(digest.0) {
            repeated.get_or_insert(text);
        }
        visit(task, digest);
    })?;
    match repeated {
        Some(value) => Err(Invalid::new(format!(
            "several tasks of run `{}` have `{field}` {value}; pair by a field that names one task",
            run.name
        ))
        .on_command_line(|problem| format!("--pair-by: {problem}"))
        .into()),
        None if seen.is_empty() => Err(unknown_to_flag(reader, run, field, "--pair-by")?.into()),
        None => Ok(()),
    }
}

/// One id is `7` in JSON, `"7"` in a CSV file, and `7.0` in a dataframe that has gaps.
fn as_text(json: &str) -> String {
    match serde_json::from_str(json) {
        Ok(Value::String(text)) => text.trim().to_owned(),
        _ => json.strip_suffix(".0").unwrap_or(json).to_owned(),
    }
}

/// Tools disagree on whether the system prompt is part of a task, and on trailing newlines.
fn digest(prompt: &Prompt) -> Digest {
    let mut texts = Vec::new();
    match prompt {
        Prompt::Text(text) => texts.push(text),
        Prompt::Messages(messages) => {
            for message in messages.iter().filter(|message| message.role != MessageRole::System) {
                match &message.content {
                    Content::Text(text) => texts.push(text),
                    Content::Parts(parts) => texts.extend(parts.iter().map(|part| match part {
                        Part::Text { text } | Part::Image { url: text } => text,
                    })),
                }
            }
        }
    }
    Digest::of_fields(texts.iter().flat_map(|text| text.split_whitespace()).map(str::as_bytes))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::types::Message;

    #[test]
    fn a_prompt_is_the_same_however_a_tool_wraps_it() {
        let text = |text: &str| digest(&Prompt::Text(text.into()));
        let messages = vec![
            Message::new(MessageRole::System, "Be brief."),
            Message::new(MessageRole::User, "1 + 1?\r\n"),
        ];
        assert_eq!(digest(&Prompt::Messages(messages)), text("1 + 1?"));
        assert_ne!(text("1 1"), text("11"));
    }

    #[test]
    fn pictures_tell_prompts_apart() {
        let showing = |url: &str| {
            let parts =
                vec![Part::Text { text: "What is this?".into() }, Part::Image { url: url.into() }];
            digest(&Prompt::Messages(vec![Message::new(MessageRole::User, Content::Parts(parts))]))
        };
        assert_ne!(showing("attachment:1"), showing("attachment:2"));
    }
}

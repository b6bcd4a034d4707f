//! Graders that ask a model. A verdict that cannot be read is a failure, never a 0.

mod choice;
mod mention;
mod reference;
mod reply;
mod rubric;
mod scan;
mod transcript;

use std::sync::LazyLock;

use regex::{Captures, Regex};
use serde::Deserialize;

pub use reference::Reference;
pub use rubric::Rubric;
pub use scan::Scan;

use self::reply::{Ending, without_echo};
use super::grader::{Submission, task_failure};
use super::rules::visible_text;
use crate::config::{Invalid, Table};
use crate::provider::{Model, Models};
use crate::types::{Failure, FinishReason, MessageRole, Task, Trace, pattern};

static PLACEHOLDER: LazyLock<Regex> = LazyLock::new(|| pattern(r"\{([a-z_]+)\}"));

/// What both judges have: a model, a prompt, and a choice of what to show.
struct Judge {
    /// `None` under `validate`.
    model: Option<Model>,
    prompt: String,
    /// Empty for the task's prompt.
    question_field: String,
    /// Empty for no reference.
    answer_field: String,
    view: View,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
enum View {
    LastReply,
    FullTrace,
}

struct Defaults {
    prompt: &'static str,
    answer_field: &'static str,
    view: View,
}

impl Judge {
    fn from_config(table: &Table, models: &Models, defaults: Defaults) -> Result<Self, Invalid> {
        // A prompt always has a placeholder, and a file's name hardly ever a brace.
        let is_inline =
            table.peek("prompt").and_then(|it| it.as_str()).is_some_and(|it| it.contains('{'));
        let prompt = if is_inline { table.get("prompt")? } else { table.file_text("prompt")? };
        let prompt = prompt.unwrap_or_else(|| defaults.prompt.to_owned());
        if !prompt.contains("{response}") {
            return Err(table.invalid("prompt", "must hold `{response}`, where the reply goes"));
        }
        Ok(Self {
            model: models.resolve_judge(table)?,
            prompt,
            question_field: table.get_or("question_field", String::new())?,
            answer_field: table.get_or("answer_field", defaults.answer_field.to_owned())?,
            view: table.get_or("view", defaults.view)?,
        })
    }

    fn question(&self, task: &Task) -> Result<String, Failure> {
        match self.question_field.as_str() {
            "" => Ok(task.prompt_text().unwrap_or_default().into_owned()),
            field => field_text(task, field, "question_field"),
        }
    }

    fn answer(&self, task: &Task) -> Result<Option<String>, Failure> {
        match self.answer_field.as_str() {
            "" => Ok(None),
            field => field_text(task, field, "answer_field").map(Some),
        }
    }

    fn check(&self, task: &Task) -> Result<(), Failure> {
        self.question(task)?;
        self.answer(task)?;
        Ok(())
    }

    /// Never includes reasoning.
    fn response(&self, trace: &Trace) -> String {
        match self.view {
            View::LastReply => visible_text(&trace.last_reply()).trim().to_owned(),
            View::FullTrace => transcript(trace),
        }
    }

    /// Fills the prompt in one pass, so that text which looks like a placeholder stays text. `read`
    /// gets the judge's own words, without its thoughts or a copy of the prompt.
    async fn ask<T>(
        &self,
        submission: &Submission<'_>,
        values: &[(&str, &str)],
        read: impl Fn(&str, Ending) -> anyhow::Result<T>,
    ) -> Result<T, Failure> {
        let value = |found: &Captures<'_>| {
            let known = values.iter().find(|(name, _)| *name == &found[1]);
            known.map_or(&found[0], |(_, value)| value).to_owned()
        };
        let prompt = PLACEHOLDER.replace_all(&self.prompt, value).into_owned();
        let (Some(caller), Some(model)) = (submission.context.caller, &self.model) else {
            return Err(task_failure("no model can be called here"));
        };
        let read = |reply: &str, finish_reason: Option<&FinishReason>| {
            read(&visible_text(without_echo(reply, &prompt)?), Ending::of(finish_reason))
        };
        caller.ask(model, prompt.clone(), submission.context.clock, read).await
    }
}

/// A list becomes one item to a line.
fn field_text(task: &Task, field: &str, key: &str) -> Result<String, Failure> {
    let plain =
        |value: &serde_json::Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
    let text = task.get(field).map(|value| match value.as_array() {
        Some(items) => items.iter().map(plain).collect::<Vec<_>>().join("\n"),
        None => plain(value),
    });
    let text = text.filter(|text| !text.trim().is_empty());
    text.ok_or_else(|| {
        task_failure(format!("the task has no `{field}` to show the judge; see `{key}`"))
    })
}

/// The newest branch, a block to a message.
fn transcript(trace: &Trace) -> String {
    let branch =
        trace.nodes.len().checked_sub(1).map(|leaf| trace.branch(leaf)).unwrap_or_default();
    let block = |node: usize| {
        let message = &trace.nodes[node].message;
        let header = match (message.role, &message.name) {
            (MessageRole::Tool, Some(name)) => format!("[tool {name}]"),
            (role, _) => format!("[{}]", role.as_str()),
        };
        let text = message.text();
        let text =
            if message.role == MessageRole::Assistant { visible_text(&text) } else { text.clone() };
        let mut lines = vec![header];
        if !text.trim().is_empty() {
            lines.push(text.trim().to_owned());
        }
        for call in &message.tool_calls {
            lines.push(format!("[tool_call {}({})]", call.name, call.arguments));
        }
        lines.join("\n")
    };
    branch.into_iter().map(block).collect::<Vec<_>>().join("\n\n")
}

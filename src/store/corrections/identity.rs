//! Tells apart tasks that share a key. Two tasksets can both number their tasks, and one row can be
//! asked two different questions.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::options::{Options, lettered, rewards};
use crate::store::Run;
use crate::types::{Digest, Task};

/// Only digests are stored, so that a correction keeps no text of a run that is removed.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct TaskIdentity {
    taskset: String,
    row: Option<String>,
    prompt: Option<String>,
    answer: Option<String>,
    /// How references are made from rows. Unknown for a run that another tool made.
    templates: Option<String>,
    /// In the order in which the model saw them.
    options: Vec<String>,
    /// For a correction whose answer names options: their positions in `options`.
    picked: Vec<usize>,
    #[serde(skip)]
    shown: Options,
}

impl TaskIdentity {
    /// `config` is that of one of the run's scorings.
    pub fn of(run: &Run, config: &Value, task: &Task) -> Self {
        let mut row = task.row.clone();
        row.remove("idx");
        let prompt = task.prompt.as_ref().map(|prompt| digest(json!(prompt)));
        let shown = Options::of(config, task);
        Self {
            taskset: run.taskset.clone(),
            row: (!row.is_empty()).then(|| digest(row.into())),
            prompt,
            answer: task.text("answer").map(|answer| digest(answer.trim().into())),
            templates: run.was_planned().then(|| digest(reference_templates(config))),
            options: shown.options.iter().map(|option| digest(option.as_str().into())).collect(),
            picked: Vec::new(),
            shown,
        }
    }

    /// Whether two tasks with one key ask the same question.
    pub fn is_same(&self, other: &Self) -> bool {
        let both_have = |a: &Option<String>, b: &Option<String>| a.is_some() && a == b;
        let same_prompt = both_have(&self.prompt, &other.prompt);
        let same_taskset = self.taskset == other.taskset;
        if both_have(&self.row, &other.row) {
            // A prompt may be worded otherwise, as long as it is after the same answer.
            return same_prompt
                || match (&self.templates, &other.templates) {
                    (Some(ours), Some(theirs)) => ours == theirs,
                    _ => same_taskset,
                };
        }
        if self.prompt.is_none() || other.prompt.is_none() {
            // A table of scores may say no more of a task than its key.
            let is_imported = self.templates.is_none() || other.templates.is_none();
            let answers_clash =
                self.answer.as_ref().zip(other.answer.as_ref()).is_some_and(|(a, b)| a != b);
            return same_taskset && !answers_clash && (is_imported || self.row == other.row);
        }
        same_prompt && self.answer == other.answer && (self.answer.is_some() || same_taskset)
    }

    /// Whether `answer` names other options in `other`, as a letter does once they are shuffled.
    pub fn is_ambiguous(&self, other: &Self, answer: &str) -> bool {
        !self.picked.is_empty()
            && !self.shown.options.iter().any(|option| option == answer)
            && self.options != other.options
    }

    /// Notes which options `answer` names.
    pub fn picking(self, answer: &str) -> Self {
        let picked = self.shown.positions(answer).unwrap_or_default();
        Self { picked, ..self }
    }

    /// A corrected `answer` in the terms of `other`. `None` if that cannot be told.
    pub fn answer_for(&self, other: &Self, answer: &str) -> Option<String> {
        if self.options.is_empty() != other.options.is_empty() && lettered(answer).is_some() {
            return (self.prompt == other.prompt).then(|| answer.to_owned());
        }
        if self.picked.is_empty() || other.options.is_empty() {
            return Some(answer.to_owned());
        }
        let find = |&position: &usize| {
            let option = self.options.get(position)?;
            let in_place = (other.options.get(position) == Some(option)).then_some(position);
            in_place.or_else(|| other.options.iter().position(|it| it == option))
        };
        let positions = self.picked.iter().map(find).collect::<Option<_>>()?;
        Some(other.shown.naming(positions))
    }
}

fn digest(value: Value) -> String {
    Digest::of_json(value).to_string()
}

fn reference_templates(config: &Value) -> Value {
    let own = rewards(config).flat_map(|reward| [&reward["answer"], &reward["answer_field"]]);
    let all = own.chain([&config["env"]["taskset"]["task"]["answer"]]).filter_map(Value::as_str);
    let mut all: Vec<String> = all.map(|source| source.split_whitespace().collect()).collect();
    // These say what leaving the key out does.
    all.retain(|source| source != "{{answer}}" && source != "answer");
    all.sort();
    all.dedup();
    all.into()
}

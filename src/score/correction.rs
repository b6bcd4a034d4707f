//! Puts a corrected answer in the place of a task's reference, wherever a scoring's graders read it.

use std::sync::Arc;

use serde_json::{Value, json};

use super::references::{CORRECTION, ReferenceSource, heaviest_reward};
use crate::config::{Invalid, Table};
use crate::types::Task;

const ANSWER: &str = "answer";

/// A task can have several references, one for each grader with an `answer` of its own. A correction
/// replaces the one that the views show.
pub struct Corrector {
    /// The graders' own, the heaviest reward's first if it has one.
    own: Vec<ReferenceSource>,
    is_heaviest_first: bool,
    /// The template of the task's `answer`, which a grader may repeat as its own.
    template: Option<String>,
}

impl Corrector {
    /// `task` is the taskset's `[task]` table.
    pub fn from_config(task: &Table) -> Result<Self, Invalid> {
        let mut sources = ReferenceSource::of_graders(task)?;
        let heaviest = heaviest_reward(task, &sources)?;
        let metrics = task.table("metrics").names();
        sources.retain(|(_, source)| source.is_graders_own());
        sources.sort_by_key(|(name, _)| (Some(name) != heaviest.as_ref(), metrics.contains(name)));
        Ok(Self {
            is_heaviest_first: sources.first().is_some_and(|it| Some(&it.0) == heaviest.as_ref()),
            own: sources.into_iter().map(|(_, source)| source).collect(),
            template: task.peek(ANSWER).and_then(Value::as_str).map(str::to_owned),
        })
    }

    /// If not, every task's [`reference`](Self::reference) is its `answer`.
    pub fn has_own_references(&self) -> bool {
        !self.own.is_empty()
    }

    /// The one that the views show, and that a correction would replace.
    pub fn reference(&self, task: &Task) -> Option<Value> {
        match self.own_source(task) {
            Some(source) => source.reference(task),
            None => task.get(ANSWER).cloned(),
        }
    }

    pub fn apply(&self, task: &mut Task, answer: &str) {
        let old = self.reference(task);
        let new = typed_like(old.as_ref(), answer);
        // Beside a grader's own reference, the task's `answer` may be that of another grader.
        let mut is_tasks_own = task.get(ANSWER).is_none_or(|it| Some(it) == old.as_ref());
        let template = match self.own_source(task) {
            Some(ReferenceSource::Template(own)) => {
                is_tasks_own |= own.source().contains(ANSWER);
                Some(own.source())
            }
            Some(ReferenceSource::Field(name)) => {
                task.fields.insert(name.clone(), new.clone());
                None
            }
            _ => self.template.as_deref(),
        };
        if is_tasks_own {
            task.fields.insert(ANSWER.to_owned(), new.clone());
        }
        task.fields.insert(CORRECTION.to_owned(), json!({"template": template, ANSWER: new}));
    }

    fn own_source(&self, task: &Task) -> Option<&ReferenceSource> {
        let own = self.own.first()?.for_task(task);
        (own.is_graders_own() && (self.is_heaviest_first || task.get(ANSWER).is_none()))
            .then_some(own)
    }
}

/// An env may give an agent a changed copy of its task, which keeps the answer of its day. This makes
/// such a copy follow the corrections to `task`, whose answer was `original`.
pub fn follow_correction(copy: &mut Arc<Task>, task: &Task, original: Option<&str>) {
    let is_corrected = |task: &Task| task.fields.contains_key(CORRECTION);
    let is_stale = is_corrected(task) && copy.text(ANSWER).as_deref() == original;
    if copy.key == task.key && (is_corrected(copy) || is_stale) {
        let fields = &mut Arc::make_mut(copy).fields;
        for name in [ANSWER, CORRECTION] {
            match task.get(name) {
                Some(value) => fields.insert(name.to_owned(), value.clone()),
                None => fields.remove(name),
            };
        }
    }
}

/// Graders and hooks expect a number, or a list of acceptable answers, where the data has one.
fn typed_like(old: Option<&Value>, answer: &str) -> Value {
    match (old, serde_json::from_str(answer)) {
        (Some(Value::Array(_)), Ok(list @ Value::Array(_))) => list,
        (Some(Value::Array(_)), _) => vec![answer].into(),
        (Some(Value::Number(_)), Ok(Value::Number(number))) if number.to_string() == answer => {
            number.into()
        }
        (Some(Value::Bool(_)), Ok(flag @ Value::Bool(_))) => flag,
        (Some(Value::Object(_)), Ok(object @ Value::Object(_))) => object,
        _ => answer.into(),
    }
}

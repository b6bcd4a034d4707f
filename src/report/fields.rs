//! The fields of a run's tasks, and the groups that one of them sorts the tasks into.

use std::collections::HashMap;

use indexmap::{IndexMap, IndexSet};
use serde_json::Value;

use crate::config::{Invalid, nearest};
use crate::store::{Reader, Run, StoreError};
use crate::types::TaskId;

/// How many tasks a quick look for fields reads, spread over the run.
pub const SAMPLED_TASKS: u64 = 2000;
const MAX_FIELDS: usize = 200;

#[derive(Debug)]
pub struct TaskGroups {
    pub field: String,
    /// Numbers first and by size, also where a CSV file left them as text; the missing value last.
    pub groups: Vec<TaskGroup>,
}

/// The tasks whose values read alike, as `3` and `"3"` do.
#[derive(Debug)]
pub struct TaskGroup {
    /// `None` for the tasks in which the field is missing, null or empty.
    pub value: Option<Value>,
    /// In order.
    pub tasks: Vec<TaskId>,
}

impl TaskGroups {
    /// `None` if no task has the field.
    pub fn read(reader: &Reader, run: &Run, field: &str) -> Result<Option<Self>, StoreError> {
        Self::across(reader, &[run], field)
    }

    /// As [`read`](Self::read), with the tasks of several runs.
    pub fn across(reader: &Reader, runs: &[&Run], field: &str) -> Result<Option<Self>, StoreError> {
        let mut by_json: HashMap<String, Vec<TaskId>> = HashMap::new();
        for run in runs {
            reader.each_task_value(run, field, |task, json| {
                let json = json.unwrap_or(r#""""#);
                match by_json.get_mut(json) {
                    Some(tasks) => tasks.push(task),
                    None => drop(by_json.insert(json.to_owned(), vec![task])),
                }
            })?;
        }
        let mut spellings = Vec::new();
        for (json, tasks) in by_json {
            let value: Value = serde_json::from_str(&json)?;
            let text = value_text(Some(&value));
            let size = text.parse().ok().filter(|size: &f64| size.is_finite());
            let place = (text.is_empty(), text, value.is_string());
            spellings.push((size.unwrap_or(f64::INFINITY), place, value, tasks));
        }
        spellings.sort_unstable_by(|a, b| a.0.total_cmp(&b.0).then_with(|| a.1.cmp(&b.1)));
        let mut by_text = IndexMap::new();
        for (_, (is_missing, text, _), value, tasks) in spellings {
            let new = TaskGroup { value: (!is_missing).then_some(value), tasks: Vec::new() };
            let group = by_text.entry(text).or_insert(new);
            group.tasks.extend(tasks);
            group.tasks.sort_unstable();
        }
        let groups: Vec<TaskGroup> = by_text.into_values().collect();
        let has_values = groups.iter().any(|group| group.value.is_some());
        Ok(has_values.then(|| Self { field: field.to_owned(), groups }))
    }

    /// As [`read`](Self::read), but a field that no task has is an error.
    pub fn of(reader: &Reader, run: &Run, field: &str) -> Result<Self, StoreError> {
        match Self::read(reader, run, field)? {
            Some(groups) => Ok(groups),
            None => Err(unknown_field(reader, run, field)?.into()),
        }
    }

    /// The tasks whose value has this [text](value_text).
    pub fn tasks_with(&self, text: &str) -> &[TaskId] {
        let group = self.groups.iter().find(|group| value_text(group.value.as_ref()) == text);
        group.map_or(&[], |group| &group.tasks)
    }
}

/// How a filter names a group: a string by its own text, and the missing value by no text.
pub fn value_text(value: Option<&Value>) -> String {
    match value {
        None => String::new(),
        Some(Value::String(text)) => text.clone(),
        Some(other) => other.to_string(),
    }
}

/// The fields that hold a single value in any of so many `tasks`, spread over the run.
pub fn field_names(reader: &Reader, run: &Run, tasks: u64) -> Result<Vec<String>, StoreError> {
    let mut names = IndexSet::new();
    reader.each_task_record(run, run.size.tasks.div_ceil(tasks.max(1)).max(1), |record| {
        let fields = dotted(record).into_iter().filter(|(_, value)| !value.is_array());
        if names.len() < MAX_FIELDS {
            names.extend(fields.map(|(name, _)| name));
        }
    })?;
    Ok(names.into_iter().take(MAX_FIELDS).collect())
}

/// The values that are set, each under the key that a flag would give it.
pub fn dotted(value: Value) -> Vec<(String, Value)> {
    let (mut found, mut pending) = (Vec::new(), vec![(String::new(), value)]);
    while let Some((key, value)) = pending.pop() {
        let dot = if key.is_empty() { "" } else { "." };
        match value {
            Value::Null => {}
            Value::Object(table) => pending.extend(
                table.into_iter().rev().map(|(name, value)| (format!("{key}{dot}{name}"), value)),
            ),
            value => found.push((key, value)),
        }
    }
    found
}

/// For a field that was named by `flag`.
pub(super) fn unknown_to_flag(
    reader: &Reader,
    run: &Run,
    field: &str,
    flag: &str,
) -> Result<Invalid, StoreError> {
    Ok(unknown_field(reader, run, field)?.on_command_line(|problem| format!("{flag}: {problem}")))
}

fn unknown_field(reader: &Reader, run: &Run, field: &str) -> Result<Invalid, StoreError> {
    let mut names = field_names(reader, run, SAMPLED_TASKS)?;
    names.retain(|name| name != field);
    names.sort();
    let advice = match nearest(field, names.iter().map(String::as_str)) {
        Some(name) => format!("did you mean `{name}`?"),
        None if names.is_empty() => "its tasks have no columns".into(),
        None => format!("its tasks have `{}`", names.join("`, `")),
    };
    Ok(Invalid::new(format!("no task of run `{}` has `{field}`; {advice}", run.name)))
}

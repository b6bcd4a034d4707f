//! The path of a key through nested tables and lists.

use std::fmt;

use serde_json::Value;

use crate::types::Object;

/// A list's items are named by their index. The empty key is the root.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Key(Vec<String>);

impl Key {
    pub fn dotted(path: &str) -> Self {
        path.split('.').filter(|name| !name.is_empty()).map(str::to_owned).collect()
    }

    pub fn child(&self, name: impl Into<String>) -> Self {
        self.0.iter().cloned().chain([name.into()]).collect()
    }

    pub fn join(&self, rest: &Key) -> Self {
        self.0.iter().chain(&rest.0).cloned().collect()
    }

    pub fn names(&self) -> &[String] {
        &self.0
    }

    pub fn last(&self) -> &str {
        self.0.last().map_or("", String::as_str)
    }

    pub fn parent(&self) -> Option<Self> {
        self.0.split_last().map(|(_, parent)| Self(parent.to_vec()))
    }

    /// Whether this is a table of headers or environment variables: the user chooses its names,
    /// which are kept as typed, and its values may be secret.
    pub fn holds_secrets(&self) -> bool {
        let Some((last, parent)) = self.0.split_last() else { return false };
        let is_named_so = last == "headers" || (last == "env" && !parent.is_empty());
        is_named_so && !is_keyed_by_user_names(parent)
    }

    pub fn flag(&self) -> String {
        format!("--{}", self.to_string().replace('_', "-"))
    }

    pub fn find<'a>(&self, tree: &'a Value) -> Option<&'a Value> {
        self.0.iter().try_fold(tree, |value, name| match value {
            Value::Array(items) => items.get(name.parse::<usize>().ok()?),
            other => other.get(name),
        })
    }

    /// Takes the value at this key out of `tree`.
    pub fn remove(&self, tree: &mut Value) -> Option<Value> {
        let (last, parents) = self.0.split_last()?;
        let table = parents.iter().try_fold(tree, |value, name| value.get_mut(name))?;
        table.as_object_mut()?.shift_remove(last)
    }

    /// A tree that holds `value` at this key and nothing else.
    pub fn wrap(&self, value: Value) -> Value {
        let nest = |value, name: &String| Object::from_iter([(name.clone(), value)]).into();
        self.0.iter().rev().fold(value, nest)
    }
}

/// In these tables `headers` and `env` are only names: of a grader, a toolset or a schema's property.
fn is_keyed_by_user_names(table: &[String]) -> bool {
    let table: Vec<_> = table.iter().map(String::as_str).collect();
    match table[..] {
        ["env", "taskset", "tools"] => true,
        ["env", "taskset", "task", "rewards" | "metrics" | "stops"] => true,
        [ref above @ .., "properties" | "$defs" | "definitions"] => above.contains(&"schema"),
        _ => false,
    }
}

impl FromIterator<String> for Key {
    fn from_iter<I: IntoIterator<Item = String>>(names: I) -> Self {
        Self(names.into_iter().collect())
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.join("."))
    }
}

/// The children of a table or a list, by name or index.
pub fn children(value: &Value) -> Vec<(String, &Value)> {
    match value {
        Value::Object(table) => table.iter().map(|(name, child)| (name.clone(), child)).collect(),
        Value::Array(items) => {
            items.iter().enumerate().map(|(index, item)| (index.to_string(), item)).collect()
        }
        _ => Vec::new(),
    }
}

/// Tables merge; anything else is replaced.
pub fn overlay(lower: &mut Value, upper: Value) {
    match (lower, upper) {
        (Value::Object(lower), Value::Object(upper)) => {
            for (name, value) in upper {
                overlay(lower.entry(name).or_insert(Value::Null), value);
            }
        }
        (lower, upper) => *lower = upper,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_table_holds_secrets_by_its_place_and_not_only_its_name() {
        for (path, expected) in [
            ("client.headers", true),
            ("env.agent.harness.env", true),
            ("env.taskset.tools.files.env", true),
            ("env.taskset.tools.headers.headers", true),
            ("env.taskset.task.rewards.judged.client.headers", true),
            ("env.taskset.args.tools.headers", true),
            ("env", false),
            ("env.taskset.tools.env", false),
            ("env.taskset.task.rewards.headers", false),
            ("env.taskset.task.rewards.valid.schema.properties.headers", false),
            ("sampling.response_format.json_schema.schema.properties.env", false),
        ] {
            assert_eq!(Key::dotted(path).holds_secrets(), expected, "{path}");
        }
    }
}

//! Whether numbered answers count their options from 0, as the `choice` grader takes them to.

use serde_json::Value;

use super::TaskTemplate;
use super::prompt::text;
use super::source::{Row, Source};
use crate::config::{Invalid, Table};

/// A `choice` reward that is not told how answers name an option.
pub struct CountingCheck {
    reward: String,
    choices_field: Option<String>,
}

impl CountingCheck {
    pub fn all(taskset: &Table) -> Vec<Self> {
        let rewards = taskset.table("task").table("rewards");
        let mut checks = Vec::new();
        for reward in rewards.names() {
            let table = rewards.table(&reward);
            if table.peek("type").is_some_and(|it| it == "choice")
                && table.peek("answer_is").is_none()
                && table.peek("answer").is_none()
            {
                checks.push(Self { reward, choices_field: table.peek("choices_field").map(text) });
            }
        }
        checks
    }

    /// Reads rows, selected or not, until one shows how the options are counted. A row that cannot
    /// be read is left for the making of tasks to report.
    pub fn run(&self, source: &dyn Source, template: &TaskTemplate) -> Result<(), Invalid> {
        for Row { location, columns } in source.rows()?.map_while(Result::ok) {
            let Ok((fields, _)) = template.render_fields(&columns) else { continue };
            let get = |name: &str| fields.get(name).or(columns.get(name));
            let options = match &self.choices_field {
                Some(field) => get(field),
                None => get("choices").or(get("options")),
            };
            let (Some(answer), Some(options)) = (get("answer"), options.and_then(listed)) else {
                break;
            };
            let Ok(number @ 1..) = text(answer).trim().parse::<usize>() else { break };
            let is_text = answer.is_string() && options.iter().any(|it| text(it) == text(answer));
            if number == options.len() && !is_text {
                return Err(location.invalid(format!(
                    "the answer {number} is past the last option if they are counted from 0; to \
                     count from 1, set `task.rewards.{}.answer_is` to \"position\"",
                    self.reward
                )));
            }
        }
        Ok(())
    }
}

fn listed(options: &Value) -> Option<Vec<Value>> {
    match options.get("text").unwrap_or(options) {
        Value::Array(items) => Some(items.clone()),
        Value::Object(by_letter) => Some(by_letter.values().cloned().collect()),
        Value::String(json) => serde_json::from_str(json).ok(),
        _ => None,
    }
}

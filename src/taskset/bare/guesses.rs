//! What has been guessed about a bare file, and what the user's own config leaves to guess.

use serde_json::{Value, json};

use super::sample::Sample;
use crate::config::Table;
use crate::types::Object;

/// The `[task]` table as guessed so far, and a note for the user on each guess.
pub struct Guesses<'a> {
    pub user: &'a Table,
    pub task: Object,
    /// For `task.literals`.
    pub literals: Vec<String>,
    pub notes: Vec<String>,
}

impl Guesses<'_> {
    pub fn is_unset(&self, key: &str) -> bool {
        self.user.peek(key).is_none() && !self.user.is_none(key)
    }

    pub fn set(&mut self, key: &str, value: impl Into<Value>) {
        self.task.insert(key.to_owned(), value.into());
    }

    /// Has templates see `column` parsed, if it holds lists or tables saved as text.
    pub fn parse_literals(&mut self, sample: &Sample, column: &str) {
        if sample.columns[column].holds_literals() {
            self.literals.push(column.to_owned());
            self.set("literals", self.literals.clone());
        }
    }

    pub fn set_grader(&mut self, (grader, why): (&str, String)) {
        self.set("rewards", json!({"correct": {"type": grader}}));
        self.notes.push(format!("the grader is `{grader}`, because {why}"));
    }

    /// Setting only an option of the reward `correct`, such as its weight, leaves its type unset.
    pub fn is_grader_unset(&self) -> bool {
        let rewards = self.user.table("rewards");
        let names_a_grader = |name: &String| {
            ["type", "fn"].iter().any(|key| rewards.table(name).peek(key).is_some())
        };
        let judges = self.user.peek("judges").and_then(Value::as_array);
        let has_grader = rewards.names().iter().any(names_a_grader)
            || judges.is_some_and(|judges| !judges.is_empty());
        let is_turned_off = self.user.is_none("rewards") || rewards.is_none("correct");
        !has_grader && !is_turned_off
    }
}

//! What has been guessed about a bare file, and what the user's own config leaves to guess.

use serde_json::{Value, json};

use crate::config::Table;
use crate::types::Object;

/// The `[task]` table as guessed so far, and the words that tell the user.
pub struct Guesses<'a> {
    pub user: &'a Table,
    pub task: Object,
    pub told: Vec<String>,
}

impl Guesses<'_> {
    pub fn is_open(&self, key: &str) -> bool {
        self.user.peek(key).is_none() && !self.user.is_none(key)
    }

    pub fn set(&mut self, key: &str, value: impl Into<Value>) {
        self.task.insert(key.to_owned(), value.into());
    }

    pub fn set_grader(&mut self, (grader, why): (&str, String)) {
        self.set("rewards", json!({"correct": {"type": grader}}));
        self.told.push(format!("the grader is `{grader}`, because {why}"));
    }

    /// Setting only an option of the reward `correct`, such as its weight, leaves its type open.
    pub fn is_grader_open(&self) -> bool {
        let rewards = self.user.table("rewards");
        let names_a_kind = |name: &String| {
            ["type", "fn"].iter().any(|key| rewards.table(name).peek(key).is_some())
        };
        let judges = self.user.peek("judges").and_then(Value::as_array);
        let has_grader = rewards.names().iter().any(names_a_kind)
            || judges.is_some_and(|judges| !judges.is_empty());
        let is_turned_off = self.user.is_none("rewards") || rewards.is_none("correct");
        !has_grader && !is_turned_off
    }
}

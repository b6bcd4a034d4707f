//! Names a command's tasksets and runs, so that a later command finds the same cells.

use std::collections::HashSet;

use crate::engine::start::plain_name;
use crate::store::{Reader, StoreError, Suite};

/// Leaves room for a number within the limit on a run's name.
const MAX_STEM_CHARS: usize = 190;

pub struct Names {
    suite: Suite,
    /// Of suites and of their runs. Any other run with a cell's name is continued, as a kill may have
    /// come before it was listed.
    taken: HashSet<String>,
}

impl Names {
    pub fn new(suite: &str) -> Self {
        Self { suite: Suite { name: suite.to_owned(), cells: Vec::new() }, taken: HashSet::new() }
    }

    pub fn read(reader: &Reader, suite: &str) -> Result<Self, StoreError> {
        let mut taken = HashSet::new();
        for name in reader.suite_names()? {
            taken.extend(reader.suite(&name)?.cells.into_iter().map(|cell| cell.run.name));
            taken.insert(name);
        }
        Ok(Self { suite: reader.suite_or_empty(suite)?, taken })
    }

    /// As it is stored.
    pub fn suite(&self) -> &Suite {
        &self.suite
    }

    /// For tasksets given as `(name, what was typed)`. Those with one name, as `a/test.csv` and
    /// `b/test.csv` have, go by what was typed, unless the suite has the first by its name already.
    pub fn tasksets(&self, given: &[(String, String)]) -> Vec<String> {
        let known = self.suite.tasksets();
        let label = |(at, (name, typed)): (usize, &(String, String))| {
            let has_namesake = |others: &[(String, String)]| others.iter().any(|it| it.0 == *name);
            let is_ambiguous = has_namesake(&given[..at])
                || (has_namesake(&given[at + 1..]) && !known.contains(name));
            if is_ambiguous || known.contains(typed) { typed.clone() } else { name.clone() }
        };
        given.iter().enumerate().map(label).collect()
    }

    /// That of the cell's run if it has one, else such as `pick-gsm8k-openai-gpt-6-luna`.
    pub fn run(&mut self, taskset: &str, model: &str) -> String {
        if let Some(run) = self.suite.run(taskset, model) {
            return run.name.clone();
        }
        let whole = format!("{}-{}", self.suite.name, plain_name([taskset, model]));
        let stem: String = whole.chars().take(MAX_STEM_CHARS).collect();
        let (mut name, mut number) = (stem.clone(), 1);
        while name == self.suite.name || !self.taken.insert(name.clone()) {
            number += 1;
            name = format!("{stem}-{number}");
        }
        name
    }
}

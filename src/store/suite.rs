//! A suite as the store describes it: runs, each under the name of a taskset and of a model.

use indexmap::IndexSet;

use super::Run;
use super::run::check_name;
use crate::config::Invalid;

/// A process that runs a suite holds a lock file, and perhaps workers, for each cell.
pub const MAX_CELLS: usize = 1000;

#[derive(Debug, Clone, Default)]
pub struct Suite {
    pub name: String,
    /// In the order in which they were added.
    pub cells: Vec<SuiteCell>,
}

#[derive(Debug, Clone)]
pub struct SuiteCell {
    pub taskset: String,
    pub model: String,
    pub run: Run,
}

impl SuiteCell {
    /// What a suite calls a model that the user gave no name, so that each checkpoint has its own row.
    pub fn model_label(model: &str, step: Option<u32>) -> String {
        step.map_or_else(|| model.to_owned(), |step| format!("{model}@{step}"))
    }
}

impl Suite {
    pub fn tasksets(&self) -> Vec<String> {
        self.names(|cell| &cell.taskset)
    }

    pub fn models(&self) -> Vec<String> {
        self.names(|cell| &cell.model)
    }

    pub fn run(&self, taskset: &str, model: &str) -> Option<&Run> {
        let cell = self.cells.iter().find(|cell| cell.taskset == taskset && cell.model == model);
        cell.map(|cell| &cell.run)
    }

    fn names(&self, of: fn(&SuiteCell) -> &String) -> Vec<String> {
        self.cells.iter().map(of).collect::<IndexSet<_>>().into_iter().cloned().collect()
    }
}

/// Commands take a suite where they take a run, so its name follows the same rules.
pub fn check_suite_name(name: &str) -> Result<(), Invalid> {
    check_name("suite", name)
}

/// `kind` is that of whatever has the name already.
pub(super) fn name_taken(kind: &str, name: &str) -> Invalid {
    Invalid::new(format!("there is already a {kind} `{name}`; choose another name"))
}

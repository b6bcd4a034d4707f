//! The part of a config that says which tasks there are.

use std::sync::Arc;

use crate::config::{Config, Invalid, Table};
use crate::hooks::Hooks;
use crate::taskset::{self, Selection, TaskTemplate, Tasks, Taskset};
use crate::types::Task;

pub struct TaskConfig {
    pub taskset: Box<dyn Taskset>,
    pub selection: Selection,
    pub template: Arc<TaskTemplate>,
}

impl TaskConfig {
    /// Reads no data.
    pub fn from_config(root: &Table, hooks: &Hooks) -> Result<Self, Invalid> {
        Self::of(taskset::from_config(&taskset_table(root), hooks)?, root)
    }

    /// For a taskset that the config does not describe.
    pub fn of(taskset: Box<dyn Taskset>, root: &Table) -> Result<Self, Invalid> {
        let (template, selection) = template_and_selection(root)?;
        Ok(Self { taskset, selection, template })
    }

    /// Has exactly `tasks`, in place of the data and the selection.
    pub fn with_tasks(self, tasks: Vec<Task>) -> Result<Self, Invalid> {
        let taskset = Box::new(Listed { name: self.taskset.name().to_owned(), tasks });
        let selection = Selection::from_config(&Config::new(Vec::new()).root())?;
        Ok(Self { taskset, selection, template: self.template })
    }
}

pub fn taskset_table(root: &Table) -> Table {
    root.table("env").table("taskset")
}

/// The keys about tasks that hold whether or not there is any data.
pub fn template_and_selection(root: &Table) -> Result<(Arc<TaskTemplate>, Selection), Invalid> {
    let table = taskset_table(root);
    table.operational().get::<String>("id")?;
    let template = Arc::new(TaskTemplate::from_config(&table)?);
    Ok((template, Selection::from_config(&root.table("select"))?))
}

struct Listed {
    name: String,
    tasks: Vec<Task>,
}

impl Taskset for Listed {
    fn name(&self) -> &str {
        &self.name
    }

    fn tasks(&self) -> Result<Tasks<'_>, Invalid> {
        Ok(Box::new(self.tasks.iter().cloned().map(Ok)))
    }
}

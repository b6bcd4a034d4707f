//! Where tasks come from: a [source](source::Source) yields rows, the `[task]` templates turn each
//! row into a task, and a [`Selection`] picks among them.
//!
//! Everything here blocks and streams. Nothing opens the data before [`Taskset::tasks`] or
//! [`base_layer`], so a run can be resumed with its data gone.

mod arithmetic;
mod bare;
mod bridge;
mod builtin;
mod cache;
mod columns;
pub mod data;
mod filters;
mod generator;
pub mod harbor;
mod keys;
mod locate;
mod picture;
mod prompt;
mod random;
mod select;
pub mod source;
mod task;
mod template;

use std::path::Path;

pub use locate::base_layer;
pub use select::Selection;
pub use task::TaskTemplate;
pub use template::Template;

use crate::config::{Invalid, Table};
use crate::hooks::Hooks;
use crate::types::Task;
use keys::Keys;
use source::Source;

/// Tasks in order. Stop at the first error: what follows one is unspecified.
pub type Tasks<'a> = Box<dyn Iterator<Item = Result<Task, Invalid>> + 'a>;

pub trait Taskset: Send + Sync {
    fn name(&self) -> &str;

    fn is_infinite(&self) -> bool {
        false
    }

    /// An infinite taskset can be shuffled only if it names a number of tasks to shuffle at a time.
    fn shuffle_block(&self) -> Option<usize> {
        None
    }

    /// Every task, from the first, with distinct keys and `idx` counting from 0.
    fn tasks(&self) -> Result<Tasks<'_>, Invalid>;
}

/// Builds the taskset that `env.taskset` describes, without touching its data.
/// `hooks` runs a `data.fn` generator.
pub fn from_config(table: &Table, hooks: &Hooks) -> Result<Box<dyn Taskset>, Invalid> {
    if let Some(harbor) = harbor::Harbor::from_config(table)? {
        return Ok(Box::new(harbor));
    }
    let name = name(&table.operational())?;
    let template = TaskTemplate::from_config(table)?;
    Ok(Box::new(Templated { name, template, source: source::from_config(table, hooks)? }))
}

struct Templated {
    name: String,
    source: Box<dyn Source>,
    template: TaskTemplate,
}

impl Taskset for Templated {
    fn name(&self) -> &str {
        &self.name
    }

    fn is_infinite(&self) -> bool {
        self.source.is_infinite()
    }

    fn shuffle_block(&self) -> Option<usize> {
        self.source.shuffle_block()
    }

    fn tasks(&self) -> Result<Tasks<'_>, Invalid> {
        let mut keys = Keys::default();
        Ok(Box::new(self.source.rows()?.zip(0..).map(move |(row, idx)| {
            let source::Row { place, columns } = row?;
            let task = self.template.render(columns, idx, place.folder(), &mut keys);
            task.map_err(|problem| place.invalid(problem))
        })))
    }
}

/// The `name` key, else the name of the taskset's file, else that of its folder.
fn name(table: &Table) -> Result<String, Invalid> {
    let (name, id) = (table.get::<String>("name")?, table.get::<String>("id")?);
    let file = id.as_deref().map(Path::new).and_then(data::stem).filter(|stem| stem != "taskset");
    let folder = || Some(table.dir("data").file_name()?.to_string_lossy().into_owned());
    Ok(name
        .filter(|name| !name.trim().is_empty())
        .or(file)
        .or_else(folder)
        .unwrap_or_else(|| "tasks".to_owned()))
}

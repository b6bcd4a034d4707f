//! Where tasks come from: a [source](source::Source) yields rows, the `[task]` templates turn each
//! row into a task, and a [`Selection`] picks among them.
//!
//! Everything here blocks and streams. Nothing opens the data before [`Taskset::tasks`] or
//! [`base_layer`], so a run can be resumed with its data gone.

mod arithmetic;
mod bare;
pub mod benchmarks;
mod bridge;
mod builtin;
mod cache;
mod choices;
mod code;
pub mod columns;
mod counting;
pub mod data;
mod field;
mod filters;
mod generator;
pub mod harbor;
mod keys;
pub mod literal;
mod load;
mod locate;
mod name;
pub mod picture;
pub mod prompt;
mod random;
mod select;
mod shots;
pub mod source;
mod task;
mod template;

pub use bare::Sample;
pub use cache::folder as cache_folder;
pub use load::from_config;
pub use locate::base_layer;
pub use select::Selection;
pub use task::TaskTemplate;
pub use template::{Template, TemplateError};

use crate::config::Invalid;
use crate::types::Task;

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

//! Language-model evals and RL environments, kept in one SQLite file.
//!
//! Most evals need only the `rollbook` program. This library is for a [`Taskset`], a [`Grader`] or an
//! [`Env`] written in Rust: an [`Eval`] runs them into a database that the program can read.
//!
//! ```no_run
//! use rollbook::{Eval, Invalid, Task, Tasks, Taskset};
//!
//! struct Doubles;
//!
//! impl Taskset for Doubles {
//!     fn name(&self) -> &str {
//!         "doubles"
//!     }
//!
//!     fn tasks(&self) -> Result<Tasks<'_>, Invalid> {
//!         let task = |n: u32| Task::new(n.to_string(), format!("{n} + {n}?")).with("answer", 2 * n);
//!         Ok(Box::new((0..10).map(task).map(Ok)))
//!     }
//! }
//!
//! # async fn example() -> Result<(), rollbook::Error> {
//! let eval = Eval::new(Doubles).set("env.taskset.task.rewards.correct.type", "numeric");
//! let outcome = eval.set("model", "sim/echo").run("rollbook.db").await?;
//! # Ok(())
//! # }
//! ```

#![cfg_attr(fuzzing, allow(dead_code, unused_imports))]

mod agent;
// The fuzz targets build several times sooner without all that it reaches.
#[cfg(not(fuzzing))]
#[doc(hidden)]
pub mod cli;
mod config;
mod engine;
mod env;
#[cfg(any(test, fuzzing))]
#[doc(hidden)]
pub mod fuzz;
mod gateway;
mod harness;
mod hooks;
mod input;
mod library;
mod optimize;
mod provider;
mod report;
mod review;
mod runtime;
mod score;
mod secrets;
mod server;
mod stats;
mod store;
mod taskset;
mod tools;
mod transfer;
mod types;

/// Goes on every `impl` of [`Env`] and [`Grader`].
pub use async_trait::async_trait;

pub use crate::agent::{Role, SharedRuntime};
pub use crate::config::Invalid;
pub use crate::env::{AgentRunBuilder, Agents, Env, Interaction, Reply};
pub use crate::library::{Error, Eval, Outcome};
pub use crate::score::{Grade, Grader, Submission};
pub use crate::taskset::{Tasks, Taskset};
pub use crate::types::{
    Boundary, Content, Episode, Failure, Message, MessageRole, Node, Part, Prompt, Score, Task,
    ToolCall, Trace,
};

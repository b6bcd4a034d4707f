//! Turns a finished trace into rewards and metrics.
//!
//! A taskset describes its scoring as data; a [`Scorer`] is that data made into [`Grader`]s.

mod by_bridge;
mod by_command;
mod by_harbor;
mod by_hook;
mod by_rule;
mod command;
mod config;
mod correction;
mod criteria;
mod grader;
mod harbor;
mod judge;
mod named_grader;
mod references;
mod rescore;
pub mod rules;
mod scorer;
mod self_test;

pub use by_bridge::{BridgedJudge, BridgedScore};
pub use config::GraderServices;
pub use correction::{Corrector, follow_correction};
pub use criteria::Criteria;
pub use grader::{Grade, Grader, GradingContext, Submission};
pub use judge::Scan;
pub use references::heaviest_reward;
pub use references::{ReferenceSource, rerender};
pub use rescore::PreviousGraders;
pub use scorer::Scorer;

/// The keys that can change what an episode scores but not how it ran.
pub const SCORING_KEYS: [&str; 11] = [
    "env.taskset.task.rewards",
    "env.taskset.task.metrics",
    "env.taskset.task.judges",
    "env.taskset.task.answer",
    "env.taskset.task.choices",
    "env.taskset.task.fields",
    "env.taskset.bridge.judge",
    "env.threshold",
    "env.score",
    "env.task.weights",
    "pass_threshold",
];

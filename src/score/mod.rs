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
mod keys;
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
pub use keys::{SCORING_KEYS, decides_rewards, judge_without_model};
pub use references::{ReferenceSource, rerender};
pub use rescore::PreviousGraders;
pub use scorer::Scorer;

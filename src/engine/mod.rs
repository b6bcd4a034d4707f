//! Takes a run from a config to its last episode: plan the tasks, then run the pending slots.
//!
//! `eval` and `resume` differ only in how they get an [`OpenRun`]. From there on, a new run is one
//! whose slots are all pending.

mod blocking;
mod correct;
mod corrections;
mod error;
mod estimate;
mod fingerprint;
mod harness_digests;
mod layers;
#[cfg(test)]
mod manual_tests;
mod monitor;
mod open_run;
mod options;
mod plan;
mod prices;
mod recording;
pub mod references;
mod regrade;
mod replay;
mod replay_config;
mod replay_data;
mod run_config;
mod runner;
mod scan;
mod scheduler;
mod shard;
mod signals;
mod slots;
mod spending;
mod start;
mod suite;
mod supervise;
mod task_config;
mod task_queue;
mod training;
mod validate;
mod verdicts;

pub use correct::{Change, CorrectionRequest, Recorded, correct};
pub use error::EngineError;
pub use estimate::UsageEstimate;
pub use layers::configure;
pub use monitor::{Monitor, Tally};
pub use open_run::OpenRun;
pub use plan::Plan;
pub use recording::{Recording, Script};
pub use replay::{OnFailure, Replay, ReplayOutcome, use_scoring};
pub use replay_config::ReplayRequest;
pub use run_config::{PROGRAM_KEY, RunConfig};
pub use runner::Runner;
pub use scan::ScanRequest;
pub use shard::Shard;
pub use signals::Signals;
pub use slots::allow_open_files;
pub use start::{as_replayed, open, resume, start};
pub use suite::{Concurrency, Grid, OpenSuite, SuiteEstimate};
pub use training::{GroupError, GroupRequest, TrainingServer};
pub use validate::{Validation, Validator};

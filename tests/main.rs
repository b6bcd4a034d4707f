//! One test binary, a module per feature. Each test drives the real program and a real database
//! file, against a scripted model on loopback.

#![allow(clippy::unwrap_used, clippy::print_stderr, reason = "a test fails by panicking")]

mod agents;
mod architecture;
mod bridge;
mod budgets;
mod compare;
mod compatibility;
mod config;
mod corrections;
mod engines;
mod envs;
mod estimates;
mod eval;
mod examples;
mod export;
mod faults;
mod gepa;
mod graders;
mod harbor;
mod hooks;
mod import;
mod interception;
#[cfg(feature = "interop")]
mod interop;
mod judges;
mod labels;
mod limits;
mod logging;
mod maintenance;
mod manual;
mod merge;
mod provider;
mod record;
mod replay;
mod results;
mod resume;
mod scans;
mod search;
mod secrets;
mod serve;
mod shard;
mod show;
mod signals;
mod snapshots;
mod sql;
mod store;
mod suite;
mod support;
mod tasksets;
mod tools;
mod training;
mod user_tables;
mod validate;

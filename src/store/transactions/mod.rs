//! The one-off async transactions: opening the file, migrating it, and each step in a run's life.
//!
//! This is the only folder that uses sqlx. Reads and streams of rows use rusqlite on blocking
//! threads, because sqlx passes every statement and row to another thread, which is too slow for
//! them, and has no authorizer for the user's SQL.

pub(super) mod connection;
mod corrections;
mod labels;
mod naming;
mod prices;
mod remove;
mod run;
mod scoring;
mod suites;

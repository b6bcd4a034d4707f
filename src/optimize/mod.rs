//! GEPA: searches for a better system prompt by having a model reflect on scored episodes.
//!
//! A search has no state of its own. Every evaluation and every reflection is a named run, and
//! every decision follows from the seed and those runs' results. So the same search, started again,
//! reads the stored runs up to where it stopped, and sends no call twice.

mod choice;
mod problem;
mod reflection;
mod runs;
mod search;
mod settings;
mod stop;

pub use problem::Problem;
pub use runs::RunDriver;
pub use search::{Findings, Gain, search};
pub use stop::SearchStopped;

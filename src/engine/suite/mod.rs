//! Runs several tasksets by several models. Each cell is an ordinary run, which is opened and run as
//! that of `eval --name` is. The cells share a writer, a budget, and what is known of each endpoint.

mod concurrency;
mod estimate;
mod grid;
mod names;
mod open;
mod tally;

pub use concurrency::Concurrency;
pub use estimate::SuiteEstimate;
pub use grid::Grid;
pub use open::OpenSuite;

//! Takes a run from a config to its last episode: plan the tasks, then play what is owed.
//!
//! `eval` and `resume` differ only in how they come by a [`Runner`] run. From there on, a new run
//! is one that owes everything.

mod listed;
mod marking;
mod plan;
mod play;
mod recording;
mod replay;
mod setup;
mod shard;
mod start;
mod supervise;
mod tally;
mod training;
mod validate;

pub use plan::Plan;
pub use play::Runner;
pub use recording::{Recording, Script};
pub use replay::{OnFailure, Replay, Replayed, use_scoring};
pub use setup::{PROGRAM_KEY, RunConfig, configure};
pub use shard::Shard;
pub use start::{resume, start};
pub use tally::{Monitor, Tally};
pub use training::{GroupError, GroupRequest, TrainingServer};
pub use validate::{Validation, validate};

use crate::config::Invalid;
use crate::store::StoreError;

const STACK_BYTES: usize = 64 << 20;

#[derive(Debug, thiserror::Error)]
pub enum EngineError {
    #[error(transparent)]
    Invalid(#[from] Invalid),
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error("cannot keep the tasks in a temporary file: {0}")]
    Spool(#[from] std::io::Error),
    #[error("rollbook failed ({0}); please report this")]
    Crashed(#[from] tokio::task::JoinError),
}

/// Runs blocking work, such as reading a dataset, off the async threads. It gets a large stack, as
/// the Parquet reader and the template engine recurse before a depth can be refused.
async fn blocking<T: Send + 'static, E: Into<EngineError> + Send + 'static>(
    work: impl FnOnce() -> Result<T, E> + Send + 'static,
) -> Result<T, EngineError> {
    let on_a_large_stack = || {
        let runtime = tokio::runtime::Handle::current();
        let thread = std::thread::Builder::new().stack_size(STACK_BYTES).spawn(move || {
            let _context = runtime.enter();
            work()
        })?;
        thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)).map_err(Into::into)
    };
    tokio::task::spawn_blocking(on_a_large_stack).await?
}

//! Makes two passes over a large run at once.

use super::Reader;
use crate::store::{Run, StoreError};

/// With fewer, a second connection costs much of what it saves.
pub const MANY_EPISODES: u64 = 50_000;

impl Reader {
    /// For a large run, `second` has a thread and a snapshot of its own. So while the run is under
    /// way, it may see a few more episodes than `first` does.
    pub fn both<A, B: Send>(
        &self,
        run: &Run,
        first: impl FnOnce(&Self) -> Result<A, StoreError>,
        second: impl FnOnce(&Self) -> Result<B, StoreError> + Send,
    ) -> Result<(A, B), StoreError> {
        if run.size.planned < MANY_EPISODES {
            return Ok((first(self)?, second(self)?));
        }
        let other = self.store().reader()?;
        std::thread::scope(|scope| {
            let beside = std::thread::Builder::new().spawn_scoped(scope, move || second(&other));
            let beside = beside.map_err(StoreError::io(self.store().path()))?;
            let own = first(self);
            let theirs = beside.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
            Ok((own?, theirs?))
        })
    }
}

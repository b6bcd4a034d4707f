//! Commits queued writes together, on a thread that steps SQLite itself. Through sqlx, each of a
//! batch's statements would wait for two other threads to be scheduled.

use std::time::Duration;

use libsqlite3_sys as ffi;
use rusqlite::TransactionBehavior::Immediate;
use rusqlite::{Connection, Transaction};
use tokio::sync::oneshot;

use super::batch::{Batch, Cache};
use crate::store::StoreError;
use crate::store::file::writing::OpenFiles;

/// A transaction takes no more writes once it holds this many bytes.
const BATCH_BYTES: usize = 8 << 20;
const MEMORY_WAITS: u32 = 60;

pub trait Write: Send {
    fn stage(&mut self, batch: &mut Batch<'_>);
    fn finish(self: Box<Self>, outcome: Result<(), StoreError>);
}

/// Makes a write, and a channel that receives the result of `stage` once it is committed.
pub fn queued<T: Send + 'static>(
    stage: impl Fn(&mut Batch<'_>) -> T + Send + 'static,
) -> (Box<dyn Write>, oneshot::Receiver<Result<T, StoreError>>) {
    let (done, committed) = oneshot::channel();
    (Box::new(Queued { stage, staged: None, done }), committed)
}

struct Queued<F, T> {
    stage: F,
    staged: Option<T>,
    done: oneshot::Sender<Result<T, StoreError>>,
}

impl<F: Fn(&mut Batch<'_>) -> T + Send, T: Send> Write for Queued<F, T> {
    fn stage(&mut self, batch: &mut Batch<'_>) {
        self.staged = Some((self.stage)(batch));
    }

    fn finish(self: Box<Self>, outcome: Result<(), StoreError>) {
        // The caller may have been cancelled; its rows are committed all the same.
        let _ = self.done.send(outcome.and(self.staged.ok_or(StoreError::Closed)));
    }
}

#[derive(Debug)]
pub struct Committer {
    db: Connection,
    files: OpenFiles,
    cache: Cache,
}

impl Committer {
    pub fn new(db: Connection, files: OpenFiles) -> Self {
        Self { db, files, cache: Cache::default() }
    }

    pub fn db(&self) -> &Connection {
        &self.db
    }

    /// Commits `first` with as many `more` as fit, and sends each its outcome. Returns their number.
    pub fn commit_all(
        &mut self,
        first: Box<dyn Write>,
        more: impl FnMut() -> Option<Box<dyn Write>>,
    ) -> usize {
        let mut writes = vec![first];
        let (is_committed, count) = (self.commit(&mut writes, more).is_ok(), writes.len());
        if is_committed {
            for write in writes {
                write.finish(Ok(()));
            }
        } else {
            // Retry them one by one, so that a bad write fails alone.
            for write in writes {
                self.commit_alone(write);
            }
        }
        count
    }

    /// Adds to `writes` whatever it takes from `more`.
    fn commit(
        &mut self,
        writes: &mut Vec<Box<dyn Write>>,
        mut more: impl FnMut() -> Option<Box<dyn Write>>,
    ) -> Result<(), StoreError> {
        let transaction = begin(&self.db)?;
        self.files.check_in_place()?;
        let outcome = Batch::begin(&self.db, &mut self.cache).and_then(|mut batch| {
            for write in writes.iter_mut() {
                write.stage(&mut batch);
            }
            while batch.bytes() < BATCH_BYTES
                && let Some(mut write) = more()
            {
                write.stage(&mut batch);
                writes.push(write);
            }
            batch.flush(&self.db)?;
            transaction.commit()
        });
        outcome.inspect_err(|_| self.cache.forget_shared_rows())?;
        self.files.check_in_place()
    }

    fn commit_alone(&mut self, write: Box<dyn Write>) {
        let (mut alone, mut waits) = (vec![write], 0);
        let outcome = loop {
            match self.commit(&mut alone, || None) {
                // In a server, a user's query can hold all of SQLite's memory until it is stopped.
                Err(error) if error.code() == Some(ffi::SQLITE_NOMEM) && waits < MEMORY_WAITS => {
                    tracing::debug!("waiting for SQLite to have memory for a commit");
                    waits += 1;
                    std::thread::sleep(Duration::from_secs(1));
                }
                outcome => break outcome,
            }
        };
        alone.remove(0).finish(outcome);
    }
}

/// Waits for as long as it takes: the queue holds replies that have been paid for.
fn begin(db: &Connection) -> Result<Transaction<'_>, StoreError> {
    loop {
        match Transaction::new_unchecked(db, Immediate).map_err(StoreError::from) {
            Err(error) if error.code() == Some(ffi::SQLITE_BUSY) => {
                tracing::warn!("still waiting to write: {error}");
            }
            other => return other,
        }
    }
}

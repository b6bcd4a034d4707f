//! Commits queued writes together, on a thread that steps SQLite itself. Through sqlx, each of a
//! batch's statements would wait for two other threads to be scheduled.

use std::path::PathBuf;

use libsqlite3_sys as ffi;
use rusqlite::Connection;
use tokio::sync::oneshot;

use super::batch::{Batch, Memory};
use crate::store::StoreError;

/// A transaction takes no more writes once it holds this many bytes.
const BATCH_BYTES: usize = 8 << 20;
const LARGE_WAL_BYTES: u64 = 1 << 30;

pub trait Write: Send {
    fn stage(&mut self, batch: &mut Batch<'_>);
    fn finish(self: Box<Self>, outcome: Result<(), StoreError>);
}

/// A write, and where what `stage` returned arrives once it is committed.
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
    memory: Memory,
    commits: u64,
    /// Taken once it has been warned of.
    wal: Option<PathBuf>,
}

impl Committer {
    pub fn new(db: Connection, wal: PathBuf) -> Self {
        Self { db, memory: Memory::default(), commits: 0, wal: Some(wal) }
    }

    /// Commits `first` with as many `more` as fit, and tells each how it went.
    pub fn commit_all(
        &mut self,
        first: Box<dyn Write>,
        more: impl FnMut() -> Option<Box<dyn Write>>,
    ) {
        let mut writes = vec![first];
        if self.commit(&mut writes, more).is_ok() {
            writes.into_iter().for_each(|write| write.finish(Ok(())));
        } else {
            // One bad write must not take the others with it.
            for write in writes {
                let mut alone = vec![write];
                let outcome = self.commit(&mut alone, || None);
                alone.remove(0).finish(outcome);
            }
        }
        self.watch_wal();
    }

    /// Adds to `writes` whatever it takes from `more`.
    fn commit(
        &mut self,
        writes: &mut Vec<Box<dyn Write>>,
        mut more: impl FnMut() -> Option<Box<dyn Write>>,
    ) -> Result<(), StoreError> {
        self.begin()?;
        let outcome = Batch::begin(&self.db, &mut self.memory).and_then(|mut batch| {
            writes.iter_mut().for_each(|write| write.stage(&mut batch));
            while batch.bytes() < BATCH_BYTES
                && let Some(mut write) = more()
            {
                write.stage(&mut batch);
                writes.push(write);
            }
            batch.flush(&self.db)?;
            self.db.execute_batch("COMMIT")
        });
        if outcome.is_err() {
            self.memory.forget_shared_rows();
            // After a full disk SQLite has rolled back by itself, and this fails harmlessly.
            let _ = self.db.execute_batch("ROLLBACK");
        }
        Ok(outcome?)
    }

    /// Waits for as long as it takes: the queue holds replies that have been paid for.
    fn begin(&self) -> Result<(), StoreError> {
        loop {
            match self.db.execute_batch("BEGIN IMMEDIATE").map_err(StoreError::from) {
                Err(error) if error.code() == Some(ffi::SQLITE_BUSY) => {
                    tracing::warn!("still waiting to write: {error}");
                }
                other => return other,
            }
        }
    }

    /// Warns, once, when a long reader keeps the WAL from being reset.
    fn watch_wal(&mut self) {
        self.commits += 1;
        let is_large =
            |wal: &mut PathBuf| wal.metadata().is_ok_and(|it| it.len() > LARGE_WAL_BYTES);
        if self.commits.is_multiple_of(1024)
            && let Some(wal) = self.wal.take_if(is_large)
        {
            tracing::warn!("{} has passed 1 GiB; close any long-running reader", wal.display());
        }
    }
}

//! The one writer. It takes whatever is queued and commits it together, with no timer: while one
//! transaction waits for the disk, the next one gathers.

pub(super) mod batch;
mod commit;
mod episode;
pub(super) mod journal;
mod message;
mod remove;
pub(super) mod run;
mod scoring;

use std::fs::File;
use std::sync::Arc;

use serde::Deserialize;
use sqlx::{Connection, SqliteConnection};
use tokio::sync::{Mutex, mpsc};

use self::batch::Batch;
use self::commit::{Committer, Write};
use super::{Store, StoreError};

const QUEUE_LENGTH: usize = 1024;

/// What a commit survives.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Durability {
    /// The death of the machine.
    #[default]
    Full,
    /// The death of the process; if the machine dies, the last commits can be lost.
    Normal,
}

#[derive(Debug, Clone)]
pub struct Writer {
    store: Store,
    queue: mpsc::Sender<Box<dyn Write>>,
    open: Arc<Mutex<Option<Open>>>,
}

/// Whoever holds this may write, on one connection or the other.
#[derive(Debug)]
struct Open {
    committer: Committer,
    connection: SqliteConnection,
    _schema_lock: File,
}

impl Durability {
    pub(super) fn pragma(self) -> &'static str {
        match self {
            Self::Full => "PRAGMA synchronous = FULL",
            Self::Normal => "PRAGMA synchronous = NORMAL",
        }
    }
}

impl Writer {
    pub(super) async fn start(store: Store, durability: Durability) -> Result<Self, StoreError> {
        let location = store.location();
        let (connection, _schema_lock) = location.connect_writer(store.locks(), durability).await?;
        let committer = Committer::new(location.connect_bulk(durability)?, location.beside("-wal"));
        let open = Arc::new(Mutex::new(Some(Open { committer, connection, _schema_lock })));
        let (queue, mut writes) = mpsc::channel(QUEUE_LENGTH);
        let shared = open.clone();
        let commit_until_closed = move || {
            while let Some(first) = writes.blocking_recv() {
                let Some(open) = &mut *shared.blocking_lock() else { return };
                open.committer.commit_all(first, || writes.try_recv().ok());
            }
        };
        let thread = std::thread::Builder::new().name("committer".into());
        thread.spawn(commit_until_closed).map_err(StoreError::io(store.path()))?;
        Ok(Self { store, queue, open })
    }

    pub fn store(&self) -> &Store {
        &self.store
    }

    /// Resolves once everything that is queued now has been committed.
    pub async fn flush(&self) -> Result<(), StoreError> {
        self.write(|_| ()).await
    }

    /// Commits what is queued, and closes the file so that it stands alone, without its WAL.
    pub async fn close(self) -> Result<(), StoreError> {
        let flushed = self.flush().await;
        self.store.close_idle();
        if let Some(open) = self.open.lock().await.take() {
            drop(open.committer);
            open.connection.close().await?;
        }
        flushed
    }

    /// Queues rows, and resolves once they are committed. `stage` runs again if its transaction
    /// fails through another write's fault.
    async fn write<T: Send + 'static>(
        &self,
        stage: impl Fn(&mut Batch<'_>) -> T + Send + 'static,
    ) -> Result<T, StoreError> {
        let (write, committed) = commit::queued(stage);
        // Waiting for room is deliberate: a slow disk must slow the run, not lose paid calls.
        self.queue.send(write).await.map_err(|_| StoreError::Closed)?;
        committed.await.map_err(|_| StoreError::Closed)?
    }

    /// Runs statements in a transaction of their own, between two batches.
    pub(super) async fn transaction<T>(
        &self,
        work: impl AsyncFnOnce(&mut SqliteConnection) -> Result<T, StoreError>,
    ) -> Result<T, StoreError> {
        let mut open = self.open.lock().await;
        let connection = &mut open.as_mut().ok_or(StoreError::Closed)?.connection;
        let mut transaction = connection.begin_with("BEGIN IMMEDIATE").await?;
        let outcome = work(&mut transaction).await?;
        transaction.commit().await?;
        Ok(outcome)
    }
}

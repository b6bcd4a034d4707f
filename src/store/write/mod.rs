//! The one writer. It takes whatever is queued and commits it together: while one transaction waits
//! for the disk, the writes for the next one queue up. Only a long reader makes it [wait](pace) longer.

pub(super) mod batch;
mod commit;
mod connections;
mod episode;
pub(super) mod journal;
mod long_text;
mod message;
mod pace;
mod task;
mod watch;

use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::sync::{MappedMutexGuard, Mutex, MutexGuard, mpsc};

use self::batch::Batch;
use self::commit::Write;
use self::connections::Connections;
use self::pace::Pace;
use super::file::writing::OpenFiles;
use super::transactions::connection::AsyncConnection;
use super::{Durability, Store, StoreError};

const QUEUE_LENGTH: usize = 1024;
/// How long the writer of a file that has moved waits for a transaction that is under way.
const LEAVING_PATIENCE: Duration = Duration::from_secs(5);

#[derive(Debug, Clone)]
pub struct Writer {
    store: Store,
    queue: mpsc::Sender<Box<dyn Write>>,
    files: OpenFiles,
    /// `None` once the writer is closed, or its file has moved.
    connections: Arc<Mutex<Option<Connections>>>,
}

impl Writer {
    pub(super) async fn start(store: Store, durability: Durability) -> Result<Self, StoreError> {
        let connections = Connections::open(store.clone(), durability).await?;
        let files = connections.files.clone();
        let connections = Arc::new(Mutex::new(Some(connections)));
        let (queue, mut writes) = mpsc::channel(QUEUE_LENGTH);
        let (shared, mut pace) = (connections.clone(), Pace::new(store.beside("-wal")));
        let commit_until_closed = move || {
            while let Some(first) = writes.blocking_recv() {
                let committed = match &mut *shared.blocking_lock() {
                    Some(open) => open.committer.commit_all(first, || writes.try_recv().ok()),
                    None => return,
                };
                std::thread::sleep(pace.after(committed));
            }
        };
        let thread = std::thread::Builder::new().name("committer".into());
        thread.spawn(commit_until_closed).map_err(StoreError::io(store.path()))?;
        let (watched, wal) = (Arc::downgrade(&connections), store.beside("-wal"));
        let thread = std::thread::Builder::new().name("watcher".into());
        thread.spawn(move || watch::watch(watched, wal)).map_err(StoreError::io(store.path()))?;
        Ok(Self { store, queue, files, connections })
    }

    pub fn store(&self) -> &Store {
        &self.store
    }

    /// Whether the database's path still leads to the files that this writes to.
    pub fn is_at_its_path(&self) -> bool {
        self.files.check_in_place().is_ok() && self.store.is_at_its_path()
    }

    /// Resolves once everything that is queued now has been committed.
    pub async fn flush(&self) -> Result<(), StoreError> {
        self.write(|_| ()).await
    }

    /// Commits what is queued, and closes the file so that it stands alone, without its WAL.
    pub async fn close(self) -> Result<(), StoreError> {
        let flushed = self.flush().await;
        let open = self.connections.lock().await.take();
        if let Some(connections) = open {
            let finished = tokio::task::spawn_blocking(move || connections.finish()).await;
            finished.map_err(|_| StoreError::Closed)?.close().await?;
        }
        flushed
    }

    /// Queues rows, and resolves once they are committed. `stage` runs again if its transaction
    /// fails through another write's fault.
    fn write<T: Send + 'static>(
        &self,
        stage: impl Fn(&mut Batch<'_>) -> T + Send + 'static,
    ) -> impl Future<Output = Result<T, StoreError>> {
        // Outside the future, which would otherwise keep room for the rows while it waits.
        let (write, committed) = commit::queued(stage);
        async {
            // Waiting for room is deliberate: a slow disk must slow the run, not lose paid calls.
            self.queue.send(write).await.map_err(|_| self.why_closed())?;
            committed.await.map_err(|_| self.why_closed())?
        }
    }

    /// The connection for one-off transactions. No queued write is committed while it is held.
    pub(super) async fn async_connection(
        &self,
    ) -> Result<MappedMutexGuard<'_, AsyncConnection>, StoreError> {
        let connections = self.connections.lock().await;
        MutexGuard::try_map(connections, |open| Some(&mut open.as_mut()?.transactions))
            .map_err(|_| self.why_closed())
    }

    pub(super) fn files(&self) -> &OpenFiles {
        &self.files
    }

    fn why_closed(&self) -> StoreError {
        self.store.check_in_place().err().unwrap_or(StoreError::Closed)
    }
}

/// A command whose file has moved can end before the watcher looks again.
impl Drop for Writer {
    fn drop(&mut self) {
        let start = Instant::now();
        // Tokio has no blocking lock for its own threads.
        while start.elapsed() < LEAVING_PATIENCE {
            match self.connections.try_lock() {
                Ok(mut open) => return Connections::close_if_moved(&mut open),
                Err(_) if self.store.check_in_place().is_ok() => return,
                Err(_) => std::thread::sleep(Duration::from_millis(1)),
            }
        }
    }
}

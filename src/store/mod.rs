//! The SQLite file, and all the SQL that touches it.
//!
//! A process has one [`Writer`], which commits whatever is queued in one transaction, and any
//! number of [`Reader`]s, each of which sees one snapshot. Several processes can share a file; a
//! [`RunLock`] gives each run one owner.

mod attachment;
pub mod browse;
mod error;
mod groups;
pub mod ingest;
mod lock;
pub mod maintenance;
pub mod merge;
mod open;
pub mod query;
mod read;
mod relocate;
pub mod reporting;
mod rows;
pub mod search;
mod tokens;
mod write;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;

pub use error::StoreError;
pub use groups::{Group, GroupIdentity};
pub use lock::RunLock;
pub use read::Reader;
pub use read::episode::{Images, StoredEpisode};
pub use read::journal::{JournaledCall, JournaledTool};
pub use read::plan::{LastAttempt, PendingTask};
pub use read::run::{Progress, Run, Scoring, Status};
pub use rows::{AgentRunId, Attempt, MAX_ROLLOUTS, Settings, Slot};
pub use tokens::{PackedTokens, RecentTokens, TokenLog};
pub use write::journal::{CallEntry, StoredCallIds, ToolEntry};
pub use write::run::{NewRun, RunSize, check_run_name};
pub use write::{Durability, Writer};

use self::lock::Locks;
use self::open::Location;

/// An open database file. Clones share their connections.
#[derive(Debug, Clone)]
pub struct Store(Arc<Shared>);

#[derive(Debug)]
struct Shared {
    location: Location,
    locks: Locks,
    idle: Mutex<Vec<rusqlite::Connection>>,
}

impl Store {
    /// Opens an existing file. Never creates one.
    pub async fn open(path: &Path) -> Result<Self, StoreError> {
        let store = Self::at(path)?;
        match store.0.location.version()? {
            0 => return Err(StoreError::missing(path)),
            open::LATEST => {}
            _ => store.writer(Durability::Full).await?.close().await?,
        }
        Ok(store)
    }

    /// Opens a file for writing, creating it if there is none.
    pub async fn create(path: &Path, durability: Durability) -> Result<(Self, Writer), StoreError> {
        let store = Self::at(path)?;
        let writer = store.writer(durability).await?;
        Ok((store, writer))
    }

    /// Starts a writer, after bringing the schema up to date. A process needs only one.
    pub async fn writer(&self, durability: Durability) -> Result<Writer, StoreError> {
        Writer::start(self.clone(), durability).await
    }

    pub fn path(&self) -> &Path {
        self.0.location.path()
    }

    /// A snapshot for blocking code. Drop it soon: while it lives, the WAL cannot be reset.
    pub fn reader(&self) -> Result<Reader, StoreError> {
        let idle = self.0.idle.lock().pop();
        Reader::begin(self.clone(), idle.map_or_else(|| self.0.location.connect_reader(), Ok)?)
    }

    /// Runs `query` on one snapshot, off the async threads.
    pub async fn read<T: Send + 'static>(
        &self,
        query: impl FnOnce(&Reader) -> Result<T, StoreError> + Send + 'static,
    ) -> Result<T, StoreError> {
        let store = self.clone();
        let reading = tokio::task::spawn_blocking(move || query(&store.reader()?));
        reading.await.map_err(|_| StoreError::Closed)?
    }

    /// Becomes the owner of the run called `name`, whether or not it exists yet.
    pub async fn own(&self, name: &str) -> Result<RunLock, StoreError> {
        self.0.locks.own(name).await
    }

    /// Becomes the owner of the run that the user means, and reads it as its last owner left it.
    pub async fn own_run(&self, reference: &str) -> Result<(Run, RunLock), StoreError> {
        let reference = reference.to_owned();
        let found = self.read(move |reader| reader.run(&reference)).await?;
        let lock = self.own(&found.name).await?;
        Ok((self.read(move |reader| reader.run_by_id(found.id)).await?, lock))
    }

    fn at(path: &Path) -> Result<Self, StoreError> {
        let location = Location::find(path)?;
        let locks = Locks::new(location.beside(".locks"));
        Ok(Self(Arc::new(Shared { location, locks, idle: Mutex::default() })))
    }

    /// The path of a companion file: the database's own, with `suffix` added.
    fn beside(&self, suffix: &str) -> PathBuf {
        self.0.location.beside(suffix)
    }

    fn keep_idle(&self, connection: rusqlite::Connection) {
        self.0.idle.lock().push(connection);
    }

    fn close_idle(&self) {
        self.0.idle.lock().clear();
    }
}

//! The SQLite file, and all the SQL that touches it.
//!
//! A process has one [`Writer`], which commits whatever is queued in one transaction, and any
//! number of [`Reader`]s, each of which sees one snapshot. Several processes can share a file; a
//! [`RunLock`] gives each run one owner.
//!
//! sqlx runs the one-off async transactions, all of which are in `transactions`. rusqlite runs the
//! reads and the streams of rows, on blocking threads. Both take their settings from `pragmas`.

mod attachment;
pub mod browse;
pub mod corrections;
mod error;
mod file;
mod groups;
mod handle;
pub mod ingest;
pub mod labels;
mod lock;
pub mod maintenance;
pub mod merge;
mod open;
mod pragmas;
pub mod query;
mod read;
pub mod reporting;
mod rows;
mod run;
mod run_source;
pub mod search;
mod settings;
mod suite;
mod tokens;
mod transactions;
mod value;
mod write;

use std::path::Path;

pub use attachment::Images;
pub use error::StoreError;
pub use groups::{Group, GroupIdentity};
pub use handle::Store;
pub use lock::RunLock;
pub use pragmas::Durability;
pub use read::Reader;
pub use read::episode::StoredEpisode;
pub use read::journal::{JournaledCall, JournaledTool};
pub use read::plan::{LastAttempt, PendingTask};
pub use read::unscored::Unscored;
pub use rows::{AgentRunId, Attempt, MAX_ROLLOUTS, Slot};
pub use run::{NewRun, Progress, Run, RunSize, Scoring, Status, check_run_name, check_tag};
pub use run_source::RunSource;
pub use settings::Settings;
pub use suite::{MAX_CELLS, Suite, SuiteCell, check_suite_name};
pub use tokens::{PackedTokens, RecentTokens, TokenLog};
pub use write::Writer;
pub use write::journal::{CallEntry, StoredCallIds, ToolEntry};

impl Store {
    /// Opens an existing file. Never creates one. A file of an older format is upgraded if it is the
    /// user's own and nothing is in the way; otherwise it stays as it is, and is read all the same.
    pub async fn open(path: &Path) -> Result<Self, StoreError> {
        let (store, format) = Self::existing(path)?;
        if store.is_own_and_writable() {
            if format < open::LATEST {
                match store.writer(Durability::Full).await {
                    Ok(writer) => writer.close().await?,
                    Err(error) => tracing::debug!("the database is not upgraded: {error}"),
                }
            }
            store.match_side_file_permissions();
        }
        Ok(store)
    }

    /// As [`open`](Self::open), for a command that promises to change nothing: it never upgrades.
    pub fn open_unchanged(path: &Path) -> Result<Self, StoreError> {
        Ok(Self::existing(path)?.0)
    }

    /// The file, and its format.
    fn existing(path: &Path) -> Result<(Self, u32), StoreError> {
        let store = Self::at(path)?;
        store.location().check_name()?;
        match store.location().version()? {
            0 => Err(StoreError::missing(path)),
            format => Ok((store, format)),
        }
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

    /// Becomes the owner of the run that the user means, and reads it as its last owner left it.
    pub async fn own_run(&self, reference: &str) -> Result<(Run, RunLock), StoreError> {
        let reference = reference.to_owned();
        let found = self.read(move |reader| reader.run(&reference)).await?;
        let lock = self.own(&found.name).await?;
        Ok((self.read(move |reader| reader.run_by_id(found.id)).await?, lock))
    }
}

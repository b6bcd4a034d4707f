//! A writer's two connections.

use std::fs::File;

use super::commit::Committer;
use crate::store::file::writing::OpenFiles;
use crate::store::transactions::connection::AsyncConnection;
use crate::store::{Durability, Store, StoreError};

/// One mutex holds both, so that they never wait for each other inside SQLite.
#[derive(Debug)]
pub struct Connections {
    /// Tells other processes which files this one has open.
    _announcement: File,
    store: Store,
    pub files: OpenFiles,
    pub committer: Committer,
    pub transactions: AsyncConnection,
}

impl Connections {
    /// Creates the file if there is none, and brings its schema up to date.
    pub async fn open(store: Store, durability: Durability) -> Result<Self, StoreError> {
        let location = store.location();
        // Refuse a foreign file before any side file is made.
        location.check_name()?;
        location.version()?;
        location.check_fit_for_writing()?;
        let _opening = location.locks().opening().await?;
        location.clear_stale_side_files();
        let transactions = AsyncConnection::open(location, durability).await?;
        let files = transactions.files().clone();
        let db = location.connect_bulk(durability)?;
        let committer = Committer::new(db, files.clone());
        let _announcement = location.locks().announce_writer(&location.file_ids())?;
        store.match_side_file_permissions();
        Ok(Self { _announcement, store, files, committer, transactions })
    }

    /// Closes them if the file is no longer at its path, so that it is whole where it has gone, and
    /// its WAL is not left for the next file of that name. Blocks.
    pub fn close_if_moved(open: &mut Option<Self>) {
        if let Some(moved) = open.take_if(|open| open.files.check_in_place().is_err()) {
            drop(moved.finish());
        }
    }

    /// Leaves the file complete without its WAL, and returns the last connection. Blocks.
    pub fn finish(self) -> AsyncConnection {
        self.store.close_idle();
        self.files.finish(self.committer.db());
        self.transactions
    }
}

//! The handle on a database file, which its readers and its writer share.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;

use super::file::identity::resolve;
use super::file::location::Location;
use super::file::permissions::{is_own, match_side_file};
use super::file::reading::ReadConnection;
use super::file::upgraded::Upgraded;
use super::lock::Locks;
use super::open::{LATEST, format_of};
use super::search::register_holds;
use super::{RunLock, StoreError};
use crate::runtime;

/// An open database file. Clones share their connections.
#[derive(Debug, Clone)]
pub struct Store(Arc<Inner>);

#[derive(Debug)]
struct Inner {
    location: Arc<Location>,
    upgraded: Upgraded,
    /// Read connections that are not in use.
    idle: Mutex<Vec<ReadConnection>>,
}

impl Store {
    pub fn path(&self) -> &Path {
        self.0.location.path()
    }

    /// Becomes the owner of the run called `name`, whether or not it exists yet.
    pub async fn own(&self, name: &str) -> Result<RunLock, StoreError> {
        self.locks().own(name).await
    }

    /// Fails once the file has been moved, deleted or replaced. So does every read and write.
    pub fn check_in_place(&self) -> Result<(), StoreError> {
        self.location().check_in_place()
    }

    /// Whether its path still leads to this file, which also ends when a link is pointed elsewhere.
    pub fn is_at_its_path(&self) -> bool {
        let is_same = resolve(self.path()).is_ok_and(|real| real == self.location().real_path());
        is_same && self.check_in_place().is_ok()
    }

    /// Whether a command that only reads may add to the file what an earlier release left out.
    pub fn is_ours(&self) -> bool {
        self.is_own_and_writable() && self.location().version().is_ok_and(|it| it == LATEST)
    }

    /// Closes the read connections that are kept for later.
    pub fn close_idle(&self) {
        self.0.idle.lock().clear();
    }

    pub(super) fn is_own_and_writable(&self) -> bool {
        is_own(self.location().real_path()) && self.location().may_add_side_files()
    }

    /// For a database whose mode may have changed since they were made.
    pub(super) fn match_side_file_permissions(&self) {
        self.location().match_wal_permissions();
        self.locks().match_permissions();
        match_side_file(self.location().real_path(), &self.beside(".search"));
    }

    /// Neither reads the file nor creates it.
    pub(super) fn at(path: &Path) -> Result<Self, StoreError> {
        let location = Arc::new(Location::find(path)?);
        runtime::hide_with_side_files(location.real_path());
        Ok(Self(Arc::new(Inner {
            location,
            upgraded: Upgraded::default(),
            idle: Mutex::default(),
        })))
    }

    pub(super) fn location(&self) -> &Arc<Location> {
        &self.0.location
    }

    pub(super) fn locks(&self) -> &Locks {
        self.0.location.locks()
    }

    /// The path of a side file: the database's own, with `suffix` added.
    pub(super) fn beside(&self, suffix: &str) -> PathBuf {
        self.0.location.beside(suffix)
    }

    /// A new read connection, which sees the latest format whatever the file has.
    pub(super) fn connect(&self) -> Result<ReadConnection, StoreError> {
        let connection = self.location().connect_reader()?;
        if (1..LATEST).contains(&format_of(&connection)?) {
            return self.0.upgraded.connect(self.location(), connection);
        }
        Ok(connection)
    }

    /// An idle read connection, or else a new one.
    pub(super) fn take_connection(&self) -> Result<ReadConnection, StoreError> {
        self.check_in_place()?;
        let idle = self.0.idle.lock().pop();
        match idle {
            Some(connection) => Ok(connection),
            None => {
                let connection = self.connect()?;
                register_holds(&connection)?;
                Ok(connection)
            }
        }
    }

    pub(super) fn keep_idle(&self, connection: ReadConnection) {
        if connection.is_reusable() && self.check_in_place().is_ok() {
            self.0.idle.lock().push(connection);
        }
    }
}

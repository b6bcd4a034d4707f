//! Where the database is, whether it is still there, and how to connect to it.

use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use libsqlite3_sys as ffi;
use percent_encoding::{NON_ALPHANUMERIC, percent_encode};
use rusqlite::{Connection, OpenFlags};

use super::identity::{FileId, resolve};
use super::network::needs_exclusive_use;
use super::permissions::{check_writable, match_side_file};
use crate::config::Invalid;
use crate::store::StoreError;
use crate::store::lock::Locks;

pub const BUSY_TIMEOUT: Duration = Duration::from_secs(120);
/// A process that has a file to itself keeps it until it ends, so there is no point in waiting long.
const EXCLUSIVE_TIMEOUT: Duration = Duration::from_secs(2);
/// Opens the WAL and takes the connection's first lock. Unlike a query, it parses no schema.
pub const FIRST_READ: &str = "PRAGMA schema_version";

#[derive(Debug)]
pub struct Location {
    /// As the user typed it, for messages.
    path: PathBuf,
    /// With links resolved, so that every process finds the same side files.
    real: PathBuf,
    /// Whether one process at a time has the file, with the WAL's index in its own memory.
    is_exclusive: bool,
    locks: Locks,
    /// The first file that was found there.
    file: OnceLock<FileId>,
    has_moved: AtomicBool,
}

impl Location {
    pub fn find(path: &Path) -> Result<Self, StoreError> {
        if path.is_dir() {
            let message = format!("{} is a folder; --db takes a file's name", path.display());
            return Err(Invalid::new(message).into());
        }
        let real = resolve(path).map_err(StoreError::io(path))?;
        Ok(Self {
            path: path.to_owned(),
            is_exclusive: needs_exclusive_use(&real)?,
            locks: Locks::of(&real),
            real,
            file: OnceLock::new(),
            has_moved: AtomicBool::new(false),
        })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn real_path(&self) -> &Path {
        &self.real
    }

    pub fn beside(&self, suffix: &str) -> PathBuf {
        let mut name = self.real.clone().into_os_string();
        name.push(suffix);
        name.into()
    }

    pub fn locks(&self) -> &Locks {
        &self.locks
    }

    pub fn is_exclusive(&self) -> bool {
        self.is_exclusive
    }

    /// Fails, from then on, once the file has been moved, deleted or replaced.
    pub fn check_in_place(&self) -> Result<(), StoreError> {
        let now = FileId::of(&self.real);
        if let Some(now) = now {
            self.file.get_or_init(|| now);
        }
        if self.has_moved.load(Ordering::Relaxed) || now.as_ref() != self.file.get() {
            return Err(self.note_moved());
        }
        Ok(())
    }

    pub fn note_moved(&self) -> StoreError {
        self.has_moved.store(true, Ordering::Relaxed);
        StoreError::Moved { path: self.path.clone() }
    }

    /// Writing takes both the file and its folder, where the WAL goes.
    pub fn check_writable(&self) -> Result<(), StoreError> {
        let folder = self.real.parent().unwrap_or(&self.real);
        check_writable(folder).map_err(StoreError::io(folder))?;
        check_writable(&self.real).map_err(StoreError::io(&self.path))
    }

    /// SQLite gives these the mode that the database had when they were made, and not its group.
    pub fn match_wal_permissions(&self) {
        for suffix in ["-wal", "-shm"] {
            match_side_file(&self.real, &self.beside(suffix));
        }
    }

    /// A connection that has taken its first lock.
    pub fn connect(&self, parameters: &str) -> Result<Connection, StoreError> {
        let connection = open_uri(&file_uri(&self.real, self.vfs(), parameters))?;
        connection.busy_timeout(self.first_timeout())?;
        let first_read = connection.execute_batch(FIRST_READ);
        first_read.map_err(|error| self.explain_lock_error(error.into()))?;
        connection.busy_timeout(BUSY_TIMEOUT)?;
        Ok(connection)
    }

    pub fn vfs(&self) -> &'static str {
        if self.is_exclusive { "unix-excl" } else { "unix" }
    }

    /// How long a new connection waits for its first lock.
    pub fn first_timeout(&self) -> Duration {
        if self.is_exclusive { EXCLUSIVE_TIMEOUT } else { BUSY_TIMEOUT }
    }

    /// For a file in exclusive use, explains why a new connection could not take its first lock.
    pub fn explain_lock_error(&self, error: StoreError) -> StoreError {
        if !self.is_exclusive {
            return error;
        }
        let problem = match error {
            StoreError::Sqlite {
                code: ffi::SQLITE_IOERR_LOCK | ffi::SQLITE_IOERR_RDLOCK, ..
            } => "is on a filesystem that cannot lock files; put it on a local disk with --db",
            _ if error.code() == Some(ffi::SQLITE_BUSY) => {
                "is in use by another process, and on a network filesystem only one can have it \
                 open; wait for that one, or give each its own --db and join them with `merge`"
            }
            _ => return error,
        };
        Invalid::new(format!("{} {problem}", self.path.display())).into()
    }
}

pub fn file_uri(path: &Path, vfs: &str, parameters: &str) -> String {
    let path = percent_encode(path.as_os_str().as_encoded_bytes(), NON_ALPHANUMERIC);
    format!("file:{path}?vfs={vfs}&{parameters}")
}

/// Reads nothing yet, and does not wait for locks.
pub fn open_uri(uri: &str) -> rusqlite::Result<Connection> {
    let flags = OpenFlags::SQLITE_OPEN_READ_WRITE
        | OpenFlags::SQLITE_OPEN_URI
        | OpenFlags::SQLITE_OPEN_NO_MUTEX;
    let connection = Connection::open_with_flags(uri, flags)?;
    connection.set_prepared_statement_cache_capacity(64);
    connection.busy_timeout(Duration::ZERO)?;
    Ok(connection)
}

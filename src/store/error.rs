//! Why the store failed, and what the user can do about it.

use std::path::{Path, PathBuf};

use libsqlite3_sys as ffi;

use crate::config::Invalid;

#[derive(Debug, thiserror::Error)]
pub enum StoreError {
    /// The user named a file or a run that cannot be used.
    #[error(transparent)]
    Invalid(#[from] Invalid),
    #[error(
        "{} was written by a newer rollbook (format {found}; this one reads up to {known}); \
         upgrade rollbook to open it",
        path.display()
    )]
    Newer { path: PathBuf, found: u32, known: u32 },
    #[error("{message}{}", advice(*code))]
    Sqlite { code: i32, message: String },
    #[error("cannot use {}: {error}{}", path.display(), io_advice(error))]
    Io { path: PathBuf, error: std::io::Error },
    #[error(
        "{} or its WAL was moved, replaced or deleted while in use; if it was moved, what was \
         stored went with it, so name its new place with --db",
        path.display()
    )]
    Moved { path: PathBuf },
    /// Only a reader that may not write beside the file can meet this.
    #[error("{} was written to while it was being read; try again", path.display())]
    Changed { path: PathBuf },
    #[error("the database was closed before this could be done")]
    Closed,
}

impl StoreError {
    pub(super) fn missing(path: &Path) -> Self {
        let problem = Invalid::new(format!("there is no database at {}", path.display()));
        Self::Invalid(problem.on_command_line(|problem| {
            format!(
                "{problem}; name one with --db or ROLLBOOK_DB, or start one with \
                 `rollbook eval arithmetic -m sim/demo`"
            )
        }))
    }

    pub(super) fn run_gone(name: &str) -> Self {
        Invalid::new(format!("another process has just renamed or removed run `{name}`")).into()
    }

    pub(super) fn run_in_use(name: &str) -> Self {
        let problem = format!("run `{name}` is in use by another process; wait for it, or stop it");
        Invalid::new(problem).into()
    }

    pub(super) fn io(path: &Path) -> impl FnOnce(std::io::Error) -> Self {
        move |error| Self::Io { path: path.to_owned(), error }
    }

    /// SQLite's primary result code.
    pub(super) fn code(&self) -> Option<i32> {
        match self {
            Self::Sqlite { code, .. } => Some(code & 0xff),
            _ => None,
        }
    }

    /// Whether the disk is full or failing, or may not be written.
    pub(super) fn is_refused_by_disk(&self) -> bool {
        use ffi::{SQLITE_CANTOPEN, SQLITE_FULL, SQLITE_IOERR, SQLITE_READONLY};
        matches!(self.code(), Some(SQLITE_CANTOPEN | SQLITE_FULL | SQLITE_IOERR | SQLITE_READONLY))
    }
}

const MAKE_ROOM: &str = "; what was committed is safe, so make room on the disk and try again";

fn io_advice(error: &std::io::Error) -> &'static str {
    use std::io::ErrorKind::{FileTooLarge, QuotaExceeded, StorageFull};
    match error.kind() {
        StorageFull | QuotaExceeded | FileTooLarge => MAKE_ROOM,
        _ => "; make it writable, or name another database with --db",
    }
}

fn advice(code: i32) -> &'static str {
    // SQLite reports a quota, and a full disk under the WAL's index, as errors of I/O.
    if let ffi::SQLITE_IOERR_WRITE
    | ffi::SQLITE_IOERR_FSYNC
    | ffi::SQLITE_IOERR_TRUNCATE
    | ffi::SQLITE_IOERR_SHMOPEN
    | ffi::SQLITE_IOERR_SHMSIZE = code
    {
        return MAKE_ROOM;
    }
    match code & 0xff {
        ffi::SQLITE_FULL => MAKE_ROOM,
        ffi::SQLITE_IOERR => "; check that the disk is mounted and working, and try again",
        ffi::SQLITE_CORRUPT | ffi::SQLITE_NOTADB => {
            "; restore it from a backup, with no `-wal` file of the old one beside it, or save what \
             you can with `sqlite3 FILE .recover`"
        }
        ffi::SQLITE_READONLY | ffi::SQLITE_CANTOPEN | ffi::SQLITE_PERM => {
            "; check that the file and its folder are writable, or name another with --db"
        }
        ffi::SQLITE_BUSY => "; another program is holding a transaction open on it",
        _ => "",
    }
}

impl From<rusqlite::Error> for StoreError {
    fn from(error: rusqlite::Error) -> Self {
        use rusqlite::Error::{
            FromSqlConversionFailure, IntegralValueOutOfRange, InvalidColumnType,
        };
        let code = match &error {
            FromSqlConversionFailure(..) | IntegralValueOutOfRange(..) | InvalidColumnType(..) => {
                ffi::SQLITE_CORRUPT
            }
            other => other.sqlite_error().map_or(ffi::SQLITE_ERROR, |error| error.extended_code),
        };
        Self::Sqlite { code, message: error.to_string() }
    }
}

impl From<serde_json::Error> for StoreError {
    fn from(error: serde_json::Error) -> Self {
        let message = format!("the database holds damaged JSON ({error})");
        Self::Sqlite { code: ffi::SQLITE_CORRUPT, message }
    }
}

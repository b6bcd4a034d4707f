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
    #[error("cannot use {}: {error}; name a database in a writable folder with --db", path.display())]
    Io { path: PathBuf, error: std::io::Error },
    #[error("the database was closed before this could be done")]
    Closed,
}

impl StoreError {
    pub(super) fn missing(path: &Path) -> Self {
        Self::Invalid(Invalid::new(format!(
            "there is no database at {}; name one with --db or ROLLBOOK_DB, or start one with \
             `rollbook eval arithmetic -m sim/demo`",
            path.display()
        )))
    }

    pub(super) fn run_gone(name: &str) -> Self {
        Invalid::new(format!("another process has just renamed or removed run `{name}`")).into()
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
}

fn advice(code: i32) -> &'static str {
    match code & 0xff {
        ffi::SQLITE_FULL | ffi::SQLITE_IOERR => {
            "; what was committed is safe, so make room on the disk and run `rollbook resume`"
        }
        ffi::SQLITE_CORRUPT | ffi::SQLITE_NOTADB => {
            "; restore it from a backup, or save what you can with `sqlite3 FILE .recover`"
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

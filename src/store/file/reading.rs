//! Connections that only read, also where nothing may or can be written.

use std::fs::{self, File};
use std::ops::{Deref, DerefMut};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use libsqlite3_sys as ffi;
use rusqlite::Connection;
use rusqlite::config::DbConfig;

use super::identity::Stamp;
use super::location::{FIRST_READ, Location, file_uri, open_uri};
use super::permissions::is_own;
use crate::config::Invalid;
use crate::store::open::{APPLICATION_ID, LATEST};
use crate::store::{StoreError, pragmas};

const INDEX_SETUP_TIME: Duration = Duration::from_secs(2);

#[derive(Debug)]
pub struct ReadConnection {
    connection: Connection,
    access: Access,
}

#[derive(Debug)]
enum Access {
    /// It shares the WAL as writers do, and can be kept for later reads.
    Shared,
    /// It sees one state of the database, and serves one read.
    Once,
    /// As `Once`, but without SQLite's locks, so it is right only while the file stays as it was.
    Unlocked { path: PathBuf, stamp: Option<Stamp>, _announcement: Option<File> },
}

impl ReadConnection {
    /// For a private copy of the database.
    pub fn to_copy(connection: Connection) -> Result<Self, StoreError> {
        Self::new(connection, Access::Once)
    }

    /// Everything that is read from now on comes from one state of the database.
    pub fn begin(&self) -> rusqlite::Result<()> {
        if self.is_autocommit() { self.execute_batch("BEGIN") } else { Ok(()) }
    }

    pub fn is_reusable(&self) -> bool {
        matches!(self.access, Access::Shared)
    }

    /// What has been read, or has failed, counts only if this succeeds afterwards.
    pub fn check_unchanged(&self) -> Result<(), StoreError> {
        match &self.access {
            Access::Unlocked { path, stamp, .. } if Stamp::of(path) != *stamp => {
                Err(StoreError::Changed { path: path.clone() })
            }
            _ => Ok(()),
        }
    }

    /// Copies one state of the database to an absolute path or a URI, where nothing is stored yet.
    pub fn copy_into(&self, target: &Path) -> Result<(), StoreError> {
        if !self.is_autocommit() {
            self.execute_batch("COMMIT")?;
        }
        self.execute_batch(pragmas::BACKING_UP)?;
        let target = target.as_os_str().as_encoded_bytes();
        let copied = self.execute("VACUUM INTO CAST(? AS TEXT)", [target]);
        self.check_unchanged()?;
        copied?;
        Ok(())
    }

    fn new(connection: Connection, access: Access) -> Result<Self, StoreError> {
        connection.execute_batch(pragmas::READING)?;
        Ok(Self { connection, access })
    }
}

impl Deref for ReadConnection {
    type Target = Connection;

    fn deref(&self) -> &Connection {
        &self.connection
    }
}

impl DerefMut for ReadConnection {
    fn deref_mut(&mut self) -> &mut Connection {
        &mut self.connection
    }
}

impl Location {
    /// The file's format, 0 if it is absent or empty. Refuses, without changing it, a file that is
    /// newer or somebody else's.
    pub fn version(&self) -> Result<u32, StoreError> {
        self.check_in_place()?;
        if !self.real_path().exists() {
            return Ok(0);
        }
        let header = self.connect_reader().and_then(|connection| {
            connection.begin()?;
            let number = |sql| connection.query_row(sql, [], |row| row.get::<_, i64>(0));
            let (id, version) = (number("PRAGMA application_id")?, number("PRAGMA user_version")?);
            let is_empty =
                (id, version) == (0, 0) && number("SELECT count(*) FROM sqlite_schema")? == 0;
            Ok((!is_empty).then_some((id, version)))
        });
        let path = self.path();
        let foreign = || {
            let path = path.display();
            Invalid::new(format!("{path} is not a rollbook database; name another file with --db"))
        };
        match header {
            Ok(None) => Ok(0),
            Ok(Some((id, version))) if id == i64::from(APPLICATION_ID) => {
                match u32::try_from(version) {
                    Ok(known @ 1..=LATEST) => Ok(known),
                    Ok(0) | Err(_) => Err(foreign().into()),
                    Ok(found) => {
                        Err(StoreError::Newer { path: path.to_owned(), found, known: LATEST })
                    }
                }
            }
            Ok(_) => Err(foreign().into()),
            Err(error) if error.code() == Some(ffi::SQLITE_NOTADB) => Err(foreign().into()),
            Err(error) => Err(error),
        }
    }

    /// Whether a reader may make side files. Root could for any file, but one that has been made
    /// read-only would get side files that are read-only too.
    pub fn may_add_side_files(&self) -> bool {
        let file = self.real_path().metadata();
        file.is_ok_and(|file| !file.permissions().readonly()) && self.check_writable().is_ok()
    }

    /// A connection to the file itself, in whatever format, that leaves the folder as it found it.
    pub fn connect_reader(&self) -> Result<ReadConnection, StoreError> {
        self.check_in_place()?;
        if self.may_add_side_files() {
            match self.connect_shared() {
                Err(error) if error.is_refused_by_disk() => {
                    tracing::debug!("only reading: {error}")
                }
                other => return other,
            }
        }
        self.connect_without_writing()
    }

    fn connect_shared(&self) -> Result<ReadConnection, StoreError> {
        // The last connection to close copies the WAL into the file and deletes it, if it may
        // write. That is wanted for a WAL that this connection made, but not for one that was there
        // already. So open read-only in that case; or, as the exclusive lock needs a writable
        // connection, turn the checkpoint on close off below.
        let has_wal = self.beside("-wal").exists();
        let mode = if has_wal && !self.is_exclusive() { "mode=ro" } else { "mode=rw" };
        let connection = self.connect(mode)?;
        self.match_wal_permissions();
        connection.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, has_wal)?;
        ReadConnection::new(connection, Access::Shared)
    }

    /// Makes no side file: it would be this user's, or read-only, and the owner could not write.
    fn connect_without_writing(&self) -> Result<ReadConnection, StoreError> {
        // Before the WAL is looked for: a writer makes its WAL, and then looks for this.
        let _announcement = self.locks().announce_reader();
        if let Some(connection) = self.join_wal()? {
            return ReadConnection::new(connection, Access::Once);
        }
        let path = self.real_path().to_owned();
        let stamp = Stamp::of(&path);
        let connection = if Stamp::of(&self.beside("-wal")).is_none() {
            open_uri(&file_uri(&path, "unix", "mode=ro&immutable=1"))?
        } else {
            // A WAL without its index, which SQLite then builds in memory.
            let connection = open_uri(&file_uri(&path, "unix-none", "mode=ro"))?;
            connection.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true)?;
            connection.execute_batch(pragmas::ALONE)?;
            connection
        };
        ReadConnection::new(connection, Access::Unlocked { path, stamp, _announcement })
    }

    /// Begins a read through the WAL and the index that a writer has made, if there are any.
    fn join_wal(&self) -> Result<Option<Connection>, StoreError> {
        let (wal, index, start) = (self.beside("-wal"), self.beside("-shm"), Instant::now());
        // SQLite must not do the waiting. If the last writer closed meanwhile, it would make a WAL.
        while Stamp::of(&wal).is_some() || (wal.exists() && index.exists()) {
            let uri = file_uri(self.real_path(), self.vfs(), "mode=ro&readonly_shm=1");
            let connection = open_uri(&uri)?;
            let Err(error) = connection.execute_batch(&format!("BEGIN; {FIRST_READ}")) else {
                connection.busy_timeout(self.first_timeout())?;
                return Ok(Some(connection));
            };
            drop(connection);
            let error = StoreError::from(error);
            // Another connection may be setting the index up, or failing to on a full disk.
            let patience = match error.code() {
                Some(ffi::SQLITE_BUSY) => self.first_timeout(),
                Some(ffi::SQLITE_READONLY | ffi::SQLITE_IOERR) => INDEX_SETUP_TIME,
                _ => Duration::ZERO,
            };
            if error.code() == Some(ffi::SQLITE_CANTOPEN) {
                // The last writer closed just after the test above, and SQLite did make one.
                if is_own(&wal) && !is_own(self.real_path()) && Stamp::of(&wal).is_none() {
                    let _ = fs::remove_file(&wal);
                }
                break;
            } else if start.elapsed() >= patience {
                return Err(self.explain_lock_error(error));
            }
            std::thread::sleep(Duration::from_millis(5));
        }
        Ok(None)
    }
}

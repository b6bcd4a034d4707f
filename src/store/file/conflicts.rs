//! Keeps each file with its own WAL. A file with two WALs, or a WAL with two files, loses commits
//! and is soon damaged.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::time::{Duration, Instant, UNIX_EPOCH};

use libsqlite3_sys as ffi;
use rusqlite::Connection;
use rusqlite::config::DbConfig;

use super::identity::{FileId, Stamp};
use super::location::{FIRST_READ, Location, file_uri, open_uri};
use super::permissions::check_writable;
use crate::config::Invalid;
use crate::store::{StoreError, pragmas};

/// A writer whose file has been moved lets go of it well within this time.
const PATIENCE: Duration = Duration::from_secs(5);

impl Location {
    /// Refuses while another process uses this file under another name, or this name for another
    /// file, and while the WAL here is another file's. Blocks.
    pub fn check_name(&self) -> Result<(), StoreError> {
        let start = Instant::now();
        while let Some(problem) = self.conflict() {
            if start.elapsed() > PATIENCE {
                return Err(Invalid::new(format!("{} {problem}", self.path().display())).into());
            }
            // At random, because two processes that look at once are in each other's way.
            std::thread::sleep(Duration::from_millis(fastrand::u64(1..20)));
        }
        if self.has_wal_of_another_file() {
            let path = self.path().display();
            return Err(Invalid::new(format!(
                "{path} has taken the place of a database whose writer was killed, and \
                 {path}-wal has that one's latest commits; put it beside that database, as \
                 NAME-wal, or delete it"
            ))
            .into());
        }
        Ok(())
    }

    /// Refuses a file that cannot be written, or not safely, before any side file is made.
    pub fn check_fit_for_writing(&self) -> Result<(), StoreError> {
        let Ok(file) = self.real_path().metadata() else { return Ok(()) };
        self.check_writable()?;
        // A killed writer may have left commits in a WAL beside the other name.
        if file.nlink() > 1 {
            let (path, names) = (self.path().display(), file.nlink());
            return Err(Invalid::new(format!(
                "{path} has {names} names (hard links), and writing to such a file can damage it; \
                 remove the others, or make them symbolic links or copies"
            ))
            .into());
        }
        Ok(())
    }

    /// Removes the side files of a database that is gone, and those that another program's reader
    /// left and that this user cannot write. The caller holds the lock on opening.
    pub fn clear_stale_side_files(&self) {
        let (wal, index) = (self.beside("-wal"), self.beside("-shm"));
        if !self.real_path().exists() {
            let _ = (fs::remove_file(wal), fs::remove_file(index));
            return;
        }
        self.match_wal_permissions();
        let is_in_the_way =
            |path| fs::exists(path).is_ok_and(|it| it && check_writable(path).is_err());
        if (is_in_the_way(wal.as_path()) || is_in_the_way(index.as_path()))
            && let Ok(_alone) = self.connect_alone()
        {
            let _ = fs::remove_file(&index);
            if Stamp::of(&wal).is_none() {
                let _ = fs::remove_file(&wal);
            }
        }
    }

    /// The inodes of the file and its WAL, and when the WAL was made, in a text of fixed length.
    pub fn file_ids(&self) -> String {
        let inode = |suffix| FileId::of(&self.beside(suffix)).map_or(0, |file| file.inode);
        format!("{:020} {:020} {:020}\n", inode(""), inode("-wal"), self.wal_birth().unwrap_or(0))
    }

    /// Inodes are soon used again, so only this tells one WAL from a later one or from a copy.
    fn wal_birth(&self) -> Option<u128> {
        let created = self.beside("-wal").metadata().ok()?.created().ok()?;
        Some(created.duration_since(UNIX_EPOCH).ok()?.as_nanos())
    }

    /// SQLite would apply it to this file all the same.
    fn has_wal_of_another_file(&self) -> bool {
        let has_commits = Stamp::of(&self.beside("-wal")).is_some();
        if !has_commits || self.wal_birth().is_none() || !self.real_path().exists() {
            return false;
        }
        let (then, now) = (self.locks().last_writers_files().unwrap_or_default(), self.file_ids());
        let files = then.split_once(' ').zip(now.split_once(' '));
        files.is_some_and(|((file, wal), (file_now, wal_now))| wal == wal_now && file != file_now)
    }

    fn conflict(&self) -> Option<&'static str> {
        if self.locks().has_writer_of_other_files(&self.file_ids()) {
            return Some(
                "was moved, replaced or deleted while another rollbook was writing to it; stop \
                 that one first",
            );
        }
        // Whoever has the file open has a WAL. With none here, it is beside another name.
        let has_no_wal = !self.is_exclusive() && !self.beside("-wal").exists();
        if has_no_wal
            && self.may_add_side_files()
            && self.connect_alone().is_err_and(|error| error.code() == Some(ffi::SQLITE_BUSY))
        {
            return Some(
                "is open in another program under another name, as after a move or through a hard \
                 link; close it there first",
            );
        }
        None
    }

    /// Is busy if any other connection has the file open, and keeps new ones waiting.
    fn connect_alone(&self) -> Result<Connection, StoreError> {
        let has_wal = self.beside("-wal").exists();
        let connection = open_uri(&file_uri(self.real_path(), self.vfs(), "mode=rw"))?;
        connection.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, has_wal)?;
        connection.execute_batch(pragmas::ALONE)?;
        connection.execute_batch(FIRST_READ)?;
        Ok(connection)
    }
}

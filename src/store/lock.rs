//! Operating-system locks on side files, which a kill releases.
//!
//! They are never taken on the database itself: closing any descriptor of that file would drop
//! SQLite's own locks.

use std::fs::{self, File, TryLockError};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::StoreError;
use crate::config::Invalid;
use crate::types::Digest;

#[derive(Debug)]
pub struct Locks {
    dir: PathBuf,
}

/// Held by the one process that may write to a run.
#[derive(Debug)]
pub struct RunLock {
    _file: File,
    path: PathBuf,
}

impl Drop for RunLock {
    fn drop(&mut self) {
        // A file that stays behind is harmless: only a lock on it means anything.
        let _ = fs::remove_file(&self.path);
    }
}

impl Locks {
    pub fn new(dir: PathBuf) -> Self {
        Self { dir }
    }

    pub async fn own(&self, run: &str) -> Result<RunLock, StoreError> {
        // Try a few times: a reader that checks whether the run is live holds the lock for an
        // instant.
        for _ in 0..20 {
            if let Some(lock) = self.try_own(run)? {
                return Ok(lock);
            }
            tokio::time::sleep(Duration::from_millis(25)).await;
        }
        let message = format!("run `{run}` is in use by another process; wait for it, or stop it");
        Err(Invalid::new(message).into())
    }

    pub fn try_own(&self, run: &str) -> Result<Option<RunLock>, StoreError> {
        let path = self.run_file(run);
        let file = self.create(&path)?;
        if !acquired(file.try_lock(), &path)? {
            return Ok(None);
        }
        // The last owner may have removed the file between our opening and locking it.
        let is_linked = file.metadata().map_err(StoreError::io(&path))?.nlink() > 0;
        Ok(is_linked.then(|| RunLock { _file: file, path }))
    }

    pub fn is_owned(&self, run: &str) -> bool {
        let file = File::open(self.run_file(run));
        file.is_ok_and(|file| matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock)))
    }

    /// Lets one process at a time open the database for writing. SQLite's busy timeout does not
    /// cover the switch to WAL.
    pub async fn opening(&self) -> Result<File, StoreError> {
        let path = self.dir.join("open");
        let file = self.create(&path)?;
        while !acquired(file.try_lock(), &path)? {
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
        Ok(file)
    }

    /// Held by every writer for as long as it lives, so that no other process migrates the file.
    pub fn keep_schema(&self) -> Result<File, StoreError> {
        let path = self.dir.join("schema");
        let file = self.create(&path)?;
        file.lock_shared().map_err(StoreError::io(&path))?;
        Ok(file)
    }

    pub fn change_schema(&self) -> Result<File, StoreError> {
        let path = self.dir.join("schema");
        let file = self.create(&path)?;
        if !acquired(file.try_lock(), &path)? {
            let message = "this database needs an upgrade, but an older rollbook is writing to it; \
                           wait for that to finish";
            return Err(Invalid::new(message).into());
        }
        Ok(file)
    }

    fn run_file(&self, run: &str) -> PathBuf {
        self.dir.join(format!("run-{}", Digest::of(run.as_bytes())))
    }

    fn create(&self, path: &Path) -> Result<File, StoreError> {
        fs::create_dir_all(&self.dir).map_err(StoreError::io(&self.dir))?;
        let mut options = File::options();
        options.read(true).append(true).create(true).open(path).map_err(StoreError::io(path))
    }
}

fn acquired(attempt: Result<(), TryLockError>, path: &Path) -> Result<bool, StoreError> {
    match attempt {
        Ok(()) => Ok(true),
        Err(TryLockError::WouldBlock) => Ok(false),
        Err(TryLockError::Error(error)) => Err(StoreError::io(path)(error)),
    }
}

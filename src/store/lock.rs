//! Operating-system locks on side files, which a kill releases.
//!
//! They are never taken on the database itself: closing any descriptor of that file would drop
//! SQLite's own locks.

use std::fs::{self, File, TryLockError};
use std::io::Read;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::StoreError;
use super::file::permissions::match_side_file;
use crate::config::Invalid;
use crate::types::Digest;

#[derive(Debug)]
pub struct Locks {
    database: PathBuf,
    dir: PathBuf,
}

/// Held by the one process that may write to a run.
#[derive(Debug)]
pub struct RunLock {
    file: File,
    path: PathBuf,
}

impl RunLock {
    /// Tells other processes how many episodes are under way. The database cannot, as it learns of
    /// an episode only from its first reply.
    pub fn announce_under_way(&self, episodes: u64) {
        // It is only for display, and so no reason to stop a run.
        let _ = self.file.write_all_at(&episodes.to_le_bytes(), 0);
    }
}

impl Drop for RunLock {
    fn drop(&mut self) {
        // A file that stays behind is harmless: only a lock on it means anything.
        let _ = fs::remove_file(&self.path);
    }
}

impl Locks {
    pub fn of(database: &Path) -> Self {
        let mut dir = database.as_os_str().to_owned();
        dir.push(".locks");
        Self { database: database.to_owned(), dir: dir.into() }
    }

    pub async fn own(&self, run: &str) -> Result<RunLock, StoreError> {
        // Try a few times: a reader that checks whether the run is live holds the lock for an
        // instant.
        for _ in 0..20 {
            let no_other = self.owning().await?;
            if let Some(lock) = self.try_own(run)? {
                return Ok(lock);
            }
            drop(no_other);
            tokio::time::sleep(Duration::from_millis(25)).await;
        }
        Err(StoreError::run_in_use(run))
    }

    fn try_own(&self, run: &str) -> Result<Option<RunLock>, StoreError> {
        let path = self.run_file(run);
        let file = self.create(&path)?;
        if !acquired(file.try_lock(), &path)? {
            return Ok(None);
        }
        // The last owner may have removed the file between our opening and locking it.
        let is_linked = file.metadata().map_err(StoreError::io(&path))?.nlink() > 0;
        // An owner that was killed has left its count.
        file.set_len(0).map_err(StoreError::io(&path))?;
        Ok(is_linked.then(|| RunLock { file, path }))
    }

    pub fn is_owned(&self, run: &str) -> bool {
        let file = File::open(self.run_file(run));
        file.is_ok_and(|file| matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock)))
    }

    /// What the run's owner last gave to [`RunLock::announce_under_way`].
    pub fn under_way(&self, run: &str) -> Option<u64> {
        let bytes = fs::read(self.run_file(run)).ok().filter(|_| self.is_owned(run))?;
        Some(u64::from_le_bytes(bytes.try_into().ok()?))
    }

    /// Lets one process at a time open the database for writing. SQLite's busy timeout does not
    /// cover the switch to WAL.
    pub async fn opening(&self) -> Result<File, StoreError> {
        self.wait_for("open").await
    }

    /// While this is held, no run gains an owner. So one file stands for any number of runs.
    pub async fn owning(&self) -> Result<File, StoreError> {
        self.wait_for("owning").await
    }

    /// Lets one `rm` work at a time. The file lists the runs whose bytes may still be there.
    pub async fn removing(&self) -> Result<File, StoreError> {
        self.wait_for("removing").await
    }

    /// What the file of [`Self::removing`] holds.
    pub fn removals(&self) -> String {
        fs::read_to_string(self.dir.join("removing")).unwrap_or_default()
    }

    /// Held by every writer for as long as it lives. `file_ids` says which files it has open.
    pub fn announce_writer(&self, file_ids: &str) -> Result<File, StoreError> {
        let path = self.dir.join("writers");
        let file = self.create(&path)?;
        let announced = file.write_all_at(file_ids.as_bytes(), 0).and_then(|()| file.lock_shared());
        announced.map_err(StoreError::io(&path))?;
        Ok(file)
    }

    pub fn has_writer_of_other_files(&self, file_ids: &str) -> bool {
        let Ok(mut file) = File::open(self.dir.join("writers")) else { return false };
        let mut announced = String::new();
        file.read_to_string(&mut announced).is_ok() && announced != file_ids && is_held(&file)
    }

    /// What the latest writer announced, whether or not it still lives.
    pub fn last_writers_files(&self) -> Option<String> {
        fs::read_to_string(self.dir.join("writers")).ok()
    }

    /// For a reader that may make no file: it locks the folder of locks itself, if there is one.
    pub fn announce_reader(&self) -> Option<File> {
        File::open(&self.dir).ok().filter(|folder| folder.lock_shared().is_ok())
    }

    /// If there are such readers, a file that can be locked once they have all ended.
    pub fn announced_readers(&self) -> Option<File> {
        File::open(&self.dir).ok().filter(is_held)
    }

    /// Gives every lock the permissions that the database has now.
    pub fn match_permissions(&self) {
        match_side_file(&self.database, &self.dir);
        for entry in fs::read_dir(&self.dir).into_iter().flatten().flatten() {
            match_side_file(&self.database, &entry.path());
        }
    }

    /// The file of the lock called `name`, not yet locked.
    pub fn file(&self, name: &str) -> Result<File, StoreError> {
        self.create(&self.dir.join(name))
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

    async fn wait_for(&self, name: &str) -> Result<File, StoreError> {
        let path = self.dir.join(name);
        let file = self.create(&path)?;
        while !acquired(file.try_lock(), &path)? {
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
        Ok(file)
    }

    fn create(&self, path: &Path) -> Result<File, StoreError> {
        if !self.dir.is_dir() {
            fs::create_dir_all(&self.dir).map_err(StoreError::io(&self.dir))?;
            match_side_file(&self.database, &self.dir);
        }
        let mut options = File::options();
        let opened = options.read(true).write(true).create(true).truncate(false).open(path);
        let file = opened.map_err(StoreError::io(path))?;
        match_side_file(&self.database, path);
        Ok(file)
    }
}

fn is_held(file: &File) -> bool {
    matches!(file.try_lock(), Err(TryLockError::WouldBlock))
}

fn acquired(attempt: Result<(), TryLockError>, path: &Path) -> Result<bool, StoreError> {
    match attempt {
        Ok(()) => Ok(true),
        Err(TryLockError::WouldBlock) => Ok(false),
        Err(TryLockError::Error(error)) => Err(StoreError::io(path)(error)),
    }
}

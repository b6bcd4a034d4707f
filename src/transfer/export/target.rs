//! Files that appear whole or not at all.

use std::fs::{self, File, Permissions};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use tempfile::NamedTempFile;

use crate::config::Invalid;
use crate::store::Store;
use crate::transfer::error::{Result, TransferError};

/// Spark and pyarrow skip names that start with a dot.
pub(super) const STAGING_PREFIX: &str = ".rollbook-partial-";

/// A file that is being written beside its destination. Dropping it removes it.
pub struct StagedFile {
    file: NamedTempFile,
    destination: PathBuf,
}

impl StagedFile {
    /// Makes any missing folders. Refuses to replace the database or a file that belongs to it.
    pub fn new(store: &Store, path: &Path) -> Result<Self, Invalid> {
        let unwritable = |error| unwritable(path, error);
        let ends_in_slash = path.as_os_str().as_encoded_bytes().ends_with(b"/");
        if ends_in_slash || path.metadata().is_ok_and(|found| !found.is_file()) {
            return Err(Invalid::new(format!("{} is not a file; name one", path.display())));
        }
        let absolute = path.canonicalize().or_else(|_| std::path::absolute(path));
        let absolute = absolute.map_err(unwritable)?;
        let folder = absolute.parent().unwrap_or(&absolute);
        let folder = fs::create_dir_all(folder).and_then(|()| folder.canonicalize());
        let folder = folder.map_err(unwritable)?;
        let destination = folder.join(absolute.file_name().unwrap_or_default());
        if store.is_own_file(&destination) {
            let path = path.display();
            return Err(Invalid::new(format!("{path} is part of the database; write elsewhere")));
        }
        // A file that is replaced stays as private as it was.
        let usual = Permissions::from_mode(0o666);
        let permissions = destination.metadata().map_or(usual, |old| old.permissions());
        let mut builder = tempfile::Builder::new();
        let file = builder.prefix(STAGING_PREFIX).permissions(permissions).tempfile_in(folder);
        Ok(Self { file: file.map_err(unwritable)?, destination })
    }

    pub fn path(&self) -> &Path {
        self.file.path()
    }

    pub fn commit(self) -> Result<()> {
        let Self { file, destination } = self;
        file.as_file().sync_all().map_err(|error| write_failed(&destination, error))?;
        file.persist(&destination).map_err(|failed| write_failed(&destination, failed.error))?;
        Ok(())
    }
}

/// Puts what `fill` writes at `path`, if it succeeds. A pipe or a device is written in place.
pub fn write_file<T>(
    store: &Store,
    path: &Path,
    fill: impl FnOnce(&mut File) -> Result<T>,
) -> Result<T> {
    if path.metadata().is_ok_and(|found| !found.is_file() && !found.is_dir()) {
        let opened = File::options().write(true).open(path);
        return fill(&mut opened.map_err(|error| unwritable(path, error))?);
    }
    let mut staged = StagedFile::new(store, path)?;
    let filled = fill(staged.file.as_file_mut())
        .map_err(|error| error.context(format!("{} was not written", path.display())))?;
    staged.commit()?;
    Ok(filled)
}

/// For a path that cannot be opened, which is the user's mistake.
pub(super) fn unwritable(path: &Path, error: io::Error) -> Invalid {
    Invalid::new(format!("cannot write {}: {error}", path.display()))
}

/// For a failure after the path was opened.
pub(super) fn write_failed(path: &Path, error: io::Error) -> TransferError {
    TransferError::Io(error).context(format!("cannot write {}", path.display()))
}

//! The folder for what can be fetched or unpacked again.

use std::io;
use std::path::{Path, PathBuf};

use tempfile::NamedTempFile;

use crate::config::Invalid;

pub fn folder() -> Result<PathBuf, Invalid> {
    let variable = |name| std::env::var_os(name).filter(|path| !path.is_empty()).map(PathBuf::from);
    variable("ROLLBOOK_CACHE")
        .or_else(|| Some(variable("XDG_CACHE_HOME")?.join("rollbook")))
        .or_else(|| Some(std::env::home_dir()?.join(".cache/rollbook")))
        .ok_or_else(|| Invalid::new("there is no home folder to cache in; set ROLLBOOK_CACHE"))
}

/// A file that appears at its path whole or not at all, whoever else is writing it.
pub struct AtomicFile {
    file: NamedTempFile,
    path: PathBuf,
}

impl AtomicFile {
    pub fn create(path: &Path) -> Result<Self, Invalid> {
        let folder = path.parent().unwrap_or(path);
        let file = std::fs::create_dir_all(folder).and_then(|()| NamedTempFile::new_in(folder));
        Ok(Self { file: file.map_err(|error| unwritable(path, &error))?, path: path.to_owned() })
    }

    pub fn append(&mut self, bytes: &[u8]) -> Result<(), Invalid> {
        io::Write::write_all(&mut self.file, bytes).map_err(|error| unwritable(&self.path, &error))
    }

    pub fn commit(self) -> Result<(), Invalid> {
        self.file.as_file().sync_all().map_err(|error| unwritable(&self.path, &error))?;
        self.file.persist(&self.path).map_err(|failed| unwritable(&self.path, &failed.error))?;
        Ok(())
    }
}

pub fn write(path: &Path, bytes: &[u8]) -> Result<(), Invalid> {
    let mut file = AtomicFile::create(path)?;
    file.append(bytes)?;
    file.commit()
}

fn unwritable(path: &Path, error: &io::Error) -> Invalid {
    Invalid::new(format!(
        "cannot write {}: {error}; set ROLLBOOK_CACHE to a writable folder",
        path.display()
    ))
}

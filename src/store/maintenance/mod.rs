//! Backs the file up, checks it, and measures it.

mod check;

use std::path::Path;

use super::query::Cancellation;
use super::{Store, StoreError, pragmas};

pub use check::Finding;

/// What each file of a database adds to its name.
const SUFFIXES: [&str; 6] = ["", "-wal", "-shm", "-journal", ".locks", ".search"];

impl Store {
    /// Copies one state of the database into `empty`, which must be an absolute path. Writers carry
    /// on meanwhile. Blocks.
    pub fn copy_into(&self, empty: &Path, cancellation: &Cancellation) -> Result<(), StoreError> {
        let mut connection = self.location().connect_reader()?;
        cancellation.interrupt_when_due(&mut connection)?;
        connection.execute_batch(pragmas::BACKING_UP)?;
        let name = empty.as_os_str().as_encoded_bytes();
        connection.execute("VACUUM INTO CAST(? AS TEXT)", [name])?;
        Ok(())
    }

    /// Whether `path`, with its links resolved, is the database or one of its side files.
    pub fn is_own_file(&self, path: &Path) -> bool {
        SUFFIXES.iter().any(|suffix| path.starts_with(self.beside(suffix)))
    }

    /// The size of the database on disk, with its side files.
    pub fn bytes(&self) -> u64 {
        let files = SUFFIXES.iter().filter_map(|suffix| self.beside(suffix).metadata().ok());
        files.filter(|file| file.is_file()).map(|file| file.len()).sum()
    }
}

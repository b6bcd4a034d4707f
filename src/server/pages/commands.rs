//! The commands that pages offer. They are pasted into a shell in any folder, so each is quoted
//! and names the database by its whole path.

use std::path::PathBuf;

use crate::engine::Shard;
use crate::server::app::App;

pub struct Commands {
    db: PathBuf,
}

impl Commands {
    pub fn of(app: &App) -> Self {
        Self { db: app.path().to_owned() }
    }

    pub fn line(&self, words: &[&str]) -> String {
        self.around(&quoted(words))
    }

    /// Merges whichever of `count` shards are beside the database, under the names that they get.
    pub fn merge(&self, count: u32) -> String {
        self.around(&format!("merge {}", Shard::files_beside(&self.db, count)))
    }

    fn around(&self, arguments: &str) -> String {
        format!("rollbook {arguments} --db {}", quoted(&[&self.db.to_string_lossy()]))
    }
}

/// Only a NUL cannot be quoted, and neither a path nor a run's name has one.
fn quoted(words: &[&str]) -> String {
    shlex::try_join(words.iter().copied()).unwrap_or_default()
}

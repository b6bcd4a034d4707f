//! Decides how long writes may gather between two commits.
//!
//! A commit writes the last page of every table and index that it touches, however few rows it has.
//! None of the WAL is reused while a reader is open, so then commits are made fewer and larger.

use std::path::PathBuf;
use std::time::Duration;

const PAUSE: Duration = Duration::from_millis(20);
/// A commit of this many writes gains too little from a pause.
const MANY_WRITES: usize = 256;
/// Only a reader that keeps the WAL from being reset lets it grow past this.
const HELD_WAL_BYTES: u64 = 64 << 20;
const LARGE_WAL_BYTES: u64 = 1 << 30;
const COMMITS_BETWEEN_LOOKS: u64 = 32;

pub struct Pace {
    wal: PathBuf,
    wal_bytes: u64,
    commits: u64,
}

impl Pace {
    pub fn new(wal: PathBuf) -> Self {
        Self { wal, wal_bytes: 0, commits: 0 }
    }

    /// The pause after a commit of so many writes. After a lone one, no others are likely to come.
    pub fn after(&mut self, writes: usize) -> Duration {
        self.commits += 1;
        if self.commits.is_multiple_of(COMMITS_BETWEEN_LOOKS) {
            self.look_at_wal();
        }
        let is_worth_it = self.wal_bytes > HELD_WAL_BYTES && (2..MANY_WRITES).contains(&writes);
        if is_worth_it { PAUSE } else { Duration::ZERO }
    }

    fn look_at_wal(&mut self) {
        let bytes = self.wal.metadata().map_or(0, |wal| wal.len());
        if bytes > LARGE_WAL_BYTES && self.wal_bytes <= LARGE_WAL_BYTES {
            tracing::warn!(
                "{} has passed 1 GiB; close any long-running reader",
                self.wal.display()
            );
        }
        self.wal_bytes = bytes;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_writes_that_come_together_wait_and_only_while_the_wal_is_held() {
        let wal = tempfile::NamedTempFile::new().unwrap();
        let mut pace = Pace::new(wal.path().to_owned());
        let mut pauses_at = |bytes| {
            wal.as_file().set_len(bytes).unwrap();
            for _ in 0..COMMITS_BETWEEN_LOOKS {
                pace.after(1);
            }
            [pace.after(1), pace.after(2), pace.after(MANY_WRITES)]
        };
        let none = Duration::ZERO;
        assert_eq!(pauses_at(HELD_WAL_BYTES + 1), [none, PAUSE, none]);
        // SQLite cuts it back to this once the reader has gone.
        assert_eq!(pauses_at(HELD_WAL_BYTES), [none; 3]);
    }
}

//! Carries what a reader finds to the sink, in batches of bounded size.

use std::fmt::Display;
use std::io;
use std::path::Path;

use tokio::sync::mpsc::Sender;

use crate::transfer::incoming::{IncomingEpisode, RunOutline};

const BATCH_EPISODES: usize = 2048;
/// A batch takes no more episodes once their JSON was this large.
const BATCH_BYTES: usize = 8 << 20;
/// Past this many in a file, bad records are only counted.
const MAX_REPORTED: u64 = 20;

#[derive(Default)]
pub struct Batch {
    /// Set on the first batch of each run.
    pub outline: Option<RunOutline>,
    pub entries: Vec<IncomingEpisode>,
}

pub struct Feed {
    file: String,
    sender: Sender<Batch>,
    batch: Batch,
    bytes: usize,
    episodes: u64,
    rejected: u64,
}

impl Feed {
    pub fn new(file: &Path, sender: Sender<Batch>) -> Self {
        let (file, batch) = (file.display().to_string(), Batch::default());
        Self { file, sender, batch, bytes: 0, episodes: 0, rejected: 0 }
    }

    /// Sends the last batch and reports how reading ended. Returns how many records were bad.
    pub fn finish(mut self, outcome: io::Result<()>) -> u64 {
        if self.flush().is_err() || self.sender.is_closed() {
            return self.rejected;
        }
        if let Err(error) = outcome {
            self.reject("", error);
        } else if self.episodes == 0 && self.rejected == 0 {
            self.warn("", "it holds no episodes yet, so no run was made");
        }
        let unreported = self.rejected.saturating_sub(MAX_REPORTED);
        if unreported > 0 {
            self.warn("", format!("{unreported} more of its records cannot be read"));
        }
        self.rejected
    }

    /// The episodes that follow belong to this run.
    pub fn begin(&mut self, outline: RunOutline) -> io::Result<()> {
        self.flush()?;
        self.batch.outline = Some(outline);
        Ok(())
    }

    /// `bytes` is the size of the entry's JSON.
    pub fn push(&mut self, entry: IncomingEpisode, bytes: usize) -> io::Result<()> {
        self.batch.entries.push(entry);
        self.bytes += bytes;
        self.episodes += 1;
        if self.batch.entries.len() >= BATCH_EPISODES || self.bytes >= BATCH_BYTES {
            self.flush()?;
        }
        Ok(())
    }

    /// `place` follows the file's name, as `:12` does.
    pub fn reject(&mut self, place: impl Display, problem: impl Display) {
        self.rejected += 1;
        if self.rejected <= MAX_REPORTED {
            self.warn(place, problem);
        }
    }

    pub fn warn(&self, place: impl Display, problem: impl Display) {
        tracing::warn!("{}{place}: {problem}", self.file);
    }

    fn flush(&mut self) -> io::Result<()> {
        if self.batch.entries.is_empty() {
            return Ok(());
        }
        self.bytes = 0;
        let sent = self.sender.blocking_send(std::mem::take(&mut self.batch));
        sent.map_err(|_| io::Error::other("the import has stopped"))
    }
}

//! A shuffle that keeps the tasks in a temporary file, and eight bytes for each in memory.

use std::fmt::Display;
use std::io::{BufRead, BufReader, BufWriter, Seek, SeekFrom, Write};

use tempfile::SpooledTempFile;

use crate::config::Invalid;
use crate::taskset::random::Random;
use crate::types::Task;

/// Smaller sets never reach the disk.
const MAX_BYTES_IN_MEMORY: usize = 4 << 20;

pub struct ShuffledTasks {
    lines: BufReader<SpooledTempFile>,
    offsets: std::vec::IntoIter<u64>,
}

impl ShuffledTasks {
    pub fn new(
        tasks: impl Iterator<Item = Result<Task, Invalid>>,
        random: &mut Random,
    ) -> Result<Self, Invalid> {
        let mut file = BufWriter::new(SpooledTempFile::new(MAX_BYTES_IN_MEMORY));
        let (mut offsets, mut end, mut line) = (Vec::new(), 0, Vec::new());
        for task in tasks {
            line.clear();
            serde_json::to_writer(&mut line, &task?).map_err(failed)?;
            line.push(b'\n');
            file.write_all(&line).map_err(failed)?;
            offsets.push(end);
            end += line.len() as u64;
        }
        random.shuffle(&mut offsets);
        let lines = BufReader::with_capacity(2048, file.into_inner().map_err(failed)?);
        Ok(Self { lines, offsets: offsets.into_iter() })
    }

    pub fn is_empty(&self) -> bool {
        self.offsets.len() == 0
    }

    fn read(&mut self, offset: u64) -> std::io::Result<Task> {
        let mut line = Vec::new();
        self.lines.seek(SeekFrom::Start(offset))?;
        self.lines.read_until(b'\n', &mut line)?;
        Ok(serde_json::from_slice(&line)?)
    }
}

impl Iterator for ShuffledTasks {
    type Item = Result<Task, Invalid>;

    fn next(&mut self) -> Option<Self::Item> {
        let offset = self.offsets.next()?;
        Some(self.read(offset).map_err(failed))
    }
}

fn failed(error: impl Display) -> Invalid {
    Invalid::new(format!(
        "cannot shuffle through a temporary file in {}: {error}; set TMPDIR to a folder with room",
        std::env::temp_dir().display()
    ))
}

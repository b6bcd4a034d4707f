//! Tasks that wait to be stored: the first in memory, and any further ones in a temporary file.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, BufRead, BufReader, BufWriter, Seek, Write};

use crate::types::Task;

const HELD_BYTES: usize = 4 << 20;

#[derive(Default)]
pub struct TaskQueueBuilder {
    held: VecDeque<Task>,
    bytes: usize,
    file: Option<BufWriter<File>>,
}

pub struct TaskQueue {
    held: VecDeque<Task>,
    /// One task to a line, as JSON.
    file: Option<BufReader<File>>,
}

impl TaskQueueBuilder {
    pub fn push(&mut self, task: Task) -> io::Result<()> {
        if let Some(file) = &mut self.file {
            serde_json::to_writer(&mut *file, &task)?;
            return file.write_all(b"\n");
        }
        self.bytes += task.bytes();
        self.held.push_back(task);
        if self.bytes > HELD_BYTES {
            self.file = Some(BufWriter::new(tempfile::tempfile()?));
        }
        Ok(())
    }

    pub fn finish(self) -> io::Result<TaskQueue> {
        let mut file = self.file.map(BufWriter::into_inner).transpose()?;
        file.as_mut().map(File::rewind).transpose()?;
        Ok(TaskQueue { held: self.held, file: file.map(BufReader::new) })
    }
}

impl TaskQueue {
    pub fn peek(&mut self) -> io::Result<Option<&Task>> {
        if self.held.is_empty()
            && let Some(file) = &mut self.file
        {
            let mut line = Vec::new();
            if file.read_until(b'\n', &mut line)? > 0 {
                self.held.push_back(serde_json::from_slice(&line)?);
            }
        }
        Ok(self.held.front())
    }

    pub fn pop(&mut self) -> io::Result<Option<Task>> {
        self.peek()?;
        Ok(self.held.pop_front())
    }
}

//! Writes the rows of a view or a query to any sink, in flat memory. Everything here blocks.

mod arrow;
mod folder;
mod samples;
mod spool;
mod target;
mod text;

use std::io::{self, BufWriter, Write};
use std::path::Path;

pub use folder::write_folder;
pub use samples::{SampleSource, write_samples};
pub use target::{StagedFile, write_file};
pub use text::cell_text;

use crate::store::query::{Query, ResultSize};

const BUFFER_BYTES: usize = 1 << 16;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Format {
    /// The IPC file format, also known as Feather.
    Arrow,
    /// The IPC stream format, which a reader need not seek in.
    ArrowStream,
    Parquet,
    /// One array, with an object per row.
    Json,
    Jsonl,
    Csv,
}

impl Format {
    /// The format that a file's extension stands for.
    pub fn of(path: &Path) -> Option<Self> {
        Some(match path.extension()?.to_str()?.to_lowercase().as_str() {
            "arrow" | "feather" | "ipc" => Self::Arrow,
            "arrows" => Self::ArrowStream,
            "parquet" => Self::Parquet,
            "json" => Self::Json,
            "jsonl" | "ndjson" => Self::Jsonl,
            "csv" => Self::Csv,
            _ => return None,
        })
    }

    pub fn is_binary(self) -> bool {
        matches!(self, Self::Arrow | Self::ArrowStream | Self::Parquet)
    }
}

/// Runs `query` into `sink`, and flushes it. The session's snapshot stays open while the sink
/// blocks, so give a sink that can stall, such as a socket, a timeout of its own.
pub fn write(
    query: Query<'_>,
    format: Format,
    sink: impl Write + Send,
) -> anyhow::Result<ResultSize> {
    let mut sink = BufWriter::with_capacity(BUFFER_BYTES, Sink { inner: sink, failure: None });
    let written = match format {
        Format::Arrow => arrow::write_file(query, &mut sink),
        Format::ArrowStream => arrow::write_stream(query, &mut sink),
        Format::Parquet => arrow::write_parquet(query, &mut sink),
        Format::Json => text::write_json(query, &mut sink),
        Format::Jsonl => text::write_jsonl(query, &mut sink),
        Format::Csv => text::write_csv(query, &mut sink),
    };
    match written.and_then(|extent| Ok(sink.flush().map(|()| extent)?)) {
        Ok(extent) => Ok(extent),
        Err(error) => {
            // Dropping the buffer would flush it, and print a header for a query that failed.
            let (sink, _unwritten) = sink.into_parts();
            Err(sink.failure.map_or(error, Into::into))
        }
    }
}

/// Keeps its own error, which the Parquet writer would turn into text, so that callers can still
/// tell a closed pipe from a full disk.
struct Sink<W> {
    inner: W,
    failure: Option<io::Error>,
}

impl<W> Sink<W> {
    fn keep(&mut self, error: io::Error) -> io::Error {
        self.failure.insert(error).kind().into()
    }
}

impl<W: Write> Write for Sink<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.inner.write_all(bytes).map(|()| bytes.len()).map_err(|error| self.keep(error))
    }

    fn flush(&mut self) -> io::Result<()> {
        self.inner.flush().map_err(|error| self.keep(error))
    }
}

//! Writes the rows of a view or a query to any sink, in flat memory. Everything here blocks.

mod arrow;
mod folder;
mod inputs;
mod output;
mod partition;
mod samples;
mod shape;
mod spool;
mod table;
mod target;
mod text;

use std::io::Write;
use std::path::Path;

pub use folder::{FolderExport, FolderReport};
pub use inputs::is_same_file;
pub use samples::{SampleSource, write_samples};
pub use table::Table;
pub use target::{StagedFile, is_descriptor, write_file};
pub use text::{cell_text, write_record};

use self::output::buffered;
use crate::store::query::ResultSize;
use crate::transfer::error::Result;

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

/// Writes `table` to `sink`, and flushes it. The session's snapshot stays open while the sink
/// blocks, so give a sink that can stall, such as a socket, a timeout of its own.
pub fn write<'s>(
    table: impl Into<Table<'s>>,
    format: Format,
    mut sink: impl Write + Send,
) -> Result<ResultSize> {
    let table = table.into();
    buffered(&mut sink, |sink| match format {
        Format::Arrow => arrow::write_file(table, sink),
        Format::ArrowStream => arrow::write_stream(table, sink),
        Format::Parquet => arrow::write_parquet(table, None, sink),
        Format::Json => text::write_json(table, sink),
        Format::Jsonl => text::write_jsonl(table, sink),
        Format::Csv => text::write_csv(table, sink),
    })
}

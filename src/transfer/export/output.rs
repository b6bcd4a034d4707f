//! The buffer between a format's writer and the caller's sink.

use std::io::{self, BufWriter, Write};

use crate::transfer::error::{Result, TransferError};

const BUFFER_BYTES: usize = 1 << 16;

/// One type for every sink, so that the Arrow and Parquet writers are compiled once.
pub type Output<'a> = BufWriter<KeepsError<'a>>;

/// Keeps the sink's own error, which the Parquet writer would turn into text, so that callers can
/// still tell a closed pipe from a full disk.
pub struct KeepsError<'a> {
    sink: &'a mut (dyn Write + Send),
    error: Option<io::Error>,
}

/// Lets `write` fill `sink` through a buffer, which is flushed only if it succeeds.
pub fn buffered<'a, T>(
    sink: &'a mut (dyn Write + Send),
    write: impl FnOnce(&mut Output<'a>) -> Result<T>,
) -> Result<T> {
    let mut output = BufWriter::with_capacity(BUFFER_BYTES, KeepsError { sink, error: None });
    let error = match write(&mut output) {
        Ok(written) => match output.flush() {
            Ok(()) => return Ok(written),
            Err(error) => TransferError::Io(error),
        },
        Err(error) => error,
    };
    // Dropping the buffer would flush it, and print a header for a query that failed.
    let (kept, _unwritten) = output.into_parts();
    Err(kept.error.map_or(error, TransferError::Io))
}

impl KeepsError<'_> {
    fn keep(&mut self, error: io::Error) -> io::Error {
        let kind = error.kind();
        self.error = Some(error);
        kind.into()
    }
}

impl Write for KeepsError<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.sink.write_all(bytes).map_err(|error| self.keep(error))?;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.sink.flush().map_err(|error| self.keep(error))
    }
}

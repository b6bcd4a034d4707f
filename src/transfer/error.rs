//! Why an import or an export failed.

use std::fmt::Display;
use std::io;

use arrow_schema::ArrowError;
use parquet::errors::ParquetError;
use tokio::task::JoinError;

use crate::config::Invalid;
use crate::store::StoreError;

pub type Result<T, E = TransferError> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub enum TransferError {
    #[error(transparent)]
    Invalid(#[from] Invalid),
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error(transparent)]
    Arrow(#[from] ArrowError),
    #[error(transparent)]
    Parquet(#[from] ParquetError),
    #[error("a value of {bytes} bytes is too long for Arrow")]
    TooLongForArrow { bytes: usize },
    #[error("{value:?} is not of its type; run `rollbook check`")]
    WrongType { value: String },
    #[error("the thread that writes the export failed")]
    WriterThread,
    #[error(transparent)]
    ReaderThread(#[from] JoinError),
    #[error("{context}: {cause}")]
    WithContext { context: String, cause: Box<Self> },
}

impl TransferError {
    /// Puts `context`, such as the file that was being written, in front of the message.
    pub fn context(self, context: impl Display) -> Self {
        Self::WithContext { context: context.to_string(), cause: Box::new(self) }
    }

    /// Whether the user asked for something that cannot be done.
    pub fn is_invalid(&self) -> bool {
        match self {
            Self::Invalid(_) | Self::Store(StoreError::Invalid(_)) => true,
            Self::WithContext { cause, .. } => cause.is_invalid(),
            _ => false,
        }
    }
}

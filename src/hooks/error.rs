//! How a call of a Python function can fail.

use std::fmt::{self, Display};
use std::io;
use std::path::PathBuf;

use crate::runtime::Exit;
use crate::types::{Boundary, Failure};

/// Why a worker gave no outcome for a call. An exception in the function is an outcome.
#[derive(Debug, thiserror::Error)]
pub enum WorkerError {
    #[error(
        "cannot start `{}`: {error}; install Python 3.9 or later, or name one with --python PATH",
        .python.display()
    )]
    CannotStart { python: PathBuf, error: io::Error },
    #[error("its Python process {0}")]
    Lost(WorkerLoss),
    #[error("it sent a value that cannot be stored: {0}")]
    Unreadable(serde_json::Error),
}

/// How a call lost its worker. It is shown as the end of a sentence about the process.
#[derive(Debug, Clone)]
pub struct WorkerLoss {
    pub cause: LossCause,
    /// The last line that the worker printed, if any. It may hold a secret.
    pub last_line: Option<String>,
}

#[derive(Debug, Clone, Copy, thiserror::Error)]
pub enum LossCause {
    #[error("{0}")]
    Exited(Exit),
    /// It broke the protocol or closed its pipe, and did not exit.
    #[error("stopped answering")]
    Unresponsive,
    /// A call that was cancelled did not end.
    #[error("hung")]
    Hung,
    /// Another call holds its event loop.
    #[error("stalled")]
    Stalled,
    /// The pool dropped it without a reason.
    #[error("is gone")]
    Gone,
}

impl From<LossCause> for WorkerLoss {
    fn from(cause: LossCause) -> Self {
        Self { cause, last_line: None }
    }
}

impl Display for WorkerLoss {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.last_line {
            Some(line) => write!(f, "{}, after printing: {line}", self.cause),
            None => write!(f, "{}", self.cause),
        }
    }
}

/// A hook's failure counts as the task's.
pub fn failure(message: impl Display) -> Failure {
    Failure::new(Boundary::Task, message)
}

//! Why a search ends early.

use crate::config::Invalid;
use crate::engine::EngineError;
use crate::store::StoreError;

/// Why a search has no findings yet. Starting it again continues it.
#[derive(Debug)]
pub enum SearchStopped {
    Interrupted,
    Halted(String),
    Failed(EngineError),
}

impl From<EngineError> for SearchStopped {
    fn from(error: EngineError) -> Self {
        Self::Failed(error)
    }
}

impl From<StoreError> for SearchStopped {
    fn from(error: StoreError) -> Self {
        Self::Failed(error.into())
    }
}

impl From<Invalid> for SearchStopped {
    fn from(error: Invalid) -> Self {
        Self::Failed(error.into())
    }
}

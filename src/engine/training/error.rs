//! Why a trainer's request has no group to answer with.

use crate::config::Invalid;
use crate::engine::error::EngineError;
use crate::gateway::Halt;
use crate::store::StoreError;

/// Groups that are running or waiting to.
pub const MAX_GROUPS: u32 = 4096;

#[derive(Debug, thiserror::Error)]
pub enum GroupError {
    /// The request disagrees with what is stored.
    #[error("{0}")]
    Conflict(String),
    #[error("{MAX_GROUPS} groups are running or waiting; send this one when some have ended")]
    Full,
    #[error("the group was cancelled; the same request would continue it")]
    Cancelled,
    #[error("the server is stopping; send the same request again once it is back")]
    Closing,
    #[error("{0}; the same request continues the group once that is fixed")]
    Halted(Halt),
    #[error(transparent)]
    Failed(#[from] EngineError),
}

impl From<StoreError> for GroupError {
    fn from(error: StoreError) -> Self {
        match error {
            StoreError::Invalid(in_use) => Self::Conflict(in_use.to_string()),
            other => Self::Failed(other.into()),
        }
    }
}

impl From<Invalid> for GroupError {
    fn from(error: Invalid) -> Self {
        Self::Failed(error.into())
    }
}

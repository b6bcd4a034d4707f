//! Why a Harbor task cannot be run.

use std::io;

/// Each message is the rest of a sentence that starts with the task. It is stored in the task's
/// fields.
#[derive(Debug, thiserror::Error)]
pub enum Obstacle {
    #[error("uses {0}, which rollbook does not support")]
    Unsupported(&'static str),
    #[error(
        "asks for a verifier in a container of its own, which rollbook lacks \
         (--env.taskset.ignore-separate-verifier runs it in the agent's)"
    )]
    SeparateVerifier,
    #[error("has no image or Dockerfile, and `require_image` is set")]
    NoImage,
    #[error("has the size {0:?}, where `2G` or `512M` is meant")]
    BadSize(String),
    #[error("has an environment/ that is unusable: {0}")]
    BadEnvironment(io::Error),
}

//! Why a run could not be started or continued. A failed episode is not among these.

use crate::config::Invalid;
use crate::store::StoreError;

#[derive(Debug, thiserror::Error)]
pub enum EngineError {
    #[error(transparent)]
    Invalid(#[from] Invalid),
    /// A run of the wanted name has another fingerprint.
    #[error("run `{run}` exists, and {difference}; choose another --name, or {advice}")]
    NameTaken { run: String, difference: String, advice: &'static str },
    #[error(
        "run `{run}` came from {tool}, whose graders rollbook does not have; name a taskset, or a \
         grader as in --env.taskset.task.rewards.correct.type numeric"
    )]
    NoGraders { run: String, tool: String },
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error("cannot keep the tasks in a temporary file: {0}")]
    Spool(#[from] std::io::Error),
    #[error("rollbook failed ({0}); please report this")]
    Crashed(#[from] tokio::task::JoinError),
}

impl EngineError {
    /// Says which of several things the user must fix.
    pub(super) fn about(self, name: &str) -> Self {
        match self {
            Self::Invalid(problem) => Invalid::new(format!("`{name}`: {problem}")).into(),
            other => other,
        }
    }
}

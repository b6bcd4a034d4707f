//! A failed episode is data: it is stored, counted and tried again, and its siblings carry on.

use std::fmt::Display;

use serde::{Deserialize, Serialize};

/// Why a call, a trace or an episode has no result.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[error("{kind}: {message}")]
#[non_exhaustive]
pub struct Failure {
    /// The name of a [`Boundary`], or whatever the tool that wrote an imported run called it.
    #[serde(rename = "type")]
    pub kind: String,
    pub message: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub status_code: Option<u16>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub traceback: Option<String>,
}

impl Failure {
    pub fn new(boundary: Boundary, message: impl Display) -> Self {
        Self {
            kind: boundary.name().to_owned(),
            message: message.to_string(),
            status_code: None,
            traceback: None,
        }
    }

    /// `None` for a kind that is not one of rollbook's, as in an imported run.
    pub fn boundary(&self) -> Option<Boundary> {
        Boundary::ALL.into_iter().find(|boundary| boundary.name() == self.kind)
    }
}

/// The part of an episode that failed. The names are verifiers', so its retry rules carry over.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Boundary {
    /// A model call.
    Provider,
    /// The program that drives the model.
    Harness,
    Toolset,
    /// The runtime.
    Sandbox,
    /// The task's hooks, graders and judges.
    Task,
    Env,
    /// The episode's own deadline.
    Timeout,
    /// The user gave the slot up before it had a result.
    Abandoned,
}

impl Boundary {
    const ALL: [Self; 8] = [
        Self::Provider,
        Self::Harness,
        Self::Toolset,
        Self::Sandbox,
        Self::Task,
        Self::Env,
        Self::Timeout,
        Self::Abandoned,
    ];

    /// The `kind` of a failure here, as it is stored and shown.
    pub fn name(self) -> &'static str {
        match self {
            Self::Provider => "ProviderError",
            Self::Harness => "HarnessError",
            Self::Toolset => "ToolsetError",
            Self::Sandbox => "SandboxError",
            Self::Task => "TaskError",
            Self::Env => "EnvError",
            Self::Timeout => "TimeoutError",
            Self::Abandoned => "Abandoned",
        }
    }
}

//! How pages show an episode's outcome.

use crate::stats::reaches;

/// How an episode came out. Each has a colour, and a sign for those who do not see the colour.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Mark {
    Passed,
    Failed,
    Errored,
    Unscored,
    Unfinished,
}

impl Mark {
    pub fn of(ok: Option<bool>, reward: Option<f64>, pass_threshold: f64) -> Self {
        match (ok, reward) {
            (None, _) => Self::Unfinished,
            (Some(false), _) => Self::Errored,
            (_, None) => Self::Unscored,
            (_, Some(reward)) if reaches(reward, pass_threshold) => Self::Passed,
            _ => Self::Failed,
        }
    }

    /// Also its class in the style sheet.
    pub fn name(self) -> &'static str {
        match self {
            Self::Passed => "passed",
            Self::Failed => "failed",
            Self::Errored => "errored",
            Self::Unscored => "unscored",
            Self::Unfinished => "unfinished",
        }
    }
}

//! A run as `show --json` prints it and the API gives it.

use serde::Serialize;

use super::check::{Checks, check};
use crate::report::{self, RunCorrections, Summary, SummaryOptions};
use crate::store::{Reader, Run, StoreError};

/// A run's summary, with what people have corrected and labelled.
#[derive(Serialize)]
pub struct CheckedRun {
    #[serde(flatten)]
    pub summary: Summary,
    #[serde(flatten)]
    pub corrections: RunCorrections,
    #[serde(skip_serializing_if = "Checks::is_empty")]
    pub labels: Checks,
}

impl CheckedRun {
    pub fn read(reader: &Reader, run: &Run, options: &SummaryOptions) -> Result<Self, StoreError> {
        Ok(Self {
            summary: report::summary_with(reader, run, options)?,
            corrections: report::run_corrections(reader, run)?,
            labels: check(reader, run)?,
        })
    }
}

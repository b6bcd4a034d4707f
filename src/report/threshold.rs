//! The reward at which an episode passes.

use serde_json::Value;

use crate::store::{Reader, Run, StoreError};

const DEFAULT_PASS_THRESHOLD: f64 = 1.0;

/// From the stored config of the run's scoring. A run that an earlier release began can hold the
/// number as text.
pub fn pass_threshold(reader: &Reader, run: &Run) -> Result<f64, StoreError> {
    let config = reader.settings(run.scoring.id)?.config;
    let stored = match &config["pass_threshold"] {
        Value::String(text) => text.parse().ok().filter(|number: &f64| number.is_finite()),
        other => other.as_f64(),
    };
    Ok(stored.unwrap_or(DEFAULT_PASS_THRESHOLD))
}

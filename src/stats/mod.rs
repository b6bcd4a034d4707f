//! Pure statistics. The unit is the task, or its cluster, and what cannot be known is `None`.

mod agreement;
mod corrected;
mod estimate;
mod macro_mean;
mod passes;
mod percentiles;
mod significance;

pub use agreement::Agreement;
pub use corrected::{CorrectedMean, DrawnEpisode, GradedTask};
pub use estimate::{Cluster, Estimate, Interval, Sample, wilson};
pub use macro_mean::{macro_mean, welch_test};
pub use passes::{pass_at_k, pass_hat_k};
pub use percentiles::{Percentiles, ValueCounts};
pub use significance::{Correlation, detectable_difference, holm, mcnemar, t_test};

/// Rewards this close are equal: weights of 0.7, 0.2 and 0.1 add up to a hair under 1.
pub const TOLERANCE: f64 = 1e-9;

pub fn reaches(value: f64, threshold: f64) -> bool {
    value >= threshold - TOLERANCE
}

#[cfg(test)]
#[track_caller]
fn assert_close(actual: f64, expected: f64, within: f64) {
    assert!((actual - expected).abs() <= within, "{actual} is not {expected}");
}

//! The keys of `env.taskset` that change how Harbor tasks are read.

use crate::config::{Invalid, Table};

pub struct HarborOptions {
    /// `None` ignores the tasks' timeouts.
    pub timeout_multiplier: Option<f64>,
    pub resource_multiplier: f64,
    pub require_image: bool,
    pub ignore_dockerfile: bool,
    pub ignore_separate_verifier: bool,
}

impl HarborOptions {
    pub fn from_config(taskset: &Table) -> Result<Self, Invalid> {
        let multiplier = |name| match taskset.get_or(name, 1.0)? {
            factor if factor > 0.0 => Ok(factor),
            _ => Err(taskset.invalid(name, "must be above 0")),
        };
        let ignore_timeouts = taskset.get_or("ignore_timeouts", false)?;
        let timeout_multiplier = multiplier("timeout_multiplier")?;
        Ok(Self {
            timeout_multiplier: if ignore_timeouts { None } else { Some(timeout_multiplier) },
            resource_multiplier: multiplier("resource_multiplier")?,
            require_image: taskset.operational().get_or("require_image", false)?,
            ignore_dockerfile: taskset.get_or("ignore_dockerfile", false)?,
            ignore_separate_verifier: taskset.get_or("ignore_separate_verifier", false)?,
        })
    }
}

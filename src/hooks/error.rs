//! How a call of a Python function can fail.

use std::fmt::Display;

use crate::types::{Boundary, Failure};

/// A hook's failure counts as the task's.
pub fn failure(message: impl Display) -> Failure {
    Failure::new(Boundary::Task, message)
}

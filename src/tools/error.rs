//! How a toolset fails.

use std::fmt::Display;

use crate::types::{Boundary, Failure};

pub fn failure(message: impl Display) -> Failure {
    Failure::new(Boundary::Toolset, message)
}

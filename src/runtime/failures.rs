//! The failures that runtimes report.

use std::fmt::Display;
use std::io;

use crate::types::{Boundary, Failure};

pub fn failure(message: impl Display) -> Failure {
    Failure::new(Boundary::Sandbox, message)
}

pub fn cannot(verb: &str, what: impl Display) -> impl FnOnce(io::Error) -> Failure {
    move |error| failure(format!("cannot {verb} {what}: {error}"))
}

pub fn stopped() -> Failure {
    failure("the runtime has stopped")
}

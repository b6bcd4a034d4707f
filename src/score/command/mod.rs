//! What a `command` grader's exit status does not tell: whether its tests ran, and whose fault a
//! missing program is.

mod checkpoints;
mod file;
mod programs;
mod python;
mod shell;

pub use checkpoints::Checkpoints;
pub use file::{File, REPLY_STAND_IN};
pub use programs::Programs;

//! The sample as a table for a spreadsheet, and the labels that come back in it.

mod cells;
mod columns;
mod read;
mod write;

pub use read::{check_replaceable, read};
pub use write::render;

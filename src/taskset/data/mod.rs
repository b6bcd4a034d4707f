//! Rows from files, on this machine or the hub. Every format is read as a stream.

mod arrow;
mod arrow_values;
mod by_column;
mod cells;
mod errors;
mod files;
mod hub;
mod json;
mod open;
mod options;
mod read;
mod table;

pub use files::{Files, is_glob, neighbour};
pub use hub::Hub;
pub use options::{Options, stem};

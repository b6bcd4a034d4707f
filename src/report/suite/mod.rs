//! A suite's table.

mod notes;
mod standing;
mod table;

pub use notes::Note;
pub use standing::{MARK_MEANING, Standing};
pub use table::{Cell, Overall, SuiteTable, suite_table};

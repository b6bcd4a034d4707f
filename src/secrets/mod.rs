//! The secrets that this process was given, and how they are kept out of the database.
//!
//! The store passes every value that it writes through [`mask`], which leaves the secret's name in
//! its place. A run that reads its own tasks and journal back calls [`reveal`], so masking changes
//! nothing that a model, a tool or a grader sees. No command that shows or exports data does.

mod known;
mod masked;
mod recognise;
mod spellings;

pub use known::{add, add_variable, are_in, mask, overwrite, replace, reveal, reveal_text};
pub use recognise::{in_arguments, in_setting, looks_secret, names_a_secret};
pub use spellings::spellings;

//! Layered configuration that remembers where each key came from.
//!
//! There is no central schema. Each module reads its own [`Table`], and [`Config::finish`] then
//! refuses any key that nobody asked for. A module marks the keys that cannot change results as
//! [operational](Table::operational); the others make the run's [`Identity`].

mod derive;
mod file;
mod flags;
mod handover;
mod identity;
mod invalid;
mod key;
mod layer;
mod merged;
mod part;
mod recombine;
mod secret;
mod suite;
mod table;
mod withhold;

use serde_json::Value;

pub use flags::parse_arguments;
pub use identity::{Difference, Identity, is_under};
pub use invalid::{Invalid, nearest};
pub use layer::Layer;
pub use merged::{Config, HarnessDigests, Stored};
pub use part::Axis;
pub use secret::Secret;
pub use suite::{SuiteFiles, SuiteItem};
pub use table::Table;
pub use withhold::NOT_STORED;

use crate::types::json::is_deeper;

const MAX_DEPTH: usize = 64;

/// A run's config is stored inside other JSON, and must be read back from there.
fn check_depth(tree: &Value, label: &str) -> Result<(), Invalid> {
    if is_deeper(tree, MAX_DEPTH) {
        return Err(Invalid::new(format!("{label} is nested more than {MAX_DEPTH} deep")));
    }
    Ok(())
}

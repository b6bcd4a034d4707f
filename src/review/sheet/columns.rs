//! The columns that a sheet has beside those of its labels.

use crate::review::Scales;

pub const EPISODE_ID: &str = "episode_id";
/// It comes first, so that a program that trips over the byte-order mark loses nothing that matters.
pub const PLACE: &str = "place";
/// What a person needs to judge.
pub const TEXTS: [&str; 5] = ["system_prompt", "prompt", "reference", "reply", "transcript"];
pub const NOTE: &str = "note";

/// A score may be called `reference` or `note` too. It keeps its name, and the other column yields.
pub fn title(column: &str, scales: &Scales) -> String {
    let mut title = column.to_owned();
    while scales.find(&title).is_some() {
        title += "_text";
    }
    title
}

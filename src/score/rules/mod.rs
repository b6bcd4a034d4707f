//! Graders that are pure functions of a reply and a reference.
//!
//! Each finds the one answer that a reply gives before it looks at the reference, so a reply cannot
//! earn a reward by mentioning several. Work is bounded by sizes and steps, never by the clock.

mod amount;
mod choice;
mod digits;
mod ifeval;
mod json;
mod languages;
mod math;
mod number;
mod numeric;
mod python;
mod reference;
mod reply;
mod revision;
mod rule;
mod script;
mod sequence;
mod short_answer;
mod similarity;
mod stance;
mod text;
mod thought;
mod unit;
mod unit_names;
mod verdict;

pub use rule::{Rule, RuleType};
pub use thought::visible_text;

#[cfg(test)]
mod instruction_tests;
#[cfg(test)]
mod reading_tests;
#[cfg(test)]
mod tests;

//! A person checks a run's graders: a random sample, the labels that are given, and what they say
//! of the scores. Everything here reads, and blocks; the caller stores the draws and the labels.

mod check;
mod checked_run;
mod labelling;
mod sample;
mod scale;
pub mod sheet;

pub use check::{Checks, LabelCheck, check};
pub use checked_run::CheckedRun;
pub use labelling::{Standing, blind_episode, chosen_label, is_news};
pub use sample::{MAX_SAMPLE, RandomOrder};
pub use scale::{Scale, Scales, rating_text};

//! Summaries and comparisons: stored results put through `stats`, as data for the terminal, the
//! viewer and the API.

mod breakdown;
mod comparison;
mod corrections;
mod curve;
mod document;
mod episode;
mod fields;
mod graders;
mod grading;
mod grouping;
mod groups;
mod journal;
mod listing;
pub mod numbers;
mod paging;
mod pair_by;
mod pairing;
mod ranking;
mod rewards;
mod scorings;
mod spend;
mod suite;
mod summary;
mod threshold;
mod traces;

pub use breakdown::{Breakdown, GroupDifference};
pub use comparison::{CompareOptions, Comparison, Flip, GateVerdict, TaskPair, compare};
pub use corrections::{
    RunCorrections, Suspect, TaskCorrection, run_corrections, suspects, unapplied,
};
pub use curve::{
    Curve, FieldLines, FieldValue, JoinedBy, Line, Regression, Selection, Series, all_series,
    curve, series,
};
pub use document::{Document, Example, Exhibit, Part, RunPart, Setting, document};
pub use episode::{CallReport, EpisodeReport, NodeReport, TraceReport, episode, find_episode};
pub use fields::{SAMPLED_TASKS, TaskGroups, dotted, field_names, value_text};
pub use graders::{ANSWERS, CORRECTIONS};
pub use grading::{JudgeReply, ScoreReport};
pub use groups::{Group, Groups, groups};
pub use listing::{Criteria, Listing, OutcomeCounts, Results, filtered_slots};
pub use paging::{Cursor, episodes_after};
pub use pair_by::PairBy;
pub use pairing::{ComparedRun, PairedDifference, SIGNIFICANCE};
pub use ranking::{RankedPair, Ranking, rank};
pub use scorings::{
    Change, ChangeCounts, Changes, Rescoring, replaced_scoring, rescoring, rescoring_up_to,
    with_scoring,
};
pub use suite::{Cell, MARK_MEANING, Note, Overall, Standing, SuiteTable, suite_table};
pub use summary::{
    Summary, SummaryOptions, is_simulated, summarize_and_cache, summary, summary_to_cache,
    summary_with,
};
pub use threshold::pass_threshold;
pub use traces::{RoleSummary, ScoreSummary};

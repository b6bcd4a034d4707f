//! What the two forms of a report say alike.

use crate::report::{Breakdown, Example, GroupDifference, RankedPair, Ranking, RunPart, Summary};
use crate::server::figure::Figure;
use crate::server::pages::mark::Mark;

pub const MAX_GROUPS: usize = 60;
pub const MAX_SETTINGS: usize = 60;
/// A longer curve has no table of its steps.
pub const MAX_STEPS: usize = 30;

pub fn mark(example: &Example) -> &'static str {
    Mark::of(example.episode.ok, example.episode.reward, example.pass_threshold).name()
}

pub fn unfinished(summary: &Summary) -> Option<String> {
    let missing = summary.planned.saturating_sub(summary.ok + summary.errored);
    let of_all = format!("{} of {}", missing.whole(), summary.planned.counted("episode"));
    (missing > 0).then(|| format!("This run is unfinished: {of_all} have no result."))
}

/// How the run's tasks differ from those of its data, which a reader of the report cannot look up.
pub fn corrections(RunPart { summary, unapplied, .. }: &RunPart) -> Option<String> {
    let counts = [
        (summary.corrected, "The reference is corrected in"),
        (summary.excluded, "The figures exclude"),
        (*unapplied, "The figures lack later corrections to"),
    ];
    let counts = counts.iter().filter(|(count, _)| *count > 0);
    let said = counts.map(|(count, what)| format!("{what} {}.", count.counted("task")));
    said.reduce(|before, next| format!("{before} {next}"))
}

/// At most [`MAX_GROUPS`], those that regressed first.
pub fn listed_groups(by: &Breakdown) -> Vec<&GroupDifference> {
    let mut groups = Vec::from_iter(&by.groups);
    groups.sort_by_key(|group| !group.regressed);
    groups.truncate(MAX_GROUPS);
    groups
}

pub fn groups_left_out(shown: usize, all: usize) -> String {
    if shown < all {
        format!("{} of {} are shown.", shown.whole(), all.counted("group"))
    } else {
        String::new()
    }
}

pub fn against_baseline<'r>(ranking: &'r Ranking, run: &str) -> Option<&'r RankedPair> {
    ranking.pairs.iter().find(|pair| pair.a == ranking.baseline && pair.b == run)
}

pub fn ranking_note(ranking: &Ranking) -> String {
    let (tasks, pairs) = (ranking.paired.counted("task"), ranking.pairs.len().counted("pair"));
    let mut note = format!("On the {tasks} that every run scored");
    if ranking.unmatched > 0 {
        note += &format!(", which leaves out {}", ranking.unmatched.whole());
    }
    note + &format!(". Each p is adjusted for all {pairs}, by Holm’s method.")
}

pub const SCORED_DIFFERENTLY: &str =
    "These runs are scored differently, so a difference may be the graders’.";

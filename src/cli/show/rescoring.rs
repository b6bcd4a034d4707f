//! What changed between two scorings, as text.

use crate::cli::text::{self, Sheet, row};
use crate::report::Rescoring;
use crate::store::reporting::Verdict;

const LISTED: usize = 10;

pub fn render(rescoring: &Rescoring) -> Sheet {
    let Rescoring { from, to, counts, .. } = rescoring;
    let mut sheet = Sheet::default();
    for (label, side) in [("before", from), ("after", to)] {
        sheet.add(
            label,
            format!("{}  in scoring {}", text::estimate(&side.reward.estimate), side.scoring),
        );
    }
    let [before, after] = [from, to].map(|side| side.reward.estimate.tasks);
    if before != after {
        sheet.add(
            "tasks",
            format!("{} scored before, {} after", text::count(before), text::count(after)),
        );
    }
    sheet.add("config", text::differences(&rescoring.config_differences));
    sheet.gap();
    let compared = text::counted(counts.compared, "episode");
    let changed = text::list([
        Some(format!("{} of {compared}", text::count(counts.changed))),
        text::some(counts.higher, "higher"),
        text::some(counts.lower, "lower"),
        text::some(counts.newly_scored, "newly scored"),
        text::some(counts.no_longer_scored, "no longer scored"),
        text::some(counts.now_passing, "now passing"),
        text::some(counts.now_failing, "now failing"),
    ]);
    sheet.add("changed", changed);
    let rows = rescoring.changes.iter().take(LISTED).map(|change| {
        let (id, task) = (text::short_id(&change.episode_id), text::task(&change.task));
        row![id, verdict(change.from), "->", verdict(change.to), task]
    });
    sheet.add("", text::table("<><><", rows));
    sheet.add(
        "",
        text::some(counts.changed.saturating_sub(LISTED as u64), "more").unwrap_or_default(),
    );
    sheet
}

fn verdict(verdict: Verdict) -> String {
    if verdict.ok { text::number(verdict.reward) } else { "error".into() }
}

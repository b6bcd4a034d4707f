//! What a run's labels say of its graders, as text.

use crate::cli::Context;
use crate::cli::text::{self, Sheet, row};
use crate::review::{Checks, LabelCheck};
use crate::stats::{Agreement, Estimate};
use crate::store::labels::{Label, Rating};

/// How many of the episodes on which the two differ are listed. `--json` has more.
const LISTED: usize = 8;

/// Adds a paragraph for each name.
pub fn add_checks(sheet: &mut Sheet, context: &Context, run: &str, checks: &Checks) {
    for (name, check) in checks {
        sheet.gap();
        let (count, sampled) = (text::counted(check.count, "episode"), text::count(check.sampled));
        sheet.add("labels", format!("{}: {count}, {sampled} sampled", text::name(name)));
        sheet.add("agreement", agreement(&check.agreement));
        sheet.add("", by_scoring(check));
        if check.uncorrected.is_some() {
            let size = check.sample_size.to_string();
            let size = if check.sample_size > 0 { &["-n", &size][..] } else { &[] };
            let review = context.suggest(&[&["review", run], size, &["--score", name]].concat());
            sheet.add("corrected", corrected(check, &review));
        }
        sheet.add("differ", disagreements(check));
    }
}

fn agreement(Agreement { compared, agreement, kappa }: &Agreement) -> String {
    let Some(share) = agreement else { return "none of them has this score".to_owned() };
    format!(
        "{} of {}, kappa {}",
        text::percent(*share),
        text::count(*compared),
        text::number(*kappa)
    )
}

fn by_scoring(check: &LabelCheck) -> String {
    let rows = check.scorings.iter();
    let rows = rows.map(|it| row![format!("scoring {}", it.scoring), agreement(&it.agreement)]);
    if check.scorings.len() < 2 { String::new() } else { text::table("<<", rows) }
}

fn corrected(check: &LabelCheck, review: &str) -> String {
    let Some(corrected) = &check.corrected else {
        return format!("needs labels of a random sample: {review}");
    };
    let estimate =
        Estimate { mean: Some(corrected.mean), ci95: corrected.ci95, ..Estimate::default() };
    let mut lines = vec![format!(
        "{}  from {}; the grader says {}",
        text::estimate(&estimate),
        text::counted(corrected.labels, "label"),
        text::number(check.uncorrected)
    )];
    if corrected.skipped > 0 {
        let skipped = text::counted(corrected.skipped, "episode");
        lines.push(format!("wider for {skipped} skipped, or new to the sample since it was drawn"));
    }
    if check.unlabelled > 0 {
        lines.push(format!("{} to label: {review}", text::count(check.unlabelled)));
    }
    lines.join("\n")
}

fn disagreements(check: &LabelCheck) -> String {
    let rows = check.disagreements.iter().take(LISTED).map(|it| {
        let about =
            it.note.as_ref().map_or_else(|| text::task(&it.task), |note| text::brief(note, 50));
        row![text::short_id(&it.episode_id), said(&it.score), said(&it.label), about]
    });
    if check.disagreed == 0 {
        return String::new();
    }
    let table =
        text::table("<>><", [row!["episode", "grader", "label", ""]].into_iter().chain(rows));
    let more = text::some(check.disagreed.saturating_sub(LISTED as u64), "more");
    text::join([table].into_iter().chain(more), "\n")
}

/// A line for each of an episode's labels.
pub fn history(labels: &[Label]) -> String {
    let rows = labels.iter().map(|label| {
        let author = label.author.as_deref().map(text::name);
        let sampled = label.sampled.then(|| "sampled".to_owned());
        let about = text::list([Some(text::time(label.created_at)), author, sampled]);
        let note = text::brief(label.note.as_deref().unwrap_or_default(), 200);
        row![text::name(&label.name), said(&label.rating), about, note]
    });
    text::table("<><<", rows)
}

fn said(rating: &Rating) -> String {
    match &rating.verdict {
        Some(verdict) => text::name(verdict),
        None if rating.is_empty() => "withdrawn".to_owned(),
        None => text::number(rating.value),
    }
}

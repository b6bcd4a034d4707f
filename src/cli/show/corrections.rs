//! Corrections, as text.

use crate::cli::Context;
use crate::cli::text::{self, Sheet, row};
use crate::report::{RunCorrections, Summary, TaskCorrection};
use crate::store::corrections::Correction;

/// `--json` has them all.
const LISTED: usize = 20;

pub fn describe(correction: &Correction) -> String {
    let what = match &correction.answer {
        Some(answer) => format!("corrected to {}", text::name(answer)),
        None if correction.excluded => "excluded".to_owned(),
        None => "as its data has it".to_owned(),
    };
    match &correction.reason {
        Some(reason) => format!("{what}: {}", text::brief(reason, 200)),
        None => what,
    }
}

pub(super) fn counts(summary: &Summary) -> String {
    let tasks =
        |count, what| (count > 0).then(|| format!("{} {what}", text::counted(count, "task")));
    text::list([tasks(summary.corrected, "corrected"), tasks(summary.excluded, "excluded")])
}

pub(super) fn add_run(sheet: &mut Sheet, context: &Context, run: &str, all: &RunCorrections) {
    let rows = all.applied.iter().take(LISTED).map(|applied| {
        let episode = applied.episode_id.as_ref().map_or(text::NONE, text::short_id);
        let task = applied.prompt.as_ref().unwrap_or(&applied.correction.task_key);
        row![episode, text::brief(task, 30), describe(&applied.correction)]
    });
    sheet.add("tasks", text::table("<<<", rows));
    let more = all.applied.len().saturating_sub(LISTED) as u64;
    sheet.add("", text::some(more, "more are in --json").unwrap_or_default());
    if all.unapplied > 0 {
        let (tasks, replay) =
            (text::counted(all.unapplied, "task"), context.suggest(&["replay", run]));
        sheet.add(
            "warning",
            format!("these figures lack later corrections to {tasks}; run `{replay}`"),
        );
    }
}

pub(super) fn add_task(sheet: &mut Sheet, task: &TaskCorrection) {
    sheet.add("", task.applied.as_ref().map(describe).unwrap_or_default());
    let waiting = task.unapplied.as_ref().map(|it| format!("after a replay, {}", describe(it)));
    sheet.add("", waiting.unwrap_or_default());
}

//! The corrections that a scoring is made with. They are fixed when it begins, so that no mean mixes
//! two states of the data.

use jiff::Timestamp;

use super::task_config::taskset_table;
use crate::config::{Config, Invalid};
use crate::score::Corrector;
use crate::store::corrections::CorrectedTask;
use crate::store::{Reader, Run, StoreError, Writer};

pub fn corrector(keys: &Config) -> Result<Corrector, Invalid> {
    // Reading a copy leaves the run's own record of the keys that were read as it is.
    Corrector::from_config(&taskset_table(&keys.without(&[]).root()).table("task"))
}

/// Gives the tasks that have yet to run the corrections that held when the run's scoring began, and
/// tells the user.
pub async fn catch_up(writer: &Writer, run: &Run) -> Result<(), StoreError> {
    let known = run.clone();
    let read = move |reader: &Reader| {
        let (applied, today) =
            (reader.applied_corrections(known.scoring.id)?, reader.due_corrections(&known, None)?);
        let new = not_yet_applied(reader, &known, &applied)?;
        Ok((applied, new, today))
    };
    let (mut applied, new, today) = writer.store().read(read).await?;
    writer.apply_corrections(run.scoring.id, &new).await?;
    applied.extend(new);
    announce(run, &applied);
    if let later @ 1.. = CorrectedTask::differing(&applied, &today).len() {
        tracing::warn!(
            "run `{}` goes on without the later corrections to {later} of its tasks, so that its \
             mean has one set of references; `rollbook replay` applies them",
            run.name
        );
    }
    Ok(())
}

/// None if that would mix two states.
fn not_yet_applied(
    reader: &Reader,
    run: &Run,
    applied: &[CorrectedTask],
) -> Result<Vec<CorrectedTask>, StoreError> {
    let mut due = reader.due_corrections(run, corrected_as_of(reader, run)?)?;
    let differing = CorrectedTask::differing(applied, &due);
    for &task in &differing {
        let is_applied = applied.binary_search_by_key(&task, |it| it.task).is_ok();
        if is_applied || reader.next_rollout(run, task)? > 0 {
            return Ok(Vec::new());
        }
    }
    due.retain(|it| differing.binary_search(&it.task).is_ok());
    Ok(due)
}

/// When the run's scoring began; or for a scan, which keeps the corrections of the scoring that it
/// adds to, when that did.
fn corrected_as_of(reader: &Reader, run: &Run) -> Result<Option<Timestamp>, StoreError> {
    let mut wanted = run.scoring.number;
    for entry in reader.scoring_entries(run.id)?.iter().rev() {
        if entry.scoring.number == wanted {
            let copy_of = reader.settings(entry.scoring.id)?.layers.copy_of.unwrap_or_default();
            match entry.replaced.filter(|_| !copy_of["scan"].is_null()) {
                Some(earlier) => wanted = earlier,
                None => return Ok(Some(entry.created_at)),
            }
        }
    }
    Ok(None)
}

fn announce(run: &Run, applied: &[CorrectedTask]) {
    let excluded = applied.iter().filter(|it| it.correction.excluded).count();
    let counts = [(applied.len() - excluded, "corrected"), (excluded, "excluded")];
    let counts = counts.iter().filter(|(count, _)| *count > 0);
    let counts: Vec<_> = counts.map(|(count, what)| format!("{count} {what}")).collect();
    if !counts.is_empty() {
        let (name, counts) = (&run.name, counts.join(" and "));
        tracing::info!("Corrections apply to the tasks of `{name}`: {counts}");
    }
}

//! Records the reference that a scoring gives each task, for the views to show. A task is stored
//! with one answer, but a replay renders it again, and a grader can have an `answer` of its own.

use std::collections::HashSet;

use serde_json::Value;

use super::corrections::corrector;
use super::task_config::taskset_table;
use crate::config::{Config, Invalid};
use crate::score::{Corrector, rerender};
use crate::store::{Durability, Reader, Run, Store, StoreError, Writer};
use crate::taskset::TaskTemplate;
use crate::types::{Task, json};

const ANSWER: &str = "/env/taskset/task/answer";

/// Records those of `run.scoring`, for all the tasks that the run now has. A corrected task got its
/// own when the scoring began.
pub async fn record(writer: &Writer, run: &Run) -> Result<(), StoreError> {
    let (store, known) = (writer.store(), run.clone());
    let Some(keys) = store.read(move |reader| keys_if_they_differ(reader, &known)).await? else {
        return Ok(());
    };
    let references = References::from_config(&keys);
    let scoring = run.scoring.id;
    let corrected = store.read(move |reader| reader.applied_corrections(scoring)).await?;
    let corrected = corrected.into_iter().filter(|it| !it.correction.excluded);
    let corrected: HashSet<_> = corrected.map(|it| it.task).collect();
    let mut next = 0;
    loop {
        let known = run.clone();
        let page = store.read(move |reader| reader.tasks_from(&known, next)).await?;
        let Some((last, ..)) = page.last() else { return Ok(()) };
        next = last + 1;
        let mut changed = Vec::new();
        for (_, id, task) in page {
            let stored = task.text("answer").map(String::from);
            // A reference that cannot be rendered is unknown. Scoring reports why.
            let used = references.as_ref().ok().and_then(|references| references.of(run, task));
            if used != stored && !corrected.contains(&id) {
                changed.push((id, used));
            }
        }
        if !changed.is_empty() {
            writer.add_answers(run.scoring.id, changed).await?;
        }
    }
}

/// Records those of the scorings that the first release made, which kept none. A file that
/// this user may not change stays as it is.
pub async fn record_missing(store: &Store) -> Result<(), StoreError> {
    let lacking = store.read(|reader| reader.lacking_answers()).await?;
    if lacking.is_empty() || !store.is_ours() {
        return Ok(());
    }
    let writer = store.writer(Durability::Normal).await?;
    for run in &lacking {
        record(&writer, run).await?;
        writer.complete_answers(run.scoring.id).await?;
    }
    writer.close().await
}

struct References {
    template: TaskTemplate,
    graders: Corrector,
}

impl References {
    fn from_config(keys: &Config) -> Result<Self, Invalid> {
        let template = TaskTemplate::from_config(&taskset_table(&keys.root()))?;
        Ok(Self { template, graders: corrector(keys)? })
    }

    fn of(&self, run: &Run, mut task: Task) -> Option<String> {
        rerender(&self.template, run, &mut task).ok()?;
        Some(json::text(&self.graders.reference(&task)?)?.into_owned())
    }
}

/// The keys of the run's scoring, unless they are sure to give every task its stored answer.
fn keys_if_they_differ(reader: &Reader, run: &Run) -> Result<Option<Config>, StoreError> {
    let settings = reader.settings(run.scoring.id)?;
    if settings.layers.layers.is_empty() {
        // Another tool made this scoring.
        return Ok(None);
    }
    let keys = Config::restore(settings.layers);
    let mut may_differ = corrector(&keys).is_ok_and(|graders| graders.has_own_references());
    // A task was stored under the scoring that was current then, which may be any of them.
    for entry in reader.scoring_entries(run.id)? {
        let other: Value = reader.settings(entry.scoring.id)?.config;
        may_differ |= other.pointer(ANSWER) != settings.config.pointer(ANSWER);
    }
    Ok(may_differ.then_some(keys))
}

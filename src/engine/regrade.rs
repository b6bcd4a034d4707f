//! Gives a stored episode the scores of today's graders, with the references that its new scoring has.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use super::corrections::corrector;
use super::task_config::taskset_table;
use crate::config::{Config, Invalid};
use crate::env::ConfiguredEnv;
use crate::gateway::{Abort, Journal};
use crate::provider::Model;
use crate::score::{Corrector, PreviousGraders, follow_correction, rerender};
use crate::store::corrections::CorrectedTask;
use crate::store::{Reader, Run, Settings, StoreError, StoredEpisode};
use crate::taskset::TaskTemplate;
use crate::types::TaskId;

const ANSWER_KEY: &str = "env.taskset.task.answer";

pub struct Graders {
    pub env: Arc<ConfiguredEnv>,
    pub template: Arc<TaskTemplate>,
    /// The model of each role, or why the agents cannot run again to rebuild their workspaces.
    pub models: Result<Arc<[Model]>, String>,
}

/// What sets a new scoring apart from the scores that its episodes have.
pub struct Changes {
    /// The corrected ones.
    answers: HashMap<TaskId, String>,
    corrector: Corrector,
    previous: PreviousGraders,
    /// For the tasks whose correction is not what it was.
    by_task: HashMap<TaskId, PreviousGraders>,
}

pub struct Regrader {
    pub graders: Graders,
    pub changes: Changes,
}

impl Regrader {
    /// Gives the episode's task the fields and the answer that it is scored with.
    pub fn prepare(&self, run: &Run, stored: &mut StoredEpisode) -> Result<(), Invalid> {
        let has_copies = stored.episode.traces.iter().any(|trace| trace.task.is_some());
        let original = stored.task.text("answer").filter(|_| has_copies).map(String::from);
        rerender(&self.graders.template, run, Arc::make_mut(&mut stored.task))?;
        if let Some(answer) = self.changes.answers.get(&stored.attempt.slot.task) {
            self.changes.corrector.apply(Arc::make_mut(&mut stored.task), answer);
        }
        for copy in stored.episode.traces.iter_mut().filter_map(|trace| trace.task.as_mut()) {
            follow_correction(copy, &stored.task, original.as_deref());
        }
        Ok(())
    }

    pub async fn rescore(
        &self,
        stored: &mut StoredEpisode,
        journal: &Arc<Journal>,
    ) -> Result<(), Abort> {
        let (Graders { env, models, .. }, changes) = (&self.graders, &self.changes);
        let previous = changes.by_task.get(&stored.attempt.slot.task).unwrap_or(&changes.previous);
        let models = models.as_deref().map_err(String::as_str);
        env.rescore(&stored.task, &mut stored.episode, journal, previous, models).await
    }
}

impl Changes {
    /// From the run's current scoring to one with the settings `today` and these `corrections`.
    pub fn read(
        reader: &Reader,
        run: &Run,
        today: &Settings,
        corrections: &[CorrectedTask],
    ) -> Result<Self, StoreError> {
        let applied = reader.applied_corrections(run.scoring.id)?;
        let answer = |it: &CorrectedTask| Some((it.task, it.correction.answer.clone()?));
        let answers: HashMap<_, _> = corrections.iter().filter_map(answer).collect();
        let mut by_task = HashMap::new();
        for task in CorrectedTask::differing(&applied, corrections) {
            // A task that was excluded has the scores of the last scoring that it was in.
            let Some(scoring) = reader.last_scoring_of(run, task)? else { continue };
            let mut previous = previous_graders(&reader.settings(scoring)?, today)?;
            if let PreviousGraders::Named { changes, .. } = &mut previous
                && reader.corrected_answer(scoring, task)?.as_ref() != answers.get(&task)
            {
                changes.push(ANSWER_KEY.to_owned());
            }
            by_task.insert(task, previous);
        }
        Ok(Self {
            answers,
            corrector: corrector(&Config::restore(today.layers.clone()))?,
            previous: previous_graders(&reader.settings(run.scoring.id)?, today)?,
            by_task,
        })
    }
}

fn previous_graders(stored: &Settings, today: &Settings) -> Result<PreviousGraders, Invalid> {
    if stored.layers.layers.is_empty() {
        return Ok(PreviousGraders::Imported);
    }
    let mut changes = stored.identity.differences(&today.identity);
    changes.extend(stored.code_differences(today));
    let changes = changes.into_iter().map(|change| {
        // The first release's digests do not say whose code they are, so none is known to be edited.
        match change.key.strip_suffix(".code") {
            Some(table) if change.a.is_none() => format!("{table}.version"),
            _ => change.key,
        }
    });
    let names = grader_names(&Config::restore(stored.layers.clone()))?;
    Ok(PreviousGraders::Named { names, changes: changes.collect() })
}

pub fn grader_names(config: &Config) -> Result<HashSet<String>, Invalid> {
    let task = taskset_table(&config.root()).table("task");
    let mut names = [task.table("rewards").names(), task.table("metrics").names()].concat();
    for judge in task.tables("judges")? {
        names.extend(judge.get("name")?.or(judge.get("id")?));
    }
    Ok(names.into_iter().collect())
}

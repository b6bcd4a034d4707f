//! A run that this process owns and has yet to run. If the code that scores it has changed, its
//! stored episodes are scored again first, so that its mean has one grader.

use std::path::Path;
use std::sync::Arc;

use super::corrections;
use super::error::EngineError;
use super::references;
use super::replay::{OnFailure, Replay, ReplayOutcome};
use super::replay_config::ReplayConfig;
use super::run_config::RunConfig;
use super::runner::Runner;
use super::signals::Signals;
use crate::config::{Difference, Invalid};
use crate::store::{Reader, Run, RunLock, Settings, StoreError, Writer};
use crate::taskset::harbor::{FOLDER, TESTS_DIGEST, has_other_tests};

pub struct OpenRun {
    pub(super) config: Arc<RunConfig>,
    pub(super) writer: Writer,
    pub(super) run: Run,
    pub(super) lock: RunLock,
}

impl OpenRun {
    /// The replay that must be complete before any episode runs, if one is needed. Stop it only if
    /// the run will not go on.
    pub async fn rescoring(&self) -> Result<Option<Replay>, EngineError> {
        rescoring(&self.writer, &self.run, &self.config).await
    }

    pub async fn into_runner(self) -> Result<Runner, EngineError> {
        let id = self.run.id;
        let run = self.writer.store().read(move |reader| reader.run_by_id(id)).await?;
        corrections::catch_up(&self.writer, &run).await?;
        references::record(&self.writer, &run).await?;
        Runner::new(self.config, self.writer, run, self.lock).await
    }
}

/// Runs the replay that `run` needs, if any, for a caller that has no progress to show.
pub async fn rescore_if_needed(
    writer: &Writer,
    run: &Run,
    config: &RunConfig,
) -> Result<(), EngineError> {
    let Some(replay) = rescoring(writer, run, config).await? else { return Ok(()) };
    let outcome = Box::pin(replay.run(OnFailure::LeavePending, &Signals::default())).await?;
    let ReplayOutcome { pending, first_failure, halt } = outcome;
    if pending == 0 {
        return Ok(());
    }
    replay.stop().await;
    let why = halt.map(|halt| halt.to_string()).or(first_failure.map(|failure| failure.message));
    Err(Invalid::new(format!(
        "run `{}` cannot go on until its episodes are scored again, and {pending} could not be: {}",
        run.name,
        why.unwrap_or_default()
    ))
    .into())
}

async fn rescoring(
    writer: &Writer,
    run: &Run,
    config: &RunConfig,
) -> Result<Option<Replay>, EngineError> {
    let scoring = run.scoring.id;
    let stored = writer.store().read(move |reader| reader.settings(scoring)).await?;
    let mut today = config.settings();
    refuse_another_agent(writer, run, config, &today).await?;
    let cause = match cause_of(&stored.code_differences(&today)) {
        None if today.config.pointer("/env/taskset/data/harbor").is_some() => {
            let run = run.clone();
            writer.store().read(move |reader| edited_tests(reader, &run)).await?
        }
        cause => cause,
    };
    let Some(cause) = cause else { return Ok(None) };
    tracing::info!("Scoring the stored episodes of `{}` again, because {cause}", run.name);
    config.env.services().models.check_judges_keys()?;
    today.layers.harness.clone_from(&stored.layers.harness);
    let corrections =
        writer.store().read(move |reader| reader.applied_corrections(scoring)).await?;
    let config = ReplayConfig::of_run(writer.store(), run, config, today, corrections).await?;
    Ok(Some(Replay::begin(writer.clone(), run.clone(), config).await?))
}

/// `today`'s settings as the run's current scoring may store them: it keeps the code that made it.
pub fn for_current_scoring(stored: &Settings, mut today: Settings) -> Settings {
    today.layers.code = stored.layers.code.clone();
    today.layers.copy_of.clone_from(&stored.layers.copy_of);
    today.layers.harness.clone_from(&stored.layers.harness);
    today
}

/// Scoring again cannot make up for an edit to a tool, a stop or a step: the stored episodes would
/// have gone another way. An edit to one that has crashed is taken for its fix.
async fn refuse_another_agent(
    writer: &Writer,
    run: &Run,
    config: &RunConfig,
    today: &Settings,
) -> Result<(), EngineError> {
    let hooks = config.env.services().hooks.agent_side();
    if hooks.is_empty() {
        return Ok(());
    }
    let (id, today) = (run.id, today.clone());
    let read = move |reader: &Reader| {
        // The oldest scoring that has their code: a replay stores that of its own day.
        let mut changes = Vec::new();
        for entry in reader.scoring_entries(id)? {
            let earlier = reader.settings(entry.scoring.id)?;
            if earlier.layers.code.iter().any(|(key, _)| key == hooks[0].0) {
                changes = earlier.code_differences(&today);
                break;
            }
        }
        let (mut edited, mut has_crashed) = (Vec::new(), false);
        for (key, hook) in &hooks {
            if changes.iter().any(|change| change.key == *key) {
                edited.push(hook.to_string());
                has_crashed |= reader.has_failed_with(id, &format!("{hook}: "))?;
            }
        }
        Ok((edited, has_crashed))
    };
    let (edited, has_crashed) = writer.store().read(read).await?;
    if edited.is_empty() {
        return Ok(());
    }
    let (name, edited) = (&run.name, edited.join("`, `"));
    if has_crashed {
        tracing::warn!("episodes that were ok before `{edited}` was fixed are not run again");
        return Ok(());
    }
    Err(Invalid::new(format!(
        "run `{name}` cannot go on, because the code of `{edited}` has changed since its episodes \
         ran; undo that edit, or start a new run with `rollbook eval` and another --name"
    ))
    .into())
}

fn cause_of(changes: &[Difference]) -> Option<String> {
    let edited = changes.iter().filter(|change| change.a.is_some() && change.b.is_some());
    let hooks: Vec<_> = edited.filter_map(|change| change.key.strip_suffix(".code")).collect();
    if changes.is_empty() {
        None
    } else if !hooks.is_empty() {
        Some(format!("the code of `{}` has changed", hooks.join("`, `")))
    } else if changes.iter().all(|change| change.key.ends_with(".time_limit")) {
        Some("the tests have another time limit".to_owned())
    } else {
        Some("another release of rollbook scored it".to_owned())
    }
}

/// Names a Harbor task whose tests are not those that scored it, if there is one.
fn edited_tests(reader: &Reader, run: &Run) -> Result<Option<String>, StoreError> {
    let scored = reader.fields_and_details(run, FOLDER, TESTS_DIGEST)?;
    let edited = scored.iter().find(|(folder, digest)| has_other_tests(Path::new(folder), digest));
    Ok(edited.map(|(folder, _)| format!("the tests of {folder} have changed")))
}

//! A scan: a replay that keeps every score, and adds a judge's answer to one question.

use std::collections::HashSet;
use std::sync::Arc;

use serde_json::{Value, json};

use super::blocking::blocking;
use super::error::EngineError;
use super::options::RunOptions;
use crate::config::{Config, Invalid, Layer};
use crate::gateway::{Abort, Journal, ModelCaller};
use crate::provider::{Models, names_its_provider};
use crate::score::Scan;
use crate::store::query::{Limits, Selection, View};
use crate::store::{Reader, Run, Settings, Store, StoreError, StoredEpisode, Writer};
use crate::types::{Episode, ScoringId, TaskId, Trace};

/// The run's own, which hold unless the scan's command sets them.
const INHERITED: [&str; 4] = ["max_cost", "max_run_tokens", "max_concurrent", "synchronous"];

#[derive(Debug, Clone)]
pub struct ScanRequest {
    pub name: String,
    pub question: String,
    pub choices: Vec<String>,
    /// An SQL condition on `results`.
    pub filter: Option<String>,
    /// The files and flags of the command, which describe the judge.
    pub keys: Vec<Layer>,
}

pub struct ScanJob {
    scan: Scan,
    /// The ids of the episodes that the filter accepts.
    selected: Option<HashSet<String>>,
    last_task: Option<TaskId>,
    /// Equal for two scans if one can continue the other.
    pub description: Value,
}

impl ScanJob {
    pub async fn new(
        store: &Store,
        run: &Run,
        stored: &Settings,
        request: ScanRequest,
    ) -> Result<(Self, Models, RunOptions), EngineError> {
        let ScanRequest { name, question, choices, filter, keys } = request;
        let keys = with_runs_keys(keys, stored)?;
        let root = keys.root();
        let models = Models::from_config(&root)?;
        let model = models.resolve_judge(&root)?.ok_or_else(no_model)?;
        let (options, limit) =
            (RunOptions::from_config(&root)?, root.table("select").get("limit")?);
        keys.finish()?;
        keys.log_notices();
        models.check_judges_keys()?;
        let scan = Scan::new(&name, &question, &choices, model)?;

        let (known, name) = (run.clone(), scan.name.clone());
        let read = move |reader: &Reader| {
            refuse_taken_name(reader, &known, &name)?;
            limit.map(|tasks| reader.last_of_first_tasks(&known, tasks)).transpose()
        };
        let last_task = store.read(read).await?;
        let (store, run, condition) = (store.clone(), run.clone(), filter.clone());
        let selected = blocking(move || condition.map(|it| select(&store, &run, &it)).transpose());
        let description = json!({
            "name": scan.name,
            "asks": scan.description(),
            "sampling": keys.shown()["sampling"],
            "where": filter,
            "tasks": limit,
        });
        Ok((Self { scan, selected: selected.await?, last_task, description }, models, options))
    }

    /// The config key of its judge, and the scorings whose replies that judge need not give again.
    pub fn same_judges(
        &self,
        reader: &Reader,
        run: &Run,
    ) -> Result<(String, Vec<u32>), StoreError> {
        let mut numbers = Vec::new();
        for entry in reader.scoring_entries(run.id)?.iter().rev() {
            let copy_of = reader.settings(entry.scoring.id)?.layers.copy_of.unwrap_or_default();
            let scan = &copy_of["scan"];
            if !scan.is_null() && scan["sampling"] == self.description["sampling"] {
                numbers.push(entry.scoring.number);
            }
        }
        Ok((self.scan.model.config_key().to_owned(), numbers))
    }

    pub fn selects(&self, stored: &StoredEpisode) -> bool {
        self.selected.as_ref().is_none_or(|ids| ids.contains(stored.episode.id.as_str()))
            && self.last_task.is_none_or(|last| stored.attempt.slot.task <= last)
    }

    /// Drops what another question left under this name, so that no mean mixes two.
    pub fn clear_others(&self, episode: &mut Episode) {
        for trace in &mut episode.traces {
            trace.scores.retain(|score| score.name != self.scan.name || self.scan.gave(score));
        }
    }

    /// The same for the episodes that `scoring` excludes, which may come back.
    pub async fn clear_excluded(
        &self,
        writer: &Writer,
        scoring: ScoringId,
    ) -> Result<(), StoreError> {
        writer.drop_other_answers(scoring, &self.scan.name, &self.scan.description()).await
    }

    /// Scans the traces of the agents under test.
    pub async fn scan(&self, episode: &mut Episode, journal: &Arc<Journal>) -> Result<(), Abort> {
        let is_scanned = |trace: &&mut Trace| trace.trainable && trace.turns() > 0;
        for trace in episode.traces.iter_mut().filter(is_scanned) {
            let caller = ModelCaller::for_stored(journal.clone(), trace);
            let score = journal.unless_aborted(self.scan.score(trace, &caller)).await?;
            trace.record(score);
        }
        Ok(())
    }
}

/// As any judge is, a model that names no provider is asked at the run's own server.
fn with_runs_keys(own: Vec<Layer>, stored: &Settings) -> Result<Config, Invalid> {
    let root = Config::new(own.clone()).root();
    let model: String = root.get("model")?.ok_or_else(no_model)?;
    let has_address = names_its_provider(&model) || root.table("client").peek("base_url").is_some();
    let inherited: Vec<_> =
        INHERITED.into_iter().chain((!has_address).then_some("client")).collect();
    let runs = Config::restore(stored.layers.clone().with_secrets()).only(&inherited);
    Ok(Config::new([runs.layers(), &own].concat()))
}

fn no_model() -> Invalid {
    Invalid::new("a scan needs a judge; name its model with -m")
}

fn refuse_taken_name(reader: &Reader, run: &Run, name: &str) -> Result<(), StoreError> {
    if reader.has_score_of_a_grader(run, name)? {
        let problem = format!("run `{}` has a score `{name}` that is no scan's", run.name);
        return Err(Invalid::new(format!("{problem}; choose another --name")).into());
    }
    Ok(())
}

fn select(store: &Store, run: &Run, filter: &str) -> Result<HashSet<String>, StoreError> {
    let (session, runs) = (store.session(Limits::default())?, std::slice::from_ref(&run.name));
    let selection = Selection { view: View::named("results")?, runs, filter: Some(filter) };
    let mut ids = HashSet::new();
    session.select(selection, |column| column == "episode_id")?.for_each(|row| {
        ids.extend(row.cells().filter_map(|cell| Some(cell.as_str().ok()?.to_owned())));
        Ok::<_, StoreError>(())
    })?;
    if ids.is_empty() {
        return Err(
            Invalid::new(format!("--where matches no episode of run `{}`", run.name)).into()
        );
    }
    Ok(ids)
}

//! Works out the config of a replay: the run's own, with the scoring keys as they read today.

use std::collections::BTreeMap;
use std::num::NonZeroU64;
use std::sync::Arc;

use serde_json::{Value, json};

use super::blocking::blocking;
use super::error::EngineError;
use super::fingerprint::{LIMIT, describe_change, stored_settings};
use super::options::RunOptions;
use super::regrade::{Changes, Graders, Regrader, grader_names};
use super::run_config::{self, PROGRAM_KEY, RunConfig, finish_without_models, read_env};
use super::scan::{ScanJob, ScanRequest};
use super::task_config::{taskset_table, template_and_selection};
use super::{harness_digests, replay_data};
use crate::config::{Config, Invalid, Layer, Stored};
use crate::env::ConfiguredEnv;
use crate::provider::Models;
use crate::score::SCORING_KEYS;
use crate::store::corrections::CorrectedTask;
use crate::store::{Reader, Run, Settings, Store};
use crate::taskset;
use crate::types::Purpose;

const DATA: &str = "env.taskset.data";

/// What the user asks of a replay.
#[derive(Debug, Clone)]
pub struct ReplayRequest {
    /// Replaces the run's own.
    pub taskset: Option<String>,
    /// The files and flags of the command.
    pub changes: Vec<Layer>,
}

pub struct ReplayConfig {
    pub options: RunOptions,
    /// With the judges that it may call.
    pub models: Models,
    pub work: Work,
    /// What the new scoring stores, and the corrections that it is made with.
    pub settings: Settings,
    pub corrections: Vec<CorrectedTask>,
    /// Set for a trial on so many tasks, which makes nothing current.
    pub trial: Option<u64>,
}

/// What becomes of each episode's scores.
pub enum Work {
    Regrade(Box<Regrader>),
    /// They stay, and gain one.
    Scan(Box<ScanJob>),
    /// They stay. Only the exclusions differ.
    Copy,
}

/// A run's graders, before it is known what differs for each task.
struct Scorers {
    options: RunOptions,
    graders: Graders,
    settings: Settings,
}

impl ReplayConfig {
    pub async fn new(
        store: &Store,
        run: &Run,
        request: ReplayRequest,
    ) -> Result<Self, EngineError> {
        let stored = stored_settings(store, run).await?;
        let trial = trial_size(&request.changes)?;
        let user = Config::new(request.changes).without(&[LIMIT]);
        let own = stored.layers.clone().with_secrets();
        let names_data =
            request.taskset.is_some() || taskset_table(&user.root()).peek("data").is_some();
        let today = match request.taskset {
            Some(id) => {
                let user = user.without(&[]);
                vec![blocking(move || taskset::base_layer(&id, &user)).await?]
            }
            None => own.refreshed_layers()?,
        };
        let mut layers = own.with_keys_from(&SCORING_KEYS, &today);
        layers.layers.extend_from_slice(user.layers());

        let known = run.clone();
        let read = move |reader: &Reader| {
            Ok((
                reader.applied_corrections(known.scoring.id)?,
                reader.due_corrections(&known, None)?,
            ))
        };
        let (applied, due) = store.read(read).await?;
        if trial.is_none()
            && !has_graders(run, &stored, &layers)?
            && let Some(corrections) = with_todays_exclusions(run, &applied, &due)
        {
            return Self::of_exclusions(run, stored, corrections);
        }

        let scorers = if run.was_planned() {
            let scorers = Scorers::of_own_run(store, &stored, layers.clone()).await?;
            let data = if names_data {
                Config::new([&today[..], user.layers()].concat()).only(&[DATA])
            } else {
                Config::new(Vec::new())
            };
            let is_unchanged = stored.differences(&scorers.settings).is_empty()
                && CorrectedTask::differing(&applied, &due).is_empty();
            check_data(store, run, Config::restore(layers), &data, is_unchanged).await?;
            scorers
        } else {
            Scorers::of_imported_run(run, &stored, layers).await?
        };
        scorers.options.refuse_dry_run()?;
        let services = scorers.graders.env.services();
        services.models.check_judges_keys()?;
        let differences = stored.identity.differences(&scorers.settings.identity);
        if differences.iter().any(|difference| difference.key.ends_with(".model")) {
            services.models.check_served().await?;
        }
        Ok(Self { trial, ..scorers.into_config(store, run, due).await? })
    }

    /// For a run that is about to go on under `config`, whose next scoring has `settings`.
    pub async fn of_run(
        store: &Store,
        run: &Run,
        config: &RunConfig,
        settings: Settings,
        corrections: Vec<CorrectedTask>,
    ) -> Result<Self, EngineError> {
        Scorers::of_run(config, settings).into_config(store, run, corrections).await
    }

    pub async fn of_scan(
        store: &Store,
        run: &Run,
        request: ScanRequest,
    ) -> Result<Self, EngineError> {
        let mut settings = stored_settings(store, run).await?;
        let (job, models, options) = ScanJob::new(store, run, &settings, request).await?;
        options.refuse_dry_run()?;
        settings.layers.copy_of =
            Some(json!({"scoring": run.scoring.number, "scan": job.description}));
        let scoring = run.scoring.id;
        let corrections = store.read(move |reader| reader.applied_corrections(scoring)).await?;
        Ok(Self {
            options,
            models,
            work: Work::Scan(job.into()),
            settings,
            corrections,
            trial: None,
        })
    }

    pub fn env(&self) -> Option<&ConfiguredEnv> {
        match &self.work {
            Work::Regrade(regrader) => Some(&regrader.graders.env),
            Work::Scan(_) | Work::Copy => None,
        }
    }

    fn of_exclusions(
        run: &Run,
        mut settings: Settings,
        corrections: Vec<CorrectedTask>,
    ) -> Result<Self, EngineError> {
        let root = Config::new(Vec::new()).root();
        let (options, models) = (RunOptions::from_config(&root)?, Models::from_config(&root)?);
        settings.layers.copy_of = Some(json!({"scoring": run.scoring.number}));
        Ok(Self { options, models, work: Work::Copy, settings, corrections, trial: None })
    }
}

impl Scorers {
    fn of_run(config: &RunConfig, settings: Settings) -> Self {
        let (env, template) = (config.env.clone(), config.tasks.template.clone());
        let graders = Graders { env, template, models: Ok(config.models.clone()) };
        Self { options: config.options.clone(), graders, settings }
    }

    async fn into_config(
        self,
        store: &Store,
        run: &Run,
        corrections: Vec<CorrectedTask>,
    ) -> Result<ReplayConfig, EngineError> {
        let (Self { options, graders, settings }, run) = (self, run.clone());
        let read = move |reader: &Reader| {
            Ok((Changes::read(reader, &run, &settings, &corrections)?, settings, corrections))
        };
        let (changes, settings, corrections) = store.read(read).await?;
        let models = graders.env.services().models.clone();
        let work = Work::Regrade(Regrader { graders, changes }.into());
        Ok(ReplayConfig { options, models, work, settings, corrections, trial: None })
    }

    /// Reads the whole config, to see that nothing but the scoring has changed.
    async fn of_own_run(
        store: &Store,
        stored: &Settings,
        layers: Stored,
    ) -> Result<Self, EngineError> {
        let config = RunConfig::from_keys(Config::restore(layers))?;
        config.env.services().hooks.check().await?;
        // A judge may be another model by now.
        let agents = [Purpose::Agent];
        config.env.services().models.keep_defaults(&stored.layers, &agents);
        let mut today = config.settings();
        let identity = stored.identity.with_keys_from(&SCORING_KEYS, &today.identity);
        if let Some(difference) = identity.differences(&today.identity).first() {
            return Err(Invalid::new(format!(
                "a replay changes only how episodes are scored, so it cannot change `{}`; a judge \
                 has its own `model` and `sampling`, and `rollbook eval` starts a new run",
                difference.key
            ))
            .into());
        }
        today.layers.harness = harness_digests::like(stored, &config.keys, store.path()).await?;
        let changed_harness = stored.harness_differences(&today).pop();
        (today.identity, today.layers.harness) = (identity, stored.layers.harness.clone());
        let mut replay = Self::of_run(&config, today);
        if let Some(change) = changed_harness {
            replay.graders.models = Err(describe_change(&change));
        }
        Ok(replay)
    }

    /// Such a run has no data or agents that rollbook could read, and needs neither.
    async fn of_imported_run(
        run: &Run,
        stored: &Settings,
        layers: Stored,
    ) -> Result<Self, EngineError> {
        let Run { name, source, model, .. } = run;
        let mut with_model = layers.clone();
        // As in any run, a judge that names no model gets the run's.
        with_model.layers.insert(0, Layer::derived(source.as_str(), json!({"model": model})));
        let keys = Config::restore(with_model);
        let root = keys.root();
        let env = Arc::new(read_env(&keys, Models::from_config(&root)?)?);
        let (template, _) = template_and_selection(&root)?;
        // A config file that is shared with an eval may name its data.
        for key in ["name", "data"] {
            taskset_table(&root).operational().get::<Value>(key)?;
        }
        let options = finish_without_models(&keys, &env)?;
        if stored.layers.layers.is_empty() && grader_names(&keys)?.is_empty() {
            return Err(EngineError::NoGraders { run: name.clone(), tool: source.to_string() });
        }
        env.services().hooks.check().await?;

        let mut settings = run_config::settings(&keys, &options, &env);
        settings.layers.layers.remove(0);
        settings.identity = stored.identity.with_keys_from(&SCORING_KEYS, &settings.identity);
        let mut shown = vec![Layer::derived(source.as_str(), stored.config.clone())];
        shown.extend(stored.layers.with_keys_from(&SCORING_KEYS, &layers.layers).layers);
        settings.config = Config::new(shown).shown();
        let models = Err(format!("the run came from {source}"));
        Ok(Self { options, graders: Graders { env, template, models }, settings })
    }
}

/// Whether this program can score the run with `layers`. Another tool's graders, and a Rust program's,
/// are out of its reach.
fn has_graders(run: &Run, stored: &Settings, layers: &Stored) -> Result<bool, Invalid> {
    let keys = Config::restore(layers.clone());
    let is_ungraded =
        !run.was_planned() && stored.layers.layers.is_empty() && grader_names(&keys)?.is_empty();
    Ok(!is_ungraded && keys.root().peek(PROGRAM_KEY).is_none())
}

/// As much of `due` as needs no grader, or `None` if the run has that already.
fn with_todays_exclusions(
    run: &Run,
    applied: &[CorrectedTask],
    due: &[CorrectedTask],
) -> Option<Vec<CorrectedTask>> {
    let is_excluded = |it: &&CorrectedTask| it.correction.excluded;
    let answers = applied.iter().filter(|it| !is_excluded(it));
    // An exclusion takes the place of an answer.
    let by_task = answers.chain(due.iter().filter(is_excluded)).map(|it| (it.task, it.clone()));
    let possible: Vec<_> = BTreeMap::from_iter(by_task).into_values().collect();
    if let left @ 1.. = CorrectedTask::differing(&possible, due).len() {
        let name = &run.name;
        let advice = if run.was_planned() {
            "replay it from the program that made it"
        } else {
            "replay it with one, as in --env.taskset.task.rewards.correct.type numeric"
        };
        tracing::warn!(
            "run `{name}` keeps its scores on {left} of the corrected tasks, for want of a grader; \
             {advice}"
        );
    }
    (!CorrectedTask::differing(applied, &possible).is_empty()).then_some(possible)
}

/// `-n`. A config file's limit is the one that it has for `eval`.
fn trial_size(changes: &[Layer]) -> Result<Option<u64>, Invalid> {
    let flags = Config::new(changes.iter().filter(|layer| layer.is_flags()).cloned().collect());
    Ok(flags.root().table("select").get("limit")?.map(NonZeroU64::get))
}

/// Whoever names a data file, or has changed nothing else, expects its answers to count. `named`
/// has the `[data]` that the command names, if it does.
async fn check_data(
    store: &Store,
    run: &Run,
    keys: Config,
    named: &Config,
    is_unchanged: bool,
) -> Result<(), EngineError> {
    let is_named = !named.layers().is_empty();
    let keys = if is_named {
        Config::new([keys.without(&[DATA]).layers(), named.layers()].concat())
    } else if replay_data::may_be_newer(&keys, run) {
        keys
    } else {
        return Ok(());
    };
    let (store, run) = (store.clone(), run.clone());
    let Some(found) = blocking(move || replay_data::other_answers(&store, &run, &keys)).await?
    else {
        return Ok(());
    };
    if is_named || is_unchanged {
        return Err(Invalid::new(format!(
            "{found}. A replay scores the stored rows; to use the new answers, start a new run \
             with `rollbook eval`"
        ))
        .into());
    }
    tracing::warn!("{found}. The replay uses the stored answers");
    Ok(())
}

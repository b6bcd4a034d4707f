//! Works out the config of a replay: the run's own, with the scoring keys as they read today.

use std::collections::HashSet;
use std::sync::Arc;

use serde_json::{Value, json};

use super::blocking::blocking;
use super::error::EngineError;
use super::options::RunOptions;
use super::run_config::{self, RunConfig};
use super::task_config::{taskset_table, template_and_selection};
use crate::agent::RunServices;
use crate::config::{Config, Invalid, Layer, Stored};
use crate::env::ConfiguredEnv;
use crate::provider::Models;
use crate::score::{PreviousGraders, SCORING_KEYS};
use crate::store::{Run, Settings};
use crate::taskset::{self, TaskTemplate};

pub struct ReplayConfig {
    pub options: RunOptions,
    pub env: Arc<ConfiguredEnv>,
    pub template: Arc<TaskTemplate>,
    /// What the new scoring stores.
    pub settings: Settings,
    pub previous_graders: PreviousGraders,
}

impl ReplayConfig {
    /// `taskset` replaces the run's own; `changes` are the files and flags of the command.
    pub async fn new(
        run: &Run,
        stored: Settings,
        taskset: Option<String>,
        changes: Vec<Layer>,
    ) -> Result<Self, EngineError> {
        let own = stored.layers.clone().with_secrets();
        let today = match taskset {
            Some(id) => {
                let user = Config::new(changes.clone());
                vec![blocking(move || taskset::base_layer(&id, &user)).await?]
            }
            None => own.layers.iter().map(Layer::refreshed).collect::<Result<_, _>>()?,
        };
        let mut layers = own.with_keys_from(&SCORING_KEYS, &today);
        layers.layers.extend(changes);
        let previous_graders = if own.layers.is_empty() {
            PreviousGraders::Imported
        } else {
            PreviousGraders::Named(grader_names(&Config::restore(own))?)
        };
        let config = if run.was_planned() {
            Self::of_own_run(&stored, layers, previous_graders)?
        } else {
            Self::of_imported_run(run, &stored, layers, previous_graders)?
        };
        config.options.refuse_dry_run()?;
        Ok(config)
    }

    /// Reads the whole config, to see that nothing but the scoring has changed.
    fn of_own_run(
        stored: &Settings,
        layers: Stored,
        previous_graders: PreviousGraders,
    ) -> Result<Self, Invalid> {
        let config = RunConfig::from_keys(Config::restore(layers))?;
        let today = config.settings();
        let identity = stored.identity.with_keys_from(&SCORING_KEYS, &today.identity);
        if let Some(difference) = identity.differences(&today.identity).first() {
            return Err(Invalid::new(format!(
                "a replay changes only how episodes are scored, so it cannot change `{}`; a judge \
                 has its own `model` and `sampling`, and `rollbook eval` starts a new run",
                difference.key
            )));
        }
        let RunConfig { options, env, tasks, .. } = config;
        let (template, settings) = (tasks.template.clone(), Settings { identity, ..today });
        Ok(Self { options, env, template, settings, previous_graders })
    }

    /// Such a run has no data or agents that rollbook could read, and needs neither.
    fn of_imported_run(
        run: &Run,
        stored: &Settings,
        layers: Stored,
        previous_graders: PreviousGraders,
    ) -> Result<Self, Invalid> {
        let Run { name, source, model, .. } = run;
        let mut with_model = layers.clone();
        // As in any run, a judge that names no model gets the run's.
        with_model.layers.insert(0, Layer::derived(source.as_str(), json!({"model": model})));
        let keys = Config::restore(with_model);
        let (root, env_table) = (keys.root(), keys.root().table("env"));
        let models = Models::from_config(&root)?;
        let services = RunServices::from_config(&root, &taskset_table(&root), models)?;
        let env = Arc::new(ConfiguredEnv::from_config(&env_table, services)?);
        env.check_model_keys(&env_table)?;
        let (template, _) = template_and_selection(&root)?;
        // A config file that is shared with an eval may name its data.
        for key in ["name", "data"] {
            taskset_table(&root).operational().get::<Value>(key)?;
        }
        let options = RunOptions::from_config(&root)?;
        keys.finish()?;
        keys.log_notices();
        if matches!(previous_graders, PreviousGraders::Imported) && grader_names(&keys)?.is_empty()
        {
            return Err(Invalid::new(format!(
                "run `{name}` came from {source}, whose graders rollbook does not have; name a \
                 taskset, or a grader as in --env.taskset.task.rewards.correct.type numeric"
            )));
        }

        let mut settings = run_config::settings(&keys, &options, &env);
        settings.layers.layers.remove(0);
        settings.identity = stored.identity.with_keys_from(&SCORING_KEYS, &settings.identity);
        let mut shown = vec![Layer::derived(source.as_str(), stored.config.clone())];
        shown.extend(stored.layers.with_keys_from(&SCORING_KEYS, &layers.layers).layers);
        settings.config = Config::new(shown).shown();
        Ok(Self { options, env, template, settings, previous_graders })
    }
}

fn grader_names(config: &Config) -> Result<HashSet<String>, Invalid> {
    let task = taskset_table(&config.root()).table("task");
    let mut names = [task.table("rewards").names(), task.table("metrics").names()].concat();
    for judge in task.tables("judges")? {
        names.extend(judge.get("name")?.or(judge.get("id")?));
    }
    Ok(names.into_iter().collect())
}

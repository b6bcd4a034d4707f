//! Everything that a run's config describes, with every key read and checked.

use std::sync::{Arc, OnceLock};

use jiff::Timestamp;

use super::error::EngineError;
use super::options::RunOptions;
use super::plan::Plan;
use super::shard::Shard;
use super::task_config::{TaskConfig, taskset_table};
use crate::agent::RunServices;
use crate::config::{Config, Invalid, Layer};
use crate::env::ConfiguredEnv;
use crate::gateway::Budget;
use crate::provider::{Model, Models};
use crate::runtime;
use crate::store::{NewRun, RunSource, Settings};
use crate::taskset::{self, Taskset};
use crate::types::{Purpose, Task};

/// Describes the parts of a run that are a Rust program's own.
pub const PROGRAM_KEY: &str = "rust_program";

/// Building one reads no data and sends no call.
pub struct RunConfig {
    pub keys: Config,
    pub options: RunOptions,
    pub tasks: Arc<TaskConfig>,
    /// The agents and the graders.
    pub env: Arc<ConfiguredEnv>,
    /// The model of each of the env's roles.
    pub models: Arc<[Model]>,
}

/// What the runs of a suite have in common.
#[derive(Default)]
pub(super) struct Sharing {
    /// Those of the first run.
    models: OnceLock<Models>,
    pub budget: Budget,
}

impl RunConfig {
    pub fn from_keys(keys: Config) -> Result<Self, Invalid> {
        let models = Models::from_config(&keys.root())?;
        Self::with_models(keys, models)
    }

    pub(super) fn sharing(keys: Config, sharing: &Sharing) -> Result<Self, Invalid> {
        let models = match sharing.models.get() {
            Some(first) => first.beside(&keys.root())?,
            None => Models::from_config(&keys.root())?,
        };
        sharing.models.get_or_init(|| models.clone());
        let mut config = Self::with_models(keys, models)?;
        config.options.budget = config.options.budget.within(&sharing.budget);
        Ok(config)
    }

    /// For a Rust program, which brings its own taskset and may have built its own env.
    pub fn from_parts(
        keys: Config,
        taskset: Box<dyn Taskset>,
        env: ConfiguredEnv,
    ) -> Result<Self, Invalid> {
        let tasks = TaskConfig::of(taskset, &keys.root())?;
        let config = Self::assemble(keys, tasks, env)?;
        config.keys.log_notices();
        Ok(config)
    }

    /// For a run of exactly `tasks`, as a prompt search and a trainer make. `keys` is a variation on
    /// a config whose notices the user has seen, so they are not logged.
    pub fn for_tasks(keys: Config, tasks: Vec<Task>) -> Result<Self, Invalid> {
        if keys.root().peek("shard").is_some() {
            return Err(keys.root().invalid("shard", "is only for `eval`; unset it"));
        }
        let (configured, env) = read_parts(&keys, Models::from_config(&keys.root())?)?;
        Self::assemble(keys, configured.with_tasks(tasks)?, env)
    }

    /// Reads and checks the selected tasks, or those of one shard.
    pub async fn plan(&self, shard: Option<Shard>) -> Result<Plan, EngineError> {
        Plan::new(self.tasks.clone(), self.env.clone(), shard).await
    }

    pub fn taskset_name(&self) -> &str {
        self.tasks.taskset.name()
    }

    /// That of the first role.
    pub fn model_name(&self) -> Option<&str> {
        self.models.first().map(Model::name)
    }

    /// Valid once the hooks are checked.
    pub fn settings(&self) -> Settings {
        settings(&self.keys, &self.options, &self.env)
    }

    /// The settings with which this continues a run, whose models keep the defaults that they had.
    pub(super) fn continuing(&self, stored: &Settings) -> Settings {
        let purposes = [Purpose::Agent, Purpose::Judge];
        self.env.services().models.keep_defaults(&stored.layers, &purposes);
        self.settings()
    }

    pub(super) fn new_run(&self, name: String, source: RunSource) -> NewRun {
        NewRun {
            uid: None,
            name,
            taskset: self.taskset_name().to_owned(),
            env: self.env.id().to_owned(),
            model: self.model_name().map(str::to_owned),
            source,
            created_at: Timestamp::now(),
        }
    }

    fn with_models(keys: Config, models: Models) -> Result<Self, Invalid> {
        let (tasks, env) = read_parts(&keys, models)?;
        let config = Self::assemble(keys, tasks, env)?;
        config.keys.log_notices();
        Ok(config)
    }

    fn assemble(keys: Config, tasks: TaskConfig, env: ConfiguredEnv) -> Result<Self, Invalid> {
        let models = env.resolve_models(&keys.root().table("env"))?;
        let options = read_options(&keys, &env)?;
        Ok(Self { keys, options, tasks: Arc::new(tasks), env: Arc::new(env), models })
    }
}

/// What a scoring stores of its config.
pub(super) fn settings(keys: &Config, options: &RunOptions, env: &ConfiguredEnv) -> Settings {
    let mut settings = Settings::from(keys);
    settings.layers.code = env.services().hooks.code();
    env.services().models.store_defaults(&mut settings.layers);
    for (key, version) in env.services().scorer.versions() {
        settings.layers.code.set(&key, &version.into());
    }
    // Reports read this one from the stored config, where a flag such as `0.50` would be text.
    if let Some(threshold) = options.pass_threshold {
        settings.config["pass_threshold"] = threshold.into();
    }
    settings
}

fn read_parts(keys: &Config, models: Models) -> Result<(TaskConfig, ConfiguredEnv), Invalid> {
    let root = keys.root();
    if root.peek(PROGRAM_KEY).is_some() {
        return Err(Invalid::new(
            "this run was made by a Rust program, which alone can continue it",
        ));
    }
    let env = read_env(keys, models)?;
    Ok((TaskConfig::from_config(&root, &env.services().hooks)?, env))
}

/// The agents and the graders, which every command that reads a config needs.
pub(super) fn read_env(keys: &Config, models: Models) -> Result<ConfiguredEnv, Invalid> {
    let root = keys.root();
    let services = RunServices::from_config(&root, &taskset_table(&root), models)?;
    ConfiguredEnv::from_config(&root.table("env"), services)
}

/// Reads the last of the keys, for a command that calls no agent's model.
pub(super) fn finish_without_models(
    keys: &Config,
    env: &ConfiguredEnv,
) -> Result<RunOptions, Invalid> {
    env.check_model_keys(&keys.root().table("env"))?;
    let options = read_options(keys, env)?;
    keys.log_notices();
    Ok(options)
}

/// The data and the database are hidden by the code that opens them.
fn hide_from_sandboxes(keys: &Config) {
    let working = std::env::current_dir().unwrap_or_default();
    let layers = keys.layers();
    for folder in layers.iter().filter_map(Layer::own_folder).chain([working.as_path()]) {
        runtime::hide(folder);
        runtime::hide_env_files(folder);
    }
    for file in layers.iter().filter_map(Layer::path) {
        runtime::hide(file);
        runtime::hide_env_files(file.parent().unwrap_or(file));
    }
    if let Ok(cache) = taskset::cache_folder() {
        runtime::hide(&cache);
    }
}

/// Comes last, and refuses any key that is still unread.
fn read_options(keys: &Config, env: &ConfiguredEnv) -> Result<RunOptions, Invalid> {
    hide_from_sandboxes(keys);
    let mut options = RunOptions::from_config(&keys.root())?;
    // The store counts each of the env's retries as an attempt. They come within seconds, so an
    // outage would otherwise leave none for `resume`.
    options.max_attempts = options.max_attempts.saturating_mul(env.retries.most_tries());
    keys.finish()?;
    Ok(options)
}

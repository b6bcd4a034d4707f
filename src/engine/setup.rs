//! Hands each module its table, and keeps what they build.

use std::num::{NonZeroU32, NonZeroUsize};
use std::sync::Arc;

use serde::Deserialize;
use serde_json::json;

use super::{EngineError, blocking};
use crate::agent::RunServices;
use crate::config::{Config, Invalid, Layer, Table};
use crate::env::ConfiguredEnv;
use crate::gateway::Budget;
use crate::provider::Model;
use crate::store::{Durability, MAX_ROLLOUTS, Settings, check_run_name};
use crate::taskset::{self, Selection, TaskTemplate, Taskset};

/// Describes the parts of a run that are a Rust program's own.
pub const PROGRAM_KEY: &str = "rust_program";

/// What `max_concurrent = None` comes to.
const UNLIMITED: usize = 100_000;

/// verifiers' keys that mean nothing here.
const IGNORED: [(&str, &str); 9] = [
    ("push", "rollbook uploads nothing"),
    ("server", "episodes run in this process"),
    ("serve", "episodes run in this process"),
    ("legacy", "name the environment as the taskset"),
    ("output_dir", "results go to the database; see --db and `rollbook export`"),
    ("run", "results go to the database; see --name"),
    ("clean", "nothing is overwritten; see `rollbook rm`"),
    ("rich", "the live panel shows on a terminal"),
    ("verbose", "see `rollbook show` and `rollbook serve`"),
];

pub struct RunConfig {
    pub config: Config,
    pub name: Option<String>,
    pub taskset: Box<dyn Taskset>,
    pub template: TaskTemplate,
    pub selection: Selection,
    pub env: ConfiguredEnv,
    pub models: Arc<[Model]>,
    pub rollouts: u32,
    pub max_concurrent: usize,
    pub max_attempts: u32,
    pub on_resume: OnResume,
    pub budget: Budget,
    pub durability: Durability,
}

/// What becomes of an episode that was cut off or failed.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum OnResume {
    /// It is played again from the journal.
    Continue,
    Restart,
}

/// Puts the taskset's own layer under the user's. `argument` is the `TASKSET` of the command line.
pub async fn configure(argument: Option<String>, user: Vec<Layer>) -> Result<Config, EngineError> {
    blocking(move || {
        let own = Config::new(user.clone());
        let table = own.root().table("env").table("taskset");
        let id = match (argument, table.get::<String>("id")?) {
            (Some(argument), Some(id)) if argument != id => {
                let problem =
                    format!("is `{id}`, but the command names `{argument}`; give only one");
                return Err(table.invalid("id", problem));
            }
            (Some(id), _) => id,
            (None, Some(id)) => Some(table.dir("id").join(&id))
                .filter(|beside_its_file| beside_its_file.exists())
                .map_or(id, |path| path.display().to_string()),
            (None, None) => {
                return Err(Invalid::new(
                    "name a taskset: a data file, a folder with a taskset.toml, or an example, as \
                     in `rollbook eval arithmetic -m sim/demo`",
                ));
            }
        };
        let named = Layer::derived("the command line", json!({"env": {"taskset": {"id": id}}}));
        Ok(Config::new([taskset::base_layer(&id, &own)?, named].into_iter().chain(user).collect()))
    })
    .await
}

impl RunConfig {
    /// Checks every key. It reads no data and buys nothing.
    pub fn from_config(config: Config) -> Result<Arc<Self>, Invalid> {
        let root = config.root();
        if root.peek(PROGRAM_KEY).is_some() {
            let problem = "this run was made by a Rust program, which alone can go on with it";
            return Err(Invalid::new(problem));
        }
        let (env_table, table) = (root.table("env"), root.table("env").table("taskset"));
        let services = RunServices::from_config(&root, &table)?;
        let taskset = taskset::from_config(&table, &services.hooks)?;
        Self::new(config, taskset, ConfiguredEnv::from_config(&env_table, services)?)
    }

    /// Checks the keys that `taskset` and `env` have not read.
    pub fn new(
        config: Config,
        taskset: Box<dyn Taskset>,
        env: ConfiguredEnv,
    ) -> Result<Arc<Self>, Invalid> {
        let root = config.root();
        let (table, operational) = (root.table("env").table("taskset"), root.operational());
        IGNORED.iter().for_each(|(key, reason)| root.ignore(key, reason));
        table.operational().get::<String>("id")?;
        // Reports read this one from the stored config.
        operational.get::<f64>("pass_threshold")?;

        let name: Option<String> = operational.get("name")?;
        name.as_deref().map(check_run_name).transpose()?;
        let setup = Self {
            models: env.resolve_models(&root.table("env"))?,
            name,
            taskset,
            template: TaskTemplate::from_config(&table)?,
            selection: Selection::from_config(&root.table("select"))?,
            env,
            rollouts: rollouts(&root)?,
            max_concurrent: max_concurrent(&operational)?,
            max_attempts: operational.get("max_attempts")?.map_or(5, NonZeroU32::get),
            on_resume: operational.get_or("on_resume", OnResume::Continue)?,
            budget: Budget::from_config(&root)?,
            durability: operational.get_or("synchronous", Durability::Full)?,
            config: config.clone(),
        };
        config.finish()?;
        Ok(Arc::new(setup))
    }

    pub fn model_name(&self) -> Option<&str> {
        self.models.first().map(Model::name)
    }

    /// What the run keeps of this.
    pub fn settings(&self) -> Settings {
        let mut settings = Settings::from(&self.config);
        settings.layers.code = self.env.services().hooks.file_digests();
        settings
    }
}

fn rollouts(root: &Table) -> Result<u32, Invalid> {
    match root.get_or("num_rollouts", NonZeroU32::MIN)?.get() {
        rollouts @ ..=MAX_ROLLOUTS => Ok(rollouts),
        _ => Err(root.invalid("num_rollouts", format!("can be at most {MAX_ROLLOUTS}"))),
    }
}

fn max_concurrent(root: &Table) -> Result<usize, Invalid> {
    let default = if root.is_none("max_concurrent") { UNLIMITED } else { 128 };
    Ok(root.get("max_concurrent")?.map_or(default, NonZeroUsize::get).min(UNLIMITED))
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    /// A module asks for all its keys whether or not they are set, so building one of everything
    /// lists them all.
    #[test]
    fn every_config_key_is_in_the_manual() {
        let rules =
            ["exact", "contains", "regex", "numeric", "math", "choice", "json", "similarity"];
        let graders =
            rules.into_iter().chain(["reference"]).map(|kind| json!({"type": kind})).chain([
                json!({"type": "command", "command": "true"}),
                json!({"type": "rubric", "criteria": [{"name": "a", "text": "b"}]}),
            ]);
        let rewards: crate::types::Object =
            graders.zip(0..).map(|(it, n)| (n.to_string(), it)).collect();
        let taskset = json!({
            "data": {"path": "rows.csv"},
            "task": {"rewards": rewards, "setup": {"command": "true"}},
            "tools": {"0": {"command": ["true"]}, "1": {"url": "http://127.0.0.1:9/mcp"}},
        });
        let agent = json!({"harness": {"id": "bash"}, "retries": {"rules": [{"max_retries": 1}]}});
        let tree = json!({"model": "sim/echo", "env": {"taskset": taskset, "agent": agent}});
        let setup =
            RunConfig::from_config(Config::new(vec![Layer::derived("test", tree)])).unwrap();

        let pages = std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/docs")).unwrap();
        let manual: String =
            pages.filter_map(|page| std::fs::read_to_string(page.unwrap().path()).ok()).collect();
        let code = regex::Regex::new(r"`([^`\n]+)`").unwrap();
        let words = code
            .find_iter(&manual)
            .flat_map(|found| found.as_str().split(|c: char| !c.is_alphanumeric() && c != '_'));
        let documented: BTreeSet<_> = words.collect();
        let mut missing = setup.config.names_asked_for();
        missing.retain(|name| name.parse::<u32>().is_err() && !documented.contains(name.as_str()));
        assert_eq!(missing, [] as [String; 0]);
    }
}

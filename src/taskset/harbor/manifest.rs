//! `task.toml`. Keys that it does not know are ignored, as Harbor ignores them.

use std::collections::BTreeMap;
use std::path::Path;

use serde::Deserialize;
use serde_json::{Value, json};

use super::folders;
use super::obstacle::Obstacle;
use super::options::HarborOptions;
use crate::config::Invalid;
use crate::types::Object;

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Manifest {
    task: toml::Table,
    metadata: toml::Table,
    agent: Phase,
    pub verifier: Phase,
    pub solution: Phase,
    pub(super) environment: Environment,
    pub(super) artifacts: Vec<Artifact>,
    steps: Vec<toml::Value>,
}

/// `[agent]`, `[verifier]` or `[solution]`.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Phase {
    /// Values may name the host's variables, as `${NAME}` or `${NAME:-default}`.
    pub env: BTreeMap<String, String>,
    pub(super) collect: Vec<Collect>,
    timeout_sec: Option<f64>,
    user: Option<toml::Value>,
    network_mode: Option<Network>,
    allowed_hosts: Vec<String>,
    environment: Option<toml::Table>,
    environment_mode: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Environment {
    docker_image: Option<String>,
    workdir: Option<String>,
    os: Option<String>,
    cpus: Option<f64>,
    gpus: Option<u8>,
    memory_mb: Option<f64>,
    storage_mb: Option<f64>,
    /// The older spellings, as in `2G`.
    memory: Option<String>,
    storage: Option<String>,
    allow_internet: Option<bool>,
    network_mode: Option<Network>,
    allowed_hosts: Vec<String>,
    pub healthcheck: Option<Healthcheck>,
    env: toml::Table,
    mcp_servers: Vec<toml::Value>,
    skills_dir: Option<String>,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum Network {
    Public,
    #[serde(rename = "no-network", alias = "no_network", alias = "none")]
    Offline,
    Allowlist,
}

#[derive(Deserialize)]
pub(super) struct Healthcheck {
    pub command: String,
    pub interval_sec: Option<f64>,
    pub timeout_sec: Option<f64>,
    pub start_period_sec: Option<f64>,
    pub retries: Option<u32>,
}

#[derive(Deserialize)]
pub(super) struct Collect {
    pub command: String,
    pub timeout_sec: Option<f64>,
    user: Option<toml::Value>,
}

#[derive(Deserialize)]
#[serde(untagged)]
pub(super) enum Artifact {
    Path(String),
    Table {
        source: String,
        #[serde(default)]
        exclude: Vec<String>,
    },
}

impl Manifest {
    pub fn read(folder: &Path) -> Result<Self, Invalid> {
        let path = folder.join("task.toml");
        let text = folders::text(&path)?;
        toml::from_str(&text).map_err(|error| {
            let before = text.bytes().take(error.span().map_or(0, |span| span.start));
            let line = before.filter(|&byte| byte == b'\n').count() + 1;
            Invalid::new(format!("{}:{line}: {}", path.display(), error.message()))
        })
    }

    /// What describes the task: `[metadata]`, and over it `[task]`.
    pub(super) fn columns(&self, folder_name: &str) -> Object {
        let described = self.metadata.iter().chain(&self.task);
        let mut columns = Object::from_iter([("name".to_owned(), folder_name.into())]);
        columns.extend(described.map(|(name, value)| (name.clone(), to_json(value))));
        columns
    }

    pub(super) fn unsupported(&self) -> Option<&'static str> {
        let Self { agent, verifier, environment, .. } = self;
        let users = verifier.collect.iter().map(|hook| &hook.user);
        let mut users = users.chain([&agent.user, &verifier.user]).flatten();
        let is_root = |user: &toml::Value| [json!("root"), json!(0)].contains(&to_json(user));
        let features = [
            (!self.steps.is_empty(), "`[[steps]]`"),
            (!environment.env.is_empty(), "`[environment.env]`"),
            (!environment.mcp_servers.is_empty(), "`[[environment.mcp_servers]]`"),
            (environment.skills_dir.is_some(), "`skills_dir`"),
            (environment.os.as_ref().is_some_and(|os| os != "linux"), "an `os` other than Linux"),
            (!users.all(is_root), "a `user` other than root"),
        ];
        features.into_iter().find(|(is_used, _)| *is_used).map(|(_, feature)| feature)
    }

    pub(super) fn wants_separate_verifier(&self) -> bool {
        let Phase { environment, environment_mode, .. } = &self.verifier;
        match environment_mode {
            Some(mode) => mode == "separate",
            None => environment.is_some(),
        }
    }

    /// The fields that runtimes and agents read.
    pub(super) fn fields(&self, options: &HarborOptions) -> Result<Object, Obstacle> {
        let Self { agent, verifier, environment, .. } = self;
        let seconds = |phase: &Phase| Some(phase.timeout_sec? * options.timeout_multiplier?);
        let scaled = |amount: Option<f64>| Some(amount? * options.resource_multiplier);
        let resources = without_nulls(json!({
            "cpu": scaled(environment.cpus),
            "memory": scaled(gigabytes(environment.memory_mb, &environment.memory)?),
            "disk": scaled(gigabytes(environment.storage_mb, &environment.storage)?),
            "gpu": environment.gpus.filter(|&gpus| gpus > 0),
        }));
        Ok(without_nulls(json!({
            "image": environment.docker_image,
            "workdir": environment.workdir,
            "resources": resources,
            "timeout": without_nulls(json!({"agent": seconds(agent), "scoring": seconds(verifier)})),
            "network_allow": self.allowed_hosts(),
        })))
    }

    /// `None` allows every host.
    fn allowed_hosts(&self) -> Option<&[String]> {
        let Self { agent, environment, .. } = self;
        let (mode, hosts) = match (agent.network_mode, environment.network_mode) {
            (Some(mode), _) => (mode, &agent.allowed_hosts),
            (None, Some(mode)) => (mode, &environment.allowed_hosts),
            (None, None) if environment.allow_internet == Some(false) => return Some(&[]),
            (None, None) => return None,
        };
        match mode {
            Network::Public => None,
            Network::Offline => Some(&[]),
            Network::Allowlist => Some(hosts),
        }
    }
}

/// The members of a JSON object that are not null.
fn without_nulls(object: Value) -> Object {
    let Value::Object(mut object) = object else { return Object::new() };
    object.retain(|_, value| !value.is_null());
    object
}

fn gigabytes(megabytes: Option<f64>, size: &Option<String>) -> Result<Option<f64>, Obstacle> {
    if let Some(megabytes) = megabytes {
        return Ok(Some(megabytes / 1024.0));
    }
    let Some(size) = size else { return Ok(None) };
    let upper = size.trim().to_uppercase();
    let in_unit = |(unit, power)| {
        let number: f64 =
            upper.trim_end_matches(['I', 'B']).strip_suffix(unit)?.trim().parse().ok()?;
        Some(number * 1024_f64.powi(power))
    };
    let found = [('T', 1), ('G', 0), ('M', -1), ('K', -2)].into_iter().find_map(in_unit);
    found.map(Some).ok_or_else(|| Obstacle::BadSize(size.clone()))
}

fn to_json(value: &toml::Value) -> Value {
    match value {
        toml::Value::Datetime(time) => time.to_string().into(),
        other => json!(other),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn fields(text: &str) -> Result<Value, Obstacle> {
        let options = HarborOptions {
            timeout_multiplier: Some(2.0),
            resource_multiplier: 0.5,
            require_image: false,
            ignore_dockerfile: false,
            ignore_separate_verifier: false,
        };
        toml::from_str::<Manifest>(text).unwrap().fields(&options).map(Value::from)
    }

    #[test]
    fn old_and_new_spellings_agree() {
        let old = "[environment]\nmemory = '2G'\nstorage = '512M'\nallow_internet = false";
        let new = "[environment]\nmemory_mb = 2048\nstorage_mb = 512\nnetwork_mode = 'no-network'";
        let expected =
            json!({"resources": {"memory": 1.0, "disk": 0.25}, "timeout": {}, "network_allow": []});
        assert_eq!([fields(old).unwrap(), fields(new).unwrap()], [expected.clone(), expected]);
        assert!(fields("environment.memory = 'lots'").unwrap_err().to_string().contains("lots"));
    }

    #[test]
    fn the_agents_network_wins_over_the_environments() {
        let text = "environment.network_mode = 'no-network'
                    agent = { network_mode = 'allowlist', allowed_hosts = ['a.test'], timeout_sec = 5 }";
        let fields = fields(text).unwrap();
        assert_eq!(fields["network_allow"], json!(["a.test"]));
        assert_eq!(fields["timeout"], json!({"agent": 10.0}));
    }
}

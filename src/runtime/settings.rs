//! What a runtime should be like: the role's table, and then each task's fields.
//!
//! The functions that check one value fail with the rest of a sentence that starts with its key.

use std::path::{Component, Path, PathBuf};

use anyhow::{Context, anyhow, bail};
use serde::Deserialize;
use serde_json::Value;

use super::policy::{HostRule, NetworkPolicy};
use crate::config::{Invalid, Table};
use crate::types::Task;

const DEFAULT_MEMORY_GB: f64 = 2.0;
const DEFAULT_DISK_GB: f64 = 2.0;
const DEFAULT_MAX_PROCESSES: u64 = 1024;
const DEFAULT_MAX_OUTPUT_BYTES: usize = 1 << 20;
const RESOURCES: [&str; 4] = ["cpu", "memory", "gpu", "disk"];

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum RuntimeType {
    Subprocess,
    // A run stores its config as it was typed, and `resume` reads it again. Release 0.1.0 accepted
    // `bwrap`, so a stored config can hold it.
    #[serde(alias = "bwrap")]
    Bubblewrap,
    Docker,
    Podman,
}

impl RuntimeType {
    pub fn name(self) -> &'static str {
        match self {
            Self::Subprocess => "subprocess",
            Self::Bubblewrap => "bubblewrap",
            Self::Docker => "docker",
            Self::Podman => "podman",
        }
    }
}

#[derive(Debug, Clone)]
pub struct RuntimeSpec {
    /// `None` asks for the best sandbox present.
    pub kind: Option<RuntimeType>,
    pub image: Option<Image>,
    pub workdir: Option<String>,
    pub user: Option<String>,
    pub resources: Resources,
    pub max_processes: u64,
    pub max_output_bytes: usize,
    pub mounts: Vec<Mount>,
    /// A network to join directly, without the proxy.
    pub network: Option<String>,
    pub policy: NetworkPolicy,
    /// Paths and their texts, written at the start.
    pub files: Vec<(String, String)>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Image {
    Named(String),
    /// A folder with a Dockerfile.
    Built(PathBuf),
}

#[derive(Debug, Clone)]
pub struct Mount {
    pub host: PathBuf,
    pub inside: PathBuf,
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Resources {
    pub cpu: Option<f64>,
    pub memory_gb: Option<f64>,
    pub gpus: Option<u8>,
    pub disk_gb: Option<f64>,
}

impl RuntimeSpec {
    pub fn from_config(table: &Table) -> Result<Self, Invalid> {
        if let Some(remote @ ("prime" | "modal")) = table.peek("type").and_then(Value::as_str) {
            let advice = "use `bubblewrap`, `docker` or `podman`, or leave it unset";
            return Err(
                table.invalid("type", format!("is `{remote}`, which rollbook lacks; {advice}"))
            );
        }
        let mut resources = Resources::default();
        for table in [table, &table.table("resources")] {
            for name in RESOURCES {
                if let Some(value) = table.get::<Value>(name)? {
                    resources
                        .set_if_unset(name, &value)
                        .map_err(|problem| table.invalid(name, problem))?;
                }
            }
        }
        let checked = |name, check: fn(&str) -> anyhow::Result<String>| {
            let Some(text) = table.get::<String>(name)? else { return Ok(None) };
            check(&text).map(Some).map_err(|problem| table.invalid(name, problem))
        };
        let list = |name| {
            let Some(texts) = table.get::<Vec<String>>(name)? else { return Ok(None) };
            rules(&texts).map(Some).map_err(|problem| table.invalid(name, problem))
        };
        let mount = |text: &String| {
            mount(text, &table.dir("mounts")).map_err(|problem| table.invalid("mounts", problem))
        };
        let max_processes = table.get_or("max_processes", DEFAULT_MAX_PROCESSES)?;
        if !(8..=1 << 20).contains(&max_processes) {
            return Err(table.invalid("max_processes", "must be from 8 to 1048576"));
        }
        Ok(Self {
            kind: table.get("type")?,
            image: checked("image", image)?.map(Image::Named),
            workdir: checked("workdir", workdir)?,
            user: table.get("user")?,
            resources,
            max_processes,
            max_output_bytes: table.get_or("max_output_bytes", DEFAULT_MAX_OUTPUT_BYTES)?,
            mounts: table
                .get_or("mounts", Vec::new())?
                .iter()
                .map(mount)
                .collect::<Result<_, _>>()?,
            network: table.get("network")?,
            policy: NetworkPolicy::new(list("allow")?, list("block")?.unwrap_or_default()),
            files: Vec::new(),
        })
    }

    /// The task's image wins. Its workdir and resources apply where the role sets none.
    pub fn for_task(&self, task: &Task) -> Result<Self, Invalid> {
        let mut spec = self.clone();
        let context = field(task, "dockerfile", |value| build_context(text(value)?))?;
        let named = field(task, "image", |value| image(text(value)?))?;
        if let Some(name) = named {
            spec.image = Some(Image::Named(name));
        } else if let Some(folder) = context {
            spec.image = Some(Image::Built(folder));
        }
        spec.workdir = spec.workdir.or(field(task, "workdir", |value| workdir(text(value)?))?);
        field(task, "resources", |value| {
            let table =
                value.as_object().context("must be a table of cpu, memory, gpu and disk")?;
            for (name, value) in table {
                if is_set(value)
                    && let Err(problem) = spec.resources.set_if_unset(name, value)
                {
                    bail!("has `{name}`, which {problem}");
                }
            }
            Ok(())
        })?;
        let list = |value: &Value| match value {
            Value::Array(items) => rules(&items.iter().map(text).collect::<Result<Vec<_>, _>>()?),
            one => rules(&[text(one)?]),
        };
        let block = field(task, "network_block", list)?.unwrap_or_default();
        spec.policy = spec.policy.narrowed(field(task, "network_allow", list)?, block);
        spec.files = field(task, "files", files)?.unwrap_or_default();
        Ok(spec)
    }
}

impl Resources {
    pub fn memory_bytes(&self) -> u64 {
        bytes(self.memory_gb.unwrap_or(DEFAULT_MEMORY_GB))
    }

    pub fn disk_bytes(&self) -> u64 {
        bytes(self.disk_gb.unwrap_or(DEFAULT_DISK_GB))
    }

    /// Checks `value`, and keeps it unless the resource is already set.
    fn set_if_unset(&mut self, name: &str, value: &Value) -> anyhow::Result<()> {
        let text = value.as_str().map_or_else(|| value.to_string(), |text| text.trim().to_owned());
        let amount = |unit| {
            let amount = text.parse().ok().filter(|amount| (0.01..=1e6).contains(amount));
            amount
                .with_context(|| format!("must be a number of {unit}, 0.01 or more, not `{text}`"))
        };
        match name {
            "cpu" => self.cpu = self.cpu.or(Some(amount("cores")?)),
            "memory" => self.memory_gb = self.memory_gb.or(Some(amount("GB")?)),
            "disk" => self.disk_gb = self.disk_gb.or(Some(amount("GB")?)),
            "gpu" => {
                let is_model = value.is_string() && text.starts_with(char::is_alphabetic);
                let count = match text.split_once(':') {
                    Some((_, count)) => count,
                    None if is_model => "1",
                    None => &text,
                };
                let Ok(count) = count.parse() else {
                    bail!("must be a count, as in `2` or `A100:2`")
                };
                self.gpus = self.gpus.or(Some(count));
            }
            _ => bail!("is not one of {}", RESOURCES.join(", ")),
        }
        Ok(())
    }
}

/// Whether `path` stays beneath the folder that it starts from.
pub fn is_beneath(path: &str) -> bool {
    Path::new(path)
        .components()
        .all(|part| matches!(part, Component::Normal(_) | Component::CurDir))
}

fn field<T>(
    task: &Task,
    name: &str,
    read: impl FnOnce(&Value) -> anyhow::Result<T>,
) -> Result<Option<T>, Invalid> {
    let value = task.fields.get(name).filter(|value| is_set(value));
    let invalid = |problem| Invalid::new(format!("task `{}`: `{name}` {problem}", task.key));
    value.map(read).transpose().map_err(invalid)
}

/// A template over an empty column gives empty text.
fn is_set(value: &Value) -> bool {
    !value.is_null() && value != ""
}

fn text(value: &Value) -> anyhow::Result<&str> {
    value.as_str().with_context(|| format!("must be text, not {value}"))
}

fn bytes(gigabytes: f64) -> u64 {
    (gigabytes * f64::from(1 << 30)) as u64
}

fn rules(texts: &[impl AsRef<str>]) -> anyhow::Result<Vec<HostRule>> {
    let parse =
        |text: &str| HostRule::parse(text).map_err(|why| anyhow!("has the rule `{text}`, {why}"));
    texts.iter().map(|text| parse(text.as_ref())).collect()
}

/// Refuses any name that the container engine could take for one of its options.
fn image(name: &str) -> anyhow::Result<String> {
    let is_name = name.starts_with(|c: char| c.is_ascii_alphanumeric())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || "._-/:@".contains(c));
    if !is_name {
        bail!("is `{name}`, which is not a valid image name");
    }
    Ok(name.to_owned())
}

fn workdir(dir: &str) -> anyhow::Result<String> {
    if !dir.starts_with('/') || dir.contains('\0') {
        bail!("must be an absolute path, not `{dir}`");
    }
    Ok(dir.to_owned())
}

fn build_context(path: &str) -> anyhow::Result<PathBuf> {
    let folder = std::path::absolute(path).map_err(|error| anyhow!("is not a path: {error}"))?;
    let folder = match folder.parent() {
        Some(parent) if folder.ends_with("Dockerfile") => parent.to_owned(),
        _ => folder,
    };
    Ok(folder)
}

fn files(value: &Value) -> anyhow::Result<Vec<(String, String)>> {
    let mut files = Vec::new();
    for (path, content) in value.as_object().context("must be a table of paths and their texts")? {
        if Path::new(path).file_name().is_none() {
            bail!("has `{path}`, which names no file");
        }
        let Value::String(text) = content else { bail!("must give text for `{path}`") };
        files.push((path.clone(), text.clone()));
    }
    Ok(files)
}

/// `HOST` or `HOST:INSIDE`.
fn mount(text: &str, dir: &Path) -> anyhow::Result<Mount> {
    let text = text.strip_suffix(":ro").unwrap_or(text);
    let (host, inside) = match text.split_once(':') {
        Some((host, inside)) => (host, Some(inside)),
        None => (text, None),
    };
    let host = match (host.strip_prefix("~/"), std::env::home_dir()) {
        (Some(rest), Some(home)) => home.join(rest),
        _ => dir.join(host),
    };
    let found = host.canonicalize();
    let found = found.map_err(|error| anyhow!("names {}: {error}", host.display()))?;
    match inside {
        None if text.starts_with(['/', '~']) => Ok(Mount { host: found, inside: host }),
        None => Ok(Mount { host: found.clone(), inside: found }),
        Some(inside) if inside.starts_with('/') && !inside.contains(':') => {
            Ok(Mount { host: found, inside: inside.into() })
        }
        Some(_) => bail!("has `{text}`; write `HOST` or `HOST:/INSIDE`, both read-only"),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::config::{Config, Layer};

    fn spec(role: Value, fields: Value) -> Result<RuntimeSpec, Invalid> {
        let config = Config::new(vec![Layer::derived("eval.toml", json!({ "runtime": role }))]);
        let spec = RuntimeSpec::from_config(&config.root().table("runtime"))?;
        config.finish()?;
        let fields = serde_json::from_value(fields).unwrap();
        spec.for_task(&Task { key: "t1".into(), fields, ..Task::default() })
    }

    #[test]
    fn the_role_wins_except_over_the_image() {
        let role = json!({"image": "a", "workdir": "/app", "memory": 4, "resources": {"cpu": 2}});
        let resources = json!({"memory": 1, "cpu": 1, "disk": "3", "gpu": "A100:2"});
        let spec =
            spec(role, json!({"image": "b", "workdir": "/w", "resources": resources})).unwrap();
        assert_eq!(spec.image, Some(Image::Named("b".into())));
        assert_eq!(spec.workdir.as_deref(), Some("/app"));
        let expected =
            Resources { cpu: Some(2.0), memory_gb: Some(4.0), gpus: Some(2), disk_gb: Some(3.0) };
        assert_eq!(spec.resources, expected);
    }

    #[test]
    fn the_spelling_bwrap_in_a_stored_config_is_still_read() {
        let spec = spec(json!({"type": "bwrap"}), json!({})).unwrap();
        assert_eq!(spec.kind, Some(RuntimeType::Bubblewrap));
    }

    #[test]
    fn errors_name_the_key_or_the_task() {
        let none = json!({});
        for (role, fields, message) in [
            (json!({"type": "prime"}), &none, "`runtime.type` is `prime`, which rollbook lacks"),
            (json!({"memory": "2g"}), &none, "`runtime.memory` must be a number of GB"),
            (json!({"allow": ["a b"]}), &none, "`runtime.allow` has the rule `a b`"),
            (json!({"mounts": ["/no/such"]}), &none, "`runtime.mounts` names /no/such"),
            (json!({}), &json!({"image": "--privileged"}), "task `t1`: `image` is `--privileged`"),
            (json!({}), &json!({"workdir": "app"}), "task `t1`: `workdir` must be an absolute"),
            (json!({}), &json!({"resources": {"ram": 1}}), "`resources` has `ram`, which is not"),
            (json!({}), &json!({"files": {"a": 1}}), "task `t1`: `files` must give text for `a`"),
        ] {
            let error = spec(role, fields.clone()).unwrap_err().to_string();
            assert!(error.contains(message), "{error}");
        }
    }
}

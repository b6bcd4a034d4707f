//! An installed verifiers environment as a taskset.

use std::sync::Arc;

use serde::Deserialize;
use serde_json::{Value, json};

use super::source::{Origin, Row, Rows, Source};
use crate::config::{Config, Invalid, Layer};
use crate::hooks::{Bridge, BridgeDriver, Hooks};
use crate::types::Object;

/// Picks the environment where a file or a built-in example has the same name.
const PREFIX: &str = "verifiers:";

/// What `probe.py` finds.
#[derive(Deserialize)]
struct ProbeResult {
    /// The table `env.taskset.bridge`.
    bridge: Object,
    /// The environment's defaults for keys that rollbook reads.
    #[serde(default)]
    env: Object,
    #[serde(default)]
    notices: Vec<String>,
}

/// The base layer for the environment `id`, if the user's Python has one of that name.
pub fn layer(id: &str, user: &Config) -> Result<Option<Layer>, Invalid> {
    let id = id.strip_prefix(PREFIX).unwrap_or(id);
    let root = user.root();
    let own = root.peek("env").cloned().unwrap_or_else(|| json!({}));
    let Some(findings) = Hooks::from_config(&root)?.probe_environment(id, &own)? else {
        return Ok(None);
    };
    let ProbeResult { mut bridge, mut env, notices } =
        serde_json::from_value(findings).map_err(Invalid::new)?;
    for notice in notices {
        tracing::info!("{notice}");
    }

    bridge.insert("id".into(), id.into());
    let mut taskset = json!({"bridge": bridge});
    let bridge = &taskset["bridge"];
    let has_own_name =
        bridge["keys"].as_array().is_some_and(|it| it.contains(&"taskset.name".into()));
    if bridge["player"] == json!(BridgeDriver::Rollbook) {
        taskset["task"] = json!({"rewards": {"verifiers": {"type": "verifiers"}}});
    }
    if !has_own_name {
        taskset["name"] = id.into();
    }
    env.insert("taskset".into(), taskset);
    let label = format!("the verifiers environment {id}");
    Ok(Some(Layer::derived(&label, Value::from_iter([("env", env)]))))
}

pub struct BridgeSource {
    bridge: Arc<Bridge>,
    is_infinite: bool,
}

impl BridgeSource {
    pub fn from_config(hooks: &Hooks) -> Result<Option<Self>, Invalid> {
        let Some(bridge) = hooks.bridge().cloned() else { return Ok(None) };
        let is_infinite = bridge.table.operational().get_or("infinite", false)?;
        Ok(Some(Self { bridge, is_infinite }))
    }
}

impl Source for BridgeSource {
    fn rows(&self) -> Result<Rows<'_>, Invalid> {
        let origin = Origin::new(&self.bridge.id, Some(&self.bridge.table.dir("id")));
        let stream = uuid::Uuid::new_v4().to_string();
        let (mut batch, mut given) = (Vec::new().into_iter(), 0);
        Ok(Box::new(std::iter::from_fn(move || {
            if batch.len() == 0 {
                match self.bridge.rows(&stream, given) {
                    Ok(rows) => batch = rows.into_iter(),
                    Err(invalid) => return Some(Err(invalid)),
                }
            }
            let columns = batch.next()?;
            given += 1;
            Some(Ok(Row { location: origin.row(given), columns }))
        })))
    }

    fn is_infinite(&self) -> bool {
        self.is_infinite
    }
}

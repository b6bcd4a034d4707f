//! The worker in which an installed verifiers environment lives.
//!
//! There is one, as in verifiers: an environment is slow to load, and may keep what its episodes
//! share in its own process.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use parking_lot::Mutex;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::call::{CallOutcome, Exception, run_call};
use super::callback::{CallbackHandler, NoCallbacks};
use super::error::{WorkerError, failure};
use super::pool::{CallHints, Pool};
use crate::config::{Invalid, Table};
use crate::types::{Failure, Object, Task};

const SHARED: CallHints = CallHints { shared_by: Some(0), is_quick: false };
/// How long an environment has to stop its servers and sandboxes.
const CLOSE_TIMEOUT: Duration = Duration::from_secs(60);

/// The worker of the last probe, for the run that follows: importing verifiers takes seconds.
static PROBED: Mutex<Option<Arc<Pool>>> = Mutex::new(None);

/// Who runs the episodes: the key `env.taskset.bridge.player`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum BridgeDriver {
    /// Python only loads and scores.
    Rollbook,
    Verifiers,
}

pub struct Bridge {
    /// `env.taskset.bridge`.
    pub table: Table,
    pub id: String,
    pub player: BridgeDriver,
    pool: Arc<Pool>,
    folder: PathBuf,
    /// What every call is told about the environment.
    spec: Value,
    has_run_episodes: AtomicBool,
}

/// Runs `probe.py` in a new worker, which is kept for the run if it finds the environment.
pub(super) fn probe(python: PathBuf, id: &str, env: &Value) -> Result<Option<Value>, Invalid> {
    let pool = Pool::for_bridge(python);
    let request = request(".".as_ref(), "probe", &json!({"id": id, "config": env}), json!({}));
    match block_on(run_call(&pool, SHARED, &request, &NoCallbacks))? {
        Ok(CallOutcome { raised: Some(raised), .. }) => Err(unusable_from(id, raised)),
        Ok(CallOutcome { value: Value::Null, .. }) => Ok(None),
        Ok(CallOutcome { value, .. }) => {
            *PROBED.lock() = Some(pool);
            Ok(Some(value))
        }
        Err(WorkerError::CannotStart { .. }) => Ok(None),
        Err(why) => Err(unusable(id, why)),
    }
}

impl Bridge {
    /// Takes the environment's own keys out of `env`, so call it before anything else reads those.
    pub(super) fn from_config(env: &Table, python: PathBuf) -> Result<Option<Self>, Invalid> {
        let table = env.table("taskset").table("bridge");
        let found = table.operational();
        let Some(id) = table.get::<String>("id")? else { return Ok(None) };
        let (player, folder) = (table.require("player")?, table.dir("id"));
        let spec = json!({
            "id": id,
            "api": found.require::<String>("api")?,
            "player": player,
            "folder": folder.to_string_lossy(),
            "has_judge": table.peek("judge").is_some(),
            "defaults": found.get_or("defaults", Object::new())?,
            "config": env.hand_over(&found.get_or("keys", Vec::new())?)?,
        });
        let probed = PROBED.lock().take().filter(|pool| pool.python == python);
        let pool = probed.unwrap_or_else(|| Pool::for_bridge(python));
        let has_run_episodes = AtomicBool::default();
        Ok(Some(Self { table, id, player, pool, folder, spec, has_run_episodes }))
    }

    /// The value that the environment was given for a key under `env`.
    pub fn setting(&self, name: &str) -> &Value {
        &self.spec["config"][name]
    }

    /// The rows that follow the `given` ones of `stream`; none at the end. Use it on one of Tokio's
    /// blocking threads.
    pub fn rows(&self, stream: &str, given: u64) -> Result<Vec<Object>, Invalid> {
        let arguments = json!({"stream": stream, "given": given});
        match block_on(self.send("rows", arguments, &NoCallbacks))? {
            Ok(CallOutcome { raised: Some(raised), .. }) => Err(unusable_from(&self.id, raised)),
            Ok(CallOutcome { value, .. }) => {
                serde_json::from_value(value).map_err(|error| unusable(&self.id, error))
            }
            Err(why) => Err(unusable(&self.id, why)),
        }
    }

    /// Has the environment score a trace that rollbook produced.
    pub async fn score<T: DeserializeOwned>(
        &self,
        task: &Task,
        trace: Value,
        callbacks: &dyn CallbackHandler,
    ) -> Result<T, Failure> {
        self.call("score", json!({"task": describe(task), "trace": trace}), callbacks).await
    }

    /// Has the environment run and score an episode.
    pub async fn run_episode<T: DeserializeOwned>(
        &self,
        task: &Task,
        callbacks: &dyn CallbackHandler,
    ) -> Result<T, Failure> {
        self.has_run_episodes.store(true, Relaxed);
        self.call("run_episode", json!({"task": describe(task)}), callbacks).await
    }

    /// Lets the environment stop what it has started.
    pub async fn close(&self) {
        if !self.has_run_episodes.swap(false, Relaxed) {
            return;
        }
        let closing = self.call::<()>("close", json!({}), &NoCallbacks);
        match tokio::time::timeout(CLOSE_TIMEOUT, closing).await {
            Ok(Ok(())) => {}
            Ok(Err(failure)) => tracing::warn!("{}, while it was closing", failure.message),
            Err(_) => tracing::warn!("`{}` did not close within {CLOSE_TIMEOUT:?}", self.id),
        }
    }

    async fn call<T: DeserializeOwned>(
        &self,
        action: &str,
        arguments: Value,
        callbacks: &dyn CallbackHandler,
    ) -> Result<T, Failure> {
        let failed = |why: String| failure(format!("`{}`: {why}", self.id));
        let CallOutcome { value, raised, .. } = self
            .send(action, arguments, callbacks)
            .await
            .map_err(|error| failed(error.to_string()))?;
        match raised {
            None => serde_json::from_value(value).map_err(|error| failed(error.to_string())),
            Some(Exception { message, traceback, failure, .. }) => {
                Err(Failure { traceback, ..failure.unwrap_or_else(|| failed(message)) })
            }
        }
    }

    async fn send(
        &self,
        action: &str,
        arguments: Value,
        callbacks: &dyn CallbackHandler,
    ) -> Result<CallOutcome, WorkerError> {
        let request = request(&self.folder, action, &self.spec, arguments);
        Box::pin(run_call(&self.pool, SHARED, &request, callbacks)).await
    }
}

fn request(folder: &std::path::Path, action: &str, spec: &Value, mut arguments: Value) -> String {
    (arguments["action"], arguments["spec"]) = (action.into(), spec.clone());
    let function = json!([folder.to_string_lossy(), "rollbook_bridge.calls", "call"]);
    json!({"action": "call", "function": function, "wants": ["host"], "arguments": arguments})
        .to_string()
}

fn describe(task: &Task) -> Value {
    json!({"row": task.row, "idx": task.idx, "system_prompt": task.system_prompt()})
}

fn block_on<T>(work: impl Future<Output = T>) -> Result<T, Invalid> {
    Ok(tokio::runtime::Handle::try_current().map_err(Invalid::new)?.block_on(work))
}

fn unusable_from(id: &str, Exception { message, traceback, .. }: Exception) -> Invalid {
    match traceback {
        Some(traceback) => unusable(id, format!("{message}\n{traceback}")),
        None => unusable(id, message),
    }
}

fn unusable(id: &str, why: impl std::fmt::Display) -> Invalid {
    Invalid::new(format!("cannot use the verifiers environment `{id}`: {why}"))
}

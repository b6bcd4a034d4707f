//! Gives each agent run that verifiers starts a proxy endpoint, and makes the calls that arrive.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use async_trait::async_trait;
use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};
use parking_lot::Mutex;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio_util::sync::CancellationToken;

use crate::env::agents::{Agents, RunHandle};
use crate::env::failure;
use crate::gateway::{Clock, Limits, ProxyEndpoint, Session, TurnError};
use crate::hooks::{Bridge, CallbackHandler};
use crate::score::BridgedJudge;
use crate::types::{Failure, Task};

/// What verifiers calls a rollout.
pub struct BridgedRun {
    pub handle: RunHandle,
    pub session: Session,
    pub error: OnceLock<TurnError>,
    /// Kept here, because the environment may catch it and give a 0.
    pub judge_failure: OnceLock<Failure>,
}

type Opened = (ProxyEndpoint, Arc<BridgedRun>);

pub struct Callbacks<'a> {
    bridge: &'a Bridge,
    judge: &'a BridgedJudge,
    limits_by_role: &'a [(String, Limits)],
    agents: &'a Agents,
    runs: Mutex<Vec<Arc<BridgedRun>>>,
    opened: UnboundedSender<Opened>,
    /// The worker's id for its execution of the episode. A second one means that it was lost.
    execution: OnceLock<Value>,
    was_restarted: AtomicBool,
}

impl<'a> Callbacks<'a> {
    pub fn new(
        bridge: &'a Bridge,
        judge: &'a BridgedJudge,
        limits_by_role: &'a [(String, Limits)],
        agents: &'a Agents,
    ) -> (Self, UnboundedReceiver<Opened>) {
        let (opened, endpoints) = unbounded_channel();
        let (runs, execution, was_restarted) = Default::default();
        let callbacks =
            Self { bridge, judge, limits_by_role, agents, runs, opened, execution, was_restarted };
        (callbacks, endpoints)
    }

    /// Has verifiers run `task`, and serves the endpoints that it opens meanwhile.
    pub async fn run_episode<T: DeserializeOwned + Send>(
        &self,
        task: &Task,
        mut endpoints: UnboundedReceiver<Opened>,
    ) -> Result<T, Failure> {
        let ended = CancellationToken::new();
        let mut serving = FuturesUnordered::new();
        let mut episode = self.bridge.run_episode::<T>(task, self).boxed();
        let result = loop {
            tokio::select! {
                result = &mut episode => break result,
                Some((endpoint, run)) = endpoints.recv() => {
                    serving.push(serve(endpoint, run, ended.clone()).boxed());
                }
                Some(()) = serving.next() => {}
            }
        };
        ended.cancel();
        while serving.next().await.is_some() {}
        if self.was_restarted.load(Relaxed) { Err(worker_lost()) } else { result }
    }

    pub fn agent_run(&self, number: usize) -> Option<Arc<BridgedRun>> {
        self.runs.lock().get(number).cloned()
    }

    async fn open(&self, params: &Value) -> Result<Value, Failure> {
        // Started again in a new worker, the episode would pay for its replies a second time.
        if *self.execution.get_or_init(|| params["execution"].clone()) != params["execution"] {
            self.was_restarted.store(true, Relaxed);
            return Err(worker_lost());
        }
        let role = params["role"].as_str().unwrap_or_default();
        let handle = self.agents.reserve(role)?;
        let limits = self.limits_by_role.iter().find(|(name, _)| name == role);
        let limits = limits.map(|&(_, limits)| limits).unwrap_or_default();
        let (model, caller) = self.agents.model_for(&handle);
        let session = Session::new(caller, model.clone(), limits, None, None);
        let endpoint = session.endpoint().await?;
        let (error, judge_failure) = Default::default();
        let run = Arc::new(BridgedRun { handle, session, error, judge_failure });

        let mut runs = self.runs.lock();
        let answer = json!({"rollout": runs.len(), "model": model.name(),
            "base_url": format!("{}/v1", endpoint.origin()), "secret": endpoint.secret()});
        runs.push(run.clone());
        self.opened.send((endpoint, run)).map_err(|_| failure("the episode has ended"))?;
        Ok(answer)
    }

    /// A call that names no agent run is the env's own, and joins the latest trace.
    async fn judge(&self, params: &Value) -> Result<Value, Failure> {
        let run = match params["rollout"].as_u64() {
            Some(number) => self.agent_run(number as usize),
            None => self.runs.lock().last().cloned(),
        };
        let caller = run.as_ref().map(|run| run.session.caller());
        let answer = self.judge.answer(params, caller, &Clock::new(None)).await;
        if let (Some(run), Err(failure)) = (&run, &answer) {
            run.judge_failure.get_or_init(|| failure.clone());
        }
        answer
    }
}

#[async_trait]
impl CallbackHandler for Callbacks<'_> {
    async fn answer(&self, method: &str, params: Value) -> Result<Value, Failure> {
        match method {
            "open" => self.open(&params).await,
            "judge" => self.judge(&params).await,
            _ => Err(failure(format!("`{method}` cannot be used here"))),
        }
    }
}

async fn serve(endpoint: ProxyEndpoint, run: Arc<BridgedRun>, ended: CancellationToken) {
    if let Err(error) = endpoint.serve(&run.session, None, ended.cancelled_owned()).await {
        run.error.get_or_init(|| error);
    }
}

fn worker_lost() -> Failure {
    failure("the environment's Python process was lost; `resume` continues from the stored replies")
}

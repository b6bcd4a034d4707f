//! Hosts one env for a trainer, which asks for groups of episodes a task at a time.
//!
//! Each training step is a run, `NAME.step-N`, that grows by one task for each group.

mod step;

use std::collections::HashMap;
use std::num::NonZeroU32;
use std::sync::Arc;

use indexmap::IndexMap;
use parking_lot::{Mutex, MutexGuard};
use serde_json::json;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio_util::sync::CancellationToken;

use self::step::{Step, Turn};
use super::play::play_group;
use super::{EngineError, Plan, RunConfig};
use crate::config::{Config, Invalid};
use crate::gateway::{Gateway, Halt};
use crate::store::{Group, GroupIdentity, Run, StoreError, Writer, check_run_name};
use crate::types::{Object, Task, Usage};

/// Groups that are playing or waiting to.
const MAX_GROUPS: u32 = 4096;
const MAX_GROUP_SIZE: u32 = 1024;
/// The steps that keep their workers and tools while nothing of theirs is playing.
const IDLE_STEPS: usize = 2;

pub struct TrainingServer {
    pub setup: Arc<RunConfig>,
    /// The start of its runs' names, unless a request gives another.
    pub name: String,
    /// The selected tasks. There are none if the taskset has no end and `-n` is not set.
    pub tasks: IndexMap<String, Task>,
    by_idx: HashMap<u64, usize>,
    /// By their runs' names, the least recently used first.
    steps: tokio::sync::Mutex<IndexMap<String, Arc<Step>>>,
    episodes: Arc<Semaphore>,
    groups: Arc<Semaphore>,
    spent: Mutex<Usage>,
    closing: CancellationToken,
}

/// What a trainer asks for.
pub struct GroupRequest {
    pub name: Option<String>,
    pub step: u32,
    pub key: String,
    pub task: Task,
    pub model: Option<String>,
    pub sampling: Option<Object>,
    pub rollouts: Option<NonZeroU32>,
}

/// A group that is stored, and yet to be played.
pub struct StoredGroup {
    pub run: Run,
    pub group: Group,
    step: Arc<Step>,
    turn: Turn,
    _place: OwnedSemaphorePermit,
}

#[derive(Debug, thiserror::Error)]
pub enum GroupError {
    /// The request disagrees with what is stored.
    #[error("{0}")]
    Conflict(String),
    #[error("{MAX_GROUPS} groups are playing or waiting; send this one when some have ended")]
    Full,
    #[error("the group was cancelled; the same request would go on with it")]
    Cancelled,
    #[error("the server is stopping; send the same request again once it is back")]
    Closing,
    #[error("{0}; the same request goes on with the group once that is mended")]
    Halted(Halt),
    #[error(transparent)]
    Failed(#[from] EngineError),
}

impl From<StoreError> for GroupError {
    fn from(error: StoreError) -> Self {
        match error {
            StoreError::Invalid(in_use) => Self::Conflict(in_use.to_string()),
            other => Self::Failed(other.into()),
        }
    }
}

impl From<Invalid> for GroupError {
    fn from(error: Invalid) -> Self {
        Self::Failed(error.into())
    }
}

impl TrainingServer {
    /// Checks the config, the keys and the tasks.
    pub async fn new(config: Config) -> Result<Self, EngineError> {
        let setup = RunConfig::from_config(config)?;
        setup.env.services().models.check_keys()?;
        let mut tasks = IndexMap::new();
        if !setup.taskset.is_infinite() || setup.selection.limit().is_some() {
            let mut plan = Plan::make(&setup).await?;
            while (tasks.len() as u64) < plan.tasks {
                tasks.extend(plan.next_chunk()?.into_iter().map(|task| (task.key.clone(), task)));
            }
        }
        Ok(Self {
            name: setup.name.clone().unwrap_or_else(|| format!("train-{}", setup.taskset.name())),
            by_idx: tasks.values().map(|task| task.idx).zip(0..).collect(),
            tasks,
            steps: Default::default(),
            episodes: Arc::new(Semaphore::new(setup.max_concurrent)),
            groups: Arc::new(Semaphore::new(MAX_GROUPS as usize)),
            spent: Mutex::default(),
            closing: CancellationToken::new(),
            setup,
        })
    }

    /// What a trainer needs to know before it asks for groups.
    pub fn describe(&self) -> serde_json::Value {
        let Self { setup, name, tasks, .. } = self;
        json!({
            "name": name, "taskset": setup.taskset.name(), "env": setup.env.id(),
            "model": setup.model_name(), "num_rollouts": setup.rollouts,
            "max_concurrent": setup.max_concurrent,
            "idx": tasks.values().map(|task| task.idx).collect::<Vec<_>>(),
        })
    }

    pub fn task_at(&self, idx: u64) -> Option<&Task> {
        self.by_idx.get(&idx).map(|&at| &self.tasks[at])
    }

    /// The task that the taskset's templates make of a trainer's own row.
    pub fn task_of(&self, row: Object) -> Result<Task, Invalid> {
        let task = self.setup.template.render_row(row).map_err(Invalid::new);
        let checked = task.and_then(|task| self.setup.env.check(&task).map(|()| task));
        checked.map_err(|problem| Invalid::new(format!("`task` cannot be used: {problem}")))
    }

    /// Stores the group, or finds the one that has its key. The future must be run to its end.
    pub async fn store_group(
        &self,
        writer: &Writer,
        order: GroupRequest,
    ) -> Result<StoredGroup, GroupError> {
        let _place = self.groups.clone().try_acquire_owned().map_err(|_| {
            if self.closing.is_cancelled() { GroupError::Closing } else { GroupError::Full }
        })?;
        let step = self.step(writer, &order).await?;
        let identity =
            GroupIdentity { step: order.step, key: order.key, task_key: order.task.key.clone() };
        let (run, group) = step.enrol(writer, order.task, identity).await?;
        Ok(StoredGroup { turn: step.turn(&group.identity.key), run, group, step, _place })
    }

    /// Returns once every slot of the group has an episode. Dropping the future cancels it.
    pub async fn run_group(
        &self,
        writer: &Writer,
        booking: &StoredGroup,
    ) -> Result<(), GroupError> {
        let StoredGroup { run, group, step, turn, .. } = booking;
        let playing = async {
            let alone = turn.playing.clone().lock_owned().await;
            let before = *self.spent();
            let gateway = Gateway::new(writer.clone(), self.setup.budget, before);
            let _meter = Meter { host: self, gateway: gateway.clone(), before };
            let (setup, permits) = (step.setup.clone(), self.episodes.clone());
            play_group(setup, run.clone(), group.position, gateway, permits, alone).await
        };
        tokio::select! {
            biased;
            () = self.closing.cancelled() => Err(GroupError::Closing),
            () = turn.cancelled.cancelled() => Err(GroupError::Cancelled),
            halt = playing => halt?.map(GroupError::Halted).map_or(Ok(()), Err),
        }
    }

    /// Returns whether a request for that group was waiting.
    pub async fn cancel(&self, name: Option<&str>, step: u32, key: &str) -> bool {
        self.steps.lock().await.get(&self.run_name(name, step)).is_some_and(|step| step.cancel(key))
    }

    /// Cancels every group, and returns once nothing that the host started is left running.
    pub async fn close(&self) {
        self.closing.cancel();
        let _all = self.groups.acquire_many(MAX_GROUPS).await;
        self.groups.close();
        for step in std::mem::take(&mut *self.steps.lock().await).into_values() {
            step.setup.env.services().stop().await;
        }
    }

    async fn step(&self, writer: &Writer, order: &GroupRequest) -> Result<Arc<Step>, GroupError> {
        let name = self.run_name(order.name.as_deref(), order.step);
        let setup = self.setup_for(&name, order)?;
        let mut steps = self.steps.lock().await;
        let step = match steps.get(&name) {
            Some(step) => step.admit(&setup).map(|()| step.clone())?,
            None => Arc::new(Step::open(writer, &name, setup).await?),
        };
        steps.shift_remove(&name);
        steps.insert(name, step.clone());

        let is_idle = |step: &Arc<Step>| Arc::strong_count(step) == 1;
        while steps.values().filter(|step| is_idle(step)).count() > IDLE_STEPS
            && let Some(oldest) = steps.values().position(is_idle)
            && let Some((_, idle)) = steps.shift_remove_index(oldest)
        {
            idle.setup.env.services().stop().await;
        }
        Ok(step)
    }

    /// It starts nothing until it is used.
    fn setup_for(&self, name: &str, order: &GroupRequest) -> Result<Arc<RunConfig>, Invalid> {
        check_run_name(name)?;
        if order.rollouts.is_some_and(|rollouts| rollouts.get() > MAX_GROUP_SIZE) {
            return Err(Invalid::new(format!("`num_rollouts` must be at most {MAX_GROUP_SIZE}")));
        }
        let keys = [
            ("name", json!(name)),
            ("model", json!(order.model)),
            ("sampling", json!(order.sampling)),
            ("num_rollouts", json!(order.rollouts)),
        ];
        let keys = keys.into_iter().filter(|(_, value)| !value.is_null()).collect();
        RunConfig::listing(
            self.setup.config.without(&["select"]).with("the request", keys),
            Vec::new(),
        )
    }

    fn run_name(&self, name: Option<&str>, step: u32) -> String {
        format!("{}.step-{step}", name.unwrap_or(&self.name))
    }

    fn spent(&self) -> MutexGuard<'_, Usage> {
        self.spent.lock()
    }
}

/// Adds what a group bought to the host's total, however the group ends. Each group has a gateway of
/// its own, so that a model server's restart halts only the groups that it catches.
struct Meter<'a> {
    host: &'a TrainingServer,
    gateway: Gateway,
    before: Usage,
}

impl Drop for Meter<'_> {
    fn drop(&mut self) {
        let (now, before) = (self.gateway.spent(), self.before);
        let more = |now: Option<u64>, before: Option<u64>| Some(now? - before.unwrap_or(0));
        *self.host.spent() += Usage {
            input_tokens: more(now.input_tokens, before.input_tokens),
            output_tokens: more(now.output_tokens, before.output_tokens),
            cost: now.cost.map(|cost| cost - before.cost.unwrap_or(0.0)),
            ..Usage::default()
        };
    }
}

//! The agents of one episode, and every agent run that the env starts.
//!
//! The runs live here and not in the env's futures, so that one which the env drops, or a timeout
//! cuts short, still joins the episode.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use futures_util::FutureExt;
use futures_util::future::{BoxFuture, join_all};
use parking_lot::Mutex;
use tokio::sync::Semaphore;

use super::failure;
use crate::agent::{Agent, AgentRun, AgentRunSpec, RetriesUsed, SharedRuntime};
use crate::config::Invalid;
use crate::gateway::{Journal, ModelCaller};
use crate::provider::Model;
use crate::types::{Failure, Message, Score, Task, Trace, stop};

/// In one episode.
pub const MAX_AGENT_RUNS: u32 = 10_000;

/// The agents of one episode, by role.
///
/// Once the run halts, for a spent budget or a bad key, the env's future is dropped. A resume runs
/// it again from the start, with the replies that were stored.
pub struct Agents {
    inputs: EpisodeInputs,
    /// By role, how many agent runs the env has asked for.
    asked: Vec<AtomicU32>,
    /// By role and number.
    runs: Mutex<BTreeMap<(usize, u32), RunHandle>>,
    permits: Semaphore,
}

pub(super) struct EpisodeInputs {
    /// `agents` and `models` have one entry for each role, in the env's order.
    pub agents: Arc<[Arc<Agent>]>,
    pub models: Arc<[Model]>,
    pub task: Arc<Task>,
    pub journal: Arc<Journal>,
    pub max_concurrent: u32,
    pub env_makes_tasks: bool,
    pub reply_policy: ReplyPolicy,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum ReplyPolicy {
    Reuse,
    /// Call the model again.
    Ignore,
}

/// Names one agent run, through all its tries, to the [`Agents`] that own it.
#[derive(Clone)]
pub(super) struct RunHandle(Arc<RunSlot>);

struct RunSlot {
    role: usize,
    number: u32,
    /// The try that is under way.
    open: tokio::sync::Mutex<Option<AgentRun>>,
    history: Mutex<History>,
}

#[derive(Default)]
struct History {
    /// Of the latest try that has closed.
    trace: Option<Box<Trace>>,
    /// Set where it is not the episode's own.
    task: Option<Arc<Task>>,
    /// Why each earlier try was given up.
    retried: Vec<Failure>,
    retries_used: RetriesUsed,
}

impl Agents {
    /// A runtime like the one that `role` would have for `task`, for agents to
    /// [borrow](super::AgentRunBuilder::borrowing).
    pub fn provision(&self, role: &str, task: &Task) -> Result<SharedRuntime, Failure> {
        Ok(self.inputs.agents[self.position(role)?].provision(task))
    }

    /// Gives `score` to a trace that these agents have returned, in place of any of that name. A
    /// replay carries it over; one that should be computed again belongs in
    /// [`finalize`](super::Env::finalize).
    pub fn record(&self, trace: &Trace, score: Score) {
        self.amend(trace.id.as_str(), |trace| trace.record(score));
    }

    pub(super) fn new(inputs: EpisodeInputs) -> Self {
        Self {
            asked: inputs.agents.iter().map(|_| AtomicU32::new(0)).collect(),
            runs: Mutex::default(),
            permits: Semaphore::new(inputs.max_concurrent as usize),
            inputs,
        }
    }

    /// The episode's own task.
    pub(super) fn task(&self) -> &Arc<Task> {
        &self.inputs.task
    }

    /// Takes the next agent run of `role`.
    pub(super) fn reserve(&self, role: &str) -> Result<RunHandle, Failure> {
        let number = self.asked[self.position(role)?].fetch_add(1, Ordering::Relaxed);
        self.reserve_numbered(role, number)
    }

    /// For an env that numbers its agent runs itself.
    pub(super) fn reserve_numbered(&self, role: &str, number: u32) -> Result<RunHandle, Failure> {
        let (role, mut runs) = (self.position(role)?, self.runs.lock());
        if runs.len() >= MAX_AGENT_RUNS as usize {
            return Err(failure(format!(
                "an episode can have at most {MAX_AGENT_RUNS} agent runs"
            )));
        }
        if runs.contains_key(&(role, number)) {
            let problem = "the env was run again, and asked for other agent runs than before";
            return Err(failure(problem));
        }
        let slot = RunSlot { role, number, open: None.into(), history: Mutex::default() };
        Ok(runs.entry((role, number)).or_insert(RunHandle(Arc::new(slot))).clone())
    }

    /// Checks what could not be checked when the run was planned, and notes the agent's task.
    pub(super) fn assign(&self, run: &RunHandle, spec: &AgentRunSpec) -> Result<(), Failure> {
        let (agent, task) = (self.agent(run), &spec.task);
        let is_episodes_own = Arc::ptr_eq(task, self.task()) || task == self.task();
        if !is_episodes_own || self.inputs.env_makes_tasks {
            let unfit = |problem: Invalid| {
                let role = &agent.role.name;
                failure(format!("`{role}` cannot run the task that it was given: {problem}"))
            };
            agent.check(task).map_err(unfit)?;
            agent.check_graders(task).map_err(unfit)?;
        }
        if let Some(runtime) = &spec.borrowed {
            agent.may_borrow(runtime, task)?;
        }
        run.0.history.lock().task = (!is_episodes_own).then(|| task.clone());
        Ok(())
    }

    /// Takes an agent from its prompt to its scores. Unless its runtime is borrowed, it is tried
    /// again for as long as it fails and its role's `retries` allow.
    pub(super) fn run_to_end<'a>(
        &'a self,
        run: &'a RunHandle,
        spec: &'a AgentRunSpec,
    ) -> BoxFuture<'a, Result<Trace, Failure>> {
        async move {
            if spec.masked || spec.task.prompt.is_none() {
                let role = &self.agent(run).role.name;
                return Err(failure(format!(
                    "`{role}` has no prompt to run; give its task one, or speak first in an \
                     interaction"
                )));
            }
            let _permit = self.permits.acquire().await;
            loop {
                let mut open = run.0.open.lock().await;
                let agent_run = open.insert(self.new_try(run, spec));
                agent_run.open().await;
                agent_run.respond(agent_run.prompt()).await;
                let trace = agent_run.close(stop::AGENT_COMPLETED).await;
                let trace = run.end_try(&mut open, trace);
                match &trace.error {
                    Some(error) if spec.borrowed.is_none() && self.retry(run, error).await => {}
                    _ => return Ok(*trace),
                }
            }
        }
        .boxed()
    }

    /// Sets an agent up. Returns its trace so far, and the prompt that it may see.
    pub(super) fn open<'a>(
        &'a self,
        run: &'a RunHandle,
        spec: &'a AgentRunSpec,
    ) -> BoxFuture<'a, Result<(Trace, Vec<Message>), Failure>> {
        async move {
            let _permit = self.permits.acquire().await;
            let mut open = run.0.open.lock().await;
            let agent_run = open.insert(self.new_try(run, spec));
            agent_run.open().await;
            let trace = agent_run.trace();
            let Some(error) = trace.error else { return Ok((trace, agent_run.prompt())) };
            let trace = agent_run.close(stop::ERROR).await;
            run.end_try(&mut open, trace);
            Err(error)
        }
        .boxed()
    }

    /// Gives an [open](Self::open) agent `incoming`. Returns its trace once it has answered.
    pub(super) fn respond<'a>(
        &'a self,
        run: &'a RunHandle,
        incoming: Vec<Message>,
    ) -> BoxFuture<'a, Result<Trace, Failure>> {
        async move {
            let _permit = self.permits.acquire().await;
            let mut open = run.0.open.lock().await;
            let agent_run = open.as_mut().ok_or_else(|| failure("the interaction has closed"))?;
            agent_run.respond(incoming).await;
            Ok(agent_run.trace())
        }
        .boxed()
    }

    /// Scores an open agent as it stands, or fails it with `error`. `None` if it is not open.
    pub(super) fn close<'a>(
        &'a self,
        run: &'a RunHandle,
        error: Option<&'a Failure>,
    ) -> BoxFuture<'a, Option<Trace>> {
        async move {
            let _permit = self.permits.acquire().await;
            let mut open = run.0.open.lock().await;
            let agent_run = open.as_mut()?;
            if let Some(error) = error {
                agent_run.fail(error.clone());
            }
            let trace = agent_run.close(stop::USER_CLOSED).await;
            Some(*run.end_try(&mut open, trace))
        }
        .boxed()
    }

    /// [Closes](Self::close) the runs that are open, and takes the traces: by role, each role's in
    /// the order in which they were asked for.
    pub(super) async fn close_all(&self, error: Option<&Failure>) -> Vec<Trace> {
        let runs: Vec<_> = self.runs.lock().values().cloned().collect();
        join_all(runs.iter().map(|run| self.close(run, error))).await;
        runs.iter().filter_map(|run| Some(*run.0.history.lock().trace.take()?)).collect()
    }

    /// If the role's `retries` allow another try after `error`, waits for it and returns true.
    pub(super) async fn retry(&self, run: &RunHandle, error: &Failure) -> bool {
        let Agent { role, retries, .. } = &**self.agent(run);
        let delay = retries.next_delay([error], &mut run.0.history.lock().retries_used);
        let Some(delay) = delay else { return false };
        let delay_ms = delay.as_millis() as u64;
        tracing::debug!(role = role.name, error = error.kind, delay_ms, "retrying the agent");
        tokio::time::sleep(delay).await;
        self.discard_try(run, error);
        true
    }

    /// Makes the next try a new one, which reuses no reply of the last.
    pub(super) fn discard_try(&self, run: &RunHandle, error: &Failure) {
        run.0.history.lock().retried.push(error.clone());
    }

    /// Changes the trace that has this id.
    pub(super) fn amend(&self, id: &str, change: impl FnOnce(&mut Trace)) {
        for run in self.runs.lock().values() {
            if let Some(trace) = &mut run.0.history.lock().trace
                && trace.id.as_str() == id
            {
                return change(trace);
            }
        }
    }

    /// Runs `work`, which runs agents in another process, when `max_concurrent_agents` allows.
    pub(super) async fn with_permit<T>(&self, work: impl Future<Output = T>) -> T {
        let _permit = self.permits.acquire().await;
        work.await
    }

    /// The model of an agent that runs in another process, and the way to call it.
    pub(super) fn model_for(&self, run: &RunHandle) -> (&Model, ModelCaller) {
        (&self.inputs.models[run.0.role], self.caller(run, 0))
    }

    /// Has the trace of an agent that ran in another process join the episode.
    pub(super) fn add_trace(&self, run: &RunHandle, trace: Trace) {
        run.0.history.lock().trace = Some(Box::new(trace));
    }

    fn new_try(&self, run: &RunHandle, spec: &AgentRunSpec) -> AgentRun {
        let ignored = u32::from(self.inputs.reply_policy == ReplyPolicy::Ignore);
        let discarded = run.0.history.lock().retried.len() as u32;
        let model = &self.inputs.models[run.0.role];
        AgentRun::new(self.agent(run), model, self.caller(run, ignored + discarded), spec)
    }

    /// The caller of the try that comes `later` tries after the latest in the journal.
    fn caller(&self, run: &RunHandle, later: u32) -> ModelCaller {
        let journal = &self.inputs.journal;
        let mut id = journal.latest_try(&self.agent(run).role.name, run.0.number);
        id.retry += later;
        ModelCaller::new(journal.clone(), id)
    }

    fn agent(&self, run: &RunHandle) -> &Arc<Agent> {
        &self.inputs.agents[run.0.role]
    }

    fn position(&self, role: &str) -> Result<usize, Failure> {
        let names = || self.inputs.agents.iter().map(|agent| agent.role.name.as_str());
        names().position(|name| name == role).ok_or_else(|| {
            let known = names().collect::<Vec<_>>().join(", ");
            failure(format!("there is no role `{role}`; the roles are: {known}"))
        })
    }
}

impl RunHandle {
    /// Lets go of the try that gave `trace`, and of its runtime, and keeps the trace.
    fn end_try(&self, open: &mut Option<AgentRun>, mut trace: Trace) -> Box<Trace> {
        *open = None;
        let mut history = self.0.history.lock();
        trace.task = history.task.clone();
        trace.retried.splice(..0, history.retried.clone());
        history.trace.insert(Box::new(trace)).clone()
    }
}

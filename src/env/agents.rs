//! An env's handle on its agents, for one episode.
//!
//! The rollouts live here and not in the env's futures, so that one which the env drops, or a
//! timeout cuts, still joins the episode.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use futures_util::future::join_all;
use parking_lot::Mutex;
use tokio::sync::Semaphore;

use super::{AgentRunBuilder, Troupe, failure};
use crate::agent::{Agent, AgentRun, SharedRuntime};
use crate::gateway::Journal;
use crate::types::{Failure, Score, Task, Trace, stop};

/// In one episode.
pub const MAX_AGENT_RUNS: u32 = 10_000;

/// The agents of one episode, by role.
///
/// Once the run halts, for a spent budget or a bad key, no method here returns: the env's future is
/// dropped, and a resume plays it again from the start with the replies that were bought.
pub struct Agents {
    pub(super) troupe: Arc<Troupe>,
    pub(super) task: Arc<Task>,
    pub(super) journal: Arc<Journal>,
    /// Whether every rollout passes over the try that the journal has.
    pub(super) afresh: bool,
    /// How many rollouts of each role the env has asked for.
    asked: Vec<AtomicU32>,
    places: Mutex<BTreeMap<Ticket, Arc<Place>>>,
    permits: Semaphore,
}

/// A role's position among the env's, and which of that role's rollouts is meant.
pub(super) type Ticket = (usize, u32);

#[derive(Default)]
pub(super) struct Place {
    pub rollout: tokio::sync::Mutex<Option<AgentRun>>,
    pub standing: Mutex<Standing>,
}

#[derive(Default)]
pub(super) struct Standing {
    /// The latest that has closed.
    pub trace: Option<Trace>,
    /// Set where it is not the episode's own.
    pub task: Option<Arc<Task>>,
    pub retried: Vec<Failure>,
}

impl Place {
    /// Closes the rollout, if one is open, and lets go of its runtime.
    pub async fn close(&self, rollout: &mut Option<AgentRun>, condition: &str) -> Option<Trace> {
        let mut trace = rollout.as_mut()?.close(condition).await;
        *rollout = None;
        let mut standing = self.standing.lock();
        trace.task = standing.task.clone();
        trace.retried.splice(..0, standing.retried.clone());
        Some(standing.trace.insert(trace).clone())
    }
}

impl Agents {
    /// Takes the next rollout of `role`, to be played with the methods of [`AgentRunBuilder`].
    ///
    /// A resume finds a rollout's replies by its role and its number, which this call fixes. So ask
    /// for each role's rollouts in the same order every time, whichever of them ends first.
    pub fn cast(&self, role: &str) -> Result<AgentRunBuilder<'_>, Failure> {
        let at = self.position(role)?;
        self.casting((at, self.asked[at].fetch_add(1, Ordering::Relaxed)))
    }

    /// Short for [`cast`](Self::cast) and [`AgentRunBuilder::run`].
    pub fn run<'a>(
        &'a self,
        role: &str,
        task: &'a Arc<Task>,
    ) -> impl Future<Output = Result<Trace, Failure>> + Send + use<'a> {
        let casting = self.cast(role);
        async move { casting?.run(task).await }
    }

    /// A runtime like the one that `role` would have for `task`, for rollouts to
    /// [borrow](AgentRunBuilder::borrowing).
    pub fn provision(&self, role: &str, task: &Task) -> Result<SharedRuntime, Failure> {
        Ok(self.troupe.agents[self.position(role)?].provision(task))
    }

    /// Gives `score` to a trace that these agents have returned, in place of any of that name. A
    /// replay carries it over; one that should be computed again belongs in
    /// [`finalize`](super::Env::finalize).
    pub fn record(&self, trace: &Trace, score: Score) {
        self.amend(trace.id.as_str(), |trace| trace.record(score));
    }

    pub(crate) fn amend(&self, id: &str, change: impl FnOnce(&mut Trace)) {
        for place in self.places.lock().values() {
            let mut standing = place.standing.lock();
            if let Some(kept) = standing.trace.as_mut().filter(|kept| kept.id.as_str() == id) {
                return change(kept);
            }
        }
    }

    pub(super) fn new(
        troupe: &Arc<Troupe>,
        task: &Arc<Task>,
        journal: &Arc<Journal>,
        afresh: bool,
    ) -> Self {
        Self {
            troupe: troupe.clone(),
            task: task.clone(),
            journal: journal.clone(),
            afresh,
            asked: troupe.agents.iter().map(|_| AtomicU32::new(0)).collect(),
            places: Mutex::default(),
            permits: Semaphore::new(troupe.max_concurrent as usize),
        }
    }

    /// Numbers the next rollout of `role`, for an env that plays it elsewhere.
    pub(super) fn reserve(&self, role: &str) -> Result<Ticket, Failure> {
        let at = self.position(role)?;
        let ticket = (at, self.asked[at].fetch_add(1, Ordering::Relaxed));
        self.casting(ticket).map(|_| ticket)
    }

    /// Has the trace of a [reserved](Self::reserve) rollout join the episode.
    pub(super) fn admit(&self, ticket: Ticket, trace: Trace) {
        if let Some(place) = self.places.lock().get(&ticket) {
            place.standing.lock().trace = Some(trace);
        }
    }

    pub(super) fn position(&self, role: &str) -> Result<usize, Failure> {
        let names = || self.troupe.agents.iter().map(|agent| agent.role.name.as_str());
        names().position(|name| name == role).ok_or_else(|| {
            let known = names().collect::<Vec<_>>().join(", ");
            failure(format!("there is no role `{role}`; the roles are: {known}"))
        })
    }

    pub(super) fn agent(&self, (role, _): Ticket) -> &Arc<Agent> {
        &self.troupe.agents[role]
    }

    pub(super) fn casting(&self, ticket: Ticket) -> Result<AgentRunBuilder<'_>, Failure> {
        let mut places = self.places.lock();
        if places.len() >= MAX_AGENT_RUNS as usize {
            return Err(failure(format!("an episode can have at most {MAX_AGENT_RUNS} rollouts")));
        }
        let place = Arc::new(Place::default());
        if places.contains_key(&ticket) {
            return Err(failure("the env was run again, and asked for other rollouts than before"));
        }
        places.insert(ticket, place.clone());
        Ok(AgentRunBuilder::new(self, ticket, place))
    }

    /// Runs `work` when `max_concurrent_agents` allows.
    pub(super) async fn acting<T>(&self, work: impl Future<Output = T>) -> T {
        let _permit = self.permits.acquire().await;
        work.await
    }

    /// The traces by role, each role's in the order in which they were asked for. A rollout that is
    /// still open is scored as it stands, or fails with `cut`.
    pub(super) async fn close_all(&self, cut: Option<&Failure>) -> Vec<Trace> {
        let places = self.places.lock().clone();
        let permits = &self.permits;
        let traces = places.values().map(|place| async move {
            let mut rollout = place.rollout.lock().await;
            if let Some(open) = rollout.as_mut() {
                cut.into_iter().for_each(|failure| open.fail(failure.clone()));
                let _permit = permits.acquire().await;
                Box::pin(place.close(&mut rollout, stop::USER_CLOSED)).await;
            }
            place.standing.lock().trace.take()
        });
        join_all(traces).await.into_iter().flatten().collect()
    }
}

//! Runs the attempts of one slot, and commits each episode as it ends.

use std::sync::Arc;

use futures_util::FutureExt;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tracing::Instrument;

use super::corrections::corrector;
use super::monitor::Monitor;
use super::options::OnResume;
use super::run_config::RunConfig;
use super::signals::Signals;
use super::supervise::{Supervisor, may_be_signalled};
use crate::agent::RetriesUsed;
use crate::gateway::{Abort, Gateway, Halt, Journal};
use crate::store::{Attempt, LastAttempt, PendingTask, Run, Slot, StoreError};
use crate::types::{Episode, Task};

/// What the slots of a run share.
pub struct SlotRunner {
    pub config: Arc<RunConfig>,
    pub run: Run,
    pub gateway: Gateway,
    /// One for each episode that may run at once.
    pub permits: Arc<Semaphore>,
    pub monitor: Monitor,
}

/// A slot that has no episode yet, or an errored one that may be tried again.
pub struct PendingSlot {
    pub task: Arc<Task>,
    /// The answer that a correction gives the task in the run's scoring.
    pub corrected: Option<String>,
    pub slot: Slot,
    pub last: Option<LastAttempt>,
}

/// Always `Some`: the semaphore is never closed.
pub type Permit = Option<OwnedSemaphorePermit>;

impl PendingSlot {
    pub fn all_of(
        PendingTask { task, corrected, slots, .. }: PendingTask,
    ) -> impl Iterator<Item = Self> {
        let task = Arc::new(task);
        slots.into_iter().map(move |(slot, last)| Self {
            task: task.clone(),
            corrected: corrected.clone(),
            slot,
            last,
        })
    }
}

impl SlotRunner {
    pub fn supervisor<'a>(&'a self, signals: &'a Signals) -> Supervisor<'a> {
        let RunConfig { options, env, .. } = &*self.config;
        let (drain_timeout, runs_programs) = (options.drain_timeout, env.runs_programs());
        Supervisor { gateway: &self.gateway, signals, drain_timeout, runs_programs }
    }

    pub async fn permit(&self) -> Permit {
        self.permits.clone().acquire_owned().await.ok()
    }

    /// Returns once the slot's last episode is committed, or the run has halted.
    pub fn run_slot(&self, pending: PendingSlot, mut permit: Permit) -> impl Future<Output = ()> {
        let PendingSlot { mut task, corrected, slot, last } = pending;
        let span = tracing::debug_span!("episode", task = %task.key, rollout = slot.rollout);
        let RunConfig { env, models, keys, .. } = &*self.config;
        let attempts = async move {
            if let Some(answer) = corrected {
                corrector(keys)?.apply(Arc::make_mut(&mut task), &answer);
            }
            let mut journal = self.next_attempt(slot, last).await?;
            let mut retries_used = RetriesUsed::default();
            loop {
                tracing::debug!(attempt = journal.attempt().number, "episode started");
                match env.run_episode(models, &task, &journal).await.map(Arc::new) {
                    Err(Abort::Halted) => {
                        tracing::debug!("episode left unfinished");
                        return Ok(None);
                    }
                    Err(reason @ Abort::RebuildFailed) => {
                        tracing::debug!(%reason, "restarting the episode");
                    }
                    Ok(episode) => {
                        if may_be_signalled(&self.gateway, env, &episode).await {
                            return Ok(None);
                        }
                        // Its calls are committed, so the next episode need not wait for the disk.
                        drop(permit);
                        self.commit(&journal, episode.clone()).await?;
                        let delay = env.retries.next_delay(episode.failures(), &mut retries_used);
                        let Some(delay) = delay else { return Ok(Some(episode)) };
                        tracing::debug!(
                            delay_ms = delay.as_millis() as u64,
                            "retrying the episode"
                        );
                        if tokio::time::timeout(delay, self.gateway.halted()).await.is_ok() {
                            return Ok(Some(episode));
                        }
                        permit = self.permit().await;
                    }
                }
                journal = self.new_attempt(journal.attempt().restarted());
            }
        };
        self.monitor.began();
        attempts.instrument(span).map(|outcome| self.end_slot(outcome))
    }

    /// The journal of the attempt with which a slot continues.
    pub async fn next_attempt(
        &self,
        slot: Slot,
        last: Option<LastAttempt>,
    ) -> Result<Arc<Journal>, StoreError> {
        use LastAttempt::{Finished, Unfinished};
        let continued = match (last, self.config.options.on_resume) {
            (None, _) => return Ok(self.new_attempt(Attempt::new(self.run.id, slot, 1))),
            (Some(Unfinished(last) | Finished(last)), OnResume::Restart) => {
                return Ok(self.new_attempt(last.restarted()));
            }
            (Some(Unfinished(last)), OnResume::Continue) => last,
            (Some(Finished(last)), OnResume::Continue) => last.continued(),
        };
        let (gateway, scoring) = (self.gateway.clone(), self.run.scoring.number);
        Ok(Arc::new(Journal::load(gateway, Arc::new(continued), scoring).await?))
    }

    pub async fn commit(&self, journal: &Journal, episode: Arc<Episode>) -> Result<(), StoreError> {
        let attempt = journal.attempt().clone();
        self.gateway.writer().commit_episode(self.run.scoring, attempt, episode.clone()).await?;
        log_committed(&episode);
        Ok(())
    }

    /// `outcome` has the slot's last episode, or `None` if the run halted first.
    fn end_slot(&self, outcome: Result<Option<Arc<Episode>>, StoreError>) {
        match outcome {
            Ok(episode) => self.monitor.ended(episode.as_deref()),
            Err(error) => {
                self.gateway.halt(Halt::Store(error));
                self.monitor.ended(None);
            }
        }
    }

    fn new_attempt(&self, attempt: Attempt) -> Arc<Journal> {
        Arc::new(Journal::fresh(self.gateway.clone(), Arc::new(attempt), self.run.scoring.number))
    }
}

fn log_committed(episode: &Episode) {
    tracing::debug!(
        id = %episode.id.as_str(),
        reward = episode.reward(),
        error = episode.failure().map(|failure| failure.kind.as_str()),
        status = episode.failure().and_then(|failure| failure.status_code),
        resumed = episode.resumed,
        elapsed_ms = episode.duration.map(|time| time.as_millis() as u64),
        "episode committed"
    );
}

/// Every episode holds a connection, and an agent's holds pipes too.
pub fn allow_open_files(episodes: usize) {
    use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
    let limit = getrlimit(Resource::Nofile);
    let wanted = (256 + 16 * episodes as u64).min(limit.maximum.unwrap_or(u64::MAX));
    if limit.current.is_some_and(|current| current < wanted) {
        // If this is refused, the calls that cannot connect say so.
        let _ = setrlimit(Resource::Nofile, Rlimit { current: Some(wanted), ..limit });
    }
}

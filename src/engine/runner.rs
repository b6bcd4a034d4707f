//! A run that this process owns, from its first pending slot to its last.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use futures_util::TryStreamExt;
use tokio::sync::Semaphore;

use super::error::EngineError;
use super::monitor::Monitor;
use super::prices::fill_in_costs;
use super::run_config::RunConfig;
use super::scheduler::{Scheduler, pending_slots};
use super::signals::Signals;
use super::slots::{PendingSlot, SlotRunner, allow_open_files};
use super::spending::count_spent;
use super::supervise::halt_of;
use super::verdicts::same_judges;
use crate::config::Invalid;
use crate::gateway::{Gateway, Halt};
use crate::store::{Reader, Run, RunLock, Writer};
use crate::types::{Boundary, Episode, Failure};

const ANNOUNCE_EVERY: Duration = Duration::from_millis(250);

/// A run that this process owns.
pub struct Runner {
    slots: Arc<SlotRunner>,
    /// If so, a task's stored fields may be those of another scoring.
    was_replayed: bool,
    lock: RunLock,
}

impl Runner {
    pub(super) async fn new(
        config: Arc<RunConfig>,
        writer: Writer,
        run: Run,
        lock: RunLock,
    ) -> Result<Self, EngineError> {
        fill_in_costs(&writer, &run, &config.env.services().models).await?;
        let (stored, judges) = (run.clone(), config.env.services().models.judges());
        let keys = config.keys.shown();
        let read = move |reader: &Reader| {
            let was_replayed = reader.scoring_entries(stored.id)?.len() > 1;
            let same_judges = same_judges(reader, &stored, &judges, &keys)?;
            Ok((reader.progress(&stored)?, reader.spend(stored.id)?, was_replayed, same_judges))
        };
        let (progress, spent, was_replayed, same_judges) = writer.store().read(read).await?;
        count_spent(writer.store(), &run, &config.options.budget, spent).await?;
        let gateway = Gateway::new(writer, config.options.budget.clone(), spent);
        gateway.reuse_verdicts(same_judges);
        let monitor = Monitor::new(
            run.size.planned,
            progress,
            gateway.clone(),
            config.env.services().models.clone(),
        );
        let permits = Arc::new(Semaphore::new(config.options.max_concurrent));
        let slots = Arc::new(SlotRunner { config, run, gateway, permits, monitor });
        Ok(Self { slots, was_replayed, lock })
    }

    pub fn run(&self) -> &Run {
        &self.slots.run
    }

    pub fn writer(&self) -> &Writer {
        self.slots.gateway.writer()
    }

    pub(super) fn slots(&self) -> &SlotRunner {
        &self.slots
    }

    pub fn monitor(&self) -> Monitor {
        self.slots.monitor.clone()
    }

    /// Refuses if some episode is pending, and one of its models needs a variable that is unset.
    pub fn check_keys(&self) -> Result<(), Invalid> {
        let tally = self.slots.monitor.now();
        if tally.done == tally.planned {
            return Ok(());
        }
        self.slots.config.env.services().models.check_keys()
    }

    /// Gives every pending slot one more attempt, unless the run halts or a signal comes. Returns
    /// why it halted, if it did.
    pub async fn run_pending(&self, signals: &Signals) -> Result<Option<Halt>, EngineError> {
        let SlotRunner { config, run, gateway, monitor, .. } = &*self.slots;
        let (tally, max_concurrent) = (monitor.now(), config.options.max_concurrent);
        tracing::debug!(run = run.name, tally.planned, tally.done, max_concurrent, "run started");
        if tally.done < tally.planned {
            signals.unless_raised(config.env.services().start()).await.transpose()?;
            allow_open_files(max_concurrent);
        }
        let mut scheduler = Scheduler::new(self.slots.clone(), self.was_replayed);
        let supervisor = self.slots.supervisor(signals);
        let outcome = tokio::select! {
            outcome = supervisor.run(scheduler.run()) => outcome,
            never = self.keep_announcing() => match never {},
        };
        scheduler.shutdown().await;
        config.env.services().stop().await;
        let tally = monitor.now();
        tracing::debug!(run = run.name, tally.planned, tally.done, tally.errored, "run ended");
        halt_of(gateway, outcome)
    }

    /// Closes the run and sends no call. A slot that has no episode gets one that says so.
    pub async fn give_up(&self) -> Result<(), EngineError> {
        self.writer().give_up_errors(self.run().scoring.id).await?;
        let abandon = async |PendingSlot { slot, last, .. }| {
            let journal = self.slots.next_attempt(slot, last).await?;
            let failure = Failure::new(Boundary::Abandoned, "given up before it had a result");
            let episode = Episode { error: Some(failure), ..journal.episode() };
            self.slots.commit(&journal, Arc::new(episode)).await
        };
        Ok(pending_slots(&self.slots).try_for_each_concurrent(256, abandon).await?)
    }

    async fn keep_announcing(&self) -> Infallible {
        loop {
            tokio::time::sleep(ANNOUNCE_EVERY).await;
            self.lock.announce_under_way(self.slots.monitor.now().running);
        }
    }
}

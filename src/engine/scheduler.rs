//! Starts the pending slots of a run in order, so many at once.

use std::sync::Arc;

use futures_util::{Stream, TryStreamExt, stream};
use tokio::sync::{Mutex, OwnedMutexGuard};
use tokio::task::JoinSet;

use super::error::EngineError;
use super::plan::unusable_task;
use super::slots::{PendingSlot, SlotRunner};
use crate::store::{Reader, StoreError};

const TASKS_PER_PAGE: u32 = 256;

pub(super) struct Scheduler {
    slots: Arc<SlotRunner>,
    /// If so, a task's stored fields may be those of another scoring.
    was_replayed: bool,
    /// The one task that starts the slots. On the caller's thread, it would have to be woken from
    /// another for every episode.
    starter: JoinSet<Result<(), EngineError>>,
    /// The starter holds this until it ends.
    running: Arc<Mutex<JoinSet<()>>>,
}

impl Scheduler {
    pub fn new(slots: Arc<SlotRunner>, was_replayed: bool) -> Self {
        Self { slots, was_replayed, starter: JoinSet::new(), running: Arc::default() }
    }

    /// Starts slots until none is left or the run halts, and waits for those that it started.
    pub async fn run(&mut self) -> Result<(), EngineError> {
        let running = self.running.clone().lock_owned().await;
        self.starter.spawn(start_all(self.slots.clone(), self.was_replayed, running));
        if let Some(started) = self.starter.join_next().await {
            started??;
        }
        let mut running = self.running.lock().await;
        while let Some(ended) = running.join_next().await {
            ended?;
        }
        Ok(())
    }

    /// Drops whatever is still running, and waits until it is gone.
    pub async fn shutdown(mut self) {
        self.starter.shutdown().await;
        self.running.lock().await.shutdown().await;
    }
}

async fn start_all(
    slots: Arc<SlotRunner>,
    was_replayed: bool,
    mut running: OwnedMutexGuard<JoinSet<()>>,
) -> Result<(), EngineError> {
    let start = async {
        let mut pending = std::pin::pin!(pending_slots(&slots));
        while let Some(mut slot) = pending.try_next().await? {
            if was_replayed {
                slots.config.tasks.template.rerender(Arc::make_mut(&mut slot.task))?;
            }
            if running.is_empty() {
                // This machine may lack what the one that planned the run had, such as a sandbox.
                let task = &slot.task;
                slots.config.env.check(task).map_err(|problem| unusable_task(task, &problem))?;
            }
            let must_wait = slots.permits.available_permits() == 0;
            let permit = slots.permit().await;
            if must_wait {
                // Lets other episodes end first. Several that start together cost less CPU each.
                tokio::task::yield_now().await;
            }
            while let Some(ended) = running.try_join_next() {
                ended?;
            }
            let slots = slots.clone();
            running.spawn(async move { slots.run_slot(slot, permit).await });
        }
        Ok(())
    };
    tokio::select! {
        biased;
        () = slots.gateway.halted() => Ok(()),
        started = start => started,
    }
}

/// Read a page at a time, so that memory does not grow with the run.
pub(super) fn pending_slots(
    slots: &SlotRunner,
) -> impl Stream<Item = Result<PendingSlot, StoreError>> + Send {
    let pages = stream::try_unfold(0, move |position| async move {
        let run = slots.run.clone();
        let read = move |reader: &Reader| reader.pending_tasks(&run, position, TASKS_PER_PAGE);
        let page = slots.gateway.writer().store().read(read).await?;
        let Some(last) = page.last() else { return Ok::<_, StoreError>(None) };
        let next = last.position + 1;
        let slots = page.into_iter().flat_map(PendingSlot::all_of).map(Ok);
        Ok(Some((stream::iter(slots), next)))
    });
    pages.try_flatten()
}

//! Plays the slots that a run owes, so many at once, and lands each episode as it ends.

mod group;

use std::sync::Arc;

use futures_util::{Stream, TryStreamExt, stream};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::task::JoinSet;

pub(super) use self::group::play_group;
use super::plan::unfit;
use super::setup::OnResume;
use super::supervise::{conclude, until_stopped};
use super::{EngineError, Monitor, RunConfig};
use crate::agent::RetriesUsed;
use crate::gateway::{Abort, Gateway, Halt, Journal};
use crate::store::{Attempt, LastAttempt, PendingTask, Run, RunLock, Slot, StoreError, Writer};
use crate::types::{Boundary, Episode, Failure, Task};

const TASKS_PER_PAGE: u32 = 256;

/// A run that this process owns.
pub struct Runner {
    player: Arc<Player>,
    _lock: RunLock,
}

struct Player {
    setup: Arc<RunConfig>,
    run: Run,
    gateway: Gateway,
    permits: Arc<Semaphore>,
    monitor: Monitor,
}

struct OwedSlot {
    task: Arc<Task>,
    slot: Slot,
    last: Option<LastAttempt>,
}

impl Runner {
    pub(super) async fn new(
        setup: Arc<RunConfig>,
        writer: Writer,
        run: Run,
        lock: RunLock,
    ) -> Result<Self, EngineError> {
        let stored = run.clone();
        let standing = move |reader: &crate::store::Reader| {
            Ok((reader.progress(&stored)?, reader.spend(stored.id)?))
        };
        let (progress, spent) = writer.store().read(standing).await?;
        let gateway = Gateway::new(writer, setup.budget, spent);
        let monitor = Monitor::new(run.size.planned, progress, gateway.clone());
        let permits = Arc::new(Semaphore::new(setup.max_concurrent));
        Ok(Self { player: Arc::new(Player { setup, run, gateway, permits, monitor }), _lock: lock })
    }

    pub fn run(&self) -> &Run {
        &self.player.run
    }

    pub fn writer(&self) -> &Writer {
        self.player.gateway.writer()
    }

    pub fn monitor(&self) -> Monitor {
        self.player.monitor.clone()
    }

    /// Gives every owed slot one more attempt, unless the run halts or `interrupt` resolves.
    /// Returns why it halted, if it did.
    pub async fn play(
        &self,
        interrupt: impl Future<Output = ()>,
    ) -> Result<Option<Halt>, EngineError> {
        let Player { setup, gateway, monitor, .. } = &*self.player;
        let tally = monitor.now();
        if tally.done < tally.planned {
            setup.env.services().start().await?;
            allow_open_files(setup.max_concurrent);
        }
        let mut playing = JoinSet::new();
        let play_all = async {
            tokio::select! {
                scheduled = self.player.schedule(&mut playing) => scheduled?,
                () = gateway.halted() => {}
            }
            while let Some(ended) = playing.join_next().await {
                ended?;
            }
            Ok::<(), EngineError>(())
        };
        let outcome = until_stopped(gateway, play_all, interrupt).await;
        playing.shutdown().await;
        setup.env.services().stop().await;
        conclude(gateway, outcome)
    }

    /// Closes the run without playing. A slot that has no episode gets one that says so.
    pub async fn give_up(&self) -> Result<(), EngineError> {
        let (run, writer) = (self.run(), self.writer());
        writer.give_up_errors(run.scoring.id).await?;
        let abandon = async |OwedSlot { slot, last, .. }| {
            let (attempt, is_fresh) = self.player.next_attempt(slot, last);
            let journal = self.player.journal(attempt, is_fresh).await?;
            let failure = Failure::new(Boundary::Abandoned, "given up before it had a result");
            let episode = Episode { error: Some(failure), ..journal.episode() };
            writer.commit_episode(run.scoring, journal.attempt().clone(), Arc::new(episode)).await
        };
        Ok(self.player.owed().try_for_each_concurrent(256, abandon).await?)
    }
}

impl Player {
    async fn schedule(self: &Arc<Self>, playing: &mut JoinSet<()>) -> Result<(), EngineError> {
        let mut owed = std::pin::pin!(self.owed());
        while let Some(mut slot) = owed.try_next().await? {
            if self.run.scoring.number > 1 {
                // The stored fields are the first scoring's.
                self.setup.template.rerender(Arc::make_mut(&mut slot.task))?;
            }
            if playing.is_empty() {
                // This machine may lack what the one that planned the run had, such as a sandbox.
                self.setup.env.check(&slot.task).map_err(|problem| unfit(&slot.task, &problem))?;
            }
            let permit = self.permit().await;
            while let Some(ended) = playing.try_join_next() {
                ended?;
            }
            let player = self.clone();
            playing.spawn(async move {
                player.monitor.began();
                let played = player.play_slot(slot, permit).await;
                let halt = |error| player.gateway.halt(Halt::Store(error));
                player.monitor.ended(played.map_err(halt).ok().flatten().as_deref());
            });
        }
        Ok(())
    }

    /// Read a page at a time, so that memory does not grow with the run.
    fn owed(&self) -> impl Stream<Item = Result<OwedSlot, StoreError>> + use<> {
        let (store, run) = (self.gateway.writer().store().clone(), self.run.clone());
        let pages = stream::try_unfold(0, move |position| {
            let (store, run) = (store.clone(), run.clone());
            async move {
                let page =
                    store.read(move |reader| reader.pending_tasks(&run, position, TASKS_PER_PAGE));
                let page = page.await?;
                let next = page.last().map(|last| last.position + 1);
                let slots = page.into_iter().flat_map(|PendingTask { task, slots, .. }| {
                    let task = Arc::new(task);
                    slots
                        .into_iter()
                        .map(move |(slot, last)| Ok(OwedSlot { task: task.clone(), slot, last }))
                });
                Ok::<_, StoreError>(next.map(|next| (stream::iter(slots), next)))
            }
        });
        pages.try_flatten()
    }

    /// Returns the slot's last episode, or `None` if the run halted under it.
    async fn play_slot(
        &self,
        OwedSlot { task, slot, last }: OwedSlot,
        mut permit: Option<OwnedSemaphorePermit>,
    ) -> Result<Option<Arc<Episode>>, StoreError> {
        let (attempt, is_fresh) = self.next_attempt(slot, last);
        let mut journal = self.journal(attempt, is_fresh).await?;
        let mut granted = RetriesUsed::default();
        loop {
            match self
                .setup
                .env
                .run_episode(&self.setup.models, &task, &journal)
                .await
                .map(Arc::new)
            {
                Err(Abort::Halted) => return Ok(None),
                Err(Abort::Diverged) => {}
                Ok(episode) => {
                    // Its calls are committed, so the next episode need not wait for the disk.
                    drop(permit);
                    let attempt = journal.attempt().clone();
                    self.gateway
                        .writer()
                        .commit_episode(self.run.scoring, attempt, episode.clone())
                        .await?;
                    let of_traces = episode.traces.iter().filter_map(|trace| trace.error.as_ref());
                    let failures = episode.error.iter().chain(of_traces);
                    let Some(wait) = self.setup.env.retries.next_delay(failures, &mut granted)
                    else {
                        return Ok(Some(episode));
                    };
                    tokio::time::sleep(wait).await;
                    permit = self.permit().await;
                }
            }
            journal = self.journal(journal.attempt().restarted(), true).await?;
        }
    }

    /// The attempt with which a slot goes on, and whether it has no calls to reuse.
    fn next_attempt(&self, slot: Slot, last: Option<LastAttempt>) -> (Attempt, bool) {
        use LastAttempt::{Finished, Unfinished};
        match (last, self.setup.on_resume) {
            (None, _) => (Attempt::new(self.run.id, slot, 1), true),
            (Some(Unfinished(last) | Finished(last)), OnResume::Restart) => {
                (last.restarted(), true)
            }
            (Some(Unfinished(last)), OnResume::Continue) => (last, false),
            (Some(Finished(last)), OnResume::Continue) => (last.continued(), false),
        }
    }

    async fn journal(&self, attempt: Attempt, is_fresh: bool) -> Result<Arc<Journal>, StoreError> {
        let (gateway, attempt, scoring) =
            (self.gateway.clone(), Arc::new(attempt), self.run.scoring);
        Ok(Arc::new(match is_fresh {
            true => Journal::fresh(gateway, attempt, scoring.number),
            false => Journal::load(gateway, attempt, scoring.number).await?,
        }))
    }

    /// Always `Some`: the semaphore is never closed.
    async fn permit(&self) -> Option<OwnedSemaphorePermit> {
        self.permits.clone().acquire_owned().await.ok()
    }
}

/// Every episode holds a connection, and an agent's holds pipes too.
fn allow_open_files(episodes: usize) {
    use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
    let limit = getrlimit(Resource::Nofile);
    let wanted = (256 + 16 * episodes as u64).min(limit.maximum.unwrap_or(u64::MAX));
    if limit.current.is_some_and(|current| current < wanted) {
        // If this is refused, the calls that cannot connect say so.
        let _ = setrlimit(Resource::Nofile, Rlimit { current: Some(wanted), ..limit });
    }
}

//! Scores a run's stored episodes again, as a new scoring that becomes current once it is complete.

use std::sync::Arc;

use futures_util::{Stream, StreamExt, TryStreamExt, stream};
use parking_lot::Mutex;
use tokio::sync::{Semaphore, SemaphorePermit};

use super::error::EngineError;
use super::fingerprint::stored_settings;
use super::monitor::Monitor;
use super::prices::fill_in_costs;
use super::references;
use super::regrade::Regrader;
use super::replay_config::{ReplayConfig, ReplayRequest, Work};
use super::scan::{ScanJob, ScanRequest};
use super::signals::Signals;
use super::spending::count_spent;
use super::supervise::{Supervisor, halt_of, may_be_signalled};
use super::verdicts::same_judges;
use crate::config::Invalid;
use crate::gateway::{Gateway, Halt, Journal};
use crate::store::corrections::CorrectedTask;
use crate::store::{
    Progress, Reader, Run, RunLock, Scoring, Store, StoreError, StoredEpisode, Unscored, Writer,
};
use crate::types::{Failure, TaskId, Usage};

/// About the most that the episodes being scored take together, unless one alone is larger.
const BYTES_AT_ONCE: usize = 32 << 20;
/// How many episodes that have been scored may wait to be committed.
const COMMITS_AT_ONCE: usize = 256;

/// Whoever has one must own its run.
pub struct Replay {
    /// With the scoring that was current when the replay began.
    pub run: Run,
    pub scoring: Scoring,
    /// Set for a trial, which ends with this task and makes nothing current.
    pub last_task: Option<TaskId>,
    pub monitor: Monitor,
    config: Arc<ReplayConfig>,
    gateway: Gateway,
}

/// What to do with an episode that was ok, and that today's graders fail on.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum OnFailure {
    /// Leave the scoring incomplete, for the next replay to continue.
    LeavePending,
    GiveUp,
}

#[derive(Debug, Default)]
pub struct ReplayOutcome {
    /// How many episodes still have no result. With none, the new scoring is current, unless it
    /// is a trial.
    pub pending: u64,
    pub first_failure: Option<Failure>,
    pub halt: Option<Halt>,
}

impl Replay {
    /// Becomes the owner of the run that the user means, and begins what they ask for.
    pub async fn open(
        store: &Store,
        reference: &str,
        request: ReplayRequest,
    ) -> Result<(Self, RunLock), EngineError> {
        let (run, lock) = store.own_run(reference).await?;
        let config = ReplayConfig::new(store, &run, request).await?;
        let writer = store.writer(config.options.durability).await?;
        Ok((Self::begin(writer, run, config).await?, lock))
    }

    /// The same for a scan.
    pub async fn open_scan(
        store: &Store,
        reference: &str,
        request: ScanRequest,
    ) -> Result<(Self, RunLock), EngineError> {
        let (run, lock) = store.own_run(reference).await?;
        let config = ReplayConfig::of_scan(store, &run, request).await?;
        let writer = store.writer(config.options.durability).await?;
        Ok((Self::begin(writer, run, config).await?, lock))
    }

    /// Continues the run's unfinished scoring if it has the same settings and corrections, else begins another.
    pub(super) async fn begin(
        writer: Writer,
        run: Run,
        config: ReplayConfig,
    ) -> Result<Self, EngineError> {
        fill_in_costs(&writer, &run, &config.models).await?;
        let (store, config) = (writer.store().clone(), Arc::new(config));
        let (known, today) = (run.clone(), config.clone());
        let scoring = match store.read(move |reader| unfinished(reader, &known, &today)).await? {
            Some(scoring) => scoring,
            None => {
                let scoring = writer.begin_scoring(run.id, &config.settings).await?;
                writer.apply_corrections(scoring.id, &config.corrections).await?;
                scoring
            }
        };
        if let Work::Scan(job) = &config.work {
            job.clear_excluded(&writer, scoring.id).await?;
        }
        let (known, today) = (run.clone(), config.clone());
        let read = move |reader: &Reader| {
            let last_task =
                today.trial.map(|tasks| reader.last_of_first_tasks(&known, tasks)).transpose()?;
            let judges = today.models.judges();
            let spent =
                if judges.is_empty() { Usage::default() } else { reader.spend(known.id)? };
            let same_judges = match &today.work {
                Work::Scan(job) => [job.same_judges(reader, &known)?].into(),
                _ => same_judges(reader, &known, &judges, &today.settings.config)?,
            };
            let pending = Unscored { run: known, other: scoring.id, last_task }.count(reader)?;
            Ok((last_task, spent, same_judges, pending))
        };
        let (last_task, spent, same_judges, pending) = store.read(read).await?;
        if !config.models.judges().is_empty() {
            count_spent(&store, &run, &config.options.budget, spent).await?;
        }
        let gateway = Gateway::new(writer, config.options.budget.clone(), spent);
        gateway.reuse_verdicts(same_judges);
        let progress = Progress { pending, ..Progress::default() };
        let monitor = Monitor::new(pending, progress, gateway.clone(), config.models.clone());
        Ok(Self { run, scoring, last_task, monitor, config, gateway })
    }

    pub fn writer(&self) -> &Writer {
        self.gateway.writer()
    }

    /// Returns once nothing that [`run`](Self::run) started is left running.
    pub async fn stop(&self) {
        if let Some(env) = self.config.env() {
            env.services().stop().await;
        }
    }

    pub async fn run(
        &self,
        on_failure: OnFailure,
        signals: &Signals,
    ) -> Result<ReplayOutcome, EngineError> {
        tracing::debug!(run = self.run.name, scoring = self.scoring.number, "replay started");
        let first_failure = Mutex::new(None);
        let room = &Semaphore::new(BYTES_AT_ONCE);
        let episodes = self.episodes().and_then(|stored| async move {
            let share = room.acquire_many(stored.bytes().min(BYTES_AT_ONCE) as u32).await;
            Ok((stored, share))
        });
        let max_concurrent = self.config.options.max_concurrent;
        let turns = &Semaphore::new(max_concurrent);
        let episodes =
            episodes.and_then(|held| async move { Ok((held, turns.acquire().await.ok())) });
        let rescore = async |((stored, share), turn)| {
            if let Some(failure) = self.rescore(stored, on_failure, turn).await? {
                first_failure.lock().get_or_insert(failure);
            }
            drop(share);
            Ok(())
        };
        let episodes = episodes.take_until(self.gateway.halted());
        let all = episodes.try_for_each_concurrent(max_concurrent + COMMITS_AT_ONCE, rescore);
        let supervisor = Supervisor {
            gateway: &self.gateway,
            signals,
            drain_timeout: self.config.options.drain_timeout,
            runs_programs: self.config.env().is_some_and(|env| env.runs_programs()),
        };
        let halt = halt_of(&self.gateway, supervisor.run(all).await)?;

        let tally = self.monitor.now();
        tracing::debug!(run = self.run.name, tally.planned, tally.done, "replay ended");
        // An interrupt may have left results in the queue.
        self.writer().flush().await?;
        let unscored = self.unscored();
        let pending = self.writer().store().read(move |reader| unscored.count(reader)).await?;
        if pending == 0 && self.last_task.is_none() {
            let scored = Run { scoring: self.scoring, ..self.run.clone() };
            references::record(self.writer(), &scored).await?;
            self.writer().complete_scoring(&self.run, self.scoring.id).await?;
        }
        Ok(ReplayOutcome { pending, first_failure: first_failure.into_inner(), halt })
    }

    fn unscored(&self) -> Unscored {
        Unscored { run: self.run.clone(), other: self.scoring.id, last_task: self.last_task }
    }

    /// Those that have no result in the new scoring, read a page at a time.
    fn episodes(&self) -> impl Stream<Item = Result<StoredEpisode, EngineError>> {
        let pages = stream::try_unfold(None, move |after| async move {
            let (store, unscored) = (self.writer().store(), self.unscored());
            let page = store.read(move |reader| unscored.page(reader, after)).await?;
            let Some(last) = page.last() else { return Ok::<_, EngineError>(None) };
            let next = Some(last.attempt.slot);
            Ok(Some((stream::iter(page.into_iter().map(Ok)), next)))
        });
        pages.try_flatten()
    }

    /// Returns the failure that leaves the episode pending, if there is one.
    async fn rescore(
        &self,
        mut stored: StoredEpisode,
        on_failure: OnFailure,
        turn: Option<SemaphorePermit<'_>>,
    ) -> Result<Option<Failure>, EngineError> {
        let was_ok = stored.episode.is_ok();
        self.monitor.began();
        let is_done = match &self.config.work {
            Work::Regrade(regrader) => self.regrade(regrader, &mut stored).await?,
            Work::Scan(job) => self.scan(job, &mut stored).await?,
            Work::Copy => true,
        };
        if !is_done {
            self.monitor.ended(None);
            return Ok(None);
        }

        if let Some(failure) = stored.episode.failure()
            && was_ok
            && on_failure == OnFailure::LeavePending
        {
            self.monitor.ended(None);
            return Ok(Some(failure.clone()));
        }
        let (episode, reward) = (stored.episode.id.as_str(), stored.episode.reward());
        tracing::debug!(%episode, reward, "episode scored again");
        self.monitor.ended(Some(&stored.episode));
        // The next episode need not wait for the disk.
        drop(turn);
        self.writer().rescore(self.scoring.id, stored).await?;
        Ok(None)
    }

    /// Returns false if the replay halted first.
    async fn regrade(
        &self,
        regrader: &Regrader,
        stored: &mut StoredEpisode,
    ) -> Result<bool, EngineError> {
        let env = &regrader.graders.env;
        let journal = if env.services().scorer.calls_a_model() {
            self.journal(stored).await?
        } else {
            Arc::new(Journal::fresh(
                self.gateway.clone(),
                stored.attempt.clone(),
                self.scoring.number,
            ))
        };
        regrader.prepare(&self.run, stored)?;
        Ok(regrader.rescore(stored, &journal).await.is_ok()
            && !may_be_signalled(&self.gateway, env, &stored.episode).await)
    }

    /// Returns false if the replay halted first.
    async fn scan(&self, job: &ScanJob, stored: &mut StoredEpisode) -> Result<bool, EngineError> {
        job.clear_others(&mut stored.episode);
        if !job.selects(stored) {
            return Ok(true);
        }
        let journal = self.journal(stored).await?;
        Ok(job.scan(&mut stored.episode, &journal).await.is_ok())
    }

    async fn journal(&self, stored: &StoredEpisode) -> Result<Arc<Journal>, StoreError> {
        let (gateway, attempt) = (self.gateway.clone(), stored.attempt.clone());
        Ok(Arc::new(Journal::load(gateway, attempt, self.scoring.number).await?))
    }
}

fn unfinished(
    reader: &Reader,
    run: &Run,
    today: &ReplayConfig,
) -> Result<Option<Scoring>, StoreError> {
    let latest = reader.scoring_entries(run.id)?.pop().filter(|entry| !entry.is_complete);
    let Some(latest) = latest.map(|entry| entry.scoring) else { return Ok(None) };
    let corrections = reader.applied_corrections(latest.id)?;
    let is_same = reader.settings(latest.id)?.scores_alike(&today.settings)
        && CorrectedTask::differing(&corrections, &today.corrections).is_empty();
    Ok(is_same.then_some(latest))
}

/// Makes an earlier scoring current again. Returns the run as it was, and that scoring.
pub async fn use_scoring(
    writer: &Writer,
    reference: &str,
    number: u32,
) -> Result<(Run, Scoring, RunLock), EngineError> {
    let (run, lock) = writer.store().own_run(reference).await?;
    let id = run.id;
    let mut entries = writer.store().read(move |reader| reader.scoring_entries(id)).await?;
    entries.retain(|entry| entry.is_complete);
    let Some(entry) = entries.iter().find(|entry| entry.scoring.number == number) else {
        let numbers: Vec<_> =
            entries.iter().map(|entry| entry.scoring.number.to_string()).collect();
        let (name, numbers) = (&run.name, numbers.join(", "));
        let problem = format!("run `{name}` has no complete scoring {number}; it has {numbers}");
        return Err(Invalid::new(problem).into());
    };
    let restored = Run { scoring: entry.scoring, ..run.clone() };
    // The run may have gained tasks since.
    references::record(writer, &restored).await?;
    writer.use_scoring(run.id, entry.scoring.id).await?;
    // The `runs` view shows the current scoring's config, which must have the run's size.
    let settings = stored_settings(writer.store(), &restored).await?;
    writer.update_run(&restored, &run.size, &settings).await?;
    Ok((run, entry.scoring, lock))
}

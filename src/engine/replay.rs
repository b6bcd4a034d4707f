//! Scores a run's stored episodes again, as a new scoring that becomes current once it is complete.

use std::sync::Arc;

use futures_util::{StreamExt, TryStreamExt, stream};
use parking_lot::Mutex;

use super::error::EngineError;
use super::fingerprint::stored_settings;
use super::monitor::Monitor;
use super::replay_config::ReplayConfig;
use super::supervise::{calls_cannot_succeed, halt_of};
use crate::config::{Invalid, Layer};
use crate::gateway::{Gateway, Halt, Journal};
use crate::store::{
    Progress, Reader, Run, RunLock, Scoring, Settings, Slot, Store, StoreError, StoredEpisode,
    Writer,
};
use crate::types::{Failure, Usage};

const EPISODES_PER_PAGE: u32 = 256;

pub struct Replay {
    /// With the scoring that was current when the replay began.
    pub run: Run,
    pub scoring: Scoring,
    pub monitor: Monitor,
    config: ReplayConfig,
    gateway: Gateway,
    lock: RunLock,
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
    /// How many episodes still have no result. With none, the new scoring is current.
    pub pending: u64,
    pub first_failure: Option<Failure>,
    pub halt: Option<Halt>,
}

impl Replay {
    /// Continues the run's unfinished scoring if it has the same config, else begins another.
    pub async fn begin(
        store: &Store,
        reference: &str,
        taskset: Option<String>,
        changes: Vec<Layer>,
    ) -> Result<Self, EngineError> {
        let (run, lock) = store.own_run(reference).await?;
        let stored = stored_settings(store, &run).await?;
        let config = ReplayConfig::new(&run, stored, taskset, changes).await?;
        let services = config.env.services();
        services.models.check_judges_keys()?;
        services.hooks.check().await?;

        let (known, settings) = (run.clone(), config.settings.clone());
        let unfinished = store.read(move |reader| unfinished(reader, &known, &settings)).await?;
        let writer = store.writer(config.options.durability).await?;
        let scoring = match unfinished {
            Some(scoring) => scoring,
            None => writer.begin_scoring(run.id, &config.settings).await?,
        };
        let (known, has_judges) = (run.clone(), services.scorer.calls_a_model());
        let read = move |reader: &Reader| {
            let (old, new) =
                (reader.progress(&known)?, reader.progress(&Run { scoring, ..known.clone() })?);
            let spent = if has_judges { reader.spend(known.id)? } else { Usage::default() };
            let episodes = old.ok + old.errored;
            Ok((
                episodes,
                Progress { pending: episodes.saturating_sub(new.ok + new.errored), ..new },
                spent,
            ))
        };
        let (episodes, progress, spent) = store.read(read).await?;
        let gateway = Gateway::new(writer, config.options.budget, spent);
        let monitor = Monitor::new(episodes, progress, gateway.clone());
        Ok(Self { run, scoring, monitor, config, gateway, lock })
    }

    pub fn writer(&self) -> &Writer {
        self.gateway.writer()
    }

    pub fn into_lock(self) -> RunLock {
        self.lock
    }

    pub async fn run(
        &self,
        on_failure: OnFailure,
        interrupt: impl Future<Output = ()>,
    ) -> Result<ReplayOutcome, EngineError> {
        tracing::debug!(run = self.run.name, scoring = self.scoring.number, "replay started");
        let first_failure = Mutex::new(None);
        let pages = stream::try_unfold(None, |after| async move {
            let page = self.page(after, EPISODES_PER_PAGE).await?;
            let last = page.last().map(|stored| stored.attempt.slot);
            Ok::<_, EngineError>(
                last.map(|last| (stream::iter(page.into_iter().map(Ok)), Some(last))),
            )
        });
        let rescore = async |stored| {
            if let Some(failure) = self.rescore(stored, on_failure).await? {
                first_failure.lock().get_or_insert(failure);
            }
            Ok(())
        };
        let episodes = pages.try_flatten().take_until(self.gateway.halted());
        let all = episodes.try_for_each_concurrent(self.config.options.max_concurrent, rescore);
        let outcome = tokio::select! {
            outcome = all => outcome,
            () = calls_cannot_succeed(&self.gateway) => Ok(()),
            () = interrupt => Ok(()),
        };
        self.config.env.services().stop().await;
        let halt = halt_of(&self.gateway, outcome)?;

        let tally = self.monitor.now();
        tracing::debug!(run = self.run.name, tally.planned, tally.done, "replay ended");
        let is_complete = self.page(None, 1).await?.is_empty();
        if is_complete {
            self.writer().complete_scoring(&self.run, self.scoring.id).await?;
        }
        Ok(ReplayOutcome {
            pending: if is_complete { 0 } else { tally.planned.saturating_sub(tally.done).max(1) },
            first_failure: first_failure.into_inner(),
            halt,
        })
    }

    /// Episodes that have no result in the new scoring.
    async fn page(
        &self,
        after: Option<Slot>,
        limit: u32,
    ) -> Result<Vec<StoredEpisode>, StoreError> {
        let (run, scoring) = (self.run.clone(), self.scoring.id);
        self.writer().store().read(move |reader| reader.unscored(&run, scoring, after, limit)).await
    }

    /// Returns the failure that leaves the episode pending, if there is one.
    async fn rescore(
        &self,
        mut stored: StoredEpisode,
        on_failure: OnFailure,
    ) -> Result<Option<Failure>, EngineError> {
        let ReplayConfig { env, template, previous_graders, .. } = &self.config;
        let (gateway, attempt) = (self.gateway.clone(), stored.attempt.clone());
        let journal = Arc::new(if env.services().scorer.calls_a_model() {
            Journal::load(gateway, attempt, self.scoring.number).await?
        } else {
            Journal::fresh(gateway, attempt, self.scoring.number)
        });
        let task = Arc::make_mut(&mut stored.task);
        if !self.run.was_planned() {
            // The other tool kept its own names for the columns, such as `target` for the answer.
            for (name, value) in &task.fields {
                task.row.entry(name).or_insert_with(|| value.clone());
            }
        }
        template.rerender(task)?;
        let was_ok = stored.episode.is_ok();
        self.monitor.began();
        let rescoring = env.rescore(&stored.task, &mut stored.episode, &journal, previous_graders);
        if rescoring.await.is_err() {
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
        self.writer().rescore(self.scoring.id, stored).await?;
        Ok(None)
    }
}

fn unfinished(reader: &Reader, run: &Run, today: &Settings) -> Result<Option<Scoring>, StoreError> {
    let latest = reader.scoring_entries(run.id)?.pop().filter(|entry| !entry.is_complete);
    let Some(latest) = latest else { return Ok(None) };
    let then = reader.settings(latest.scoring.id)?;
    let is_same = then.identity.differences(&today.identity).is_empty();
    Ok((is_same && then.layers.code == today.layers.code).then_some(latest.scoring))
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
    writer.use_scoring(run.id, entry.scoring.id).await?;
    // The `runs` view shows the current scoring's config, which must have the run's size.
    let restored = Run { scoring: entry.scoring, ..run.clone() };
    let settings = stored_settings(writer.store(), &restored).await?;
    writer.update_run(&restored, &run.size, &settings).await?;
    Ok((run, entry.scoring, lock))
}

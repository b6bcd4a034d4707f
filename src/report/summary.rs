//! One run in figures. Those that take a pass over the run are cached when its owner is done.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::rewards::{self, FailedTask, Passes, Reward};
use super::scorings::ScoringSummary;
use super::spend::Spend;
use super::threshold::pass_threshold;
use super::traces::Traces;
use crate::store::reporting::{ErrorCount, ScoringEntry, TaskResults};
use crate::store::{Reader, Run, RunSource, Status, StoreError, Writer};

/// Raise it whenever a cached figure is added, removed or computed differently. Every summary that
/// was cached under another version is then computed again.
const SUMMARY_VERSION: u32 = 5;

#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Summary {
    pub run: String,
    pub status: Status,
    /// Both without what is excluded.
    pub tasks: u64,
    pub planned: u64,
    /// The tasks that have a corrected reference, and those that are left out.
    pub corrected: u64,
    pub excluded: u64,
    pub ok: u64,
    pub errored: u64,
    /// The episodes that `resume` would run.
    #[serde(rename = "owed")]
    pub pending: u64,
    /// The shards that a merged run still lacks. It cannot be resumed without them.
    pub missing_shards: Vec<u32>,
    /// How many there are in all, if any is missing.
    #[serde(skip)]
    pub shards: Option<u32>,
    #[serde(flatten)]
    pub figures: Figures,
    pub run_id: String,
    pub taskset: String,
    pub env: String,
    pub model: Option<String>,
    /// Whether the model is one of the built-in simulated ones.
    pub simulated: bool,
    pub source: RunSource,
    pub created_at: Timestamp,
    pub tags: Vec<String>,
    pub step: Option<u32>,
    pub rollouts: u32,
    /// The scoring that these figures are of, and the one that the views show.
    pub scoring: u32,
    pub current_scoring: u32,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Figures {
    /// The episodes that have a reward, and those of them that reach `pass_threshold`.
    pub scored: u64,
    pub passed: u64,
    pub reward: Reward,
    pub pass_threshold: f64,
    pub pass_at: BTreeMap<u32, Option<f64>>,
    pub pass_hat: BTreeMap<u32, Option<f64>>,
    pub passes: Vec<Passes>,
    #[serde(flatten)]
    pub traces: Traces,
    /// The share of ok episodes that were truncated.
    pub truncation_rate: Option<f64>,
    #[serde(flatten)]
    pub spend: Spend,
    /// By type, the commonest first.
    pub errors: Vec<ErrorCount>,
    pub failed_examples: Vec<FailedTask>,
    /// The complete ones, the oldest first.
    pub scorings: Vec<ScoringSummary>,
}

/// Overrides of the run's own settings.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct SummaryOptions {
    pub pass_threshold: Option<f64>,
    /// The values of k for pass@k and pass^k, beside the usual ones.
    pub ks: Vec<u32>,
}

/// Reads through `run.scoring`. The status is always live.
pub fn summary(reader: &Reader, run: &Run) -> Result<Summary, StoreError> {
    summary_with(reader, run, &SummaryOptions::default())
}

pub fn summary_with(
    reader: &Reader,
    run: &Run,
    options: &SummaryOptions,
) -> Result<Summary, StoreError> {
    let cached = match CachedSummary::load(reader, run)? {
        Some(cached) if *options == SummaryOptions::default() => cached,
        Some(CachedSummary { figures: Figures { traces, spend, scorings, .. }, .. }) => {
            CachedSummary::with(reader, run, options, traces, spend, Some(scorings))?
        }
        None => match CachedSummary::of_replaced(reader, run, options)? {
            Some(cached) => cached,
            None => CachedSummary::of(reader, run, options)?,
        },
    };
    let status = reader.status(run, cached.pending);
    Ok(cached.into_summary(run, status))
}

/// For the run's owner, once it has stopped changing the run. The status is never `running`.
pub async fn summarize_and_cache(writer: &Writer, run: &Run) -> Result<Summary, StoreError> {
    let read = run.clone();
    let compute =
        move |reader: &Reader| CachedSummary::of(reader, &read, &SummaryOptions::default());
    let cached = writer.store().read(compute).await?;
    writer.cache_summary(run.id, run.scoring.id, serde_json::to_string(&cached)?).await?;
    let status = if cached.pending == 0 { Status::Finished } else { Status::Incomplete };
    Ok(cached.into_summary(run, status))
}

/// What [`Writer::cache_summary`] takes, for a caller that computes it before it owns the run.
pub fn summary_to_cache(reader: &Reader, run: &Run) -> Result<String, StoreError> {
    Ok(serde_json::to_string(&CachedSummary::of(reader, run, &SummaryOptions::default())?)?)
}

pub fn is_simulated(model: Option<&str>) -> bool {
    model.is_some_and(crate::provider::is_simulated)
}

/// How many slots `resume` would run.
pub(super) fn pending(
    reader: &Reader,
    run: &Run,
    tasks: &[TaskResults],
) -> Result<u64, StoreError> {
    let done = total(tasks, |task| task.ok + task.errored - task.retryable);
    Ok(run.size.planned.saturating_sub(reader.excluded_slots(run)? + done))
}

/// The part of a summary that is cached. The `runs` view reads its counts, its reward and its cost.
#[derive(Serialize, Deserialize)]
struct CachedSummary {
    stamp: Value,
    current_scoring: u32,
    corrected: u64,
    excluded: u64,
    excluded_slots: u64,
    ok: u64,
    errored: u64,
    pending: u64,
    missing_shards: Vec<u32>,
    shards: Option<u32>,
    figures: Figures,
}

/// A cached summary is valid only for the version that computed it, and while the run keeps the
/// size and the scorings that it had then.
fn stamp(run: &Run, scorings: &[ScoringEntry]) -> Value {
    let scorings =
        scorings.iter().map(|entry| (entry.scoring.id.0, entry.is_complete, entry.is_current));
    let scorings: Vec<_> = scorings.collect();
    json!([SUMMARY_VERSION, run.size.planned, run.size.max_attempts, scorings])
}

fn total(tasks: &[TaskResults], count: fn(&TaskResults) -> u32) -> u64 {
    tasks.iter().map(|task| u64::from(count(task))).sum()
}

impl CachedSummary {
    /// `None` if there is none, or if it is damaged or out of date.
    fn load(reader: &Reader, run: &Run) -> Result<Option<Self>, StoreError> {
        let Some(json) = reader.cached_summary(run.scoring.id)? else { return Ok(None) };
        let Ok(cached) = serde_json::from_str::<Self>(&json) else { return Ok(None) };
        let is_valid = cached.stamp == stamp(run, &reader.scoring_entries(run.id)?);
        Ok(is_valid.then_some(cached))
    }

    fn of(reader: &Reader, run: &Run, options: &SummaryOptions) -> Result<Self, StoreError> {
        let traces = |reader: &Reader| Traces::of(reader, run, &reader.clusters(run)?);
        let (traces, spend) = reader.both(run, traces, |reader| Spend::of(reader, run))?;
        Self::with(reader, run, options, traces, spend, None)
    }

    /// For a scoring that has been current, from what was cached then and what is now.
    fn of_replaced(
        reader: &Reader,
        run: &Run,
        options: &SummaryOptions,
    ) -> Result<Option<Self>, StoreError> {
        let Some(json) = reader.former_summary(run.scoring.id)? else { return Ok(None) };
        let former = serde_json::from_str::<Self>(&json).ok();
        let former = former.filter(|former| former.stamp[0] == SUMMARY_VERSION);
        let Some((former, current)) = former.zip(Self::load(reader, &reader.run_by_id(run.id)?)?)
        else {
            return Ok(None);
        };
        let Figures { spend, scorings, .. } = current.figures;
        Self::with(reader, run, options, former.figures.traces, spend, Some(scorings)).map(Some)
    }

    /// Is given the parts that take the longest, and that no option changes.
    fn with(
        reader: &Reader,
        run: &Run,
        options: &SummaryOptions,
        traces: Traces,
        spend: Spend,
        means: Option<Vec<ScoringSummary>>,
    ) -> Result<Self, StoreError> {
        let pass_threshold = options.pass_threshold.unwrap_or(pass_threshold(reader, run)?);
        let tasks = reader.task_results(run, pass_threshold)?;
        let clusters = reader.clusters(run)?;
        let (ok, errored) = (total(&tasks, |task| task.ok), total(&tasks, |task| task.errored));

        let mut ks = [rewards::usual_ks(run.size.rollouts), options.ks.clone()].concat();
        ks.sort_unstable();
        ks.dedup();
        let passes: Vec<_> = ks.into_iter().map(|k| Passes::of(&tasks, &clusters, k)).collect();
        let reward = Reward::of(tasks.iter(), &clusters);
        let scorings = reader.scoring_entries(run.id)?;
        let figures = Figures {
            scored: total(&tasks, |task| task.scored),
            passed: total(&tasks, |task| task.passed),
            reward,
            pass_threshold,
            pass_at: Passes::means(&passes, |passes| passes.any),
            pass_hat: Passes::means(&passes, |passes| passes.all),
            passes,
            truncation_rate: (ok > 0).then(|| traces.truncated as f64 / ok as f64),
            traces,
            spend,
            errors: if errored > 0 { reader.error_counts(run)? } else { Vec::new() },
            failed_examples: rewards::failed_tasks(reader, run, &tasks)?,
            scorings: match means {
                Some(means) => means,
                None => ScoringSummary::all(reader, run, &scorings, &reward, &clusters)?,
            },
        };
        let share = if reader.is_shard(run.id)? { None } else { reader.shard_set(run.id)? };
        let share = share.filter(|share| !share.missing().is_empty());
        let current_scoring = reader.run_by_id(run.id)?.scoring.number;
        let corrections = reader.applied_corrections(run.scoring.id)?;
        let excluded = corrections.iter().filter(|it| it.correction.excluded).count();
        Ok(Self {
            stamp: stamp(run, &scorings),
            corrected: (corrections.len() - excluded) as u64,
            excluded: excluded as u64,
            excluded_slots: reader.excluded_slots(run)?,
            current_scoring,
            ok,
            errored,
            pending: pending(reader, run, &tasks)?,
            shards: share.as_ref().map(|share| share.count),
            missing_shards: share.map(|share| share.missing()).unwrap_or_default(),
            figures,
        })
    }

    fn into_summary(self, run: &Run, status: Status) -> Summary {
        let Self { ok, errored, pending, missing_shards, figures, current_scoring, .. } = self;
        let Run { name, uid, taskset, env, model, source, created_at, tags, size, scoring, .. } =
            run.clone();
        Summary {
            run: name,
            status,
            tasks: size.tasks.saturating_sub(self.excluded),
            planned: size.planned.saturating_sub(self.excluded_slots),
            corrected: self.corrected,
            excluded: self.excluded,
            ok,
            errored,
            pending,
            missing_shards,
            shards: self.shards,
            figures,
            run_id: uid,
            taskset,
            env,
            simulated: is_simulated(model.as_deref()),
            model,
            source,
            created_at,
            tags,
            step: run.step,
            rollouts: size.rollouts,
            scoring: scoring.number,
            current_scoring,
        }
    }
}

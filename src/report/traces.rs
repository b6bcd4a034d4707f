//! Statistics over the traces of a run's ok episodes: each score, each role, and how they stopped.

use std::collections::BTreeMap;

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use super::rewards::Clusters;
use crate::stats::{Estimate, Sample};
use crate::store::reporting::TraceRow;
use crate::store::{Reader, Run, Slot, StoreError};
use crate::types::{ScoreKind, TaskId};

/// A hook can name another for every trace. The `scores` view has them all.
const MAX_VERDICTS: usize = 50;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Traces {
    /// By name, over every role; the rewards first.
    pub scores: IndexMap<String, ScoreSummary>,
    pub roles: IndexMap<String, RoleSummary>,
    /// The episodes in which a limit cut a trainable trace short.
    pub truncated: u64,
    /// How many episodes have a trace that stopped for each reason, the commonest first.
    pub stop_conditions: IndexMap<String, u64>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ScoreSummary {
    #[serde(flatten)]
    pub estimate: Estimate,
    pub kind: ScoreKind,
    /// How many traces have a value, which for a scan need not be all.
    pub values: u64,
    /// How many of the values a replay copied because it could not compute them again.
    pub carried: u64,
    /// How often each choice was named, the commonest first.
    #[serde(default, skip_serializing_if = "IndexMap::is_empty")]
    pub verdicts: IndexMap<String, u64>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct RoleSummary {
    pub model: Option<String>,
    pub trainable: bool,
    pub traces: u64,
    pub mean_turns: f64,
    pub reward: Estimate,
    pub scores: IndexMap<String, ScoreSummary>,
}

impl Traces {
    pub(super) fn of(reader: &Reader, run: &Run, clusters: &Clusters) -> Result<Self, StoreError> {
        let mut totals = Totals::default();
        reader.each_trace(run, |trace| totals.add(trace, clusters))?;
        let roles = totals.roles.into_iter().map(|(name, role)| (name, role.finish(clusters)));
        let mut stop_conditions: IndexMap<_, _> =
            totals.stops.into_iter().map(|(stop, episodes)| (stop, episodes.count)).collect();
        stop_conditions.sort_by(|_, a, _, b| b.cmp(a));
        let (scores, truncated) = (totals.scores.finish(clusters), totals.truncated.count);
        Ok(Self { scores, roles: roles.collect(), truncated, stop_conditions })
    }
}

#[derive(Default)]
struct Totals {
    scores: ScoreTotals,
    roles: BTreeMap<String, RoleTotals>,
    stops: BTreeMap<String, EpisodeCount>,
    truncated: EpisodeCount,
    last_trace: Option<i64>,
}

/// Counts each episode once, given its traces together.
#[derive(Default)]
struct EpisodeCount {
    count: u64,
    last: Option<Slot>,
}

impl EpisodeCount {
    fn add(&mut self, slot: Slot) {
        self.count += u64::from(self.last != Some(slot));
        self.last = Some(slot);
    }
}

impl Totals {
    fn add(&mut self, trace: &TraceRow<'_>, clusters: &Clusters) {
        let is_new = self.last_trace != Some(trace.row);
        self.last_trace = Some(trace.row);
        if trace.trainable && trace.truncated {
            self.truncated.add(trace.slot);
        }
        if is_new && let Some(stop) = trace.stop_condition {
            update(&mut self.stops, stop, |episodes| episodes.add(trace.slot));
        }
        self.scores.add(trace, clusters);
        update(&mut self.roles, trace.agent, |role| {
            if is_new {
                role.traces += 1;
                role.turns += trace.turns;
                role.trainable |= trace.trainable;
                if role.model.is_none() {
                    role.model = trace.model.map(str::to_owned);
                }
            }
            if let (Some(score), Some(weight)) = (trace.score, trace.weight) {
                role.reward.add(trace, score * weight, clusters);
            }
            role.scores.add(trace, clusters);
        });
    }
}

#[derive(Default)]
struct RoleTotals {
    model: Option<String>,
    trainable: bool,
    traces: u64,
    turns: u64,
    reward: TaskMeans,
    scores: ScoreTotals,
}

impl RoleTotals {
    fn finish(self, clusters: &Clusters) -> RoleSummary {
        RoleSummary {
            model: self.model,
            trainable: self.trainable,
            traces: self.traces,
            mean_turns: self.turns as f64 / self.traces as f64,
            reward: self.reward.finish(clusters),
            scores: self.scores.finish(clusters),
        }
    }
}

#[derive(Default)]
struct ScoreTotals {
    rewards: BTreeMap<String, ScoreTotal>,
    metrics: BTreeMap<String, ScoreTotal>,
}

#[derive(Default)]
struct ScoreTotal {
    means: TaskMeans,
    values: u64,
    carried: u64,
    verdicts: BTreeMap<String, u64>,
}

impl ScoreTotals {
    fn add(&mut self, trace: &TraceRow<'_>, clusters: &Clusters) {
        let Some(name) = trace.score_name else { return };
        let kind = if trace.weight.is_some() { &mut self.rewards } else { &mut self.metrics };
        update(kind, name, |ScoreTotal { means, values, carried, verdicts }| {
            if let Some(score) = trace.score {
                means.add(trace, score, clusters);
                *values += 1;
            }
            *carried += u64::from(trace.carried);
            if let Some(verdict) = trace.verdict {
                update(verdicts, verdict, |count| *count += 1);
            }
        });
    }

    fn finish(self, clusters: &Clusters) -> IndexMap<String, ScoreSummary> {
        let mut all = IndexMap::new();
        for (kind, scores) in [(ScoreKind::Reward, self.rewards), (ScoreKind::Metric, self.metrics)]
        {
            for (mut name, ScoreTotal { means, values, carried, verdicts }) in scores {
                while all.contains_key(&name) {
                    name += " (metric)";
                }
                let mut verdicts: IndexMap<_, _> = verdicts.into_iter().collect();
                verdicts.sort_by(|_, a, _, b| b.cmp(a));
                verdicts.truncate(MAX_VERDICTS);
                let estimate = means.finish(clusters);
                all.insert(name, ScoreSummary { estimate, kind, values, carried, verdicts });
            }
        }
        all
    }
}

/// Sums values by trace and averages the traces of each task, given rows in task order.
#[derive(Default)]
struct TaskMeans {
    sample: Sample,
    open: Option<OpenTask>,
}

struct OpenTask {
    task: TaskId,
    last_trace: i64,
    traces: u32,
    sum: f64,
}

impl TaskMeans {
    fn add(&mut self, trace: &TraceRow<'_>, value: f64, clusters: &Clusters) {
        match &mut self.open {
            Some(open) if open.task == trace.slot.task => {
                open.traces += u32::from(open.last_trace != trace.row);
                open.last_trace = trace.row;
                open.sum += value;
            }
            _ => {
                self.close(clusters);
                let (task, last_trace) = (trace.slot.task, trace.row);
                self.open = Some(OpenTask { task, last_trace, traces: 1, sum: value });
            }
        }
    }

    fn finish(mut self, clusters: &Clusters) -> Estimate {
        self.close(clusters);
        self.sample.estimate()
    }

    fn close(&mut self, clusters: &Clusters) {
        if let Some(OpenTask { task, traces, sum, .. }) = self.open.take() {
            self.sample.add(sum / f64::from(traces), traces, clusters.get(&task).copied());
        }
    }
}

/// `entry`, without allocating a key that is already there.
fn update<V: Default>(map: &mut BTreeMap<String, V>, key: &str, change: impl FnOnce(&mut V)) {
    match map.get_mut(key) {
        Some(value) => change(value),
        None => change(map.entry(key.to_owned()).or_default()),
    }
}

//! Which runs make one curve: those that measure the same thing, and come from one training.

use std::collections::HashSet;

use serde::Serialize;

use super::training::{JoinedBy, Selection, Training, trainings};
use crate::config::is_under;
use crate::store::{Reader, Run, RunSource, Settings, StoreError};

/// Keys that say which model is tested, and on how much. They may change along a curve.
const FREE_KEYS: [&str; 9] = [
    "model",
    "client",
    "env.agent.model",
    "env.agent.client",
    "sampling.seed",
    "num_rollouts",
    "select",
    "pass_threshold",
    "env.taskset.task.metrics",
];

/// At least two runs, each at another step.
#[derive(Debug, Clone, Serialize)]
pub struct Series {
    /// What the runs have in common, such as `ckpt-*`.
    pub name: String,
    pub joined_by: JoinedBy,
    pub taskset: String,
    /// In order.
    pub steps: Vec<Step>,
    /// Runs of these steps that a newer run has replaced.
    pub replaced: Vec<String>,
    /// Runs of its taskset at other steps, that are in no series.
    pub left_out: Vec<String>,
    /// One for each of `steps`.
    #[serde(skip)]
    pub runs: Vec<Run>,
}

#[derive(Debug, Clone, Serialize)]
pub struct Step {
    pub step: u32,
    pub run: String,
    pub model: Option<String>,
}

/// What a run measures, and how.
struct Measure {
    run: Run,
    settings: Settings,
    /// A posted run has no config, so only these tell its graders.
    rewards: Vec<(String, Option<f64>)>,
}

/// The series among `runs`, the one with the newest run first. A run with no step, or no reward yet,
/// is in none.
pub fn series(
    reader: &Reader,
    runs: &[Run],
    selection: Selection,
) -> Result<Vec<Series>, StoreError> {
    let mut pools: Vec<(Measure, Vec<Run>)> = Vec::new();
    'runs: for run in runs.iter().filter(|run| run.step.is_some()) {
        let (settings, rewards) = (reader.settings(run.scoring.id)?, reader.reward_weights(run)?);
        if rewards.is_empty() {
            continue;
        }
        // To be in one suite says as much as to have one tag.
        let tags = [run.tags.clone(), reader.suites_of(run.id)?].concat();
        let run = Run { tags, ..run.clone() };
        let measure = Measure { run: run.clone(), settings, rewards };
        for (other, members) in &mut pools {
            if measure.equals(reader, other)? {
                members.push(run);
                continue 'runs;
            }
        }
        pools.push((measure, vec![run]));
    }
    let found = pools.iter().flat_map(|(_, members)| trainings(members, selection));
    let mut all: Vec<_> = found.map(Series::of).collect();
    let drawn: HashSet<_> = all.iter().flat_map(Series::names).map(str::to_owned).collect();
    for run in runs.iter().filter(|run| run.step.is_some() && !drawn.contains(&run.name)) {
        for series in all.iter_mut().filter(|series| series.taskset == run.taskset) {
            if series.runs.iter().all(|own| own.step != run.step) {
                series.left_out.push(run.name.clone());
            }
        }
    }
    all.sort_by_key(|series| std::cmp::Reverse(series.runs.iter().map(|run| run.id).max()));
    Ok(all)
}

/// The series among all the runs, or among those with `tag`.
pub fn all_series(reader: &Reader, tag: Option<&str>) -> Result<Vec<Series>, StoreError> {
    match tag {
        Some(tag) => series(reader, &reader.runs_tagged(&[tag.to_owned()])?, Selection::Chosen),
        None => series(reader, &reader.runs()?, Selection::Found),
    }
}

impl Series {
    pub fn has(&self, run: &str) -> bool {
        self.names().any(|own| own == run)
    }

    /// Of its runs, the replaced ones too.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.steps.iter().map(|step| &step.run).chain(&self.replaced).map(String::as_str)
    }

    fn of(Training { name, joined_by, mut runs }: Training<'_>) -> Self {
        runs.sort_by_key(|run| (run.step, std::cmp::Reverse(run.id)));
        let at_each_step = || runs.chunk_by(|a, b| a.step == b.step);
        let replaced = at_each_step().flat_map(|same| &same[1..]).map(|run| run.name.clone());
        let newest: Vec<_> = at_each_step().map(|same| same[0].clone()).collect();
        let step = |run: &Run| Step {
            step: run.step.unwrap_or_default(),
            run: run.name.clone(),
            model: run.model.clone(),
        };
        Self {
            name,
            joined_by,
            taskset: newest[0].taskset.clone(),
            steps: newest.iter().map(step).collect(),
            replaced: replaced.collect(),
            left_out: Vec::new(),
            runs: newest,
        }
    }
}

impl Measure {
    fn equals(&self, reader: &Reader, other: &Self) -> Result<bool, StoreError> {
        let (a, b) = (&self.run, &other.run);
        if (&a.taskset, &a.env, &a.source) != (&b.taskset, &b.env, &b.source) {
            return Ok(false);
        }
        // A trainer chooses the sampling of each step, as it does the tasks.
        let is_free = |key: &str| {
            FREE_KEYS.iter().any(|free| is_under(key, free))
                || (a.source == RunSource::Serve && is_under(key, "sampling"))
        };
        if !self.settings.differences(&other.settings).iter().all(|it| is_free(&it.key)) {
            return Ok(false);
        }
        match a.source {
            // Two files can have one name, such as `test.jsonl`.
            RunSource::Eval => {
                Ok(a.size.task_digest == b.size.task_digest || reader.share_a_task(a, b)?)
            }
            RunSource::Serve => Ok(true),
            _ => Ok(self.rewards == other.rewards),
        }
    }
}

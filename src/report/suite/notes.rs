//! What a reader must know of a suite's cell before comparing it with the others of its taskset.

use std::fmt::{self, Display};

use serde::Serialize;

use crate::report::corrections::unapplied;
use crate::report::graders::scoring_difference;
use crate::report::numbers::{count, counted};
use crate::report::pair_by::PairBy;
use crate::report::summary::Summary;
use crate::store::{Reader, Run, RunSource, StoreError};

#[derive(Debug, Clone, PartialEq, Serialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Note {
    Unfinished {
        not_run: u64,
        planned: u64,
    },
    Errors {
        errored: u64,
        planned: u64,
    },
    /// Ok episodes that no grader gave a reward.
    Unscored {
        unscored: u64,
        planned: u64,
    },
    OtherTasks {
        tasks: u64,
        than: String,
    },
    ScoredDifferently {
        key: String,
        than: String,
    },
    /// Tasks that have been corrected or excluded since it was scored.
    Uncorrected {
        tasks: u64,
    },
    /// Its graders are another tool's, so nothing tells whether they agree with its neighbours'.
    Imported {
        source: RunSource,
    },
    /// This file holds only a part of it.
    Shard {
        shard: String,
    },
}

impl Note {
    /// Whether it keeps the cell out of the ranking and the overall mean.
    pub fn excludes(&self) -> bool {
        matches!(
            self,
            Self::Unfinished { .. } | Self::OtherTasks { .. } | Self::ScoredDifferently { .. }
        )
    }

    /// What the run says of itself.
    pub(super) fn of_run(
        reader: &Reader,
        run: &Run,
        summary: &Summary,
    ) -> Result<Vec<Self>, StoreError> {
        let Summary { planned, ok, errored, .. } = *summary;
        let not_run = planned.saturating_sub(ok + errored);
        let unscored = ok.saturating_sub(summary.figures.scored);
        let shard = if reader.is_shard(run.id)? { reader.shard_set(run.id)? } else { None };
        let uncorrected = unapplied(reader, run)?;
        let notes = [
            (not_run > 0).then_some(Self::Unfinished { not_run, planned }),
            (errored > 0).then_some(Self::Errors { errored, planned }),
            (unscored > 0).then_some(Self::Unscored { unscored, planned }),
            (uncorrected > 0).then_some(Self::Uncorrected { tasks: uncorrected }),
            shard.map(|shard| Self::Shard { shard: shard.to_string() }),
        ];
        Ok(notes.into_iter().flatten().collect())
    }

    /// For each model's run of one taskset, how it differs from the most that are alike. Among
    /// groups of one size, the first sets the standard.
    pub(super) fn among(
        reader: &Reader,
        runs: &[(&str, &Run)],
    ) -> Result<Vec<Vec<Self>>, StoreError> {
        let mut groups: Vec<Vec<usize>> = Vec::new();
        'runs: for (at, &(_, run)) in runs.iter().enumerate() {
            for group in &mut groups {
                if differences(reader, runs[group[0]], run)?.is_empty() {
                    group.push(at);
                    continue 'runs;
                }
            }
            groups.push(vec![at]);
        }
        let Some(usual) = groups.iter().rev().max_by_key(|group| group.len()) else {
            return Ok(Vec::new());
        };
        let is_mixed = runs.iter().any(|(_, run)| run.source != runs[0].1.source);
        let mut all = Vec::new();
        for (at, &(_, run)) in runs.iter().enumerate() {
            let mut notes = Vec::new();
            if !usual.contains(&at) {
                notes = differences(reader, runs[usual[0]], run)?;
            }
            if is_mixed && !run.source.is_eval() {
                notes.push(Self::Imported { source: run.source.clone() });
            }
            all.push(notes);
        }
        Ok(all)
    }
}

impl Display for Note {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let share =
            |part: &u64, all: &u64| format!("{} of {}", count(*part), counted(*all, "episode"));
        match self {
            Self::Unfinished { not_run, planned } => {
                write!(f, "unfinished, with {} not run", share(not_run, planned))
            }
            Self::Errors { errored, planned } => {
                write!(f, "{} errored, and left out of the mean", share(errored, planned))
            }
            Self::Unscored { unscored, planned } => {
                write!(f, "{} without a reward", share(unscored, planned))
            }
            Self::OtherTasks { tasks, than } => {
                write!(f, "has other tasks than `{than}` ({} in all)", count(*tasks))
            }
            Self::ScoredDifferently { key, than } => {
                write!(f, "scored differently from `{than}`, by `{key}`")
            }
            Self::Uncorrected { tasks } => {
                write!(f, "lacks later corrections to {}, until a replay", counted(*tasks, "task"))
            }
            Self::Imported { source } => write!(f, "imported from {source}, with its own scores"),
            Self::Shard { shard } => write!(f, "only {shard}"),
        }
    }
}

fn differences(
    reader: &Reader,
    (model, usual): (&str, &Run),
    run: &Run,
) -> Result<Vec<Note>, StoreError> {
    let mut notes = Vec::new();
    if !have_same_tasks(reader, usual, run)? {
        notes.push(Note::OtherTasks { tasks: run.size.tasks, than: model.to_owned() });
    }
    if let Some(key) = scoring_difference(reader, &[usual.clone(), run.clone()])? {
        notes.push(Note::ScoredDifferently { key, than: model.to_owned() });
    }
    Ok(notes)
}

fn have_same_tasks(reader: &Reader, a: &Run, b: &Run) -> Result<bool, StoreError> {
    if a.size.tasks != b.size.tasks {
        return Ok(false);
    }
    // A shard has the digest of its whole run.
    let shard = |run: &Run| {
        Ok::<_, StoreError>(reader.is_shard(run.id)?.then_some(reader.shard_set(run.id)?))
    };
    if a.was_planned() && a.size.task_digest == b.size.task_digest && shard(a)? == shard(b)? {
        return Ok(true);
    }
    let by_key = (a.source == b.source).then_some(PairBy::Key);
    for by in by_key.into_iter().chain([PairBy::Prompt]) {
        let (of_a, of_b) = (by.labels(reader, a)?, by.labels(reader, b)?);
        let [labels_a, labels_b] = [&of_a, &of_b].map(|tasks| tasks.iter().map(|task| task.0));
        if !of_a.is_empty() && labels_a.eq(labels_b) {
            return Ok(true);
        }
    }
    Ok(false)
}

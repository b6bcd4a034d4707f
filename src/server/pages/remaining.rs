//! What a run still lacks: the episodes that have begun, and the command that brings the rest.

use super::commands::Commands;
use crate::report::Summary;
use crate::server::app::Snapshot;
use crate::store::browse::Unfinished;
use crate::store::reporting::TaskLabel;
use crate::store::{Reader, Run, Status, StoreError};

const LISTED: usize = 12;

#[derive(Default)]
pub struct Remaining {
    pub begun: u64,
    /// Only an episode that has had a reply has a page.
    pub listed: Vec<(Unfinished, TaskLabel)>,
    pub next_step: Option<NextStep>,
}

pub enum NextStep {
    Resume { command: String },
    Merge { shards: String, command: String },
}

impl Remaining {
    pub fn read(
        snapshot: Snapshot<'_>,
        run: &Run,
        summary: &Summary,
        commands: &Commands,
    ) -> Result<Self, StoreError> {
        if summary.pending == 0 {
            return Ok(Self::default());
        }
        let reader = snapshot.reader;
        let stored = snapshot.cached(&[run], (), || reader.unfinished(run))?;
        let first = &stored[..stored.len().min(LISTED)];
        let labels = reader.task_labels(&Vec::from_iter(first.iter().map(|one| one.slot.task)))?;
        // The owner's count is a moment old.
        let begun = reader.under_way(run).unwrap_or(stored.len() as u64).min(summary.pending);
        Ok(Self {
            begun: begun.max(first.len() as u64),
            listed: first.iter().cloned().zip(labels).collect(),
            next_step: next_step(reader, run, summary, commands)?,
        })
    }

    pub fn unlisted(&self) -> u64 {
        self.begun - self.listed.len() as u64
    }
}

fn next_step(
    reader: &Reader,
    run: &Run,
    summary: &Summary,
    commands: &Commands,
) -> Result<Option<NextStep>, StoreError> {
    if summary.status == Status::Running {
        return Ok(None);
    }
    if !summary.missing_shards.is_empty()
        && let Some(set) = reader.shard_set(run.id)?
        && let Some(shards) = set.describe_missing()
    {
        return Ok(Some(NextStep::Merge { shards, command: commands.merge(set.count) }));
    }
    let resume = || NextStep::Resume { command: commands.line(&["resume", &run.name]) };
    Ok(summary.source.is_eval().then(resume))
}

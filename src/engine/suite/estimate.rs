//! What running a suite is likely to use.

use std::path::Path;

use indexmap::IndexSet;
use serde::Serialize;

use super::grid::{Grid, PlannedCell};
use crate::engine::error::EngineError;
use crate::engine::estimate::UsageEstimate;
use crate::engine::run_config::Sharing;
use crate::engine::shard::Shard;
use crate::engine::start::Continuation;
use crate::store::{Reader, Store};

#[derive(Serialize)]
pub struct SuiteEstimate {
    pub cells: Vec<CellEstimate>,
    /// The sum of the cells'.
    pub estimate: UsageEstimate,
}

#[derive(Serialize)]
pub struct CellEstimate {
    pub taskset: String,
    pub model: String,
    pub run: String,
    pub tasks: u64,
    pub rollouts: u32,
    pub planned: u64,
    #[serde(rename = "owed")]
    pub pending: u64,
    /// Of the pending episodes.
    pub estimate: UsageEstimate,
}

impl SuiteEstimate {
    /// Refuses a cell whose run could not be continued. Stores nothing.
    pub async fn new(
        db: &Path,
        suite: &str,
        grid: &Grid,
        shard: Option<Shard>,
    ) -> Result<Self, EngineError> {
        let (store, mut cells) = (Store::open_unchanged(db).ok(), Vec::new());
        let planned = grid.plan(db, store.as_ref(), suite, shard, &Sharing::default()).await?;
        for cell in planned {
            cells.push(CellEstimate::new(store.as_ref(), cell).await?);
        }
        let parts = || cells.iter().filter(|cell| cell.pending > 0).map(|cell| &cell.estimate);
        let sum = |of: fn(&UsageEstimate) -> u64| parts().map(of).fold(0, u64::saturating_add);
        let bases: IndexSet<_> = parts().map(|part| part.basis.as_str()).collect();
        let estimate = UsageEstimate {
            calls: sum(|part| part.calls),
            input_tokens: sum(|part| part.input_tokens),
            output_tokens: sum(|part| part.output_tokens),
            cost: parts().try_fold(0.0, |sum, part| Some(sum + part.cost?)),
            basis: match Vec::from_iter(bases).join("; ") {
                none if none.is_empty() => "every episode having been run".to_owned(),
                bases => bases,
            },
        };
        Ok(Self { cells, estimate })
    }
}

impl CellEstimate {
    async fn new(store: Option<&Store>, cell: PlannedCell) -> Result<Self, EngineError> {
        let PlannedCell { taskset, model, run, config, mut plan } = cell;
        let size = plan.size(&config.options);
        let mut pending = size.planned;
        if let Some(store) = store
            && let Some(Continuation { run, .. }) =
                Continuation::find(store, &run, &config, &plan).await?
        {
            pending = store.read(move |reader: &Reader| reader.progress(&run)).await?.pending;
        }
        if pending > 0
            && let Err(problem) = config.env.services().models.check_keys()
        {
            tracing::warn!("{problem}");
        }
        let first = plan.next_chunk()?;
        let whole = UsageEstimate::new(store, &config, plan, &first).await?;
        let share = pending as f64 / size.planned.max(1) as f64;
        let part = |count: u64| (count as f64 * share).round() as u64;
        let estimate = UsageEstimate {
            calls: part(whole.calls),
            input_tokens: part(whole.input_tokens),
            output_tokens: part(whole.output_tokens),
            cost: if pending == 0 { Some(0.0) } else { whole.cost.map(|cost| cost * share) },
            basis: whole.basis,
        };
        let (tasks, rollouts, planned) = (size.tasks, size.rollouts, size.planned);
        Ok(Self { taskset, model, run, tasks, rollouts, planned, pending, estimate })
    }
}

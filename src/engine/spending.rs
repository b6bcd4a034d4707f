//! What counts against the caps of a run that goes on.

use crate::gateway::Budget;
use crate::store::{Reader, Run, Store, StoreError};
use crate::types::Usage;

/// Starts `budget` from `own`, which is what the run has spent. A suite's cap is stored with each of
/// its runs, so one that goes on alone starts from what the suite has spent: otherwise each could
/// spend the whole cap again.
pub async fn count_spent(
    store: &Store,
    run: &Run,
    budget: &Budget,
    own: Usage,
) -> Result<(), StoreError> {
    budget.set_spent(own);
    if !(budget.caps_one_run() && run.was_planned()) {
        return Ok(());
    }
    let id = run.id;
    let read = move |reader: &Reader| {
        reader.suites_of(id)?.first().map(|suite| reader.suite_spend(suite)).transpose()
    };
    if let Some(spent) = store.read(read).await? {
        budget.set_spent_by_suite(spent);
    }
    Ok(())
}

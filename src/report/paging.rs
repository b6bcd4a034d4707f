//! Pages through a filtered list of episodes while the run may still be adding to it.
//!
//! Episodes do not land in task order, so a cursor that was only a slot would pass over those that
//! land behind it. Instead the episodes that had landed by the first page are listed in task order,
//! then those that have landed since, and so on.

use std::fmt::{self, Display};

use super::fields::TaskGroups;
use super::listing::{Criteria, Results};
use crate::store::browse::{EpisodeFilter, EpisodeOrder};
use crate::store::{Reader, Run, Slot, StoreError};
use crate::types::TaskId;

/// About how many episodes are read at a time.
const BATCH: u32 = 4096;

/// The place of an episode in the list.
#[derive(Debug, Clone, Copy)]
pub struct Cursor {
    pub slot: Slot,
    /// It is among the episodes that landed after the one of this rank, up to the one of `newest`.
    listed: i64,
    newest: i64,
}

impl Cursor {
    pub fn parse(text: &str) -> Option<Self> {
        let parts: Vec<i64> =
            text.split('.').map(|part| part.parse().ok()).collect::<Option<_>>()?;
        let [task, rollout, listed, newest] = parts[..] else { return None };
        let slot = Slot { task: TaskId(task), rollout: rollout.try_into().ok()? };
        Some(Self { slot, listed, newest })
    }
}

impl Display for Cursor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}.{}.{}", self.slot.task.0, self.slot.rollout, self.listed, self.newest)
    }
}

/// Up to `limit` of the episodes that `filter` accepts. `groups` are those of its field.
pub fn episodes_after(
    reader: &Reader,
    run: &Run,
    filter: &EpisodeFilter,
    groups: Option<&TaskGroups>,
    after: Option<Cursor>,
    limit: usize,
) -> Result<Vec<Cursor>, StoreError> {
    let newest = reader.newest_rank()?;
    let after = after.unwrap_or(Cursor { slot: Slot::BEFORE_ALL, listed: 0, newest });
    let since = Cursor { slot: Slot::BEFORE_ALL, listed: after.newest, newest };
    let criteria = Criteria::new(filter, EpisodeOrder::Task, groups, None);
    let mut found = Vec::new();
    for start in [after, since].into_iter().filter(|start| start.listed < start.newest) {
        let mut next = start.slot.task;
        while found.len() < limit
            && let Some(tasks) = reader.next_tasks(run, next, BATCH)?
        {
            next = TaskId(tasks.end().0 + 1);
            let matching = reader.matching_slots(run, filter, EpisodeOrder::Newest, &tasks)?;
            let mut matching = matching.unwrap_or_default();
            matching.retain(|one| {
                let rank = one.rank as i64;
                one.slot > start.slot && start.listed < rank && rank <= start.newest
            });
            if !matching.is_empty() {
                let criteria = Criteria { matching: Some(&matching), ..criteria };
                let listing = Results::read(reader, run, &tasks)?.list(criteria);
                found.extend(listing.episodes.iter().map(|one| Cursor { slot: one.slot, ..start }));
            }
        }
    }
    found.truncate(limit);
    Ok(found)
}

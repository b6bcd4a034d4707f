//! What the breakdowns of a run and of a comparison share: the menu of fields, and rows that narrow
//! the page to their group.

use serde_json::Value;

use super::chart::Scale;
use crate::report::{self, Group, Groups, SAMPLED_TASKS};
use crate::server::app::Snapshot;
use crate::server::link::{Link, Pager};
use crate::store::{Run, StoreError};

pub const PAGE_SIZE: usize = 20;

pub struct FieldMenu {
    pub names: Vec<String>,
    /// To the page with the fields of every task, if only some tasks were read.
    pub more: Option<Link>,
}

/// One page of a run's breakdown.
pub struct GroupTable {
    pub all: Groups,
    pub pager: Pager,
    pub scale: Scale,
}

impl FieldMenu {
    /// The fields of `runs`, and the one that is chosen.
    pub fn read(snapshot: Snapshot<'_>, runs: &[Run], here: &Link) -> Result<Self, StoreError> {
        let most = if here.get("fields") == "all" { u64::MAX } else { SAMPLED_TASKS };
        let mut names = indexmap::IndexSet::new();
        for run in runs {
            // Tasks never change, so a run that is under way need not have them read again.
            let key = (&run.uid, run.size.tasks, most);
            let read = || report::field_names(snapshot.reader, run, most);
            names.extend(snapshot.cached(&[], key, read)?.iter().cloned());
        }
        names.extend(Some(here.get("by").to_owned()).filter(|by| !by.is_empty()));
        let is_partial = runs.iter().any(|run| run.size.tasks > most);
        let more = is_partial.then(|| here.with("fields", "all"));
        Ok(Self { names: names.into_iter().collect(), more })
    }
}

impl GroupTable {
    pub fn new(all: Groups, here: &Link) -> Self {
        let scale = Scale::of(&Vec::from_iter(all.groups.iter().map(|one| &one.reward.estimate)));
        Self { pager: Pager::new(here, "groups", PAGE_SIZE, all.groups.len()), scale, all }
    }

    pub fn shown(&self) -> &[Group] {
        &self.all.groups[self.pager.range.clone()]
    }
}

/// The page narrowed to one group, with its other filters as they are. One task is in one group, so
/// that choice is dropped.
pub fn link(here: &Link, field: &str, value: &Option<Value>) -> Link {
    let start = here.without("page").without("grid").without("task");
    start.with("field", field).with("value", report::value_text(value.as_ref()))
}

pub fn is_chosen(here: &Link, field: &str, value: &Option<Value>) -> bool {
    here.get("field") == field && here.get("value") == report::value_text(value.as_ref())
}

/// Whether the URL says that the reader is using the breakdown.
pub fn is_open(here: &Link) -> bool {
    !here.get("by").is_empty() || !here.get("fields").is_empty()
}

//! Chooses the fields by which it is worth grouping tasks, for a reader who has named none.

use std::collections::HashSet;

use super::fields::{SAMPLED_TASKS, TaskGroups, field_names, value_text};
use crate::config::is_under;
use crate::store::{GroupIdentity, Reader, Run, StoreError};

pub(super) const MAX_GROUPS: usize = 200;
/// On average.
const MIN_GROUP_TASKS: usize = 5;
const MAX_FIELDS_READ: usize = 24;
/// Longer text is no name of a group.
const MAX_VALUE_BYTES: usize = 100;
/// Fields whose names hold one of these are preferred.
const USUAL: [&str; 10] = [
    "subject",
    "category",
    "topic",
    "domain",
    "subset",
    "type",
    "level",
    "difficulty",
    "source",
    "lang",
];
/// These repeat, but say nothing of what a task is about.
const UNSUITED: [&str; 5] = ["answer", "target", "idx", "cluster", GroupIdentity::FIELD];

/// At most `limit` ways to group the tasks of `runs`, the likeliest first.
pub fn useful_groupings(
    reader: &Reader,
    runs: &[&Run],
    limit: usize,
) -> Result<Vec<TaskGroups>, StoreError> {
    let Some(first) = runs.first() else { return Ok(Vec::new()) };
    let mut names = field_names(reader, first, SAMPLED_TASKS / 10)?;
    names.retain(|name| !UNSUITED.iter().any(|unsuited| is_under(&name.to_lowercase(), unsuited)));
    names.sort_by_key(|name| !USUAL.iter().any(|usual| name.to_lowercase().contains(usual)));
    // Most fields are ruled out by the first few of many runs.
    let enough = SAMPLED_TASKS.div_ceil(first.size.tasks.max(1)) as usize;
    let (mut found, mut seen) = (Vec::new(), HashSet::new());
    for name in names.iter().take(MAX_FIELDS_READ) {
        let read =
            |runs| Ok::<_, StoreError>(TaskGroups::across(reader, runs, name)?.filter(is_useful));
        let mut grouping = read(&runs[..enough.min(runs.len())])?;
        if grouping.is_some() && enough < runs.len() {
            grouping = read(runs)?;
        }
        // A second name for the same groups, such as `subject_id`, adds nothing.
        if let Some(grouping) = grouping {
            let mut members = Vec::from_iter(grouping.groups.iter().map(|it| it.tasks.clone()));
            members.sort_unstable();
            if seen.insert(members) {
                found.push(grouping);
            }
        }
        if found.len() == limit {
            break;
        }
    }
    Ok(found)
}

fn is_useful(TaskGroups { groups, .. }: &TaskGroups) -> bool {
    let tasks: usize = groups.iter().map(|group| group.tasks.len()).sum();
    (2..=MAX_GROUPS.min(tasks / MIN_GROUP_TASKS)).contains(&groups.len())
        && groups.iter().all(|group| value_text(group.value.as_ref()).len() <= MAX_VALUE_BYTES)
}

//! The settings that differ among several runs.

use indexmap::{IndexMap, IndexSet};

use super::folders::Folders;
use crate::report::fields::value_text;
use crate::store::{Reader, Run, StoreError};

const MAX_ROWS: usize = 40;
const MAX_NAMES: usize = 8;

/// One value of a key.
pub struct Setting {
    pub key: String,
    /// `None` for the default.
    pub value: Option<String>,
    /// Some of those that have it, and how many more do.
    pub names: Vec<String>,
    pub more: usize,
}

/// The keys that can change results, and differ within one of `sets`, whose runs each have a name.
/// The model is left out, as it is shown with each run.
pub(super) fn varying(
    reader: &Reader,
    sets: &[Vec<(&str, &Run)>],
    folders: &Folders,
) -> Result<Vec<Setting>, StoreError> {
    let mut found: IndexMap<(String, Option<String>), IndexSet<&str>> = IndexMap::new();
    for set in sets {
        // Other tools' keys mean other things.
        let own = set.iter().filter(|(_, run)| run.was_planned());
        let all = own.map(|&(name, run)| Ok((name, reader.settings(run.scoring.id)?)));
        let all: Vec<_> = all.collect::<Result<_, StoreError>>()?;
        let differences: Vec<_> = all.iter().map(|(_, it)| all[0].1.differences(it)).collect();
        let firsts: IndexMap<_, _> =
            differences.iter().flatten().map(|it| (&it.key, &it.a)).collect();
        for (key, first) in firsts.into_iter().filter(|(key, _)| *key != "model") {
            for (&(name, _), own) in all.iter().zip(&differences) {
                let value = own.iter().find(|it| it.key == *key).map_or(first, |it| &it.b);
                let value = value.as_ref().map(|it| value_text(Some(&folders.excerpt_of(it))));
                found.entry((key.clone(), value)).or_default().insert(name);
            }
        }
    }
    found.sort_by(|a, _, b, _| a.0.cmp(&b.0));
    let setting = |((key, value), names): (_, IndexSet<&str>)| Setting {
        key,
        value,
        more: names.len().saturating_sub(MAX_NAMES),
        names: names.into_iter().take(MAX_NAMES).map(str::to_owned).collect(),
    };
    Ok(found.into_iter().take(MAX_ROWS).map(setting).collect())
}

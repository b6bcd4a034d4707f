//! Takes the lists of tasksets and models out of a suite's config files.

use serde_json::Value;

use super::key::Key;
use super::layer::merge;
use super::part::{Axis, Part};
use super::{Invalid, Layer};

/// What a suite has one of, whichever tasksets and models it runs.
const OF_THE_WHOLE_SUITE: [&str; 5] =
    ["max_cost", "max_run_tokens", "shard", "dry_run", "synchronous"];

#[derive(Debug)]
pub struct SuiteFiles {
    /// The files without their lists.
    pub common: Vec<Layer>,
    pub tasksets: Vec<SuiteItem>,
    pub models: Vec<SuiteItem>,
}

#[derive(Debug)]
pub struct SuiteItem {
    pub name: Option<String>,
    pub layer: Layer,
}

impl SuiteFiles {
    pub fn split(files: &[Layer]) -> Result<Self, Invalid> {
        let common = files.iter().map(|file| file.part(Part::Common).unwrap_or(file.clone()));
        let common: Vec<_> = common.collect();
        let keys = merge(&common);
        let list = |axis| -> Result<_, Invalid> {
            let lists = files.iter().map(|file| items(file, axis, &keys));
            Ok(lists.collect::<Result<Vec<_>, _>>()?.into_iter().flatten().collect())
        };
        Ok(Self { tasksets: list(Axis::Tasksets)?, models: list(Axis::Models)?, common })
    }
}

fn items(file: &Layer, axis: Axis, common: &Value) -> Result<Vec<SuiteItem>, Invalid> {
    let (list, key) = (axis.list(), axis.key());
    let refusal =
        |at: &Key, problem: String| Invalid::new(format!("{}: {problem}", file.place(at)));
    let written = match &file.tree[list] {
        Value::Null => return Ok(Vec::new()),
        Value::Array(written) => written,
        _ => {
            let problem = format!("`{list}` must be a list; begin each item with [[{list}]]");
            return Err(refusal(&Key::dotted(list), problem));
        }
    };
    let (mut items, mut titles) = (Vec::new(), Vec::new());
    for (at, item) in written.iter().enumerate() {
        let (place, (name, keys)) = (Key::dotted(list).child(at.to_string()), axis.read(item));
        if axis.chosen_in(&keys).or(axis.chosen_in(common)).is_none() {
            let problem = format!("this item of `{list}` needs `{key}`, in it or atop the file");
            return Err(refusal(&place, problem));
        }
        if let Some(shared) = OF_THE_WHOLE_SUITE.iter().find(|key| keys.get(key).is_some()) {
            let problem = format!("`{shared}` is for the whole suite; move it above the lists");
            return Err(refusal(&place.child(*shared), problem));
        }
        let Some(title) = axis.title(item).filter(|title| !titles.contains(title)) else {
            let problem = format!("this item of `{list}` needs a `name` of its own");
            return Err(refusal(&place, problem));
        };
        titles.push(title.clone());
        items.extend(file.part(Part::Item(axis, title)).map(|layer| SuiteItem { name, layer }));
    }
    Ok(items)
}

//! What the run list shows above its runs: the suites and the curves.

use askama::Template;

use super::curves;
use crate::report::{self, Series};
use crate::server::figure::{Excerpt, Figure};
use crate::server::link::Link;
use crate::store::{Reader, StoreError};

/// Of each. Any more are folded away.
const SHOWN: usize = 8;
const MAX_LISTED: usize = 500;

#[derive(Default, Template)]
#[template(path = "overview.html")]
pub struct Overview {
    /// With their headings.
    lists: Vec<(&'static str, Vec<Item>)>,
}

/// A link, a name and a description.
type Item = (Link, String, String);

impl Overview {
    pub fn read(reader: &Reader) -> Result<Self, StoreError> {
        let suite = |name: String| (Link::suite(&name), name, String::new());
        let curve = |series: Series| {
            let about =
                format!("{}, {}", series.taskset.brief(40), series.steps.len().counted("step"));
            (curves::link(&series), series.name, about)
        };
        let suites = reader.suite_names()?.into_iter().map(suite).take(MAX_LISTED).collect();
        let curves = report::all_series(reader, None)?.into_iter().map(curve).take(MAX_LISTED);
        Ok(Self { lists: vec![("Suites", suites), ("Curves", curves.collect())] })
    }
}

fn shown_and_folded(items: &[Item]) -> (&[Item], &[Item]) {
    items.split_at(items.len().min(SHOWN))
}

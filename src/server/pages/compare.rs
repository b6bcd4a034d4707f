//! `/compare`: two runs' paired difference, the tasks that flipped, and one of those side by side.

use std::sync::Arc;

use askama::Template;
use axum::extract::State;

use super::chart::{self, Scale};
use super::flips::Flips;
use super::groups::{self, FieldMenu};
use super::html::{Page, render};
use super::sides::Sides;
use crate::report::{self, CompareOptions, Comparison, PairBy};
use crate::server::app::{App, Snapshot};
use crate::server::figure::{Excerpt, Figure};
use crate::server::link::{Link, Pager};
use crate::server::problem::Problem;
use crate::store::{Run, StoreError};

/// What the page keeps apart from its runs.
const PARAMETERS: [&str; 10] =
    ["pair_by", "by", "fields", "groups", "field", "value", "show", "task", "role", "raw"];

#[derive(Template)]
#[template(path = "compare.html")]
struct ComparePage {
    here: Link,
    runs: Vec<String>,
    fields: FieldMenu,
    compared: Option<Compared>,
    /// Why the chosen runs cannot be compared.
    obstacle: Option<String>,
}

struct Compared {
    comparison: Arc<Comparison>,
    flips: Flips,
    sides: Option<Sides>,
}

pub async fn page(State(app): State<Arc<App>>, here: Link) -> Page {
    if !app.has_database() {
        let (runs, fields) = (Vec::new(), FieldMenu { names: Vec::new(), more: None });
        return render(&ComparePage { here, runs, fields, compared: None, obstacle: None });
    }
    app.read(move |snapshot| {
        let (mut link, mut chosen) = (Link::to("/compare"), Vec::new());
        for (side, reference) in references(&here) {
            let run = snapshot.run(reference, None).map_err(|why| why.blaming(&[side]))?;
            link = link.with(side, &run.name);
            chosen.push(run);
        }
        let mut here = link.keeping(&here, &PARAMETERS);
        if here.get("by").is_empty() {
            here = here.with("by", here.get("field"));
        }
        let (mut compared, mut obstacle) = (None, None);
        if let Ok(pair) = <&[Run; 2]>::try_from(&chosen[..]) {
            match compare(snapshot, pair, &here) {
                Ok(comparison) => {
                    compared = Some(Compared::read(snapshot, pair, comparison, &here)?)
                }
                Err(why) if compare(snapshot, pair, &here.without("by")).is_ok() => {
                    return Err(Problem::from(why).blaming(&["by", "field", "value"]));
                }
                Err(StoreError::Invalid(why)) => obstacle = Some(why.without_flags().to_owned()),
                Err(error) => return Err(error.into()),
            }
        }
        let runs = snapshot.reader.runs()?.into_iter().map(|run| run.name).collect();
        let fields = FieldMenu::read(snapshot, &chosen, &here)?;
        render(&ComparePage { here, runs, fields, compared, obstacle })
    })
    .await
}

/// `a` and `b`; or else the runs that were ticked on the first page, the lower as A.
fn references(here: &Link) -> Vec<(&'static str, &str)> {
    let ticked = here.parameters().filter(|(name, _)| name.starts_with("tick-"));
    let mut runs: Vec<_> = ticked.map(|(_, run)| run.as_str()).take(2).collect();
    runs.reverse();
    if runs.is_empty() {
        runs = vec![here.get("a"), here.get("b")];
    }
    ["a", "b"].into_iter().zip(runs).filter(|(_, run)| !run.is_empty()).collect()
}

fn compare(
    snapshot: Snapshot<'_>,
    runs: &[Run; 2],
    here: &Link,
) -> Result<Arc<Comparison>, StoreError> {
    let given = |name| Some(here.get(name)).filter(|value| !value.is_empty());
    let (pair_by, by) = (given("pair_by").map(PairBy::from), given("by").map(str::to_owned));
    let options = CompareOptions { pair_by, by, flips: 0 };
    snapshot.cached(&runs.each_ref(), &options, || report::compare(snapshot.reader, runs, &options))
}

impl Compared {
    fn read(
        snapshot: Snapshot<'_>,
        runs: &[Run; 2],
        comparison: Arc<Comparison>,
        here: &Link,
    ) -> Result<Self, Problem> {
        let flips = Flips::read(snapshot.reader, runs, &comparison, here)?;
        let sides = flips.shown.get(flips.open).map(|flip| Sides::read(snapshot, runs, flip, here));
        Ok(Self { comparison, sides: sides.transpose()?, flips })
    }
}

impl ComparePage {
    /// What tasks can be paired by. A field called `key` or `prompt` cannot be named.
    fn pairings(&self) -> Vec<&str> {
        let fields = self.fields.names.iter().map(String::as_str);
        let all = ["key", "prompt"].into_iter().chain(fields).chain([self.here.get("pair_by")]);
        let all: indexmap::IndexSet<_> = all.filter(|name| !name.is_empty()).collect();
        all.into_iter().collect()
    }

    fn swapped(&self) -> Link {
        self.here.with("a", self.here.get("b")).with("b", self.here.get("a")).without("show")
    }
}

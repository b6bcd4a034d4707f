//! `/suites/{suite}`: models by tasksets, and the curves of those that have steps.

use std::sync::Arc;

use askama::Template;
use axum::extract::{Path, State};

use super::chart::Scale;
use super::curves::{self, CurveFigures};
use super::html::{Page, render};
use crate::report::{self, Cell, Curve, MARK_MEANING, Selection, Standing, SuiteTable};
use crate::server::app::{App, Snapshot};
use crate::server::figure::{Excerpt, Figure};
use crate::server::link::Link;
use crate::server::problem::Problem;
use crate::store::{Status, StoreError, Suite};

const COLUMNS_AT_ONCE: usize = 8;
const MAX_CURVES: usize = 24;

#[derive(Template)]
#[template(path = "suite.html")]
struct SuitePage<'s> {
    figures: SuiteFigures<'s>,
    curves: Vec<CurveFigures<'s>>,
}

#[derive(Template)]
#[template(path = "suite/table.html")]
pub struct SuiteFigures<'s> {
    pub table: &'s SuiteTable,
    /// More tasksets than this go on in another table.
    pub columns: usize,
    /// Whether cells can be ticked.
    pub is_form: bool,
}

pub async fn page(State(app): State<Arc<App>>, Path(name): Path<String>) -> Page {
    app.read(move |snapshot| {
        let suite = snapshot.reader.suite(&name).map_err(Problem::missing)?;
        let (table, curves) = (table(snapshot, &suite)?, curves(snapshot, &suite)?);
        render(&SuitePage {
            figures: SuiteFigures { table: &table, columns: COLUMNS_AT_ONCE, is_form: true },
            curves: curves.iter().map(|curve| CurveFigures::new(curve, 0..0)).collect(),
        })
    })
    .await
}

pub fn curves(snapshot: Snapshot<'_>, suite: &Suite) -> Result<Vec<Arc<Curve>>, StoreError> {
    let mut all = Vec::new();
    for taskset in suite.tasksets() {
        let cells = suite.cells.iter().filter(|cell| cell.taskset == taskset);
        let runs: Vec<_> = cells.map(|cell| cell.run.clone()).collect();
        all.extend(report::series(snapshot.reader, &runs, Selection::Found)?);
    }
    all.iter().take(MAX_CURVES).map(|series| curves::cached(snapshot, series, None)).collect()
}

/// A run's owner can die without changing it, so the statuses are part of the key.
fn table(snapshot: Snapshot<'_>, suite: &Suite) -> Result<Arc<SuiteTable>, StoreError> {
    let runs: Vec<_> = suite.cells.iter().map(|cell| &cell.run).collect();
    let cells = suite
        .cells
        .iter()
        .map(|cell| (&cell.taskset, &cell.model, snapshot.reader.status(&cell.run, 1)));
    let key = (&suite.name, Vec::from_iter(cells));
    snapshot.cached(&runs, key, || report::suite_table(snapshot.reader, suite))
}

impl SuiteFigures<'_> {
    fn blocks(&self) -> Vec<&[String]> {
        self.table.tasksets.chunks(self.columns).collect()
    }

    fn scale_of(&self, taskset: &str) -> Scale {
        let cells = self.table.cells.iter().filter(|cell| cell.taskset == taskset);
        Scale::of(&Vec::from_iter(cells.map(Cell::reward)))
    }

    fn overall_scale(&self) -> Scale {
        Scale::of(&Vec::from_iter(self.table.overall.iter().map(|overall| &overall.reward)))
    }

    /// Its comparison with the best of its taskset, and the difference.
    fn against_best(&self, cell: &Cell) -> Option<(Link, f64)> {
        let standing = cell.standing.as_ref()?;
        let best = self.table.cell(&cell.taskset, &standing.best)?;
        let link = Link::to("/compare").with("a", &best.summary.run).with("b", &cell.summary.run);
        Some((link, standing.difference?))
    }
}

pub fn is_top(standing: &Option<Standing>) -> bool {
    standing.as_ref().is_some_and(Standing::is_top)
}

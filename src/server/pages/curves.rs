//! `/curves`: the reward over a training's steps, and where it fell.

use std::collections::HashSet;
use std::ops::Range;
use std::sync::Arc;

use askama::Template;
use axum::extract::State;
use serde::Deserialize;

use super::html::{Page, render};
use super::plot::{self, Plot};
use crate::report::{self, Curve, FieldLines, FieldValue, JoinedBy, Line, Regression, Series};
use crate::server::app::{App, Snapshot};
use crate::server::figure::{Excerpt, Figure};
use crate::server::link::{Link, Pager};
use crate::server::problem::Problem;
use crate::store::StoreError;

/// A page has as many groups as keep it under this many points, within the limits below.
const POINTS_PER_PAGE: usize = 2400;
const GROUPS_PER_PAGE: [usize; 2] = [3, 24];
const LISTED: usize = 50;

#[derive(Deserialize)]
struct Params {
    run: Option<String>,
    tag: Option<String>,
    by: Option<String>,
}

#[derive(Template)]
#[template(path = "curves.html")]
struct CurvesPage<'c> {
    here: &'c Link,
    shown: Option<(CurveFigures<'c>, Pager)>,
    others: Vec<Series>,
    /// The runs that have a step, and are on no curve.
    alone: Vec<String>,
}

/// What the templates in `curve/` show.
pub struct CurveFigures<'c> {
    pub curve: &'c Curve,
    pub overall: Plot,
    pub groups: Vec<(FieldValue<'c>, &'c Line, Plot)>,
}

pub async fn page(State(app): State<Arc<App>>, here: Link) -> Page {
    let Params { run, tag, by } = here.parse()?;
    if !app.has_database() {
        return render(&CurvesPage { here: &here, shown: None, others: vec![], alone: vec![] });
    }
    app.read(move |snapshot| {
        let mut others =
            report::all_series(snapshot.reader, tag.as_deref()).map_err(Problem::missing)?;
        let mut alone = snapshot.reader.runs()?;
        alone.retain(|run| {
            run.step.is_some() && tag.as_ref().is_none_or(|tag| run.tags.contains(tag))
        });
        let drawn: HashSet<_> = others.iter().flat_map(Series::names).collect();
        let alone =
            alone.into_iter().map(|run| run.name).filter(|run| !drawn.contains(&**run)).collect();

        let run = run.map(|run| snapshot.run(&run, None)).transpose()?;
        let wanted = others.iter().position(|it| run.as_ref().is_none_or(|run| it.has(&run.name)));
        let curve =
            wanted.map(|at| cached(snapshot, &others.remove(at), by.as_deref())).transpose();
        let curve = curve.map_err(|why| Problem::from(why).blaming(&["by"]))?;
        let shown = curve.as_deref().map(|curve| {
            let pager = Pager::new(&here, "groups", groups_per_page(curve), curve.groups().len());
            (CurveFigures::new(curve, pager.range.clone()), pager)
        });
        render(&CurvesPage { here: &here, shown, others, alone })
    })
    .await
}

pub fn cached(
    snapshot: Snapshot<'_>,
    series: &Series,
    by: Option<&str>,
) -> Result<Arc<Curve>, StoreError> {
    let key = (by, &series.name, series.joined_by, &series.replaced, &series.left_out);
    snapshot
        .cached(&Vec::from_iter(&series.runs), key, || report::curve(snapshot.reader, series, by))
}

pub fn groups_per_page(curve: &Curve) -> usize {
    (POINTS_PER_PAGE / curve.series.steps.len()).clamp(GROUPS_PER_PAGE[0], GROUPS_PER_PAGE[1])
}

pub fn link(series: &Series) -> Link {
    Link::to("/curves").with("run", &series.steps[0].run)
}

impl<'c> CurveFigures<'c> {
    /// With those of [`Curve::groups`] that are in `range`, all on one scale.
    pub fn new(curve: &'c Curve, range: Range<usize>) -> Self {
        let all = curve.groups();
        let scale = plot::scale_of(all.iter().map(|&(_, line)| line));
        let shown = all.into_iter().take(range.end).skip(range.start);
        let plotted = |(group, line)| (group, line, Plot::new(curve, line, Some(group), scale));
        Self {
            curve,
            overall: Plot::new(curve, &curve.overall, None, plot::scale_of([&curve.overall])),
            groups: shown.map(plotted).collect(),
        }
    }

    /// By name, so that choosing one does not move the others.
    fn fields(&self) -> Vec<&FieldLines> {
        let mut fields = Vec::from_iter(&self.curve.by);
        fields.sort_by_key(|field| &field.column);
        fields
    }

    fn shows(&self, field: &FieldLines) -> bool {
        self.curve.by.first().is_some_and(|first| first.column == field.column)
    }

    pub fn link(&self, group: &Option<FieldValue<'_>>, fall: &Regression) -> Link {
        plot::comparison(self.curve, fall, *group)
    }

    pub fn name(&self, (_, value): &FieldValue<'_>) -> String {
        value.map_or_else(|| "not set".into(), |value| value.brief(100))
    }

    pub fn warnings(&self) -> Vec<String> {
        warnings(self.curve, |name| format!("“{name}”"))
    }
}

/// What a reader must know before trusting the line. `quoted` sets off the user's text.
pub fn warnings(curve: &Curve, quoted: fn(&str) -> String) -> Vec<String> {
    let series = &curve.series;
    let unrelated = (series.joined_by == JoinedBy::Taskset).then(|| {
        "These runs have no name, model or tag in common, so they may not be of one training."
            .into()
    });
    let graders = curve.scored_differently.as_deref().map(|key| {
        format!(
            "The steps are scored differently, by {}, so a change may be the graders’.",
            quoted(key)
        )
    });
    let repeats = series.replaced.first().map(|first| {
        let (count, first) = (series.replaced.len().counted("older run"), quoted(first));
        format!(
            "A step with several runs shows its newest. That leaves out {count}, such as {first}."
        )
    });
    let unscored = curve.most_flattered().map(|at| {
        format!(
            "The points leave out {} with no reward, which may hide a regression. With those as \
             failed, step {} has {} and not {}.",
            curve.unscored.iter().sum::<u64>().counted("episode"),
            series.steps[at].step,
            curve.means_unscored_as_failed[at].decimal(),
            curve.overall.points[at].mean.decimal(),
        )
    });
    let missing = series.left_out.first().map(|first| {
        format!(
            "No point is drawn for {}, such as {}, that has no reward, has other tasks, graders or \
             settings, or is of another training.",
            series.left_out.len().counted("run"),
            quoted(first)
        )
    });
    [unscored, unrelated, graders, repeats, missing].into_iter().flatten().collect()
}

//! `/runs/{run}`: one run's figures, and below them its episodes.

use std::sync::Arc;

use askama::Template;
use axum::extract::{Path, State};
use serde::Deserialize;
use serde_json::Value;

use super::chart::{self, Scale};
use super::commands::Commands;
use super::corrections::RunNotice;
use super::grid::Grid;
use super::groups::{self, FieldMenu, GroupTable};
use super::histogram::{Bar, histogram};
use super::html::{Page, render};
use super::labels::RunLabels;
use super::listing::{self, EpisodeList, Query};
use super::remaining::{NextStep, Remaining};
use super::scorings::{self, ChangeTable};
use crate::report::{self, Groups, Summary};
use crate::server::app::{App, Snapshot};
use crate::server::figure::{Excerpt, Figure, TimeAgo};
use crate::server::link::Link;
use crate::server::problem::Problem;
use crate::store::{Run, Status};
use crate::types::EpisodeId;

const SORTS: [(&str, &str); 7] = [
    ("", "Task order"),
    ("newest", "Newest"),
    ("lowest", "Lowest first"),
    ("highest", "Highest first"),
    ("turns", "Most turns"),
    ("tokens", "Most tokens"),
    ("slowest", "Slowest"),
];

#[derive(Deserialize)]
struct Params {
    scoring: Option<u32>,
}

#[derive(Template)]
#[template(path = "run.html")]
struct RunPage {
    here: Link,
    summary: Summary,
    suites: Vec<String>,
    histogram: Vec<Bar>,
    grid: Grid,
    corrections: RunNotice,
    labels: RunLabels,
    fields: FieldMenu,
    breakdown: Option<GroupTable>,
    changes: Option<ChangeTable>,
    config: Vec<(String, Value)>,
    remaining: Remaining,
    list: EpisodeList,
}

pub async fn page(State(app): State<Arc<App>>, Path(run): Path<String>, here: Link) -> Page {
    let Params { scoring } = here.parse()?;
    let run = app.read(move |snapshot| snapshot.run(&run, scoring)).await?;
    // Each of these can take a pass over the run, so they run in parallel.
    let (results, (query, members), (summary, fields, changes)) = tokio::try_join!(
        read(&app, &run, &here, |snapshot, run, _| Ok(listing::results(snapshot, run)?)),
        read(&app, &run, &here, |snapshot, run, here| {
            let query = Query::read(snapshot, run, here)?;
            let by = Some(here.get("by")).filter(|by| !by.is_empty());
            let members = by.map(|by| snapshot.task_groups(run, by)).transpose();
            Ok((query, members.map_err(|why| Problem::from(why).blaming(&["by"]))?))
        }),
        read(&app, &run, &here, |snapshot, run, here| {
            let fields = FieldMenu::read(snapshot, std::slice::from_ref(run), here)?;
            Ok((snapshot.summary(run)?, fields, ChangeTable::read(snapshot, run, here)?))
        }),
    )?;
    let commands = Commands::of(&app);
    app.read(move |snapshot| {
        let (reader, run, threshold) = (snapshot.reader, &run, results.pass_threshold);
        let criteria = query.criteria();
        let listed = results.list(criteria);
        let breakdown = members.map(|members| Groups::of(reader, run, &members, &results.tasks));
        render(&RunPage {
            corrections: RunNotice::new(&commands, reader, run)?,
            labels: RunLabels::new(snapshot, run)?,
            list: EpisodeList::new(reader, run, query.filter.clone(), &listed, threshold, &here)?,
            histogram: histogram(listed.rewards, threshold),
            grid: Grid::new(reader, run, &results, criteria.group, &here)?,
            breakdown: breakdown.transpose()?.map(|all| GroupTable::new(all, &here)),
            config: report::dotted(reader.settings(run.scoring.id)?.config),
            remaining: Remaining::read(snapshot, run, &summary, &commands)?,
            suites: reader.suites_of(run.id)?,
            fields,
            changes,
            summary,
            here,
        })
    })
    .await
}

async fn read<T: Send + 'static>(
    app: &Arc<App>,
    run: &Run,
    here: &Link,
    part: fn(Snapshot<'_>, &Run, &Link) -> Result<T, Problem>,
) -> Result<T, Problem> {
    let (run, here) = (run.clone(), here.clone());
    app.read(move |snapshot| part(snapshot, &run, &here)).await
}

impl RunPage {
    fn episode(&self, id: &EpisodeId) -> Link {
        Link::episode(id, &self.summary.run).keeping(&self.here, &listing::PARAMETERS)
    }

    fn is_live(&self) -> bool {
        self.summary.status == Status::Running
    }

    /// The episodes that are listed, in the scoring that is shown even if a replay ends meanwhile.
    fn download(&self, format: &str) -> Link {
        let view = Link::to("/api/views/results").with("run", &self.summary.run);
        let listed = view.keeping(&self.here, &listing::PARAMETERS).without("sort");
        listed.with("scoring", self.summary.scoring).with("format", format)
    }
}

//! Runs, each as the summary that `show --json` prints.

use std::sync::Arc;

use axum::Json;
use axum::extract::{Path, State};
use serde::Serialize;

use super::request::{Paging, Scope};
use crate::report::{Summary, SummaryOptions};
use crate::review::CheckedRun;
use crate::server::app::App;
use crate::server::link::Link;
use crate::server::problem::Problem;
use crate::types::RunId;

#[derive(Default, Serialize)]
pub struct Runs {
    runs: Vec<Summary>,
    next: Option<String>,
}

pub async fn list(State(app): State<Arc<App>>, here: Link) -> Result<Json<Runs>, Problem> {
    let paging: Paging = here.parse()?;
    let (limit, after) = (paging.limit()? as usize, paging.after(|id| id.parse().ok().map(RunId))?);
    if !app.has_database() {
        return Ok(Json::default());
    }
    app.read(move |snapshot| {
        let mut runs = snapshot.reader.runs()?;
        runs.retain(|run| after.is_none_or(|after| run.id < after));
        let next = (runs.len() > limit).then(|| runs[limit - 1].id.0.to_string());
        let summaries = runs.iter().take(limit).map(|run| snapshot.summary(run));
        Ok(Json(Runs { runs: summaries.collect::<Result<_, _>>()?, next }))
    })
    .await
}

pub async fn one(
    State(app): State<Arc<App>>,
    Path(run): Path<String>,
    here: Link,
) -> Result<Json<CheckedRun>, Problem> {
    let Scope { scoring, .. } = here.parse()?;
    // Never a cached one: a trainer must read what it has just written.
    app.read(move |snapshot| {
        let run = snapshot.run(&run, scoring)?;
        Ok(Json(CheckedRun::read(snapshot.reader, &run, &SummaryOptions::default())?))
    })
    .await
}

//! Suites, each as the table that `show SUITE --json` prints.

use std::sync::Arc;

use axum::Json;
use axum::extract::{Path, State};
use serde::Serialize;

use crate::report::{self, SuiteTable};
use crate::server::app::App;
use crate::server::problem::Problem;

#[derive(Default, Serialize)]
pub struct Suites {
    suites: Vec<String>,
}

pub async fn list(State(app): State<Arc<App>>) -> Result<Json<Suites>, Problem> {
    if !app.has_database() {
        return Ok(Json::default());
    }
    app.read(|snapshot| Ok(Json(Suites { suites: snapshot.reader.suite_names()? }))).await
}

pub async fn one(
    State(app): State<Arc<App>>,
    Path(name): Path<String>,
) -> Result<Json<SuiteTable>, Problem> {
    app.read(move |snapshot| {
        let suite = snapshot.reader.suite(&name).map_err(Problem::missing)?;
        Ok(Json(report::suite_table(snapshot.reader, &suite)?))
    })
    .await
}

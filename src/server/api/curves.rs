//! The series of runs that have steps, and the curve of one.

use std::sync::Arc;

use axum::Json;
use axum::extract::{Path, State};
use serde::{Deserialize, Serialize};

use crate::report::{self, Curve, Series};
use crate::server::app::App;
use crate::server::link::Link;
use crate::server::problem::Problem;

#[derive(Deserialize)]
struct Params {
    tag: Option<String>,
    by: Option<String>,
}

#[derive(Default, Serialize)]
pub struct Curves {
    curves: Vec<Series>,
}

pub async fn list(State(app): State<Arc<App>>, here: Link) -> Result<Json<Curves>, Problem> {
    let Params { tag, .. } = here.parse()?;
    if !app.has_database() {
        return Ok(Json::default());
    }
    app.read(move |snapshot| {
        let curves = report::all_series(snapshot.reader, tag.as_deref());
        Ok(Json(Curves { curves: curves.map_err(Problem::missing)? }))
    })
    .await
}

pub async fn of_run(
    State(app): State<Arc<App>>,
    Path(run): Path<String>,
    here: Link,
) -> Result<Json<Curve>, Problem> {
    let Params { tag, by } = here.parse()?;
    app.read(move |snapshot| {
        let name = snapshot.run(&run, None)?.name;
        let all = report::all_series(snapshot.reader, tag.as_deref()).map_err(Problem::missing)?;
        let Some(series) = all.iter().find(|series| series.has(&name)) else {
            let problem = format!("run `{name}` is on no curve; /api/curves lists those that are");
            return Err(Problem::not_found(problem));
        };
        Ok(Json(report::curve(snapshot.reader, series, by.as_deref())?))
    })
    .await
}

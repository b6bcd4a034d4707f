//! Two runs task by task, as `compare --json` prints them.

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use serde::Deserialize;

use super::request::Paging;
use crate::report::{self, Comparison};
use crate::server::app::App;
use crate::server::link::Link;
use crate::server::problem::Problem;

#[derive(Deserialize)]
struct Pair {
    a: String,
    b: String,
}

pub async fn pair(State(app): State<Arc<App>>, here: Link) -> Result<Json<Comparison>, Problem> {
    let (Pair { a, b }, flips) = (here.parse()?, here.parse::<Paging>()?.limit()?);
    app.read(move |snapshot| {
        let runs = [snapshot.run(&a, None)?, snapshot.run(&b, None)?];
        Ok(Json(report::compare(snapshot.reader, &runs, None, flips as usize)?))
    })
    .await
}

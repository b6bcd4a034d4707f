//! Stores episodes that ran elsewhere, such as by a trainer, in verifiers' format.

use std::sync::Arc;

use axum::body::Bytes;
use axum::extract::{Path, State};
use axum::http::{HeaderMap, StatusCode};
use axum::{Extension, Json};
use serde::Deserialize;

use super::request::{MayWrite, idempotency_key};
use crate::server::app::App;
use crate::server::bodies::Turn;
use crate::server::link::Link;
use crate::server::posts::Posts;
use crate::server::problem::Problem;
use crate::store::{StoreError, check_run_name};
use crate::transfer::post::{Post, Receipt};

#[derive(Deserialize)]
struct Params {
    step: Option<u32>,
}

/// Starts the run if there is none. If one record is bad, the whole body is refused.
pub async fn add(
    _: MayWrite,
    State(app): State<Arc<App>>,
    (Extension(posts), Extension(turn)): (Extension<Arc<Posts>>, Extension<Turn>),
    Path(run): Path<String>,
    here: Link,
    headers: HeaderMap,
    body: Bytes,
) -> Result<Json<Receipt>, Problem> {
    check_run_name(&run)?;
    let Params { step } = here.parse()?;
    let key = idempotency_key(&headers)?;
    let reading =
        tokio::task::spawn_blocking(move || (Post::read(run, step, key.as_deref(), &body), turn));
    let (post, turn) = reading.await.map_err(Problem::internal)?;
    let post = post?;
    app.write(move |writer| async move {
        let _turn = turn;
        posts.add(&writer, post).await.map(Json).map_err(|error| match error {
            StoreError::Invalid(refusal) => Problem::new(StatusCode::CONFLICT, refusal),
            other => other.into(),
        })
    })
    .await
}

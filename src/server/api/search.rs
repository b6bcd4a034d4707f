//! The messages that hold some words.

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use serde_json::{Value, json};

use super::request::Paging;
use crate::server::app::App;
use crate::server::link::Link;
use crate::server::pages::search;
use crate::server::problem::Problem;

pub async fn find(State(app): State<Arc<App>>, here: Link) -> Result<Json<Value>, Problem> {
    let limit = here.parse::<Paging>()?.limit()? as usize;
    let found = search::find(&app, &here, 0, limit).await?;
    Ok(Json(json!({"hits": found.hits, "has_more": found.has_more})))
}

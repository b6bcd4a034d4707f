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
use crate::store::search::Occurrence;

pub async fn find(State(app): State<Arc<App>>, here: Link) -> Result<Json<Value>, Problem> {
    let paging: Paging = here.parse()?;
    let (after, limit) = (paging.after(Occurrence::from_key)?, paging.limit()? as usize);
    let found = search::find(&app, &here, after, limit).await?;
    let next = found.next.map(Occurrence::key);
    Ok(Json(json!({"hits": found.hits, "has_more": next.is_some(), "next": next})))
}

//! The HTTP API: a file for each resource. `web/openapi.json` describes every route here.

mod compare;
mod episodes;
mod groups;
mod ingest;
mod request;
mod runs;
mod search;
mod tables;

use std::sync::Arc;

use axum::http::header::CONTENT_TYPE;
use axum::routing::{delete, get, post};
use axum::{Json, Router};
use serde_json::json;

use super::app::App;

const OPENAPI: &str = include_str!("../../../web/openapi.json");

pub fn routes() -> Router<Arc<App>> {
    Router::new()
        .route("/api/runs", get(runs::list))
        .route("/api/runs/{run}", get(runs::one))
        .route("/api/runs/{run}/episodes", get(episodes::list).post(ingest::add))
        .route("/api/episodes/{id}", get(episodes::one))
        .route("/api/compare", get(compare::pair))
        .route("/api/search", get(search::find))
        .route("/api/sql", get(tables::query))
        .route("/api/views/{view}", get(tables::view))
        .route("/api/env", get(groups::env))
        .route("/api/steps/{step}/groups", post(groups::run))
        .route("/api/steps/{step}/groups/{key}", delete(groups::cancel))
}

/// The routes that say nothing about the database, and so need no token.
pub fn open_routes() -> Router<Arc<App>> {
    let health = json!({"status": "ok", "version": env!("CARGO_PKG_VERSION")});
    Router::new()
        .route("/api/health", get(Json(health)))
        .route("/api/openapi.json", get(([(CONTENT_TYPE, "application/json")], OPENAPI)))
}

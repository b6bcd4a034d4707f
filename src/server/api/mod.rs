//! The HTTP API: a file for each resource. `web/openapi.json` describes every route here,
//! and a route takes only the parameters that it lists.

mod compare;
mod curves;
mod episodes;
mod groups;
mod ingest;
mod parameters;
mod request;
mod runs;
mod search;
mod suites;
mod tables;

use std::sync::Arc;

use axum::http::header::CONTENT_TYPE;
use axum::middleware::{from_extractor_with_state, from_fn, from_fn_with_state};
use axum::routing::{MethodRouter, delete, get, post};
use axum::{Json, Router};
use serde_json::json;

use self::parameters::{OPENAPI, refuse_unknown};
use self::request::MayWrite;
use super::app::App;
use super::bodies::{BodyRoom, read_in_turn, with_long_form};

const MAX_BODY_BYTES: u32 = 64 << 20;
/// The bytes of all the bodies that are being worked on. A group keeps its share while it waits
/// for a model, so groups have room of their own.
const ROOM_FOR_POSTS: u32 = 80 << 20;
const ROOM_FOR_GROUPS: u32 = 256 << 20;

pub fn routes(app: &Arc<App>) -> Router<Arc<App>> {
    // The last layer runs first, so only a client with the token can take up room.
    let with_body = |route: MethodRouter<Arc<App>>, room: u32| -> MethodRouter<Arc<App>> {
        route
            .route_layer(from_fn_with_state(BodyRoom::new(MAX_BODY_BYTES, room), read_in_turn))
            .route_layer(from_extractor_with_state::<MayWrite, _>(app.clone()))
    };
    let add_episodes = with_body(post(ingest::add), ROOM_FOR_POSTS);
    Router::new()
        .route("/api/runs", get(runs::list))
        .route("/api/runs/{run}", get(runs::one))
        .route("/api/runs/{run}/episodes", add_episodes.get(episodes::list))
        .route("/api/episodes/{id}", get(episodes::one))
        .route("/api/compare", get(compare::pair))
        .route("/api/curves", get(curves::list))
        .route("/api/runs/{run}/curve", get(curves::of_run))
        .route("/api/suites", get(suites::list))
        .route("/api/suites/{suite}", get(suites::one))
        .route("/api/search", get(search::find))
        .route("/api/sql", with_long_form(post(tables::posted_query)).get(tables::query))
        .route("/api/views/{view}", get(tables::view))
        .route("/api/env", get(groups::env))
        .route("/api/steps/{step}/groups", with_body(post(groups::run), ROOM_FOR_GROUPS))
        .route("/api/steps/{step}/groups/{key}", delete(groups::cancel))
        .route_layer(from_fn(refuse_unknown))
}

/// The routes that say nothing about the database, and so need no token.
pub fn open_routes() -> Router<Arc<App>> {
    let health = json!({"status": "ok", "version": env!("CARGO_PKG_VERSION")});
    Router::new()
        .route("/api/health", get(Json(health)))
        .route("/api/openapi.json", get(([(CONTENT_TYPE, "application/json")], OPENAPI)))
        .route_layer(from_fn(refuse_unknown))
}

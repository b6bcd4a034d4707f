//! The viewer's pages. Each file gathers what its template, in `web/templates`, shows.

mod attachment;
mod chart;
mod commands;
mod compare;
mod corrections;
mod curves;
mod episode;
mod flips;
mod grid;
mod groups;
mod histogram;
mod html;
mod labels;
mod listing;
mod login;
mod mark;
mod overview;
mod plot;
mod remaining;
pub mod report;
mod review;
mod run;
mod runs;
mod scores;
mod scorings;
pub mod search;
mod sides;
mod sql;
mod suite;
mod transcript;

use std::sync::Arc;

use axum::Router;
use axum::routing::{get, post};

use super::app::App;

pub fn routes() -> Router<Arc<App>> {
    Router::new()
        .route("/", get(runs::page))
        .route("/runs/{run}", get(run::page))
        .route("/runs/{run}/review", get(review::sample_page))
        .route("/episodes/{id}", get(episode::page))
        .route("/episodes/{id}/text", get(episode::message_text))
        .route("/episodes/{id}/review", get(review::episode_page))
        .route("/episodes/{id}/review/text", get(episode::message_text))
        .route("/attachments/{digest}", get(attachment::file))
        .route("/compare", get(compare::page))
        .route("/corrections", get(corrections::page))
        .route("/curves", get(curves::page))
        .route("/suites/{suite}", get(suite::page))
        .route("/sql", sql::route())
        .route("/search", get(search::page))
}

/// Each takes an [`Edit`](super::edit::Edit).
pub fn edit_routes() -> Router<Arc<App>> {
    Router::new()
        .route("/runs/{run}/review", post(review::draw))
        .route("/episodes/{id}/review", post(review::submit))
        .route("/episodes/{id}/labels", post(labels::submit))
        .route("/corrections", post(corrections::submit))
}

pub fn open_routes() -> Router<Arc<App>> {
    Router::new().route("/login", post(login::submit).get(login::leave))
}

//! Exchanges the token for a cookie, so that a browser can read a server that needs one.

use std::sync::Arc;

use axum::Form;
use axum::extract::State;
use axum::http::StatusCode;
use axum::http::header::SET_COOKIE;
use axum::response::{IntoResponse, Redirect};
use serde::Deserialize;

use crate::server::app::App;
use crate::server::problem::Problem;

#[derive(Deserialize)]
pub struct Login {
    token: String,
    target: String,
}

pub async fn submit(
    State(app): State<Arc<App>>,
    Form(Login { token, target }): Form<Login>,
) -> Result<impl IntoResponse, Problem> {
    let wrong = || Problem::new(StatusCode::UNAUTHORIZED, "that is not this server's token");
    let cookie = app.guard.cookie_for(token.trim()).ok_or_else(wrong)?;
    Ok(([(SET_COOKIE, cookie)], Redirect::to(if is_local(&target) { &target } else { "/" })))
}

/// Browsers take `//host` and `/\host` for other sites.
fn is_local(target: &str) -> bool {
    target.strip_prefix('/').is_some_and(|rest| !rest.starts_with(['/', '\\']))
        && target.bytes().all(|byte| byte.is_ascii_graphic())
}

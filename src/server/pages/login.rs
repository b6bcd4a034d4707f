//! Exchanges the token for a cookie, so that a browser can read a server that needs one.

use std::sync::Arc;

use axum::Form;
use axum::extract::State;
use axum::http::StatusCode;
use axum::http::header::SET_COOKIE;
use axum::response::{IntoResponse, Redirect, Response};
use serde::Deserialize;

use super::html::render;
use crate::server::app::App;
use crate::server::problem::{LoginPage, Problem};

#[derive(Deserialize)]
pub struct Login {
    token: String,
    target: String,
}

pub async fn submit(
    State(app): State<Arc<App>>,
    Form(Login { token, target }): Form<Login>,
) -> Result<Response, Problem> {
    let target = if is_local(&target) { &target } else { "/" };
    let Some(cookie) = app.guard.cookie_for(token.trim()) else {
        let again = render(&LoginPage { target, was_refused: true })?;
        return Ok((StatusCode::UNAUTHORIZED, again).into_response());
    };
    Ok(([(SET_COOKIE, cookie)], Redirect::to(target)).into_response())
}

/// A wrong token leaves the browser at `/login`. Any page asks for the token if it is needed.
pub async fn leave() -> Redirect {
    Redirect::to("/")
}

/// Browsers take `//host` and `/\host` for other sites.
fn is_local(target: &str) -> bool {
    target.strip_prefix('/').is_some_and(|rest| !rest.starts_with(['/', '\\']))
        && target.bytes().all(|byte| byte.is_ascii_graphic())
}

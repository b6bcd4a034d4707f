//! Lets a browser that has signed in give up its cookie.

use std::sync::Arc;

use axum::Router;
use axum::extract::{Request, State};
use axum::http::header::SET_COOKIE;
use axum::middleware::Next;
use axum::response::{IntoResponse, Redirect, Response};
use axum::routing::post;

use super::app::App;
use super::guard::Guard;
use super::insertion::{insert, is_page};
use super::problem::Problem;

/// In `base.html`.
const PLACE_OF_BUTTON: &str = "<!-- sign-out -->";
const BUTTON: &str = r#"<form method="post" action="/logout"><button>Sign out</button></form>"#;

pub fn routes() -> Router<Arc<App>> {
    Router::new().route("/logout", post(submit))
}

/// Adds the button to the pages of a browser that is signed in, so that no page need know who asks.
pub async fn offer(
    State(guard): State<Arc<Guard>>,
    request: Request,
    next: Next,
) -> Result<Response, Problem> {
    let is_signed_in = guard.has_cookie(request.headers());
    let response = next.run(request).await;
    if !is_signed_in || !is_page(&response) {
        return Ok(response);
    }
    insert(response, PLACE_OF_BUTTON, BUTTON).await
}

async fn submit(State(app): State<Arc<App>>) -> impl IntoResponse {
    ([(SET_COOKIE, app.guard.expired_cookie())], Redirect::to("/"))
}

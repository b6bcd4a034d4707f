//! Adds to a finished page what no page need know about, at a comment in `base.html`.

use axum::body::to_bytes;
use axum::http::header::{CONTENT_LENGTH, CONTENT_TYPE};
use axum::response::Response;

use super::problem::Problem;

pub fn is_page(response: &Response) -> bool {
    let kind = response.headers().get(CONTENT_TYPE);
    kind.is_some_and(|kind| kind.as_bytes().starts_with(b"text/html"))
}

pub async fn insert(page: Response, place: &str, markup: &str) -> Result<Response, Problem> {
    let (mut head, body) = page.into_parts();
    let page = to_bytes(body, usize::MAX).await.map_err(Problem::internal)?;
    let page = String::from_utf8_lossy(&page).replacen(place, markup, 1);
    head.headers.remove(CONTENT_LENGTH);
    Ok(Response::from_parts(head, page.into()))
}

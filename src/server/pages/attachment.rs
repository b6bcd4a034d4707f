//! Pictures from prompts and tools, and files that agents left behind.

use std::sync::Arc;

use axum::extract::{Path, State};
use axum::http::header::{CACHE_CONTROL, CONTENT_DISPOSITION, CONTENT_TYPE};
use axum::response::IntoResponse;

use crate::server::app::App;
use crate::server::link::{Link, segment};
use crate::server::problem::Problem;

/// No SVG: it can hold scripts.
pub const PICTURES: [&str; 5] =
    ["image/png", "image/jpeg", "image/gif", "image/webp", "image/avif"];

/// Where to fetch what stored JSON calls `attachment:DIGEST`.
pub fn link(reference: &str) -> Option<Link> {
    let digest = reference.strip_prefix("attachment:")?;
    let is_digest = digest.bytes().all(|byte| byte.is_ascii_hexdigit());
    is_digest.then(|| Link::to(format_args!("/attachments/{digest}")))
}

/// Anything but a picture is a download, and so is a picture that is asked for by `name`.
pub async fn file(
    State(app): State<Arc<App>>,
    Path(digest): Path<String>,
    here: Link,
) -> Result<impl IntoResponse, Problem> {
    let found = app.read(move |snapshot| Ok(snapshot.reader.attachment(&digest)?)).await?;
    let (kind, bytes) = found.ok_or_else(|| Problem::not_found("there is no such attachment"))?;
    let name = here.get("name").rsplit('/').next().unwrap_or_default();
    let (kind, disposition) = match PICTURES.into_iter().find(|picture| *picture == kind) {
        Some(picture) if here.get("name").is_empty() => (picture, "inline".to_owned()),
        _ => {
            ("application/octet-stream", format!("attachment; filename*=UTF-8''{}", segment(name)))
        }
    };
    let fixed = [(CONTENT_TYPE, kind), (CACHE_CONTROL, "private, max-age=31536000, immutable")];
    Ok((fixed, [(CONTENT_DISPOSITION, disposition)], bytes))
}

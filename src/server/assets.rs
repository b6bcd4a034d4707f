//! The style sheet, the script and the icon, which are part of the binary.

use std::sync::LazyLock;

use axum::Router;
use axum::http::header::{CACHE_CONTROL, CONTENT_TYPE};
use axum::routing::get;

use crate::types::Digest;

const STYLE: &str = concat!(
    include_str!("../../web/static/base.css"),
    include_str!("../../web/static/charts.css"),
    include_str!("../../web/static/transcript.css"),
);
const FILES: [(&str, &str, &str); 3] = [
    ("viewer.css", "text/css; charset=utf-8", STYLE),
    ("viewer.js", "text/javascript; charset=utf-8", include_str!("../../web/static/viewer.js")),
    ("icon.svg", "image/svg+xml", include_str!("../../web/static/icon.svg")),
];

/// Changes with the file, so a browser may keep what it fetched for ever.
pub fn url(name: &str) -> String {
    static VERSION: LazyLock<Digest> =
        LazyLock::new(|| Digest::of_fields(FILES.map(|(_, _, text)| text.as_bytes())));
    format!("/static/{name}?v={}", *VERSION)
}

pub fn routes<S: Clone + Send + Sync + 'static>() -> Router<S> {
    FILES.into_iter().fold(Router::new(), |router, (name, kind, text)| {
        let headers = [(CONTENT_TYPE, kind), (CACHE_CONTROL, "max-age=31536000, immutable")];
        router.route(&format!("/static/{name}"), get((headers, text)))
    })
}

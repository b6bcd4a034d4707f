//! The style sheet, the scripts and the icon, which are part of the binary.

use std::sync::LazyLock;

use axum::Router;
use axum::http::header::{CACHE_CONTROL, CONTENT_TYPE};
use axum::routing::get;

use crate::types::Digest;

pub const STYLE: &str = concat!(
    include_str!("../../web/static/base.css"),
    include_str!("../../web/static/charts.css"),
    include_str!("../../web/static/labels.css"),
    include_str!("../../web/static/corrections.css"),
    include_str!("../../web/static/transcript.css"),
);

macro_rules! script {
    ($name:literal) => {
        (
            $name,
            "text/javascript; charset=utf-8",
            include_str!(concat!("../../web/static/scripts/", $name)),
        )
    };
}

/// Each one's name, type and text. Pages load `viewer.js`, which imports the other scripts.
const FILES: &[(&str, &str, &str)] = &[
    ("viewer.css", "text/css; charset=utf-8", STYLE),
    ("icon.svg", "image/svg+xml", include_str!("../../web/static/icon.svg")),
    script!("clicks.js"),
    script!("copy.js"),
    script!("forms.js"),
    script!("keys.js"),
    script!("live.js"),
    script!("maths.js"),
    script!("page.js"),
    script!("patch.js"),
    script!("ticks.js"),
    script!("viewer.js"),
];

/// Changes with any of the files, so a browser may keep what it fetched for ever. The version is
/// in the path, so that a script's imports have it too.
pub fn url(name: &str) -> String {
    static VERSION: LazyLock<Digest> =
        LazyLock::new(|| Digest::of_fields(FILES.iter().map(|(_, _, text)| text.as_bytes())));
    format!("/static/{}/{name}", *VERSION)
}

pub fn routes<S: Clone + Send + Sync + 'static>() -> Router<S> {
    FILES.iter().fold(Router::new(), |router, &(name, kind, text)| {
        let headers = [(CONTENT_TYPE, kind), (CACHE_CONTROL, "max-age=31536000, immutable")];
        router.route(&url(name), get((headers, text)))
    })
}

//! How requests fail. Handlers and axum's own extractors answer with a status and a plain
//! sentence; [`format_errors`] turns that into JSON for a program that calls `/api`, and into a
//! page for anybody else.

use std::fmt::Display;
use std::io;

use askama::Template;
use axum::extract::Request;
use axum::http::header::{ACCEPT, CONTENT_LENGTH, CONTENT_TYPE, WWW_AUTHENTICATE};
use axum::http::{HeaderValue, StatusCode, Uri};
use axum::middleware::Next;
use axum::response::{Html, IntoResponse, Response};
use axum::{Extension, Json};
use serde_json::json;

use crate::config::Invalid;
use crate::store::StoreError;
use crate::transfer::TransferError;

#[derive(Debug, Clone)]
pub struct Problem {
    pub status: StatusCode,
    pub message: String,
    /// Those of the URL that are to blame, if a page can do without them.
    pub parameters: Vec<String>,
}

impl Problem {
    pub fn new(status: StatusCode, message: impl Display) -> Self {
        Self { status, message: message.to_string(), parameters: Vec::new() }
    }

    /// A failure of the server is no parameter's fault.
    pub fn blaming(mut self, parameters: &[&str]) -> Self {
        if self.status.is_client_error() {
            self.parameters = parameters.iter().map(|&name| name.to_owned()).collect();
        }
        self
    }

    pub fn invalid(message: impl Display) -> Self {
        Self::new(StatusCode::BAD_REQUEST, message)
    }

    pub fn not_found(message: impl Display) -> Self {
        Self::new(StatusCode::NOT_FOUND, message)
    }

    pub fn internal(error: impl Display) -> Self {
        tracing::warn!("a request failed: {error}");
        Self::new(StatusCode::INTERNAL_SERVER_ERROR, error)
    }

    /// For a look-up, where the user's mistake is to name what is not there.
    pub fn missing(error: StoreError) -> Self {
        match error {
            StoreError::Invalid(unknown) => Self::not_found(unknown.without_flags()),
            other => Self::internal(other),
        }
    }
}

/// The user's mistakes are 400, as they are exit code 2 on the command line.
impl From<Invalid> for Problem {
    fn from(error: Invalid) -> Self {
        Self::invalid(error.without_flags())
    }
}

impl From<StoreError> for Problem {
    fn from(error: StoreError) -> Self {
        match error {
            StoreError::Invalid(error) => error.into(),
            other => Self::internal(other),
        }
    }
}

impl From<TransferError> for Problem {
    fn from(error: TransferError) -> Self {
        match error {
            TransferError::Invalid(error) => error.into(),
            TransferError::Store(error) => error.into(),
            error if error.is_invalid() => Self::invalid(error),
            error => Self::internal(error),
        }
    }
}

impl From<io::Error> for Problem {
    fn from(error: io::Error) -> Self {
        Self::internal(error)
    }
}

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        (self.status, Extension(self.clone()), self.message).into_response()
    }
}

#[derive(Template)]
#[template(path = "problem.html")]
struct ProblemPage<'a> {
    status: StatusCode,
    message: &'a str,
    /// The page's own path, if its parameters may be to blame.
    plain_path: Option<&'a str>,
}

#[derive(Template)]
#[template(path = "login.html")]
pub struct LoginPage<'a> {
    /// Where to go once the token has been given.
    pub target: &'a str,
    pub was_refused: bool,
}

pub fn is_api(uri: &Uri) -> bool {
    uri.path().split('/').nth(1) == Some("api")
}

pub async fn format_errors(request: Request, next: Next) -> Response {
    let (method, uri) = (request.method().clone(), request.uri().clone());
    let accepted = request.headers().get(ACCEPT).and_then(|kinds| kinds.to_str().ok());
    // A browser gets here by a download's link.
    let is_browser = accepted.is_some_and(|kinds| kinds.starts_with("text/html"));
    let is_api = is_api(&uri);
    let response = next.run(request).await;
    let (status, kind) = (response.status(), response.headers().get(CONTENT_TYPE));
    let is_plain = kind.is_none_or(|kind| kind.as_bytes().starts_with(b"text/plain"));
    if status.as_u16() < 400 || !is_plain {
        return response;
    }
    let (mut head, body) = response.into_parts();
    let body = axum::body::to_bytes(body, usize::MAX).await.unwrap_or_default();
    let message = match status {
        StatusCode::METHOD_NOT_ALLOWED => format!("{} does not take {method}", uri.path()),
        _ => String::from_utf8_lossy(&body).into_owned(),
    };
    head.headers.remove(CONTENT_TYPE);
    head.headers.remove(CONTENT_LENGTH);
    if status == StatusCode::UNAUTHORIZED {
        head.headers.insert(WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
    }
    if is_api && !is_browser {
        let code = status.canonical_reason().unwrap_or("error").to_lowercase().replace(' ', "_");
        let error = json!({"status": status.as_u16(), "code": code, "message": message});
        return (head, Json(json!({"error": error}))).into_response();
    }
    let target = uri.path_and_query().filter(|_| method.is_safe());
    let page = if status == StatusCode::UNAUTHORIZED {
        let target = target.map_or("/", |target| target.as_str());
        LoginPage { target, was_refused: false }.render()
    } else {
        let has_parameters = target.is_some_and(|target| target.query().is_some());
        let may_help = has_parameters && !is_api && status == StatusCode::BAD_REQUEST;
        ProblemPage { status, message: &message, plain_path: may_help.then(|| uri.path()) }.render()
    };
    (head, Html(page.unwrap_or_default())).into_response()
}

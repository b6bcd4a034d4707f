//! Who may change the database from a browser, under `serve --edit`.
//!
//! On a server with a token, that is whoever has given it. On one without, which listens on loopback
//! only, it is the user who started the server. A form also sends back a key that only their pages
//! hold, so that no other site can send one in their name.

use std::fmt::{self, Display};
use std::net::SocketAddr;
use std::sync::Arc;

use axum::Form;
use axum::body::Bytes;
use axum::extract::{ConnectInfo, FromRequest, FromRequestParts, Request};
use axum::http::StatusCode;
use axum::http::request::Parts;
use serde::de::DeserializeOwned;
use url::form_urlencoded;
use uuid::Uuid;

use super::app::App;
use super::problem::Problem;
use super::readers::LocalReaders;
use crate::types::Digest;

const KEY_FIELD: &str = "edit_key";

/// Proof that a request may edit. A page takes it as `Result<Editor, Problem>`, and writes it into
/// each form, where it is a hidden field.
#[derive(Debug, Clone)]
pub struct Editor {
    pub author: Option<String>,
    key: String,
}

/// A form that an [`Editor`] sent. Its route belongs in `pages::edit_routes`, which limits its size.
pub struct Edit<T>(pub Editor, pub T);

impl Editor {
    pub fn new(author: Option<String>) -> Self {
        Self { author, key: Uuid::new_v4().simple().to_string() }
    }
}

impl Display for Editor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, r#"<input type="hidden" name="{KEY_FIELD}" value="{}">"#, self.key)
    }
}

/// Among the extensions of every request.
#[derive(Clone)]
pub struct Editing {
    /// `None` without `--edit`.
    pub editor: Option<Editor>,
    pub users: Arc<LocalReaders>,
}

impl FromRequestParts<Arc<App>> for Editor {
    type Rejection = Problem;

    async fn from_request_parts(request: &mut Parts, app: &Arc<App>) -> Result<Self, Problem> {
        let forbidden = |message| Err(Problem::new(StatusCode::FORBIDDEN, message));
        let (Some(Editing { editor: Some(editor), users }), Some(ConnectInfo(client))) = (
            request.extensions.get::<Editing>(),
            request.extensions.get::<ConnectInfo<SocketAddr>>(),
        ) else {
            return forbidden("this server does not edit; start it with --edit");
        };
        if app.guard.needs_token() {
            if !app.guard.is_signed_in(&request.headers) {
                return Err(Problem::new(
                    StatusCode::UNAUTHORIZED,
                    "editing needs the server's token",
                ));
            }
        } else if !users.started_server(*client).await {
            return forbidden(
                "only the user who started this server may edit; to let others, start it with \
                 ROLLBOOK_TOKEN set",
            );
        }
        Ok(editor.clone())
    }
}

impl<T: DeserializeOwned> FromRequest<Arc<App>> for Edit<T> {
    type Rejection = Problem;

    async fn from_request(request: Request, app: &Arc<App>) -> Result<Self, Problem> {
        let (mut head, body) = request.into_parts();
        let editor = Editor::from_request_parts(&mut head, app).await?;
        let body: Bytes = axum::body::to_bytes(body, usize::MAX).await.map_err(Problem::invalid)?;
        let key = form_urlencoded::parse(&body).find(|(name, _)| name == KEY_FIELD);
        if key.map(|(_, key)| Digest::of(key.as_bytes())) != Some(Digest::of(editor.key.as_bytes()))
        {
            let message = "this form is not from a page of this server as it now runs; go back, \
                           reload the page and send it again";
            return Err(Problem::new(StatusCode::FORBIDDEN, message));
        }
        let form = Form::from_request(Request::from_parts(head, body.into()), app).await;
        let Form(form) = form.map_err(|rejection| Problem::invalid(rejection.body_text()))?;
        Ok(Self(editor, form))
    }
}

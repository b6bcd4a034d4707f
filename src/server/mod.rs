//! The viewer and the HTTP API: a file for each page and each resource.
//!
//! Every request passes the [`guard`], and every failure is formatted by [`problem`]. No snapshot
//! of the database stays open while a client is being written to, so a slow one blocks nothing.

mod api;
mod app;
mod assets;
mod bad_parameters;
mod bodies;
mod connections;
mod edit;
mod figure;
mod guard;
mod indexer;
mod insertion;
mod link;
pub mod markdown;
mod maths;
mod memo;
mod pages;
mod posts;
mod problem;
mod queries;
mod readers;
mod sign_out;
mod unprintable;

use std::io::{self, ErrorKind};
use std::net::{Ipv4Addr, SocketAddr};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use axum::extract::DefaultBodyLimit;
use axum::http::Uri;
use axum::{Extension, Router, middleware};
use tokio::net::TcpListener;

use self::app::App;
use self::bodies::{BodyRoom, read_in_turn};
use self::edit::Editing;
pub use self::edit::Editor;
pub use self::guard::Access;
use self::guard::Guard;
pub use self::pages::report;
use self::posts::Posts;
use self::problem::Problem;
use self::queries::Queries;
pub use self::queries::work as work_on_query;
use self::readers::LocalReaders;
use crate::config::Invalid;
use crate::engine::TrainingServer;
use crate::store::StoreError;

/// Anybody can send the login form, so it gets little memory.
const MAX_FORM_BYTES: u32 = 256 << 10;
const MAX_FORM_BYTES_TOGETHER: u32 = 64 << 20;

pub struct Server {
    listener: TcpListener,
    readers: Arc<LocalReaders>,
    editor: Option<Editor>,
    app: Arc<App>,
}

/// Why the server could not start or stop. A request that fails is a [`Problem`].
#[derive(Debug, thiserror::Error)]
pub enum ServeError {
    #[error(transparent)]
    Invalid(#[from] Invalid),
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error(transparent)]
    Io(#[from] io::Error),
}

impl Server {
    /// `db` need not exist yet. Only a write creates it. With no `editor`, a browser can only read.
    pub async fn bind(
        db: &Path,
        access: Access,
        editor: Option<Editor>,
        training: Option<TrainingServer>,
    ) -> Result<Self, ServeError> {
        let address = resolve(&access).await?;
        let db = &std::path::absolute(db)?;
        let app = App::open(db, Guard::new(access, address.ip(), db)?, training).await?;
        let listener = TcpListener::bind(address).await.map_err(|error| {
            let advice = match error.kind() {
                ErrorKind::AddrNotAvailable => "--host must be an address of this machine",
                _ => "choose another with --port, or any free one with --port 0",
            };
            Invalid::new(format!("cannot listen on {address}: {error}; {advice}"))
        })?;
        let readers = Arc::new(LocalReaders { db: db.to_owned(), server: listener.local_addr()? });
        Ok(Self { readers, editor, listener, app })
    }

    pub fn url(&self) -> String {
        let mut address = self.readers.server;
        if address.ip().is_unspecified() {
            address.set_ip(Ipv4Addr::LOCALHOST.into());
        }
        format!("http://{address}")
    }

    /// Writes that have begun are finished first; reads are cut off.
    pub async fn run_until(self, stop: impl Future<Output = ()>) -> Result<(), ServeError> {
        let posts = Arc::new(Posts::default());
        let routes = routes(&self.app, self.readers, self.editor, posts.clone());
        // Closing a trainer's connection would cancel its group, and drop the calls in flight.
        let stop = async {
            stop.await;
            if let Some(training) = &self.app.training {
                training.close().await;
            }
        };
        tokio::select! {
            never = connections::serve(self.listener, routes) => match never {},
            never = posts.keep_summarising(&self.app) => match never {},
            () = stop => {}
        }
        posts.summarise(&self.app, Duration::ZERO).await;
        Ok(self.app.close().await?)
    }
}

fn routes(
    app: &Arc<App>,
    readers: Arc<LocalReaders>,
    editor: Option<Editor>,
    posts: Arc<Posts>,
) -> Router {
    let unknown =
        async |uri: Uri| Problem::not_found(format!("there is nothing at {}", uri.path()));
    let forms = BodyRoom::new(MAX_FORM_BYTES, MAX_FORM_BYTES_TOGETHER);
    let forms = middleware::from_fn_with_state(forms, read_in_turn);
    let edits = pages::edit_routes().route_layer(forms.clone());
    let private = pages::routes().merge(edits).merge(api::routes(app)).fallback(unknown);
    private
        .layer(middleware::from_fn(bad_parameters::leave_out))
        .layer(Extension(posts))
        .layer(Extension(Editing { editor, users: readers.clone() }))
        .layer(Extension(Arc::new(Queries::new(&readers.db))))
        .layer(middleware::from_fn_with_state((app.guard.clone(), readers), guard::require_reader))
        .merge(assets::routes())
        .merge(pages::open_routes().route_layer(forms))
        .merge(sign_out::routes())
        .merge(api::open_routes())
        // Each route that takes a body has read it, within its own limit.
        .layer(DefaultBodyLimit::disable())
        .layer(middleware::from_fn_with_state(app.guard.clone(), guard::refuse_other_sites))
        .layer(middleware::from_fn(problem::format_errors))
        .layer(middleware::from_fn_with_state(app.guard.clone(), sign_out::offer))
        .layer(middleware::map_response(guard::add_security_headers))
        .with_state(app.clone())
}

async fn resolve(Access { host, port, .. }: &Access) -> Result<SocketAddr, Invalid> {
    let found = tokio::net::lookup_host((host.trim_matches(['[', ']']), *port)).await;
    found.ok().and_then(|addresses| addresses.min_by_key(SocketAddr::is_ipv6)).ok_or_else(|| {
        Invalid::new(format!("--host: `{host}` is not an address; give one such as 127.0.0.1"))
    })
}

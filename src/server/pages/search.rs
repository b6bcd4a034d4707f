//! `/search`: the messages that hold some words, in any run.

use std::sync::Arc;
use std::time::Duration;

use askama::Template;
use axum::extract::State;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use serde::Deserialize;

use super::html::render;
use crate::server::app::App;
use crate::server::figure::{Excerpt, Figure};
use crate::server::link::{Link, switch};
use crate::server::problem::Problem;
use crate::store::query::Limits;
use crate::store::search::{Found, Hit, IndexProgress, Occurrence, Search, Terms};
use crate::types::MessageRole;

const PAGE_SIZE: usize = 50;
/// In the API, the first search of a large file may use all of this to build the index.
const MAX_TIME: Duration = Duration::from_secs(30);

#[derive(Deserialize)]
struct SearchParams {
    q: String,
    role: Option<MessageRole>,
}

#[derive(Deserialize)]
struct Exactness {
    #[serde(default, deserialize_with = "switch")]
    substring: bool,
}

#[derive(Template)]
#[template(path = "search.html")]
struct SearchPage {
    here: Link,
    runs: Vec<String>,
    /// Set while the search waits for the index.
    indexing: Option<IndexProgress>,
    outcome: Option<Result<Found, Problem>>,
    is_exact: bool,
}

pub async fn page(State(app): State<Arc<App>>, here: Link) -> Result<Response, Problem> {
    let after = Occurrence::from_key(here.get("after"));
    let Exactness { substring: is_exact } = here.parse()?;
    let (mut runs, mut indexing, mut outcome) = (Vec::new(), None, None);
    if app.has_database() {
        runs = app.read(|snapshot| Ok(snapshot.reader.runs()?)).await?;
        if !here.get("q").trim().is_empty() {
            indexing = app.indexing().await?;
            if indexing.is_none() {
                outcome = Some(find(&app, &here, after, PAGE_SIZE).await);
            }
        }
    }
    let status = if let Some(Err(problem)) = &outcome { problem.status } else { StatusCode::OK };
    let runs = runs.into_iter().map(|run| run.name).collect();
    Ok((status, render(&SearchPage { here, runs, indexing, outcome, is_exact })?).into_response())
}

pub async fn find(
    app: &App,
    here: &Link,
    after: Option<Occurrence>,
    limit: usize,
) -> Result<Found, Problem> {
    let (SearchParams { q, role }, Exactness { substring }) = (here.parse()?, here.parse()?);
    let named = here.all("run").to_vec();
    let terms = if substring { Terms::substring(&q) } else { Terms::words(&q) }?;
    app.query(Limits { time: Some(MAX_TIME), ..Limits::default() }, move |store, limits| {
        let id_of = |name: &String| Ok(store.reader()?.run(name)?.id);
        let runs = named.iter().map(id_of).collect::<Result<_, _>>().map_err(Problem::missing)?;
        let roles = Vec::from_iter(role);
        let search =
            Search { terms, runs, roles, min_reward: None, max_reward: None, after, limit };
        Ok(store.search(&search, &limits.start())?)
    })
    .await
}

impl SearchPage {
    /// The message of `hit`, with what was searched for marked in it.
    fn link(&self, hit: &Hit) -> Link {
        let trace = Link::episode(&hit.episode_id, &hit.run).with("trace", &hit.trace_id);
        let marking = if self.is_exact { "quote" } else { "words" };
        trace.with("at", hit.idx).with(marking, self.here.get("q"))
    }
}

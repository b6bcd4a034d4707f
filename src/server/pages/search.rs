//! `/search`: the messages that hold some words, in any run.

use std::sync::Arc;
use std::time::Duration;

use askama::Template;
use axum::extract::State;
use serde::Deserialize;

use super::html::{Page, render};
use crate::server::app::App;
use crate::server::figure::{Excerpt, Figure};
use crate::server::link::{Link, switch};
use crate::server::problem::Problem;
use crate::store::query::Limits;
use crate::store::search::{Found, Hit, Search, Terms};
use crate::types::MessageRole;

const PAGE_SIZE: usize = 50;
/// The first search of a large file may use all of this to build the index; the next continues it.
const MAX_TIME: Duration = Duration::from_secs(30);

#[derive(Deserialize)]
struct SearchParams {
    q: String,
    role: Option<MessageRole>,
    #[serde(default, deserialize_with = "switch")]
    substring: bool,
}

#[derive(Template)]
#[template(path = "search.html")]
struct SearchPage {
    here: Link,
    runs: Vec<String>,
    found: Option<Found>,
    /// From 1.
    page: usize,
}

pub async fn page(State(app): State<Arc<App>>, here: Link) -> Page {
    let page = here.get("page").parse::<u16>().map_or(1, usize::from).max(1);
    let (mut runs, mut found) = (Vec::new(), None);
    if app.has_database() {
        runs = app.read(|snapshot| Ok(snapshot.reader.runs()?)).await?;
        if !here.get("q").trim().is_empty() {
            found = Some(find(&app, &here, (page - 1) * PAGE_SIZE, PAGE_SIZE).await?);
        }
    }
    render(&SearchPage { here, runs: runs.into_iter().map(|run| run.name).collect(), found, page })
}

pub async fn find(app: &App, here: &Link, skip: usize, limit: usize) -> Result<Found, Problem> {
    let SearchParams { q, role, substring } = here.parse()?;
    let named = here.all("run").to_vec();
    let terms = if substring { Terms::substring(&q) } else { Terms::words(&q) }?;
    app.query(Limits { time: Some(MAX_TIME), ..Limits::default() }, move |store, limits| {
        let id_of = |name: &String| Ok(store.reader()?.run(name)?.id);
        let runs = named.iter().map(id_of).collect::<Result<_, _>>().map_err(Problem::missing)?;
        let roles = Vec::from_iter(role);
        let search = Search { terms, runs, roles, min_reward: None, max_reward: None, skip, limit };
        Ok(store.search(&search, &limits.start())?)
    })
    .await
}

fn link(hit: &Hit) -> Link {
    Link::episode(&hit.episode_id, &hit.run).with("trace", &hit.trace_id).with("at", hit.idx)
}

//! The rows of a query or a view, in any tabular format.
//!
//! A result goes to a temporary file before any of it is sent. So the snapshot is closed however
//! slowly the client reads, and a failure is an error's status, never a download that ends early.

use std::sync::Arc;

use axum::body::Body;
use axum::extract::{Path, State};
use axum::http::header::{CONTENT_DISPOSITION, CONTENT_LENGTH, CONTENT_TYPE};
use axum::response::{IntoResponse, Response};
use axum::{Extension, Form};
use serde::Deserialize;
use tokio::fs::File;
use tokio_util::io::ReaderStream;

use super::request::Scope;
use crate::server::app::App;
use crate::server::link::{Link, segment};
use crate::server::problem::Problem;
use crate::server::queries::{ChosenRun, Job, Queries, Runs, Tabular};
use crate::store::Run;
use crate::store::browse::EpisodeFilter;
use crate::store::query::View;

const CHUNK_BYTES: usize = 64 << 10;

#[derive(Deserialize)]
struct QueryParams {
    format: Option<Tabular>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct PostedQuery {
    q: String,
    format: Option<Tabular>,
}

#[derive(Deserialize)]
struct ViewParams {
    #[serde(rename = "where")]
    filter: Option<String>,
    format: Option<Tabular>,
}

pub async fn query(
    Extension(queries): Extension<Arc<Queries>>,
    here: Link,
) -> Result<Response, Problem> {
    // `parse` encodes the parameters again, which can make a long query too long.
    let QueryParams { format } = here.without("q").parse()?;
    rows(&queries, here.get("q").to_owned(), format).await
}

pub async fn posted_query(
    Extension(queries): Extension<Arc<Queries>>,
    Form(PostedQuery { q, format }): Form<PostedQuery>,
) -> Result<Response, Problem> {
    rows(&queries, q, format).await
}

async fn rows(
    queries: &Queries,
    sql: String,
    format: Option<Tabular>,
) -> Result<Response, Problem> {
    let format = format.unwrap_or(Tabular::Json);
    download(queries.run(Job::Query { sql, format }).await?, "query", format).await
}

pub async fn view(
    State(app): State<Arc<App>>,
    Extension(queries): Extension<Arc<Queries>>,
    Path(name): Path<String>,
    here: Link,
) -> Result<Response, Problem> {
    let view = View::named(&name).map_err(Problem::not_found)?;
    let (ViewParams { filter, format }, Scope { scoring, .. }) = (here.parse()?, here.parse()?);
    let (format, episodes) = (format.unwrap_or(Tabular::Arrow), here.parse::<EpisodeFilter>()?);
    episodes.check()?;
    let is_filtered = episodes != EpisodeFilter::default();
    if is_filtered && view.name != "results" {
        return Err(Problem::invalid("only `results` takes the filters of a list; use `where`"));
    }
    let (runs, file_name) = match here.all("run") {
        [run] => {
            let run = run.clone();
            let read = app.read(move |snapshot| {
                Ok((snapshot.run(&run, None)?.scoring, snapshot.run(&run, scoring)?))
            });
            let (current, Run { name, scoring, .. }) = read.await?;
            let older = (scoring != current).then(|| format!("-scoring-{}", scoring.number));
            let filtered = if is_filtered { "-filtered" } else { "" };
            let file_name = format!("{name}-{}{}{filtered}", view.name, older.unwrap_or_default());
            (
                Runs::One(ChosenRun { name, scoring: scoring.number, episodes: episodes.into() }),
                file_name,
            )
        }
        _ if is_filtered || scoring.is_some() => {
            return Err(Problem::invalid("`scoring` and the filters of a list need one `run`"));
        }
        [] => (Runs::All, name.clone()),
        several => (Runs::Several(several.to_vec()), name.clone()),
    };
    download(queries.run(Job::View { name, runs, filter, format }).await?, &file_name, format).await
}

async fn download(file: File, name: &str, format: Tabular) -> Result<Response, Problem> {
    let (kind, extension) = match format {
        Tabular::Json => ("application/json", "json"),
        Tabular::Jsonl => ("application/jsonl", "jsonl"),
        Tabular::Csv => ("text/csv; charset=utf-8", "csv"),
        Tabular::Arrow => ("application/vnd.apache.arrow.stream", "arrows"),
        Tabular::Parquet => ("application/vnd.apache.parquet", "parquet"),
    };
    let headers = [
        (CONTENT_TYPE, kind.to_owned()),
        (CONTENT_LENGTH, file.metadata().await?.len().to_string()),
        (CONTENT_DISPOSITION, attachment(&format!("{name}.{extension}"))),
    ];
    Ok((headers, Body::from_stream(ReaderStream::with_capacity(file, CHUNK_BYTES))).into_response())
}

/// Browsers take the second name, and `curl -J` the first, which must be plain ASCII.
fn attachment(name: &str) -> String {
    let plain = name.replace(|c: char| !c.is_ascii_alphanumeric() && !"-._".contains(c), "_");
    let mut header = format!("attachment; filename=\"{plain}\"");
    if plain != name {
        header += &format!("; filename*=UTF-8''{}", segment(name));
    }
    header
}

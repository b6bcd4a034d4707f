//! `/sql`: the user's own query, with a list of the views.

use std::sync::Arc;

use askama::Template;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Redirect, Response};
use axum::routing::{MethodRouter, post};
use axum::{Extension, Form};
use serde::Deserialize;
use tokio::io::AsyncReadExt;

use super::html::render;
use crate::server::app::App;
use crate::server::bodies::with_long_form;
use crate::server::figure::{Excerpt, Figure};
use crate::server::link::Link;
use crate::server::problem::Problem;
use crate::server::queries::preview::Preview;
use crate::server::queries::{Job, Queries};
use crate::store::query::{ColumnType, FUNCTIONS, VIEWS};

const EXAMPLES: [(&str, &str); 6] = [
    (
        "Mean reward by run",
        "SELECT run, count(*) AS episodes, avg(reward) AS reward\nFROM episodes GROUP BY run",
    ),
    (
        "Hardest tasks",
        "SELECT task_key, avg(reward) AS reward, count(*) AS tries, prompt\n\
         FROM episodes JOIN tasks USING (run, task_key) WHERE reward IS NOT NULL\n\
         GROUP BY task_key ORDER BY reward, tries DESC LIMIT 50",
    ),
    (
        "Wrong answers",
        "SELECT run, episode_id, answer, last_reply\n\
         FROM traces JOIN tasks USING (run, task_key) WHERE reward = 0 LIMIT 50",
    ),
    (
        "Errors by type",
        "SELECT run, error_type, count(*) AS episodes, min(error) AS example\n\
         FROM episodes WHERE NOT ok GROUP BY run, error_type",
    ),
    (
        "Tool use",
        "SELECT run, name, count(*) AS calls\nFROM tool_calls GROUP BY run, name ORDER BY calls DESC",
    ),
    (
        "Spend by model",
        "SELECT model, purpose, sum(input_tokens) AS input, sum(output_tokens) AS output, \
         sum(cost) AS cost\nFROM calls GROUP BY model, purpose",
    ),
];

const FORMATS: [(&str, &str); 4] =
    [("csv", "CSV"), ("json", "JSON"), ("arrow", "Arrow"), ("parquet", "Parquet")];

/// What common proxies allow a request's first line.
const MAX_URL_BYTES: usize = 8000;

#[derive(Deserialize)]
struct Submitted {
    q: String,
}

#[derive(Template)]
#[template(path = "sql.html")]
struct SqlPage<'p> {
    query: &'p str,
    outcome: Option<Result<Preview, Problem>>,
}

pub fn route() -> MethodRouter<Arc<App>> {
    with_long_form(post(submit)).get(page)
}

/// The form posts, as a query can be longer than any URL. Most go on to a URL that can be shared.
async fn submit(
    queries: Extension<Arc<Queries>>,
    Form(Submitted { q }): Form<Submitted>,
) -> Result<Response, Problem> {
    let here = Link::to("/sql").with("q", q);
    if fits_in_a_url(&here) {
        return Ok(Redirect::to(&here.to_string()).into_response());
    }
    page(queries, here).await
}

async fn page(
    Extension(queries): Extension<Arc<Queries>>,
    here: Link,
) -> Result<Response, Problem> {
    let query = here.get("q");
    let outcome = if query.trim().is_empty() { None } else { Some(preview(&queries, query).await) };
    let status = if let Some(Err(problem)) = &outcome { problem.status } else { StatusCode::OK };
    Ok((status, render(&SqlPage { query, outcome })?).into_response())
}

async fn preview(queries: &Queries, sql: &str) -> Result<Preview, Problem> {
    let mut json = Vec::new();
    queries.run(Job::Preview { sql: sql.to_owned() }).await?.read_to_end(&mut json).await?;
    serde_json::from_slice(&json).map_err(Problem::internal)
}

fn fits_in_a_url(link: &Link) -> bool {
    link.to_string().len() <= MAX_URL_BYTES
}

fn kind_name(kind: &ColumnType) -> &'static str {
    (*kind).into()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::store::query::Limits;
    use crate::store::{Durability, Store};

    #[tokio::test]
    async fn every_example_runs() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("examples.db");
        let (store, _writer) = Store::create(&path, Durability::Normal).await.unwrap();
        for (_, sql) in EXAMPLES {
            assert!(Preview::of(&store, Limits::default(), sql).unwrap().columns.len() > 2);
        }
    }
}

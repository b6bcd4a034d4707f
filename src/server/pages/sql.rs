//! `/sql`: the user's own query, with a list of the views.

use std::sync::Arc;
use std::time::{Duration, Instant};

use askama::Template;
use axum::extract::State;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};

use super::html::render;
use crate::server::app::App;
use crate::server::figure::{Excerpt, Figure};
use crate::server::link::{Link, segment};
use crate::server::problem::Problem;
use crate::store::query::{Cell, ColumnType, FUNCTIONS, Limits, VIEWS};
use crate::store::{Store, StoreError};
use crate::transfer::export::cell_text;

const MAX_TIME: Duration = Duration::from_secs(10);
const MAX_ROWS: u64 = 500;
const MAX_RESULT_BYTES: u64 = 64 << 20;
const MAX_CELL_CHARS: usize = 500;
/// Rows stop once they fill about this much of the page.
const PAGE_BYTES: usize = 180_000;
const CELL_BYTES: usize = 24;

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

#[derive(Template)]
#[template(path = "sql.html")]
struct SqlPage<'p> {
    query: &'p str,
    outcome: Option<Result<Table, Problem>>,
}

struct Table {
    columns: Vec<String>,
    rows: Vec<Vec<TableCell>>,
    is_cut: bool,
    millis: f64,
}

struct TableCell {
    text: String,
    class: &'static str,
    link: Option<Link>,
}

pub async fn page(State(app): State<Arc<App>>, here: Link) -> Result<Response, Problem> {
    let query = here.get("q");
    let outcome = if query.trim().is_empty() {
        None
    } else {
        let (time, rows, bytes) = (Some(MAX_TIME), Some(MAX_ROWS), Some(MAX_RESULT_BYTES));
        let (limits, sql) = (Limits { time, rows, bytes, ..Limits::default() }, query.to_owned());
        Some(app.query(limits, move |store, limits| Ok(Table::of(store, limits, &sql)?)).await)
    };
    let status = if let Some(Err(problem)) = &outcome { problem.status } else { StatusCode::OK };
    Ok((status, render(&SqlPage { query, outcome })?).into_response())
}

impl Table {
    fn of(store: &Store, limits: Limits, sql: &str) -> Result<Self, StoreError> {
        let (start, session) = (Instant::now(), store.session(limits)?);
        let query = session.query(sql)?;
        let columns: Vec<_> = query.columns().iter().map(|column| column.name.clone()).collect();
        let (mut rows, mut bytes) = (Vec::new(), 0);
        let result_size = query.for_each(|row| {
            if bytes < PAGE_BYTES {
                let values: Vec<_> = columns.iter().zip(row.cells()).map(TableCell::of).collect();
                bytes += values.iter().map(TableCell::bytes).sum::<usize>();
                rows.push(values);
            }
            Ok::<_, StoreError>(())
        })?;
        let is_cut = result_size.truncated || result_size.rows > rows.len() as u64;
        Ok(Self { columns, rows, is_cut, millis: 1e3 * start.elapsed().as_secs_f64() })
    }

    /// Aligns a column's heading with its values.
    fn class(&self, column: usize) -> &'static str {
        if self.rows.iter().any(|row| row[column].class == "number") { "number" } else { "" }
    }
}

impl TableCell {
    fn of((column, cell): (&String, Cell<'_>)) -> Self {
        let text = cell_text(cell).brief(MAX_CELL_CHARS);
        let link = match (column.as_str(), cell) {
            ("run", Cell::Text(_)) => Some(Link::run(&text)),
            ("episode_id" | "trace_id", Cell::Text(_)) => {
                Some(Link::to(format_args!("/episodes/{}", segment(&text))))
            }
            _ => None,
        };
        match cell {
            Cell::Null => Self { text: "NULL".into(), class: "dim", link },
            Cell::Integer(_) | Cell::Real(_) => Self { text, class: "number", link },
            _ => Self { class: if text.len() > 70 { "prose" } else { "" }, text, link },
        }
    }

    fn bytes(&self) -> usize {
        CELL_BYTES + self.text.len() * if self.link.is_some() { 3 } else { 1 }
    }
}

fn kind_name(kind: &ColumnType) -> &'static str {
    (*kind).into()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::store::Durability;

    #[tokio::test]
    async fn every_example_runs() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("examples.db");
        let (store, _writer) = Store::create(&path, Durability::Normal).await.unwrap();
        for (_, sql) in EXAMPLES {
            assert!(Table::of(&store, Limits::default(), sql).unwrap().columns.len() > 2);
        }
    }
}

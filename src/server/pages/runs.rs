//! `/`: every run.

use std::sync::Arc;

use askama::Template;
use axum::extract::State;
use serde::Deserialize;

use super::chart::Scale;
use super::html::{Page, render};
use crate::report::Summary;
use crate::server::app::App;
use crate::server::figure::{Excerpt, Figure, TimeAgo};
use crate::server::link::{Link, Pager};
use crate::store::{Run, Status};

const PAGE_SIZE: usize = 100;

#[derive(Clone, Copy, Default, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Column {
    #[default]
    Age,
    Name,
    Model,
    Reward,
    Cost,
}

#[derive(Deserialize)]
struct Params {
    #[serde(default)]
    q: String,
    #[serde(default)]
    sort: Column,
    reverse: Option<String>,
}

#[derive(Template)]
#[template(path = "runs.html")]
struct RunsPage {
    here: Link,
    is_empty: bool,
    runs: Vec<Summary>,
    pager: Pager,
}

pub async fn page(State(app): State<Arc<App>>, here: Link) -> Page {
    let Params { q, sort, reverse } = here.parse()?;
    let (is_empty, mut runs) = if app.has_database() {
        let matching = app.read(move |snapshot| {
            let all = snapshot.reader.runs()?;
            let summaries =
                all.iter().filter(|run| has_words(run, &q)).map(|run| snapshot.summary(run));
            Ok((all.is_empty(), summaries.collect::<Result<_, _>>()?))
        });
        matching.await?
    } else {
        (true, Vec::new())
    };
    runs.retain(|run| ["", run.status.as_str()].contains(&here.get("status")));
    order(&mut runs, sort);
    if reverse.is_some() {
        runs.reverse();
    }
    let pager = Pager::new(&here, "page", PAGE_SIZE, runs.len());
    render(&RunsPage { runs: runs.drain(pager.range.clone()).collect(), is_empty, pager, here })
}

impl RunsPage {
    fn is_live(&self) -> bool {
        self.is_empty || self.runs.iter().any(|run| run.status == Status::Running)
    }

    fn is_sorted_by(&self, column: &str) -> bool {
        self.here.get("sort") == column || (self.here.get("sort").is_empty() && column == "age")
    }

    /// Choosing a column again reverses its order.
    fn sorted_by(&self, column: &str) -> Link {
        let reverses = self.is_sorted_by(column) && self.here.get("reverse").is_empty();
        self.here
            .with("sort", column)
            .with("reverse", if reverses { "1" } else { "" })
            .without("page")
    }

    fn direction(&self, column: &str) -> &'static str {
        let descends = matches!(column, "reward" | "cost") == self.here.get("reverse").is_empty();
        if descends { "descending" } else { "ascending" }
    }
}

/// Whether each word is in the run's name, taskset, model or tags.
fn has_words(run: &Run, words: &str) -> bool {
    let Run { name, taskset, model, tags, .. } = run;
    let text = format!("{name} {taskset} {} {}", model.as_deref().unwrap_or(""), tags.join(" "));
    words.to_lowercase().split_whitespace().all(|word| text.to_lowercase().contains(word))
}

fn order(runs: &mut [Summary], column: Column) {
    let highest_first = |a: Option<f64>, b: Option<f64>| {
        b.unwrap_or(f64::NEG_INFINITY).total_cmp(&a.unwrap_or(f64::NEG_INFINITY))
    };
    runs.sort_by(|a, b| match column {
        Column::Age => b.created_at.cmp(&a.created_at),
        Column::Name => a.run.cmp(&b.run),
        Column::Model => a.model.cmp(&b.model),
        Column::Reward => {
            highest_first(a.figures.reward.estimate.mean, b.figures.reward.estimate.mean)
        }
        Column::Cost => highest_first(a.figures.spend.usage.cost, b.figures.spend.usage.cost),
    });
}

//! `/`: every run.

use std::collections::BTreeSet;
use std::sync::Arc;

use askama::Template;
use axum::extract::State;
use serde::Deserialize;

use super::chart::Scale;
use super::commands::Commands;
use super::html::{Page, render};
use super::overview::Overview;
use crate::report::Summary;
use crate::server::app::App;
use crate::server::figure::{Excerpt, Figure, TimeAgo};
use crate::server::link::{Link, Pager};
use crate::store::search::comparable;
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
    sort: Column,
    reverse: Option<String>,
}

#[derive(Template)]
#[template(path = "runs.html")]
struct RunsPage {
    commands: Commands,
    here: Link,
    is_empty: bool,
    overview: Overview,
    menus: Vec<Menu>,
    runs: Vec<Summary>,
    pager: Pager,
}

/// A parameter that keeps the runs with exactly one value.
struct Menu {
    name: &'static str,
    of: fn(&Run) -> &[String],
    /// Those of all the file's runs.
    values: BTreeSet<String>,
}

pub async fn page(State(app): State<Arc<App>>, here: Link) -> Page {
    let Params { sort, reverse } = here.parse()?;
    let (is_empty, menus, mut runs) = if app.has_database() {
        let here = here.clone();
        let matching = app.read(move |snapshot| {
            let mut runs = snapshot.reader.runs()?;
            let (is_empty, menus) = (runs.is_empty(), Menu::all(&runs));
            for word in here.get("q").split_whitespace() {
                keep_with_word(&mut runs, word, &menus);
            }
            runs.retain(|run| menus.iter().all(|menu| menu.accepts(run, here.get(menu.name))));
            let summaries = runs.iter().map(|run| snapshot.summary(run));
            Ok((is_empty, menus, summaries.collect::<Result<_, _>>()?))
        });
        matching.await?
    } else {
        (true, Vec::new(), Vec::<Summary>::new())
    };
    runs.retain(|run| ["", run.status.as_str()].contains(&here.get("status")));
    order(&mut runs, sort);
    if reverse.is_some() {
        runs.reverse();
    }
    let overview = if is_empty {
        Overview::default()
    } else {
        app.read(|snapshot| Ok(Overview::read(snapshot.reader)?)).await?
    };
    let pager = Pager::new(&here, "page", PAGE_SIZE, runs.len());
    let runs = runs.drain(pager.range.clone()).collect();
    render(&RunsPage { commands: Commands::of(&app), runs, is_empty, overview, menus, pager, here })
}

impl Menu {
    fn all(runs: &[Run]) -> Vec<Self> {
        let menu = |name, of: fn(&Run) -> &[String]| Self {
            name,
            of,
            values: runs.iter().flat_map(of).cloned().collect(),
        };
        vec![
            menu("model", |run| run.model.as_slice()),
            menu("taskset", |run| std::slice::from_ref(&run.taskset)),
            menu("tag", |run| &run.tags),
        ]
    }

    fn accepts(&self, run: &Run, chosen: &str) -> bool {
        chosen.is_empty() || (self.of)(run).iter().any(|value| value == chosen)
    }
}

impl RunsPage {
    fn first_eval(&self) -> String {
        self.commands.line(&["eval", "arithmetic", "-m", "sim/demo", "-r", "4"])
    }

    fn first_import(&self) -> String {
        self.commands.line(&["import", "."])
    }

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
        let descends =
            matches!(column, "reward" | "cost" | "age") == self.here.get("reverse").is_empty();
        if descends { "descending" } else { "ascending" }
    }
}

/// A word that is the whole of some model, taskset or tag means just that one, so `gpt-4` does not
/// find `gpt-4o`. A model's prefix can be left out. Any other word can be part of those or of a name.
fn keep_with_word(runs: &mut Vec<Run>, word: &str, menus: &[Menu]) {
    let word = comparable(word);
    let is_whole = |text: &String| {
        let text = comparable(text);
        text == word || text.rsplit('/').next() == Some(word.as_str())
    };
    let is_exact = menus.iter().flat_map(|menu| &menu.values).any(is_whole);
    runs.retain(|run| {
        let mut texts = menus.iter().flat_map(|menu| (menu.of)(run)).chain([&run.name]);
        texts.any(|text| if is_exact { is_whole(text) } else { comparable(text).contains(&word) })
    });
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

//! `/runs/{run}`: one run's figures, and below them its episodes.

use std::sync::Arc;

use askama::Template;
use axum::extract::{Path, State};
use serde::Deserialize;
use serde_json::Value;

use super::chart::{self, Point, Scale};
use super::grid::{Grid, Results};
use super::html::{Page, render};
use super::listing;
use super::mark::Mark;
use crate::report::{self, Groups, Rescoring, Summary};
use crate::server::app::{App, Snapshot};
use crate::server::figure::{Excerpt, Figure, TimeAgo};
use crate::server::link::{Link, Pager};
use crate::store::browse::{EpisodeLine, Unfinished};
use crate::store::reporting::TaskLabel;
use crate::store::{Images, Reader, Run, Status, StoreError};

const LISTED_UNFINISHED: u32 = 12;
const GROUPS_PER_PAGE: usize = 20;
/// A run with more episodes than this has its scorings compared only once one is chosen.
const MAX_COMPARED_BY_DEFAULT: u64 = 20_000;
const MAX_FIELDS: usize = 200;
const SORTS: [(&str, &str); 7] = [
    ("", "Task order"),
    ("newest", "Newest"),
    ("lowest", "Lowest reward"),
    ("highest", "Highest reward"),
    ("turns", "Most turns"),
    ("tokens", "Most tokens"),
    ("slowest", "Slowest"),
];

#[derive(Deserialize)]
struct Params {
    scoring: Option<u32>,
    by: Option<String>,
}

#[derive(Template)]
#[template(path = "run.html")]
struct RunPage {
    here: Link,
    summary: Summary,
    results: Arc<Results>,
    curve: Vec<Point>,
    grid: Grid,
    fields: Vec<String>,
    breakdown: Option<Breakdown>,
    rescoring: Option<Arc<Rescoring>>,
    config: Vec<(String, Value)>,
    unfinished: Vec<(Unfinished, TaskLabel)>,
    episodes: Vec<EpisodeLine>,
    pager: Pager,
}

struct Breakdown {
    all: Arc<Groups>,
    pager: Pager,
    scale: Scale,
}

pub async fn page(State(app): State<Arc<App>>, Path(run): Path<String>, here: Link) -> Page {
    let Params { scoring, by } = here.parse()?;
    let run = app.read(move |snapshot| snapshot.run(&run, scoring)).await?;
    // Each of these can take a pass over the run, so they run in parallel.
    let (listed, tallied, filters) = (run.clone(), run.clone(), here.clone());
    let (rows, (summary, results)) = tokio::try_join!(
        app.read(move |snapshot| listing::of(snapshot, &listed, &filters)),
        app.read(move |snapshot| Ok(tally(snapshot, &tallied)?)),
    )?;
    app.read(move |snapshot| {
        let (reader, run) = (snapshot.reader, &run);
        let pager = Pager::new(&here, "page", listing::PAGE_SIZE, rows.len());
        render(&RunPage {
            curve: chart::pass_curve(&summary),
            grid: results.grid(reader, run, &here)?,
            fields: task_fields(reader, run)?,
            breakdown: by.map(|field| breakdown(snapshot, run, &field, &here)).transpose()?,
            rescoring: rescoring(snapshot, run, &summary, scoring.is_some())?,
            config: dotted(reader.settings(run.scoring.id)?.config),
            unfinished: if summary.pending > 0 { unfinished(snapshot, run)? } else { Vec::new() },
            episodes: reader.episode_lines(run, &rows[pager.range.clone()])?,
            pager,
            results,
            summary,
            here,
        })
    })
    .await
}

impl RunPage {
    /// This page with one filter changed.
    fn listing(&self, name: &str, value: &str) -> Link {
        self.here.with(name, value).without("page")
    }

    /// This page with one filter and no other.
    fn only(&self, name: &str, value: &str) -> Link {
        Link::to(self.here.path()).keeping(&self.here, &["scoring", "by", "grid"]).with(name, value)
    }

    fn episode(&self, id: &crate::types::EpisodeId) -> Link {
        Link::episode(id, &self.summary.run).keeping(&self.here, &listing::PARAMETERS)
    }

    fn mark(&self, line: &EpisodeLine) -> &'static str {
        Mark::of(Some(line.ok), line.reward, self.summary.figures.pass_threshold).name()
    }

    /// Each filter's value, its label, and its count over the whole run.
    fn outcomes(&self) -> Vec<(&'static str, &'static str, u64)> {
        let Summary { ok, errored, figures, .. } = &self.summary;
        let mut all = vec![
            ("", "All", ok + errored),
            ("passed", "Passed", figures.passed),
            ("failed", "Failed", figures.scored - figures.passed),
            ("errored", "Errored", *errored),
            ("truncated", "Truncated", figures.traces.truncated),
        ];
        if self.summary.rollouts > 1 {
            all.push(("flaky", "Flaky tasks", self.results.flaky as u64));
        }
        all
    }

    fn is_live(&self) -> bool {
        self.summary.status == Status::Running
    }

    fn download(&self, format: &str) -> Link {
        Link::to("/api/views/episodes").with("run", &self.summary.run).with("format", format)
    }

    fn resume_command(&self) -> String {
        shlex::try_join(["rollbook", "resume", &self.summary.run]).unwrap_or_default()
    }
}

fn tally(snapshot: Snapshot<'_>, run: &Run) -> Result<(Summary, Arc<Results>), StoreError> {
    let summary = snapshot.summary(run)?;
    let count = || Results::of(snapshot.reader, run, summary.figures.pass_threshold);
    let results = snapshot.cached(&[run], (), count)?;
    Ok((summary, results))
}

fn breakdown(
    snapshot: Snapshot<'_>,
    run: &Run,
    field: &str,
    here: &Link,
) -> Result<Breakdown, StoreError> {
    let all = snapshot.cached(&[run], field, || report::groups(snapshot.reader, run, field))?;
    let scale = Scale::of(&Vec::from_iter(all.groups.iter().map(|group| &group.reward.estimate)));
    Ok(Breakdown {
        pager: Pager::new(here, "groups", GROUPS_PER_PAGE, all.groups.len()),
        scale,
        all,
    })
}

/// What changed since the scoring before this one.
fn rescoring(
    snapshot: Snapshot<'_>,
    run: &Run,
    summary: &Summary,
    is_asked_for: bool,
) -> Result<Option<Arc<Rescoring>>, StoreError> {
    let earlier = summary.figures.scorings.iter().rfind(|other| other.number < run.scoring.number);
    let is_wanted = is_asked_for || summary.planned <= MAX_COMPARED_BY_DEFAULT;
    let Some(earlier) = earlier else { return Ok(None) };
    if !is_wanted {
        return Ok(None);
    }
    let from = report::with_scoring(snapshot.reader, run, earlier.number)?.scoring;
    let changes = || report::rescoring(snapshot.reader, run, from, run.scoring);
    snapshot.cached(&[run], from, changes).map(Some)
}

fn unfinished(
    snapshot: Snapshot<'_>,
    run: &Run,
) -> Result<Vec<(Unfinished, TaskLabel)>, StoreError> {
    let reader = snapshot.reader;
    let found = snapshot.cached(&[run], (), || reader.unfinished(run, LISTED_UNFINISHED))?;
    found
        .iter()
        .map(|episode| Ok((episode.clone(), reader.task_label(episode.slot.task)?)))
        .collect()
}

/// The fields that a breakdown can use, judging by the first task.
fn task_fields(reader: &Reader, run: &Run) -> Result<Vec<String>, StoreError> {
    let task = reader.first_task(run)?.map(|task| reader.task(task, Images::Linked)).transpose()?;
    let mut task = task.unwrap_or_default();
    task.row.append(&mut task.fields);
    let fields = dotted(task.row.into()).into_iter().filter(|(_, value)| !value.is_array());
    Ok(fields.map(|(name, _)| name).take(MAX_FIELDS).collect())
}

/// The values that are set, each under the key that a flag would give it.
fn dotted(value: Value) -> Vec<(String, Value)> {
    let (mut found, mut pending) = (Vec::new(), vec![(String::new(), value)]);
    while let Some((key, value)) = pending.pop() {
        let dot = if key.is_empty() { "" } else { "." };
        match value {
            Value::Null => {}
            Value::Object(table) => pending.extend(
                table.into_iter().rev().map(|(name, value)| (format!("{key}{dot}{name}"), value)),
            ),
            value => found.push((key, value)),
        }
    }
    found
}

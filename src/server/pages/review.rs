//! `/runs/{run}/review` and `/episodes/{id}/review`: a person goes through the run's sample. Neither
//! page holds anything that a grader said or read.

use std::collections::HashSet;
use std::sync::Arc;

use askama::Template;
use axum::extract::{Path, State};
use axum::http::StatusCode;
use axum::response::Redirect;
use serde::Deserialize;

use super::html::{Page, render};
use super::labels::{self, LabelForm, Sight, Submitted};
use super::transcript::{Transcript, TranscriptParams};
use crate::report::TraceReport;
use crate::review::{MAX_SAMPLE, RandomOrder, Scale, Standing, blind_episode};
use crate::server::app::{App, Snapshot};
use crate::server::edit::{Edit, Editor};
use crate::server::figure::{Excerpt, Figure};
use crate::server::link::Link;
use crate::server::problem::Problem;
use crate::store::Run;
use crate::types::{EpisodeId, Task};

const PAGE_BYTES: usize = 120_000;
const USUAL_SIZE: usize = 100;

/// The run's sample, and how far the person has got.
struct Queue {
    run: Run,
    /// The `score` of the URL, which asks for that one alone.
    only: String,
    asked: Vec<Scale>,
    order: Arc<RandomOrder>,
    items: Vec<Item>,
    /// The places that episodes have taken since the sample was drawn.
    undrawn: usize,
}

struct Item {
    id: EpisodeId,
    /// The scores that it has, and has no sampled label for.
    open: Vec<String>,
}

impl Queue {
    fn of(snapshot: Snapshot<'_>, run: Run, here: &Link) -> Result<Self, Problem> {
        let (reader, only) = (snapshot.reader, here.value("score").map(str::to_owned));
        let scales = labels::scales(snapshot, &run)?;
        let asked = scales.to_review(&run, only.as_slice())?;
        let names: Vec<_> = asked.iter().map(|scale| scale.name.as_str()).collect();
        let order = snapshot.cached(&[&run], &names, || RandomOrder::of(reader, &run, &names))?;

        let (draws, labels) = (reader.draws(run.id)?, reader.labels(run.id)?);
        let given = Standing::all(&labels).filter_map(|standing| standing.sampled);
        let given: HashSet<_> = given.map(|it| (&it.episode_id, it.name.as_str())).collect();
        let (sample, mut items) = (order.sample(&draws), Vec::new());
        for id in sample.iter().map(|it| &it.episode_id).filter(|id| draws.contains_key(id)) {
            let mut open = Vec::new();
            for &name in &names {
                if !given.contains(&(id, name)) && reader.score_of(&run, id, name)?.is_some() {
                    open.push(name.to_owned());
                }
            }
            items.push(Item { id: id.clone(), open });
        }
        let (undrawn, asked) = (sample.len() - items.len(), asked.into_iter().cloned().collect());
        Ok(Self { run, only: only.unwrap_or_default(), asked, order, items, undrawn })
    }

    fn labelled(&self) -> usize {
        self.items.iter().filter(|item| item.open.is_empty()).count()
    }

    fn place_of(&self, id: &EpisodeId) -> Option<usize> {
        self.items.iter().position(|item| item.id == *id)
    }

    fn overview(&self) -> Link {
        Link::review(&self.run.name).with("score", &self.only)
    }

    fn link(&self, item: &Item) -> Link {
        let episode = Link::episode(&item.id, &self.run.name);
        episode.at(format_args!("{}/review", episode.path())).with("score", &self.only)
    }

    /// The first episode from `place` on that lacks a label.
    fn next_open(&self, place: usize) -> Option<Link> {
        self.items.iter().skip(place).find(|item| !item.open.is_empty()).map(|item| self.link(item))
    }
}

#[derive(Template)]
#[template(path = "labels/sample.html")]
struct SamplePage {
    queue: Queue,
    editor: Option<Editor>,
}

impl SamplePage {
    fn suggested_size(&self) -> usize {
        let Queue { items, undrawn, order, .. } = &self.queue;
        let size = items.len() + if *undrawn > 0 { *undrawn } else { USUAL_SIZE };
        size.min(order.tasks())
    }
}

pub async fn sample_page(
    State(app): State<Arc<App>>,
    Path(run): Path<String>,
    editor: Result<Editor, Problem>,
    here: Link,
) -> Page {
    let editor = match editor {
        Err(problem) if problem.status == StatusCode::UNAUTHORIZED => return Err(problem),
        editor => editor.ok(),
    };
    app.read(move |snapshot| {
        render(&SamplePage {
            queue: Queue::of(snapshot, snapshot.run(&run, None)?, &here)?,
            editor,
        })
    })
    .await
}

#[derive(Deserialize)]
pub struct Draw {
    size: u32,
}

pub async fn draw(
    State(app): State<Arc<App>>,
    Path(run): Path<String>,
    here: Link,
    Edit(_, Draw { size }): Edit<Draw>,
) -> Result<Redirect, Problem> {
    if !(1..=MAX_SAMPLE).contains(&size) {
        return Err(Problem::invalid(format!("a sample has from 1 to {MAX_SAMPLE} episodes")));
    }
    let asked = here.clone();
    let queue = app.read(move |snapshot| Queue::of(snapshot, snapshot.run(&run, None)?, &asked));
    let Queue { run, order, .. } = queue.await?;
    let drawn = run.clone();
    app.write(move |writer| async move { Ok(writer.add_draws(&drawn, &order.draw(size)).await?) })
        .await?;
    go_on(&app, run, here, None).await
}

#[derive(Template)]
#[template(path = "labels/review.html")]
struct ReviewPage<'e> {
    here: &'e Link,
    queue: &'e Queue,
    /// From 0.
    place: usize,
    task: &'e Task,
    traces: &'e [TraceReport],
    trace: &'e TraceReport,
    transcript: Transcript<'e>,
    form: LabelForm,
}

impl ReviewPage<'_> {
    fn previous(&self) -> Option<Link> {
        Some(self.queue.link(&self.queue.items[self.place.checked_sub(1)?]))
    }

    fn next(&self) -> Link {
        let next = self.queue.items.get(self.place + 1);
        next.map_or_else(|| self.queue.overview(), |item| self.queue.link(item))
    }
}

pub async fn episode_page(
    State(app): State<Arc<App>>,
    Path(id): Path<String>,
    editor: Editor,
    here: Link,
) -> Page {
    let view: TranscriptParams = here.parse()?;
    app.read(move |snapshot| {
        let (run, found) = snapshot.episode(&id, here.value("run"), None)?;
        let (task, traces) = &blind_episode(snapshot.reader, &run, &found)?;
        let queue = &Queue::of(snapshot, run, &here)?;
        let absent = || Problem::not_found(format!("episode {id} is not in its run's sample"));
        let place = queue.place_of(&found.id).ok_or_else(absent)?;

        let name = here.value("name").or(queue.items[place].open.first().map(String::as_str));
        let scale = queue.asked.iter().find(|scale| Some(scale.name.as_str()) == name);
        let scale = scale.or(queue.asked.first()).ok_or_else(absent)?.clone();
        let labels = snapshot.reader.labels_of(queue.run.id, &found.id)?;
        let given = Standing::named(&labels, &scale.name).and_then(|it| it.sampled).cloned();
        let action = queue.link(&queue.items[place]);

        let trace = traces.iter().find(|trace| trace.trace_id.as_str() == here.get("trace"));
        let trace = trace.or(traces.first()).ok_or_else(absent)?;
        render(&ReviewPage {
            transcript: Transcript::new(trace, here.clone(), &view, PAGE_BYTES),
            form: LabelForm { editor, action, scale, given, has_keys: true },
            here: &here,
            queue,
            place,
            task,
            traces,
            trace,
        })
    })
    .await
}

pub async fn submit(
    State(app): State<Arc<App>>,
    Path(id): Path<String>,
    here: Link,
    edit: Edit<Submitted>,
) -> Result<Redirect, Problem> {
    let (run, id) = labels::store(&app, (id, here.clone()), edit, Sight::Blind).await?;
    go_on(&app, run, here, Some(id)).await
}

/// Leads to the next label that is missing, from the episode `from` on, or else to the overview.
async fn go_on(
    app: &Arc<App>,
    run: Run,
    here: Link,
    from: Option<EpisodeId>,
) -> Result<Redirect, Problem> {
    let queue = app.read(move |snapshot| Queue::of(snapshot, run, &here)).await?;
    let place = from.and_then(|id| queue.place_of(&id)).unwrap_or(0);
    Ok(Redirect::to(&queue.next_open(place).unwrap_or_else(|| queue.overview()).to_string()))
}

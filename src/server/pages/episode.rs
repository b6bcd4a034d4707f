//! `/episodes/{id}`: what one agent said and did, beside how it was scored.

use std::sync::Arc;

use askama::Template;
use axum::extract::{Path, State};
use serde::Deserialize;

use super::chart::percent;
use super::commands::Commands;
use super::corrections::{Form, TaskNotice};
use super::html::{Page, render};
use super::labels::EpisodeLabels;
use super::mark::Mark;
use super::scores::Scores;
use super::transcript::{Transcript, TranscriptParams};
use super::{attachment, listing};
use crate::report::{self, CallReport, EpisodeReport, TraceReport};
use crate::server::app::{App, Snapshot};
use crate::server::edit::Editor;
use crate::server::figure::{Excerpt, Figure, TimeAgo};
use crate::server::link::Link;
use crate::server::problem::Problem;
use crate::store::browse::EpisodeLine;
use crate::store::{Run, Slot};
use crate::types::{EpisodeId, Object, TraceId};

const PAGE_BYTES: usize = 120_000;
/// Of attempts, failed calls, tools and fields, the side panel lists this many each.
const LISTED: usize = 40;
/// Of a task's rollouts it lists this many, around the one that is shown.
const LISTED_ROLLOUTS: usize = 128;

#[derive(Deserialize)]
struct Params {
    run: Option<String>,
    scoring: Option<u32>,
    trace: Option<TraceId>,
}

#[derive(Template)]
#[template(path = "episode.html")]
struct EpisodePage<'e> {
    here: &'e Link,
    episode: &'e EpisodeReport,
    pass_threshold: f64,
    trace: Option<&'e TraceReport>,
    scores: Option<Scores<'e>>,
    correction: TaskNotice<'e>,
    correct: Form<'e>,
    labels: EpisodeLabels,
    transcript: Option<Transcript<'e>>,
    position: Option<ListPosition>,
    /// The rollouts of the same task.
    siblings: Vec<EpisodeLine>,
}

/// The position of the episode in the list that led to it.
struct ListPosition {
    /// From 0.
    at: usize,
    total: usize,
    previous: Option<EpisodeId>,
    next: Option<EpisodeId>,
}

pub async fn page(
    State(app): State<Arc<App>>,
    Path(id): Path<String>,
    editor: Result<Editor, Problem>,
    here: Link,
) -> Page {
    let (params, view): (Params, TranscriptParams) = (here.parse()?, here.parse()?);
    let commands = Commands::of(&app);
    app.read(move |snapshot| {
        let reader = snapshot.reader;
        let (run, found) = snapshot.episode(&id, params.run.as_deref(), params.scoring)?;
        let episode = &report::episode(reader, &run, &found)?;
        let trace = chosen_trace(episode, params.trace.as_ref(), &id)?;
        let pass_threshold = report::pass_threshold(reader, &run)?;
        let siblings = reader.task_slots(&run, found.slot.task)?;
        let first = (episode.rollout as usize).saturating_sub(LISTED_ROLLOUTS / 2);
        let first = first.min(siblings.len().saturating_sub(LISTED_ROLLOUTS));
        let siblings = &siblings[first..siblings.len().min(first + LISTED_ROLLOUTS)];
        let editor = editor.ok();
        render(&EpisodePage {
            correction: TaskNotice::new(&commands, episode),
            correct: Form::for_episode(&commands, editor.as_ref(), episode),
            labels: EpisodeLabels::new(snapshot, &run, episode, editor.clone(), &here)?,
            scores: trace.map(|trace| Scores::new(episode, trace).linked_to(&here)),
            transcript: trace.map(|trace| {
                Transcript::new(trace, here.clone(), &view, PAGE_BYTES).with_citations()
            }),
            position: position(snapshot, &run, found.slot, &here)?,
            siblings: reader.episode_lines(&run, siblings)?,
            here: &here,
            episode,
            pass_threshold,
            trace,
        })
    })
    .await
}

/// One message in full, as plain text, for those that a page cuts short.
pub async fn message_text(
    State(app): State<Arc<App>>,
    Path(id): Path<String>,
    here: Link,
) -> Result<String, Problem> {
    let (params, view): (Params, TranscriptParams) = (here.parse()?, here.parse()?);
    app.read(move |snapshot| {
        let (run, found) = snapshot.episode(&id, params.run.as_deref(), None)?;
        let episode = report::episode(snapshot.reader, &run, &found)?;
        let trace = chosen_trace(&episode, params.trace.as_ref(), &id)?;
        let node = trace.and_then(|trace| trace.messages.get(view.at?));
        let message = &node.ok_or_else(|| Problem::not_found("there is no such message"))?.message;
        let mut text = match &message.reasoning {
            Some(reasoning) => format!("[reasoning]\n{reasoning}\n\n[reply]\n"),
            None => String::new(),
        };
        text.push_str(&message.text());
        for call in &message.tool_calls {
            text += &format!("\n\n[{}]\n{}", call.name, call.arguments);
        }
        Ok(text)
    })
    .await
}

/// The trace whose scores count, where there is one.
pub fn main_trace(episode: &EpisodeReport) -> Option<&TraceReport> {
    episode.traces.iter().find(|trace| trace.trainable).or(episode.traces.first())
}

/// An episode can also be named by the id of one of its traces, which is then the one meant.
fn chosen_trace<'e>(
    episode: &'e EpisodeReport,
    chosen: Option<&TraceId>,
    named_by: &str,
) -> Result<Option<&'e TraceReport>, Problem> {
    let find = |id: &str| episode.traces.iter().find(|trace| trace.trace_id.as_str() == id);
    let Some(id) = chosen else { return Ok(find(named_by).or_else(|| main_trace(episode))) };
    let missing = || Problem::not_found(format!("this episode has no trace `{id}`"));
    find(id.as_str()).ok_or_else(missing).map(Some)
}

fn position(
    snapshot: Snapshot<'_>,
    run: &Run,
    slot: Slot,
    here: &Link,
) -> Result<Option<ListPosition>, Problem> {
    let rows = listing::of(snapshot, run, here)?.episodes;
    let Some(at) = rows.iter().position(|row| row.slot == slot) else { return Ok(None) };
    let id = |at: Option<usize>| {
        let slot = at.and_then(|at| Some(rows.get(at)?.slot));
        let lines = snapshot.reader.episode_lines(run, slot.as_slice());
        lines.map(|mut lines| lines.pop().map(|line| line.episode_id))
    };
    Ok(Some(ListPosition {
        at,
        total: rows.len(),
        previous: id(at.checked_sub(1))?,
        next: id(Some(at + 1))?,
    }))
}

impl<'e> EpisodePage<'e> {
    fn title(&self) -> String {
        let name = self.episode.task.fields.get("name").filter(|name| !name.is_null());
        name.map_or_else(|| format!("Task {}", self.episode.task.idx), |name| name.brief(120))
    }

    fn mark(&self) -> &'static str {
        Mark::of(self.episode.ok, self.episode.reward, self.pass_threshold).name()
    }

    fn mark_of(&self, line: &EpisodeLine) -> &'static str {
        Mark::of(Some(line.ok), line.reward, self.pass_threshold).name()
    }

    /// The page of the list that holds this episode.
    fn back(&self) -> Link {
        let list = Link::run(&self.episode.run).keeping(self.here, &listing::PARAMETERS);
        match self.position.as_ref().map_or(0, |position| position.at / listing::PAGE_SIZE) {
            0 => list,
            earlier => list.with("page", earlier + 1),
        }
    }

    fn other(&self, id: &EpisodeId) -> Link {
        let link = Link::episode(id, &self.episode.run).keeping(self.here, &listing::PARAMETERS);
        link.keeping(self.here, &["raw"])
    }

    fn json(&self) -> Link {
        let link = Link::to(format_args!("/api{}", self.here.path()));
        link.with("run", &self.episode.run).keeping(self.here, &["scoring"])
    }

    fn is_shown(&self, trace: &TraceReport) -> bool {
        self.trace.is_some_and(|shown| shown.trace_id == trace.trace_id)
    }

    fn failed_calls(&self) -> Vec<&'e CallReport> {
        let calls = self.trace.iter().flat_map(|trace| &trace.calls);
        calls.filter(|call| call.error.is_some()).take(LISTED).collect()
    }

    /// Each stage with its milliseconds, and where its bar starts and how wide it is.
    fn stages(&self) -> Vec<(&'static str, u64, String, String)> {
        let timing = || self.trace.iter().flat_map(|trace| &trace.timing_ms);
        let (total, mut before) = (timing().map(|(_, &took)| took as f64).sum::<f64>(), 0.0);
        let stage = |(&name, &took): (&&'static str, &u64)| {
            let (start, share) = (before, took as f64 / total);
            before += share;
            (name, took, percent(f64::min(start, 0.99)), percent(share.max(0.01)))
        };
        timing().map(stage).collect()
    }

    /// The task's fields, and whatever else the trace has to list by name.
    fn records(&self) -> Vec<(&'static str, Object)> {
        let task = self.trace.and_then(|trace| trace.task.as_deref()).unwrap_or(&self.episode.task);
        let mut fields = task.row.clone();
        fields.extend(task.fields.clone());
        let mut records = vec![("Task", fields)];
        if let Some(trace) = self.trace {
            records.extend([("State", trace.state.clone()), ("Info", trace.info.clone())]);
        }
        records.retain(|(_, record)| !record.is_empty());
        records
    }
}

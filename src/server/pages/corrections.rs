//! `/corrections`: the tasks whose references look wrong, and what has been done about any.

use std::sync::Arc;

use askama::Template;
use axum::extract::State;
use axum::response::Redirect;
use indexmap::IndexSet;
use serde::Deserialize;

use super::commands::Commands;
use super::html::{Page, render};
use crate::engine::{self, Change, CorrectionRequest};
use crate::report::{self, EpisodeReport, RunCorrections, Suspect};
use crate::server::app::App;
use crate::server::edit::{Edit, Editor};
use crate::server::figure::{Excerpt, Figure, TimeAgo};
use crate::server::link::{Link, Pager};
use crate::server::problem::Problem;
use crate::store::corrections::Correction;
use crate::store::{Reader, Run, StoreError};
use crate::types::EpisodeId;

const PAGE_SIZE: usize = 25;
/// Of a run's corrections, its page lists this many.
const LISTED: usize = 200;

#[derive(Default, Template)]
#[template(path = "corrections.html")]
struct CorrectionsPage<'p> {
    /// That of the newest run first.
    tasksets: Vec<&'p str>,
    taskset: &'p str,
    runs: usize,
    /// The runs that lack a correction.
    stale: usize,
    replay: String,
    suspects: Vec<(&'p Suspect, Form<'p>)>,
    /// Each with its task's prompt, while some run has the task.
    history: Vec<(&'p Correction, Option<String>)>,
    /// Of the suspects, and of the history.
    pagers: Option<(Pager, Pager)>,
}

/// With `--edit`, a form that corrects a task. Without, the command that does.
#[derive(Template)]
#[template(path = "corrections/form.html")]
pub struct Form<'f> {
    editor: Option<&'f Editor>,
    task_key: &'f str,
    run: &'f str,
    /// The page to go back to. Without one, it is the list.
    episode: Option<&'f EpisodeId>,
    answer: &'f str,
    can_undo: bool,
    command: String,
}

/// What an episode's page says of its task's correction.
#[derive(Template)]
#[template(path = "corrections/task.html")]
pub struct TaskNotice<'e> {
    episode: &'e EpisodeReport,
    replay: String,
}

/// What a run's page says of its corrections.
#[derive(Template)]
#[template(path = "corrections/run.html")]
pub struct RunNotice {
    run: String,
    all: RunCorrections,
    replay: String,
}

#[derive(Deserialize)]
pub struct Submitted {
    task_key: String,
    run: String,
    episode: Option<EpisodeId>,
    change: SubmittedChange,
    #[serde(default)]
    answer: String,
    reason: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum SubmittedChange {
    Answer,
    Exclude,
    Undo,
}

pub async fn page(
    State(app): State<Arc<App>>,
    editor: Result<Editor, Problem>,
    here: Link,
) -> Page {
    if !app.has_database() {
        return render(&CorrectionsPage::default());
    }
    let commands = Commands::of(&app);
    app.read(move |snapshot| {
        let (reader, all_runs) = (snapshot.reader, snapshot.reader.runs()?);
        let mut history = reader.corrections()?;
        let names = all_runs.iter().map(|run| run.taskset.clone());
        let names: IndexSet<_> = names.chain(history.iter().map(|it| it.taskset.clone())).collect();
        let taskset = match here.get("taskset") {
            "" => names.first().map_or("", String::as_str),
            name if names.contains(name) => name,
            name => return Err(Problem::not_found(format!("no run is of a taskset `{name}`"))),
        };
        let runs: Vec<_> = all_runs.into_iter().filter(|run| run.taskset == taskset).collect();
        let key = ("suspects", history.len());
        let suspects =
            snapshot.cached(&Vec::from_iter(&runs), key, || report::suspects(reader, &runs))?;
        history.retain(|correction| correction.taskset == taskset);
        let mut stale = 0;
        for run in &runs {
            stale += usize::from(report::unapplied(reader, run)? > 0);
        }
        let suspects_pager = Pager::new(&here, "page", PAGE_SIZE, suspects.len());
        let history_pager = Pager::new(&here, "history", PAGE_SIZE, history.len());
        let listed = suspects[suspects_pager.range.clone()].iter().map(|suspect| {
            let form = Form::new(
                &commands,
                editor.as_ref().ok(),
                &suspect.task.task_key,
                &suspect.run,
                &suspect.extracted,
            );
            (suspect, form)
        });
        let mut entries = Vec::new();
        for correction in &history[history_pager.range.clone()] {
            entries.push((correction, prompt_of(reader, correction)?));
        }
        render(&CorrectionsPage {
            tasksets: names.iter().map(String::as_str).collect(),
            taskset,
            runs: runs.len(),
            stale,
            replay: commands.line(&["replay", "--all"]),
            suspects: listed.collect(),
            history: entries,
            pagers: Some((suspects_pager, history_pager)),
        })
    })
    .await
}

pub async fn submit(
    State(app): State<Arc<App>>,
    Edit(editor, form): Edit<Submitted>,
) -> Result<Redirect, Problem> {
    let Submitted { task_key, run, episode, change, answer, reason } = form;
    let change = match change {
        SubmittedChange::Answer => Change::Answer(answer),
        SubmittedChange::Exclude => Change::Exclude,
        SubmittedChange::Undo => Change::Undo,
    };
    let author = editor.author.clone();
    let request = CorrectionRequest { task_key, run: Some(run.clone()), change, reason, author };
    let recorded =
        app.write(|writer| async move { Ok(engine::correct(&writer, request).await?) }).await?;
    let back = match episode {
        Some(id) => Link::episode(&id, &run),
        None => list(&recorded.correction.taskset),
    };
    Ok(Redirect::to(&back.to_string()))
}

fn prompt_of(reader: &Reader, correction: &Correction) -> Result<Option<String>, StoreError> {
    let tasks = reader.tasks_keyed(&correction.task_key)?;
    let own = tasks.iter().find(|keyed| correction.identity.is_same(&keyed.identity));
    Ok(own.and_then(|keyed| keyed.task.prompt_text()).map(String::from))
}

fn list(taskset: &str) -> Link {
    Link::to("/corrections").with("taskset", taskset)
}

impl<'f> Form<'f> {
    pub fn for_episode(
        commands: &Commands,
        editor: Option<&'f Editor>,
        episode: &'f EpisodeReport,
    ) -> Self {
        let form = Self::new(commands, editor, &episode.task_key, &episode.run, "");
        Self {
            episode: Some(&episode.episode_id),
            can_undo: episode.correction.is_in_force(),
            ..form
        }
    }

    fn new(
        commands: &Commands,
        editor: Option<&'f Editor>,
        task_key: &'f str,
        run: &'f str,
        answer: &'f str,
    ) -> Self {
        let typed = if answer.is_empty() { "TEXT" } else { answer };
        let words = ["correct", task_key, "--run", run, "--answer", typed, "--reason", "WHY"];
        let command = commands.line(&words);
        Self { editor, task_key, run, episode: None, answer, can_undo: false, command }
    }
}

impl<'e> TaskNotice<'e> {
    pub fn new(commands: &Commands, episode: &'e EpisodeReport) -> Self {
        Self { episode, replay: commands.line(&["replay", "--all"]) }
    }
}

impl RunNotice {
    pub fn new(commands: &Commands, reader: &Reader, run: &Run) -> Result<Self, StoreError> {
        let all = report::run_corrections(reader, run)?;
        Ok(Self { run: run.name.clone(), all, replay: commands.line(&["replay", &run.name]) })
    }

    fn excluded(&self) -> usize {
        self.all.applied.iter().filter(|it| it.correction.excluded).count()
    }
}

//! Labels on the pages of a run and of an episode, and the form that gives one.

use std::sync::Arc;

use askama::Template;
use axum::extract::{Path, State};
use axum::response::Redirect;
use serde::Deserialize;

use crate::report::EpisodeReport;
use crate::review::{self, Checks, Scale, Scales, Standing, rating_text};
use crate::server::app::{App, Snapshot};
use crate::server::edit::{Edit, Editor};
use crate::server::figure::{Excerpt, Figure, TimeAgo};
use crate::server::link::Link;
use crate::server::problem::Problem;
use crate::store::labels::{Label, Rating};
use crate::store::{Reader, Run, StoreError};
use crate::types::EpisodeId;

/// Of names, disagreements and an episode's labels, a page lists this many each.
const LISTED: usize = 50;

/// What a run's labels say of its graders. It is empty if there are none.
#[derive(Template)]
#[template(path = "labels/checks.html")]
pub struct RunLabels {
    run: String,
    scoring: u32,
    checks: Arc<Checks>,
}

impl RunLabels {
    pub fn new(snapshot: Snapshot<'_>, run: &Run) -> Result<Self, StoreError> {
        let reader = snapshot.reader;
        let check = || review::check(reader, run);
        let checks = snapshot.cached(&[run], reader.labels_revision(run.id)?, check)?;
        Ok(Self { run: run.name.clone(), scoring: run.scoring.number, checks })
    }

    /// Without the episodes that differ, whose notes are not for everyone that a report reaches.
    pub fn figures(reader: &Reader, run: &Run) -> Result<Self, StoreError> {
        let mut checks = review::check(reader, run)?;
        checks.values_mut().for_each(|check| check.disagreements.clear());
        Ok(Self { run: run.name.clone(), scoring: run.scoring.number, checks: Arc::new(checks) })
    }

    fn review(&self, name: &str) -> Link {
        Link::review(&self.run).with("score", name)
    }
}

/// An episode's labels, and for an editor a form for each score.
#[derive(Template)]
#[template(path = "labels/episode.html")]
pub struct EpisodeLabels {
    labels: Vec<Label>,
    forms: Vec<LabelForm>,
}

impl EpisodeLabels {
    pub fn new(
        snapshot: Snapshot<'_>,
        run: &Run,
        episode: &EpisodeReport,
        editor: Option<Editor>,
        here: &Link,
    ) -> Result<Self, StoreError> {
        let labels = episode.labels.clone();
        let mut forms = Vec::new();
        if let Some(editor) = editor.filter(|_| episode.finished) {
            for scale in scales(snapshot, run)?.iter().take(LISTED) {
                forms.push(LabelForm {
                    editor: editor.clone(),
                    action: here.at(format_args!("{}/labels", here.path())),
                    scale: scale.clone(),
                    given: Standing::named(&labels, &scale.name).map(|it| it.latest.clone()),
                    has_keys: false,
                });
            }
        }
        Ok(Self { labels, forms })
    }

    fn is_replaced(&self, label: &Label) -> bool {
        self.labels.iter().any(|it| it.name == label.name && it.created_at > label.created_at)
    }
}

#[derive(Template)]
#[template(path = "labels/form.html")]
pub struct LabelForm {
    pub editor: Editor,
    pub action: Link,
    pub scale: Scale,
    pub given: Option<Label>,
    pub has_keys: bool,
}

struct ChoiceButton {
    text: String,
    value: String,
    key: Option<usize>,
    is_given: bool,
}

impl LabelForm {
    fn buttons(&self) -> Vec<ChoiceButton> {
        let given = self.given.as_ref().map(|label| &label.rating);
        if self.scale.choices.len() < 2 {
            let button = |(text, value): (&str, u8)| ChoiceButton {
                text: text.to_owned(),
                value: value.to_string(),
                key: self.has_keys.then_some(value.into()),
                is_given: given.is_some_and(|rating| rating.value == Some(value.into())),
            };
            return [("Yes", 1), ("No", 0)].map(button).into();
        }
        let given = given.and_then(|rating| self.scale.choice_of(rating));
        // Of two choices the second is the 0 that it is everywhere else.
        let keys = if self.scale.choices.len() == 2 { 2 } else { 10 };
        let buttons = self.scale.choices.iter().zip(1..).map(|(choice, number)| ChoiceButton {
            text: choice.verdict.brief(60),
            value: choice.verdict.clone(),
            key: (self.has_keys && number <= keys).then_some(number % keys),
            is_given: given.is_some_and(|given| given.verdict == choice.verdict),
        });
        buttons.collect()
    }

    fn typed(&self) -> String {
        self.given.as_ref().map(|label| rating_text(&label.rating)).unwrap_or_default()
    }

    fn note(&self) -> &str {
        self.given.as_ref().and_then(|label| label.note.as_deref()).unwrap_or_default()
    }
}

/// What a [`LabelForm`] sends. A button gives `choice` or `withdraw`; otherwise `value` holds.
#[derive(Deserialize)]
pub struct Submitted {
    name: String,
    choice: Option<String>,
    withdraw: Option<String>,
    #[serde(default)]
    value: String,
    #[serde(default)]
    note: String,
}

/// Whether the person saw the episode because it was drawn, and without its scores.
#[derive(PartialEq)]
pub enum Sight {
    Blind,
    Open,
}

/// Returns the episode's run and its whole id.
pub async fn store(
    app: &Arc<App>,
    (id, here): (String, Link),
    Edit(editor, form): Edit<Submitted>,
    sight: Sight,
) -> Result<(Run, EpisodeId), Problem> {
    let author = editor.author.clone();
    let read = app.read(move |snapshot| {
        let reader = snapshot.reader;
        let (run, found) = snapshot.episode(&id, here.value("run"), None)?;
        let (scales, Submitted { name, choice, withdraw, value, note }) =
            (scales(snapshot, &run)?, form);
        let (value, note) = match withdraw {
            Some(_) => (None, ""),
            None => (Some(choice.as_deref().unwrap_or(&value)), note.as_str()),
        };
        let mut label = review::chosen_label(reader, (&run, &found), &scales, &name, value, note)?;
        label.sampled = sight == Sight::Blind && reader.draws(run.id)?.contains_key(&found.id);
        Ok((review::is_news(reader, &label, author.as_deref())?, label, run))
    });
    let (is_news, label, run) = read.await?;
    let id = label.episode_id.clone();
    if is_news {
        app.write(move |writer| async move {
            Ok(writer.add_labels(&[label], editor.author.as_deref()).await?)
        })
        .await?;
    }
    Ok((run, id))
}

/// From an episode's own page, to which it leads back.
pub async fn submit(
    State(app): State<Arc<App>>,
    Path(id): Path<String>,
    here: Link,
    edit: Edit<Submitted>,
) -> Result<Redirect, Problem> {
    let (run, id) = store(&app, (id, here.clone()), edit, Sight::Open).await?;
    Ok(Redirect::to(&here.at(Link::episode(&id, &run.name).path()).to_string()))
}

pub fn scales(snapshot: Snapshot<'_>, run: &Run) -> Result<Arc<Scales>, StoreError> {
    snapshot.cached(&[run], (), || Scales::of(snapshot.reader, run))
}

fn said(rating: &Rating) -> String {
    rating.verdict.as_ref().map_or_else(|| rating.value.short(), |verdict| verdict.brief(60))
}

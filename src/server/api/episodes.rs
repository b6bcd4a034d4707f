//! A run's episodes in brief, and one episode in full.

use std::sync::Arc;

use axum::Json;
use axum::extract::{Path, State};
use serde::Serialize;

use super::request::{Paging, Scope};
use crate::report::{self, Cursor, EpisodeReport};
use crate::server::app::App;
use crate::server::link::Link;
use crate::server::problem::Problem;
use crate::store::browse::{EpisodeFilter, EpisodeLine};
use crate::store::ingest::source_id;

#[derive(Serialize)]
pub struct Episodes {
    episodes: Vec<WithSourceId<EpisodeLine>>,
    next: Option<String>,
}

#[derive(Serialize)]
pub struct WithSourceId<T> {
    /// The id that it was posted or imported with, even if another run had that already.
    source_id: String,
    #[serde(flatten)]
    episode: T,
}

pub async fn list(
    State(app): State<Arc<App>>,
    Path(run): Path<String>,
    here: Link,
) -> Result<Json<Episodes>, Problem> {
    let (paging, scope, filter): (Paging, Scope, EpisodeFilter) =
        (here.parse()?, here.parse()?, here.parse()?);
    let (limit, after) = (paging.limit()? as usize, paging.after(Cursor::parse)?);
    filter.check()?;
    app.read(move |snapshot| {
        let (reader, run) = (snapshot.reader, snapshot.run(&run, scope.scoring)?);
        let groups = filter.field.as_ref().map(|field| snapshot.task_groups(&run, field));
        let groups = groups.transpose()?;
        let found =
            report::episodes_after(reader, &run, &filter, groups.as_deref(), after, limit + 1)?;
        let next = (found.len() > limit).then(|| found[limit - 1].to_string());
        let slots: Vec<_> = found.iter().take(limit).map(|cursor| cursor.slot).collect();
        let episodes = reader.episode_lines(&run, &slots)?;
        let episodes = episodes.into_iter().map(|episode| WithSourceId {
            source_id: source_id(&episode.episode_id, run.id).to_owned(),
            episode,
        });
        Ok(Json(Episodes { episodes: episodes.collect(), next }))
    })
    .await
}

pub async fn one(
    State(app): State<Arc<App>>,
    Path(id): Path<String>,
    here: Link,
) -> Result<Json<WithSourceId<EpisodeReport>>, Problem> {
    let Scope { run, scoring } = here.parse()?;
    app.read(move |snapshot| {
        let named = run.as_deref().map(|run| snapshot.run(run, None)).transpose()?;
        let (run, found) = snapshot.episode(&id, run.as_deref(), scoring)?;
        // Another run can have been posted an episode of the same id.
        if let Some(named) = named.filter(|named| named.id != run.id) {
            return Err(Problem::not_found(format!("run `{}` has no episode `{id}`", named.name)));
        }
        let episode = report::episode(snapshot.reader, &run, &found)?;
        Ok(Json(WithSourceId { source_id: source_id(&found.id, run.id).to_owned(), episode }))
    })
    .await
}

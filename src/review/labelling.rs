//! What a person is shown, what they may say, and which of the things that they said stands.

use serde_json::Value;

use super::scale::Scales;
use crate::config::Invalid;
use crate::report::{self, EpisodeReport, TraceReport};
use crate::store::labels::{Label, NewLabel, Rating};
use crate::store::reporting::FoundEpisode;
use crate::store::{Reader, Run, StoreError};
use crate::types::Task;

const MAX_NAME_CHARS: usize = 200;
const MAX_NOTE_CHARS: usize = 10_000;

/// The labels of one episode under one name that have not been withdrawn.
#[derive(Debug, Clone, Copy)]
pub struct Standing<'l> {
    /// What agreement goes by.
    pub latest: &'l Label,
    /// What the corrected mean goes by. A chosen label does not replace it: people look again only
    /// where the grader disagrees, which would pull the mean toward the grader's.
    pub sampled: Option<&'l Label>,
}

impl<'l> Standing<'l> {
    /// `labels` are in the store's order.
    pub fn all(labels: &'l [Label]) -> impl Iterator<Item = Self> {
        let histories =
            labels.chunk_by(|a, b| (&a.episode_id, &a.name) == (&b.episode_id, &b.name));
        histories.filter_map(|history| {
            let mut standing = history.iter().rev().take_while(|label| !label.rating.is_empty());
            Some(Self { latest: standing.clone().next()?, sampled: standing.find(|it| it.sampled) })
        })
    }

    /// Among the labels of one episode.
    pub fn named(labels: &'l [Label], name: &str) -> Option<Self> {
        Self::all(labels).find(|standing| standing.latest.name == name)
    }
}

/// Whether storing `new` would change what stands, or is a second person's word for it. A label with
/// no note leaves the old note alone.
pub fn is_news(reader: &Reader, new: &NewLabel, author: Option<&str>) -> Result<bool, StoreError> {
    let labels = reader.labels_of(new.run, &new.episode_id)?;
    let standing = Standing::named(&labels, &new.name);
    if new.rating.is_empty() {
        return Ok(standing.is_some());
    }
    let old = standing.and_then(|it| if new.sampled { it.sampled } else { Some(it.latest) });
    let has_said_it = labels.iter().any(|old| old.author.as_deref() == author && repeats(new, old));
    Ok(!has_said_it || old.is_none_or(|old| !repeats(new, old)))
}

pub(super) fn repeats(new: &NewLabel, old: &Label) -> bool {
    new.name == old.name && new.rating == old.rating && (new.note.is_none() || new.note == old.note)
}

/// The label that a person gives an episode of their choice. With no `value` it withdraws theirs.
pub fn chosen_label(
    reader: &Reader,
    (run, found): (&Run, &FoundEpisode),
    scales: &Scales,
    name: &str,
    value: Option<&str>,
    note: &str,
) -> Result<NewLabel, StoreError> {
    if name.trim().is_empty()
        || name.contains(char::is_control)
        || name.chars().count() > MAX_NAME_CHARS
    {
        let problem = format!("a label's name is one line of 1 to {MAX_NAME_CHARS} characters");
        return Err(Invalid::new(problem).into());
    }
    let attempts = reader.attempts_at(run, found.slot)?;
    if !attempts.iter().any(|it| it.attempt.number == found.attempt && it.is_finished()) {
        return Err(Invalid::new(format!("episode {} has not finished", found.id)).into());
    }
    let scale = scales.find_or_plain(name.trim());
    let rating = match value {
        Some(value) => scale.parse(&Value::from(value)).map_err(Invalid::new)?,
        None => Rating::default(),
    };
    if value.is_some() && rating.is_empty() {
        let problem =
            format!("a label for `{}` needs a value; write {}", scale.name, scale.expected());
        return Err(Invalid::new(problem).into());
    }
    let (episode_id, note) = (found.id.clone(), checked_note(note).map_err(Invalid::new)?);
    Ok(NewLabel { run: run.id, episode_id, name: scale.name, rating, note, sampled: false })
}

pub(super) fn checked_note(note: &str) -> Result<Option<String>, String> {
    if note.chars().count() > MAX_NOTE_CHARS {
        return Err(format!("the note is over {MAX_NOTE_CHARS} characters; shorten it"));
    }
    Ok(Some(note.trim().to_owned()).filter(|note| !note.is_empty()))
}

/// An episode's task and traces, without what a grader said or quoted. A trace that is not trainable
/// may be a judge's, so those are left out.
pub fn blind_episode(
    reader: &Reader,
    run: &Run,
    found: &FoundEpisode,
) -> Result<(Task, Vec<TraceReport>), StoreError> {
    let EpisodeReport { task, mut traces, .. } = report::episode(reader, run, found)?;
    traces.retain(|trace| trace.trainable);
    for trace in &mut traces {
        (trace.reward, trace.scores, trace.judges) = (None, Vec::new(), Vec::new());
    }
    Ok((task, traces))
}

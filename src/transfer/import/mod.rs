//! Brings the results of verifiers and Inspect into the store.
//!
//! A reader turns one file into runs and episodes on a blocking thread, while an [`EpisodeSink`]
//! commits the batch before. A bad record is reported and skipped; the others are imported.

mod feed;
mod file;
mod find;
mod inspect;
mod lines;

use std::path::PathBuf;

use serde::Serialize;
use tokio::sync::mpsc;

use self::feed::{Batch, Feed};
use self::find::FileFormat;
pub use self::find::{SourceFile, find};
use super::error::Result;
use super::incoming::{IncomingEpisode, RunOutline};
use super::sink::EpisodeSink;
use crate::config::Invalid;
use crate::store::{Reader, Run, RunSource, Status, StoreError, Writer, check_run_name};

const MAX_NAME_CHARS: usize = 180;

/// The result of importing one file.
#[derive(Debug, Default)]
pub struct ImportReport {
    pub runs: Vec<ImportedRun>,
    /// How many records could not be read. Each has been reported as a warning.
    pub rejected: u64,
}

/// A run after an import.
#[derive(Debug, Serialize)]
pub struct ImportedRun {
    pub run: String,
    pub path: String,
    pub source: RunSource,
    pub status: Status,
    /// How many of the file's episodes were new, and how many the run already had.
    pub added: u64,
    pub present: u64,
    pub tasks: u64,
    pub planned: u64,
    pub ok: u64,
    pub errored: u64,
}

/// Imports a file into the run `name`; without one, into the run that already has some of its
/// episodes, or a new one. `progress` is told how many episodes each commit has dealt with.
pub async fn import(
    writer: &Writer,
    source: SourceFile,
    name: Option<&str>,
    progress: &(dyn Fn(u64) + Sync),
) -> Result<ImportReport> {
    let path = source.path().to_owned();
    let (sender, mut batches) = mpsc::channel(1);
    let reading = tokio::task::spawn_blocking(move || read_file(&source, sender));
    let (mut runs, mut open) = (Vec::new(), None::<OpenRun>);
    while let Some(Batch { outline, mut entries }) = batches.recv().await {
        if let Some(outline) = outline {
            if let Some(finished) = open.take() {
                runs.push(finished.close(writer).await?);
            }
            let sink;
            (sink, entries) = sink_for(writer, outline, entries, name).await?;
            open = Some(OpenRun { sink, path: path.clone(), seen: 0, added: 0 });
        }
        if let Some(open) = &mut open {
            let count = entries.len() as u64;
            open.added += open.sink.add(entries).await?;
            open.seen += count;
            progress(count);
        }
    }
    if let Some(finished) = open {
        runs.push(finished.close(writer).await?);
    }
    Ok(ImportReport { runs, rejected: reading.await? })
}

/// Reads `source` to its end, or until the receiver is dropped. Returns how many records were bad.
pub fn read_file(source: &SourceFile, sender: mpsc::Sender<Batch>) -> u64 {
    let path = source.path();
    let mut feed = Feed::new(path, sender);
    let outcome = match source.format {
        FileFormat::Verifiers => lines::read(path, &mut feed),
        FileFormat::InspectJson => inspect::read_json(path, &mut feed),
        FileFormat::InspectZip => inspect::read_zip(path, &mut feed),
    };
    feed.finish(outcome)
}

struct OpenRun {
    sink: EpisodeSink,
    path: PathBuf,
    seen: u64,
    added: u64,
}

impl OpenRun {
    async fn close(self, writer: &Writer) -> Result<ImportedRun, StoreError> {
        let Self { sink, path, seen, added } = self;
        let run = sink.run().clone();
        // While the sink owns the run, it counts as running.
        drop(sink);
        let summarise = move |reader: &Reader| {
            let progress = reader.progress(&run)?;
            Ok(ImportedRun {
                status: reader.status(&run, progress.pending),
                run: run.name,
                path: path.display().to_string(),
                source: run.source,
                added,
                present: seen - added,
                tasks: run.size.tasks,
                planned: run.size.planned,
                ok: progress.ok,
                errored: progress.errored,
            })
        };
        writer.store().read(summarise).await
    }
}

async fn sink_for(
    writer: &Writer,
    mut outline: RunOutline,
    first: Vec<IncomingEpisode>,
    name: Option<&str>,
) -> Result<(EpisodeSink, Vec<IncomingEpisode>), StoreError> {
    let name = name.map(str::to_owned);
    let chosen = writer.store().read(move |reader| {
        let earlier = choose_run(reader, &mut outline, &first, name)?;
        Ok((earlier, outline, first))
    });
    let (earlier, outline, first) = chosen.await?;
    let sink = match earlier {
        Some(run) => EpisodeSink::reopen(writer, &run, &outline).await?,
        None => EpisodeSink::create(writer, &outline).await?,
    };
    Ok((sink, first))
}

/// The run that an earlier import of this source made; else `outline` is given a free name.
///
/// A source is recognised by its episodes. Its path would not do, as files are moved and written
/// over; nor would the tool's own run id, which changes when the tool resumes.
fn choose_run(
    reader: &Reader,
    outline: &mut RunOutline,
    first: &[IncomingEpisode],
    name: Option<String>,
) -> Result<Option<Run>, StoreError> {
    let mut runs_with_episodes = Vec::new();
    for IncomingEpisode { task, episode, .. } in first {
        let found = reader.runs_with_episode(&episode.id)?.into_iter();
        runs_with_episodes
            .extend(found.filter(|(_, key)| key.starts_with(&task.key)).map(|(run, _)| run));
    }
    let wanted = outline.run.clone();
    let is_alike = |run: &Run| {
        (&run.source, &run.taskset) == (&wanted.source, &wanted.taskset)
            && (run.model.is_none() || wanted.model.is_none() || run.model == wanted.model)
    };
    let is_earlier = |run: &Run| is_alike(run) && runs_with_episodes.contains(&run.id);
    // An import that was killed before its first episode leaves an empty run.
    let is_stub =
        |run: &Run| -> Result<bool, StoreError> { Ok(is_alike(run) && !reader.has_episodes(run)?) };

    if let Some(name) = name {
        return match reader.run_named(&name)? {
            Some(run) if is_earlier(&run) || is_stub(&run)? => Ok(Some(run)),
            Some(_) => Err(Invalid::new(format!(
                "there is already a run `{name}`, with other episodes; choose another name, or \
                 leave out --name"
            ))
            .into()),
            None => {
                outline.run.name = name;
                Ok(None)
            }
        };
    }
    if !runs_with_episodes.is_empty()
        && let Some(run) = reader.runs()?.into_iter().rfind(is_earlier)
    {
        return Ok(Some(run));
    }
    let base = default_name(outline);
    for copy in 1.. {
        outline.run.name = if copy == 1 { base.clone() } else { format!("{base}-{copy}") };
        match reader.run_named(&outline.run.name)? {
            Some(run) if is_stub(&run)? => return Ok(Some(run)),
            Some(_) => {}
            None => break,
        }
    }
    Ok(None)
}

/// The source's own name for the run, else `TASKSET-MODEL`.
fn default_name(RunOutline { run, .. }: &RunOutline) -> String {
    let parts = [Some(&run.taskset), run.model.as_ref()].into_iter().flatten();
    let parts: Vec<_> = parts.filter_map(|part| part.rsplit('/').next()).collect();
    let shortened = |name: String| name.chars().take(MAX_NAME_CHARS).collect::<String>();
    let mut names = [run.name.clone(), parts.join("-")].into_iter().map(shortened);
    names.find(|name| check_run_name(name).is_ok()).unwrap_or_else(|| "imported".to_owned())
}

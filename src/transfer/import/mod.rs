//! Brings results that were made elsewhere into the store.
//!
//! An [`Importer`](importer::Importer) turns one source into runs and episodes on a blocking thread,
//! while an [`EpisodeSink`] commits the batch before. A bad record is reported and skipped; the
//! others are imported.

mod episode;
mod feed;
mod file;
mod find;
mod harbor;
mod importer;
mod inspect;
mod known;
mod lm_eval;
mod promptfoo;
mod rescore;
mod spool;
mod table;
mod target;
mod verifiers;

use std::path::Path;

use serde::Serialize;
use tokio::sync::mpsc;

use self::feed::{Batch, Feed, SourceRun};
pub use self::find::{Source, find};
pub use self::importer::ImportOptions;
pub use self::known::KnownRuns;
use self::rescore::ScoreChanges;
pub use self::table::cell;
pub use self::table::rows::FlatRows;
use self::target::Target;
use super::error::Result;
use super::incoming::IncomingEpisode;
use super::sink::EpisodeSink;
use crate::store::{Reader, RunSource, Status, StoreError, Writer};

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
    /// How many of the latter have other scores, which are now the run's current scoring.
    pub rescored: u64,
    pub tasks: u64,
    pub planned: u64,
    pub ok: u64,
    pub errored: u64,
}

/// Imports a source into the run that `options` names; without a name, into the run that it
/// continues, or a new one. `progress` is told how many episodes each commit has dealt with.
pub async fn import(
    writer: &Writer,
    source: Source,
    options: &ImportOptions,
    known: &mut KnownRuns,
    progress: &(dyn Fn(u64) + Sync),
) -> Result<ImportReport> {
    let path = source.path().to_owned();
    let (sender, mut batches) = mpsc::channel(1);
    let reading = tokio::task::spawn_blocking(move || read_source(&source, sender));
    let (mut runs, mut open) = (Vec::new(), None::<OpenRun>);
    while let Some(Batch { begins, mut entries }) = batches.recv().await {
        if let Some(run) = begins {
            if let Some(finished) = open.take() {
                runs.push(finished.close(writer, &path).await?);
            }
            let begun;
            (begun, entries) = OpenRun::begin(writer, run, entries, options, known).await?;
            open = Some(begun);
        }
        if let Some(open) = &mut open {
            let count = entries.len() as u64;
            open.add(writer, entries).await?;
            progress(count);
        }
    }
    if let Some(finished) = open {
        runs.push(finished.close(writer, &path).await?);
    }
    Ok(ImportReport { runs, rejected: reading.await? })
}

/// Reads `source` to its end, or until the receiver is dropped. Returns how many records were bad.
pub fn read_source(source: &Source, sender: mpsc::Sender<Batch>) -> u64 {
    let mut feed = Feed::new(source.path(), sender);
    let outcome = source.importer.read(&mut feed);
    feed.finish(outcome)
}

struct OpenRun {
    sink: EpisodeSink,
    /// Only for a run that was here before.
    changes: Option<ScoreChanges>,
    /// The user's name for the model.
    model: Option<String>,
    seen: u64,
    added: u64,
}

impl OpenRun {
    /// Gives back `first`, the source's first batch.
    async fn begin(
        writer: &Writer,
        mut source: SourceRun,
        first: Vec<IncomingEpisode>,
        options: &ImportOptions,
        known: &mut KnownRuns,
    ) -> Result<(Self, Vec<IncomingEpisode>), StoreError> {
        let ImportOptions { name, model, taskset, .. } = options.clone();
        let run = &mut source.outline.run;
        run.model = model.clone().or(run.model.take());
        if let Some(taskset) = taskset {
            run.taskset = taskset;
        }
        let mut lent = std::mem::take(known);
        let chosen = writer.store().read(move |reader| {
            let target = target::choose(reader, &mut lent, &source, &first, name.as_deref())?;
            Ok((target, lent, source, first))
        });
        let (target, returned, SourceRun { mut outline, rollouts, .. }, first) = chosen.await?;
        *known = returned;
        let (mut sink, changes) = match target {
            Target::Earlier(run) => {
                let sink = EpisodeSink::reopen(writer, &run, &outline).await?;
                let changes = writer.store().read(move |reader| ScoreChanges::new(reader, &run));
                (sink, Some(changes.await?))
            }
            Target::New(name) => {
                outline.run.name = name;
                (EpisodeSink::create(writer, &outline).await?, None)
            }
        };
        sink.set_rollouts(rollouts);
        Ok((Self { sink, changes, model, seen: 0, added: 0 }, first))
    }

    async fn add(
        &mut self,
        writer: &Writer,
        mut entries: Vec<IncomingEpisode>,
    ) -> Result<(), StoreError> {
        if let Some(mut changes) = self.changes.take() {
            let run = self.sink.run().clone();
            let checked = writer.store().read(move |reader| {
                for entry in &entries {
                    changes.check(reader, &run, &entry.episode)?;
                }
                Ok((Some(changes), entries))
            });
            (self.changes, entries) = checked.await?;
        }
        if let Some(model) = &self.model {
            for trace in entries.iter_mut().flat_map(|entry| &mut entry.episode.traces) {
                trace.model.get_or_insert_with(|| model.clone());
            }
        }
        self.seen += entries.len() as u64;
        self.added += self.sink.add(entries).await?;
        Ok(())
    }

    async fn close(self, writer: &Writer, path: &Path) -> Result<ImportedRun, StoreError> {
        let Self { sink, changes, seen, added, .. } = self;
        let rescored = match changes {
            Some(changes) => changes.commit(writer, sink.run()).await?,
            None => 0,
        };
        let (id, path) = (sink.run().id, path.display().to_string());
        // While the sink owns the run, it counts as running.
        drop(sink);
        let summarise = move |reader: &Reader| {
            let run = reader.run_by_id(id)?;
            let progress = reader.progress(&run)?;
            Ok(ImportedRun {
                status: reader.status(&run, progress.pending),
                run: run.name,
                path,
                source: run.source,
                added,
                present: seen - added,
                rescored,
                tasks: run.size.tasks,
                planned: run.size.planned,
                ok: progress.ok,
                errored: progress.errored,
            })
        };
        writer.store().read(summarise).await
    }
}

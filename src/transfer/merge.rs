//! Joins other database files into one: each run is copied, and shards become one run.

use std::collections::HashMap;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use indexmap::IndexMap;
use tokio::task::block_in_place;

use crate::config::Invalid;
use crate::store::merge::{Incoming, Placement, Source, Target};
use crate::store::{RunLock, StoreError, Suite, SuiteCell, Writer};
use crate::types::RunId;

pub struct Merge<'a> {
    writer: &'a Writer,
    target: Target,
    /// The run that it wrote to last. One lock for each run would use up the open files.
    owned: Option<(String, RunLock)>,
    /// By their names in the target.
    runs: IndexMap<String, MergedRun>,
    /// What could not be merged, and why. The rest is merged all the same.
    refusals: Vec<String>,
}

#[derive(Default)]
pub struct MergedRun {
    pub files: Vec<String>,
    /// Episodes, counting every attempt.
    pub added: u64,
    pub labels: u64,
    pub has_changed: bool,
}

impl<'a> Merge<'a> {
    pub fn new(writer: &'a Writer) -> Result<Self, StoreError> {
        let target = writer.merge_target()?;
        Ok(Self { writer, target, owned: None, runs: IndexMap::new(), refusals: Vec::new() })
    }

    /// Merges every run of the file as it stands now. `progress` gets counts of copied episodes.
    pub async fn add(&mut self, path: &Path, progress: &dyn Fn(u64)) -> Result<(), StoreError> {
        let file = path.display();
        let identity = |path: &Path| path.metadata().map(|found| (found.dev(), found.ino())).ok();
        if identity(path) == identity(self.writer.store().path()) {
            tracing::info!("{file} is the database that is merged into, and is passed over");
            return Ok(());
        }
        let source = match block_in_place(|| Source::open(path)) {
            Ok(source) => source,
            Err(error @ StoreError::Sqlite { .. }) => {
                return self.refuse(format!("{file}: {error}"));
            }
            Err(error) => return self.refuse(error.to_string()),
        };
        let mut placed = HashMap::new();
        if let added @ 1.. = block_in_place(|| self.target.merge_corrections(&source))? {
            tracing::info!(
                "{file} adds {added} to the corrections; `rollbook replay --all` applies them to every run"
            );
        }
        for run in source.runs()? {
            let incoming = block_in_place(|| source.incoming(run))?;
            match self.add_run(&file.to_string(), &incoming, progress).await {
                Err(StoreError::Invalid(problem)) => self.refusals.push(problem.to_string()),
                name => drop(placed.insert(incoming.run.id, name?)),
            }
        }
        for suite in source.suites()? {
            match self.add_suite(&file.to_string(), suite, &placed).await {
                Err(StoreError::Invalid(problem)) => self.refusals.push(problem.to_string()),
                other => other?,
            }
        }
        Ok(())
    }

    /// Lets go of the last run. Returns the runs by their names here, and the refusals.
    pub fn finish(self) -> (IndexMap<String, MergedRun>, Vec<String>) {
        (self.runs, self.refusals)
    }

    /// Joins the suite of its name, unless that has another run in the place of one of its own.
    /// `placed` has the names that the file's runs have here.
    async fn add_suite(
        &self,
        file: &str,
        suite: Suite,
        placed: &HashMap<RunId, String>,
    ) -> Result<(), StoreError> {
        let (here, mut cells) = (self.writer.store().reader()?, Vec::new());
        for cell in suite.cells {
            if let Some(name) = placed.get(&cell.run.id) {
                cells.push(SuiteCell { run: here.run(name)?, ..cell });
            }
        }
        let mut name = suite.name.clone();
        for number in 2.. {
            if here.run_named(&name)?.is_none() {
                let ours = here.suite_or_empty(&name)?;
                let mut new = cells.clone();
                new.retain(|cell| ours.cells.iter().all(|our| our.run.id != cell.run.id));
                if new.iter().all(|cell| ours.run(&cell.taskset, &cell.model).is_none()) {
                    cells = new;
                    break;
                }
            }
            name = format!("{}-{number}", suite.name);
        }
        drop(here);
        if name != suite.name && !cells.is_empty() {
            let theirs = suite.name;
            tracing::warn!("suite `{theirs}` in {file} is kept apart from `{theirs}`, as `{name}`");
        }
        self.writer.add_to_suite(&name, &cells).await
    }

    /// Returns the name that the run has here.
    async fn add_run(
        &mut self,
        file: &str,
        incoming: &Incoming<'_>,
        progress: &dyn Fn(u64),
    ) -> Result<String, StoreError> {
        let name = &incoming.run.name;
        let part = incoming.share.as_ref().map(|share| format!(" ({share})")).unwrap_or_default();
        let what = format!("run `{name}`{part} in {file}");
        let destination = loop {
            match block_in_place(|| self.target.place(incoming))? {
                Placement::Refused(problem) => {
                    return Err(Invalid::new(format!("{what} {problem}")).into());
                }
                Placement::Present(name) => {
                    self.finish_run(file, incoming, &name)?;
                    return Ok(name);
                }
                Placement::ScoredApart(name) => {
                    self.finish_run(file, incoming, &name)?;
                    return Err(Invalid::new(format!(
                        "{what} and run `{name}` here began as one, but it has been scored or \
                         scanned since. Its labels are added, and its scores are not; do that \
                         here too, or merge into a new file to keep both"
                    ))
                    .into());
                }
                Placement::Copy(to) if self.owned.as_ref().is_some_and(|it| it.0 == to.name) => {
                    break to;
                }
                // The run could change until it is locked, so lock it and then decide again.
                Placement::Copy(to) => {
                    let lock = self.writer.store().own(&to.name).await?;
                    self.writer.clear_for_merge(&to.name).await?;
                    self.owned = Some((to.name, lock));
                }
            }
        };
        if destination.is_new() && destination.name != *name {
            let why = destination.kept_apart.as_deref().unwrap_or("it is another run");
            tracing::warn!("{what} is kept apart from `{name}`, as `{}`: {why}", destination.name);
        }
        let added = block_in_place(|| self.target.merge(incoming, &destination, progress))?;
        let merged = self.finish_run(file, incoming, &destination.name)?;
        merged.added += added;
        merged.has_changed = true;
        Ok(destination.name)
    }

    /// Adds the labels of `incoming` to the run `name`, which has its episodes.
    fn finish_run(
        &mut self,
        file: &str,
        incoming: &Incoming<'_>,
        name: &str,
    ) -> Result<&mut MergedRun, StoreError> {
        let labels = block_in_place(|| self.target.merge_labels(incoming, name))?;
        let merged = self.runs.entry(name.to_owned()).or_default();
        merged.files.push(file.to_owned());
        merged.labels += labels;
        Ok(merged)
    }

    fn refuse(&mut self, problem: String) -> Result<(), StoreError> {
        self.refusals.push(problem);
        Ok(())
    }
}

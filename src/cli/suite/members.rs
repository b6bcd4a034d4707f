//! Lists the suites, and changes which runs one has, with no model called.

use std::collections::HashSet;

use crate::cli::text::{self, row};
use crate::cli::{Context, Exit, Result, output};
use crate::config::Invalid;
use crate::report;
use crate::store::{Durability, Reader, Run, StoreError, Suite, SuiteCell};

#[derive(Debug, Clone, clap::Args)]
#[command(next_help_heading = "For runs that exist")]
pub struct Changes {
    /// Add these runs, imported ones too, or those of other suites
    #[arg(long, value_name = "RUN", num_args = 1..)]
    add: Vec<String>,
    /// What the suite calls their model [default: each run's own, as MODEL@STEP if it has a step]
    #[arg(long, value_name = "NAME", requires = "add", value_parser = label)]
    as_model: Option<String>,
    /// What the suite calls their taskset [default: each run's own]
    #[arg(long, value_name = "NAME", requires = "add", value_parser = label)]
    as_taskset: Option<String>,
    /// Take these runs out of the suite; they stay in the database
    #[arg(long, value_name = "RUN", num_args = 1.., conflicts_with = "add")]
    remove: Vec<String>,
}

impl Changes {
    pub fn are_given(&self) -> bool {
        !(self.add.is_empty() && self.remove.is_empty())
    }

    /// Returns whether the suite still exists.
    pub async fn apply(self, context: &Context, name: &str) -> Result<bool> {
        let (store, wanted) = (context.store().await?, name.to_owned());
        let read = move |reader: &Reader| {
            let removed = self.remove.iter().map(|run| reader.run(run));
            let mut removed = removed.collect::<Result<Vec<_>, _>>()?;
            let mut seen = HashSet::new();
            removed.retain(|run| seen.insert(run.id));
            Ok((self.cells(reader, &reader.suite_or_empty(&wanted)?)?, removed))
        };
        let (added, removed) = store.read(read).await?;
        let writer = store.writer(Durability::Full).await?;
        let changed = if removed.is_empty() {
            writer.add_to_suite(name, &added).await
        } else {
            writer.remove_from_suite(name, &removed).await
        };
        changed.and(writer.close().await)?;
        let name = name.to_owned();
        Ok(store.read(move |reader| reader.suite_named(&name)).await?.is_some())
    }

    fn cells(&self, reader: &Reader, suite: &Suite) -> Result<Vec<SuiteCell>, StoreError> {
        let (mut cells, mut seen) = (Vec::new(), HashSet::new());
        for reference in &self.add {
            match reader.suite_named(reference)? {
                Some(other) => cells.extend(other.cells),
                None => cells.push(cell_for(reader.run(reference)?)),
            }
        }
        cells.retain(|cell| seen.insert(cell.run.id));
        let mut places: HashSet<_> =
            suite.cells.iter().map(|it| (it.taskset.clone(), it.model.clone())).collect();
        for cell in &mut cells {
            let listed = suite.cells.iter().find(|listed| listed.run.id == cell.run.id);
            let SuiteCell { taskset, model, .. } = listed.unwrap_or(cell).clone();
            cell.taskset = self.as_taskset.clone().unwrap_or(taskset);
            cell.model = self.as_model.clone().unwrap_or(model);
            let is_free = places.insert((cell.taskset.clone(), cell.model.clone()));
            // Two prompts or temperatures of one model are told apart by their runs' names.
            if !is_free && listed.is_none() && self.as_model.is_none() {
                cell.model.clone_from(&cell.run.name);
            }
        }
        Ok(cells)
    }
}

pub async fn list(context: &Context) -> Result<Exit> {
    let read = |reader: &Reader| {
        let table = |name: &String| report::suite_table(reader, &reader.suite(name)?);
        reader.suite_names()?.iter().map(table).collect::<Result<Vec<_>, _>>()
    };
    let tables = context.store().await?.read(read).await?;
    if context.json {
        output::json(&tables)?;
    } else if tables.is_empty() {
        output::note("there are no suites yet; `rollbook suite --help` shows how to make one");
    } else {
        let names = |names: &[String]| text::name(&names.join(", "));
        let rows = tables
            .iter()
            .map(|it| row![it.suite, it.status.as_str(), names(&it.tasksets), names(&it.models)]);
        let head = row!["suite", "status", "tasksets", "models"];
        output::print(text::table("<<<<", [head].into_iter().chain(rows)))?;
    }
    Ok(Exit::Done)
}

fn cell_for(run: Run) -> SuiteCell {
    let model = match &run.model {
        Some(model) => SuiteCell::model_label(model, run.step),
        None => run.name.clone(),
    };
    SuiteCell { taskset: run.taskset.clone(), model, run }
}

fn label(text: &str) -> Result<String, Invalid> {
    if text.trim().is_empty() { Err(Invalid::new("give a name")) } else { Ok(text.to_owned()) }
}

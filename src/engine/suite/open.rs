//! Becomes the owner of a suite's runs. Any config that is refused is so before a call is sent.

use std::path::Path;

use super::grid::{Grid, PlannedCell};
use crate::config::{Config, Layer};
use crate::engine::error::EngineError;
use crate::engine::open_run::OpenRun;
use crate::engine::run_config::Sharing;
use crate::engine::shard::Shard;
use crate::engine::start::{Checked, resume_with};
use crate::store::{Durability, Reader, Store, StoreError, SuiteCell, Writer};

/// Each with its name.
type OpenRuns = Vec<(String, OpenRun)>;

pub struct OpenSuite {
    pub name: String,
    pub writer: Writer,
    sharing: Sharing,
}

impl OpenSuite {
    /// Stores the cells of `grid` that are new, and continues the others.
    pub async fn open(
        db: &Path,
        name: &str,
        grid: &Grid,
        shard: Option<Shard>,
    ) -> Result<(Self, OpenRuns), EngineError> {
        let sharing = Sharing::default();
        // `create` makes a missing file, and reports a faulty one.
        let existing = Store::open(db).await.ok();
        let planned = grid.plan(db, existing.as_ref(), name, shard, &sharing).await?;
        drop(existing);
        let check_keys = |cell: &PlannedCell| cell.config.env.services().models.check_keys();
        // A cell that lacks its API key fails alone, unless every cell does.
        planned.iter().map(check_keys).reduce(Result::or).transpose()?;
        for cell in &planned {
            cell.config.options.refuse_dry_run()?;
            let services = cell.config.env.services();
            match check_keys(cell) {
                Ok(()) => services.start().await?,
                Err(_) => services.hooks.check().await?,
            }
        }
        let (store, writer) = Store::create(db, durability(&grid.keys())?).await?;
        let mut checked = Vec::new();
        for PlannedCell { taskset, model, config, plan, .. } in planned {
            checked.push((taskset, model, Checked::new(&store, config, plan).await?));
        }
        let (mut cells, mut runs) = (Vec::new(), Vec::new());
        for (taskset, model, checked) in checked {
            let open = checked.open(writer.clone()).await?;
            cells.push(SuiteCell { taskset, model, run: open.run.clone() });
            runs.push((open.run.name.clone(), open));
        }
        writer.add_to_suite(name, &cells).await?;
        Ok((Self { name: name.to_owned(), writer, sharing }, runs))
    }

    /// Continues each run as `resume` would. One that is finished is left alone, unless `changes`
    /// may make it larger.
    pub async fn resume(
        store: &Store,
        name: &str,
        changes: Vec<Layer>,
    ) -> Result<(Self, OpenRuns), EngineError> {
        let (keys, wanted) = (Config::new(changes).without(&["name"]), name.to_owned());
        let root = keys.root();
        let may_grow = root.peek("num_rollouts").or(root.peek("select")).is_some();
        let read = move |reader: &Reader| {
            let mut names = Vec::new();
            for SuiteCell { run, .. } in reader.suite(&wanted)?.cells {
                if run.was_planned() && (may_grow || reader.progress(&run)?.pending > 0) {
                    names.push(run.name);
                }
            }
            Ok(names)
        };
        let (names, sharing) = (store.read(read).await?, Sharing::default());
        let (writer, mut runs) = (store.writer(durability(&keys)?).await?, Vec::new());
        for run in names {
            let changes = keys.layers().to_vec();
            let open = resume_with(store, &run, changes, Some((&writer, &sharing))).await?;
            runs.push((run, open));
        }
        Ok((Self { name: name.to_owned(), writer, sharing }, runs))
    }

    /// Sets the budget to what all the suite's runs have spent. A runner or a replay sets it to its
    /// own run's spending as it is made, so call this after that.
    pub async fn count_spent(&self) -> Result<(), StoreError> {
        let name = self.name.clone();
        let spent = self.writer.store().read(move |reader| reader.suite_spend(&name)).await?;
        self.sharing.budget.set_spent_by_suite(spent);
        Ok(())
    }
}

fn durability(keys: &Config) -> Result<Durability, EngineError> {
    Ok(keys.root().get_or("synchronous", Durability::Full)?)
}

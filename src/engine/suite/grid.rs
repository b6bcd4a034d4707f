//! The tasksets and models that a command names, and the config and the tasks of each pair.

use std::collections::HashSet;
use std::path::Path;
use std::sync::Arc;

use serde_json::json;

use super::names::Names;
use crate::config::{Axis, Config, Invalid, Layer, SuiteFiles, SuiteItem};
use crate::engine::error::EngineError;
use crate::engine::layers::configure;
use crate::engine::plan::Plan;
use crate::engine::run_config::{RunConfig, Sharing};
use crate::engine::shard::Shard;
use crate::engine::start::replayed_keys;
use crate::score::judge_without_model;
use crate::store::{MAX_CELLS, Store, Suite, SuiteCell, check_suite_name};

/// A cell's layers are, from the lowest: the files, its taskset, the flags, and its model. So `-n`
/// holds for every taskset, and no flag makes two models alike or sends one's key to another's URL.
pub struct Grid {
    files: Vec<Layer>,
    tasksets: Vec<SuiteItem>,
    flags: Vec<Layer>,
    models: Vec<SuiteItem>,
}

pub struct PlannedCell {
    pub taskset: String,
    pub model: String,
    pub run: String,
    pub config: Arc<RunConfig>,
    pub plan: Plan,
}

impl Grid {
    /// `tasksets` and `models` come after those of the files among `layers`.
    pub fn new(
        tasksets: &[String],
        models: &[String],
        layers: Vec<Layer>,
    ) -> Result<Self, Invalid> {
        let (flags, files): (Vec<_>, Vec<_>) = layers.into_iter().partition(Layer::is_flags);
        let mut files = SuiteFiles::split(&files)?;
        let item = |keys| SuiteItem { name: None, layer: Layer::derived("the command line", keys) };
        files
            .tasksets
            .extend(tasksets.iter().map(|id| item(json!({"env": {"taskset": {"id": id}}}))));
        files.models.extend(models.iter().map(|model| item(json!({"model": model}))));
        let SuiteFiles { common, tasksets, models } = files;
        if tasksets.len().max(1) * models.len().max(1) > MAX_CELLS {
            return Err(Invalid::new(format!("a suite has at most {MAX_CELLS} runs; split it")));
        }
        Ok(Self { files: common, tasksets, flags, models })
    }

    /// The keys that all its cells share.
    pub fn keys(&self) -> Config {
        Config::new([&self.files[..], &self.flags].concat())
    }

    /// Whether it names neither a taskset nor a model.
    pub fn is_empty(&self) -> bool {
        self.lacks(Axis::Tasksets) && self.lacks(Axis::Models)
    }

    /// Reads and checks every cell's config and tasks. Sends no call. `store` is the database at `db`,
    /// if there is one yet.
    pub(super) async fn plan(
        &self,
        db: &Path,
        store: Option<&Store>,
        suite: &str,
        shard: Option<Shard>,
        sharing: &Sharing,
    ) -> Result<Vec<PlannedCell>, EngineError> {
        check_suite_name(suite)?;
        if self.lacks(Axis::Tasksets) {
            let problem = "name the tasksets to run, those that the suite has already too, as in \
                           `rollbook suite arithmetic -m sim/demo --name pick`";
            return Err(Invalid::new(problem).into());
        }
        let wanted = suite.to_owned();
        let mut names = match store {
            Some(store) => store.read(move |reader| Names::read(reader, &wanted)).await?,
            None => Names::new(suite),
        };
        let (mut rows, mut given) = (Vec::new(), Vec::new());
        for taskset in or_one(&self.tasksets) {
            let mut row = Vec::new();
            for model in or_one(&self.models) {
                row.push((model, self.configure(taskset, model, sharing).await?));
            }
            let first = &row[0].1;
            let typed = Axis::Tasksets.chosen_in(&first.keys.shown()).unwrap_or_default();
            given.push(match name_of(taskset) {
                Some(name) => (name.to_owned(), name.to_owned()),
                None => (first.taskset_name().to_owned(), in_one_spelling(typed, db)),
            });
            rows.push(row);
        }

        let (mut cells, mut places) = (Vec::new(), HashSet::new());
        for (taskset, row) in names.tasksets(&given).into_iter().zip(rows) {
            for (item, mut config) in row {
                let model = name_of(item).map_or_else(|| model_label(&config), str::to_owned);
                if !places.insert((taskset.clone(), model.clone())) {
                    return Err(Invalid::new(format!(
                        "`{model}` on `{taskset}` is in the suite twice; leave one out, or give \
                         each a `name` in a suite file"
                    ))
                    .into());
                }
                let run = names.run(&taskset, &model);
                if let Some(store) = store
                    && let Some(keys) = replayed_keys(store, &run, &config.keys).await?
                {
                    config = RunConfig::sharing(keys, sharing)?;
                }
                config.options.name = Some(run.clone());
                let plan = config.plan(shard).await.map_err(|error| error.about(&taskset))?;
                let (taskset, config) = (taskset.clone(), Arc::new(config));
                cells.push(PlannedCell { taskset, model, run, config, plan });
            }
        }
        refuse_own_judges(&cells, names.suite())?;
        Ok(cells)
    }

    fn lacks(&self, axis: Axis) -> bool {
        let items = if axis == Axis::Tasksets { &self.tasksets } else { &self.models };
        items.is_empty() && axis.chosen_in(&self.keys().shown()).is_none()
    }

    async fn configure(
        &self,
        taskset: Option<&SuiteItem>,
        model: Option<&SuiteItem>,
        sharing: &Sharing,
    ) -> Result<RunConfig, EngineError> {
        let [taskset, model] = [taskset, model].map(|item| item.map(|item| &item.layer));
        let layers = self.files.iter().chain(taskset).chain(&self.flags).chain(model);
        // One that is in no file is found as the argument of `eval` is.
        let typed = taskset.filter(|layer| layer.path().is_none());
        let argument = typed.and_then(|layer| Axis::Tasksets.chosen_in(layer.source().2));
        let keys = configure(argument, layers.cloned().collect()).await?;
        Ok(RunConfig::sharing(keys.without(&["name", "shard"]), sharing)?)
    }
}

/// Models that each judge themselves cannot be ranked, which is best learnt before they are paid for.
fn refuse_own_judges(cells: &[PlannedCell], stored: &Suite) -> Result<(), Invalid> {
    for cell in cells.iter().filter(|cell| stored.run(&cell.taskset, &cell.model).is_none()) {
        let Some(judge) = judge_without_model(&cell.config.keys.identity()) else { continue };
        let planned = cells.iter().map(|it| (&it.taskset, it.config.model_name()));
        let listed = stored.cells.iter().map(|it| (&it.taskset, it.run.model.as_deref()));
        let (own_taskset, own_model) = (&cell.taskset, cell.config.model_name());
        if planned.chain(listed).any(|it| it.0 == own_taskset && it.1 != own_model) {
            return Err(Invalid::new(format!(
                "`{own_taskset}`: its judge has no model, so each model would judge itself and \
                 their scores could not be compared; set `{judge}.model` for this taskset"
            )));
        }
    }
    Ok(())
}

fn model_label(config: &RunConfig) -> String {
    SuiteCell::model_label(config.model_name().unwrap_or_default(), config.options.step)
}

/// If `typed` is a path, as it is from the database's folder or else from the current one.
fn in_one_spelling(typed: String, db: &Path) -> String {
    let Ok(path) = Path::new(&typed).canonicalize() else { return typed };
    let mut folders = [db.with_file_name("."), ".".into()].into_iter();
    let within = folders.find_map(|folder| path.strip_prefix(folder.canonicalize().ok()?).ok());
    within.filter(|it| *it != Path::new("")).unwrap_or(&path).display().to_string()
}

/// With no items, the common keys name the only one.
fn or_one(items: &[SuiteItem]) -> Vec<Option<&SuiteItem>> {
    if items.is_empty() { vec![None] } else { items.iter().map(Some).collect() }
}

fn name_of(item: Option<&SuiteItem>) -> Option<&str> {
    item?.name.as_deref()
}

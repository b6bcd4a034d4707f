//! Builds the taskset that a config describes.

use super::arithmetic::Arithmetic;
use super::bridge::BridgeSource;
use super::counting::CountingCheck;
use super::data::{Files, Hub, Options, Reshaped, WithLabelNames};
use super::generator::Generator;
use super::harbor::Harbor;
use super::keys::TaskKeys;
use super::name::taskset_name;
use super::shots::Shots;
use super::source::{Row, Source, notice};
use super::{TaskTemplate, Tasks, Taskset};
use crate::config::{Invalid, Table};
use crate::hooks::Hooks;

/// Builds the taskset that `env.taskset` describes, without touching its data.
/// `hooks` runs a `data.fn` generator.
pub fn from_config(table: &Table, hooks: &Hooks) -> Result<Box<dyn Taskset>, Invalid> {
    if let Some(harbor) = Harbor::from_config(table)? {
        return Ok(Box::new(harbor));
    }
    let name = taskset_name(&table.operational())?;
    let template = TaskTemplate::from_config(table)?;
    let checks = CountingCheck::all(table);
    let (source, shots) = (source(table, hooks)?, table.table("shots"));
    let own_data = shots.peek("data").map(|_| source_in(&shots, table, hooks)).transpose()?;
    let shots = Shots::from_config(&shots, own_data)?;
    Ok(Box::new(TemplatedTaskset { name, template, checks, source, shots }))
}

/// Reads `[data]`. None of its keys is part of a run's fingerprint, which has a digest of the
/// selected tasks instead.
pub fn source(taskset: &Table, hooks: &Hooks) -> Result<Box<dyn Source>, Invalid> {
    source_in(taskset, taskset, hooks)
}

/// Reads the `data` of `owner`, which is `taskset` or its `shots`.
fn source_in(owner: &Table, taskset: &Table, hooks: &Hooks) -> Result<Box<dyn Source>, Invalid> {
    let data = owner.operational().table("data");
    let prefix = if owner.dotted_key() == taskset.dotted_key() { "data" } else { "shots.data" };
    let options = Options::from_config(&data)?;
    let sources = [
        ("path", boxed(Files::from_config(&data, &options)?)),
        ("hub", boxed(Hub::from_config(&data, &options)?)),
        ("fn", boxed(Generator::from_config(&data, hooks)?)),
        ("generator", boxed(Arithmetic::from_config(&data)?)),
        ("bridge", boxed(BridgeSource::from_config(hooks)?)),
    ];
    // The first wins so that one flag points a hub taskset at a local copy.
    let mut set = sources.into_iter().filter_map(|(key, source)| Some((key, source?)));
    let Some((key, source)) = set.next() else {
        return Err(data.missing("path", "a data file (or `hub`, a Hugging Face dataset)"));
    };
    for (unused, _) in set {
        notice(format!("`{prefix}.{unused}` is not used, because `{prefix}.{key}` is set"));
    }
    let source = Box::new(WithLabelNames::new(taskset, source));
    Ok(Box::new(Reshaped::from_config(&data, source)?))
}

fn boxed(source: Option<impl Source + 'static>) -> Option<Box<dyn Source>> {
    Some(Box::new(source?))
}

/// A source of rows, and the templates that make a task of each.
struct TemplatedTaskset {
    name: String,
    source: Box<dyn Source>,
    template: TaskTemplate,
    checks: Vec<CountingCheck>,
    shots: Option<Shots>,
}

impl Taskset for TemplatedTaskset {
    fn name(&self) -> &str {
        &self.name
    }

    fn is_infinite(&self) -> bool {
        self.source.is_infinite()
    }

    fn shuffle_block(&self) -> Option<usize> {
        self.source.shuffle_block()
    }

    fn tasks(&self) -> Result<Tasks<'_>, Invalid> {
        if !self.source.is_infinite() {
            for check in &self.checks {
                check.run(self.source.as_ref(), &self.template)?;
            }
        }
        let mut keys = TaskKeys::default();
        let rows = self.source.rows()?;
        let pool = self.shots.as_ref().map(|it| it.pool(self.source.as_ref(), &self.template));
        let mut pool = pool.transpose()?;
        Ok(Box::new(rows.zip(0..).map(move |(row, idx)| {
            let Row { location, columns } = row?;
            keys.leave_out(location.class_labels());
            let task = self.template.render(columns, idx, location.folder(), &mut keys);
            let mut task = task.map_err(|problem| location.invalid(problem))?;
            if let Some(pool) = &mut pool {
                pool.add_to(&mut task, location.folder()).map_err(|why| location.invalid(why))?;
            }
            Ok(task)
        })))
    }
}

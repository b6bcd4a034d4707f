//! A suite in figures: each run's summary, each model's mean over the tasksets, and which are best.

use serde::{Serialize, Serializer};
use serde_json::json;

use super::notes::Note;
use super::standing::{Entrant, Standing, standings};
use crate::report::summary::{Summary, summary};
use crate::stats::{Estimate, macro_mean};
use crate::store::{Reader, Run, Status, StoreError, Suite, SuiteCell};

#[derive(Debug, Clone, Serialize)]
pub struct SuiteTable {
    pub suite: String,
    /// `Running` if any of its runs is, else `Incomplete` if any is.
    pub status: Status,
    pub tasksets: Vec<String>,
    pub models: Vec<String>,
    /// Taskset by taskset. A model that has no run of a taskset has no cell there.
    pub cells: Vec<Cell>,
    /// One for each model.
    pub overall: Vec<Overall>,
    /// `None` unless that of every cell is known.
    pub cost: Option<f64>,
}

#[derive(Debug, Clone, Serialize)]
pub struct Cell {
    pub taskset: String,
    pub model: String,
    #[serde(flatten, serialize_with = "beside_the_suites_names")]
    pub summary: Summary,
    /// Among the comparable cells of its taskset, if it is one of several.
    pub standing: Option<Standing>,
    pub notes: Vec<Note>,
    #[serde(skip)]
    run: Run,
}

/// A model's mean over all the tasksets, each of which weighs the same.
#[derive(Debug, Clone, Serialize)]
pub struct Overall {
    pub model: String,
    /// Unknown if it `lacks` any taskset: a mean over fewer would not be comparable.
    #[serde(flatten)]
    pub reward: Estimate,
    /// The tasksets on which it has no comparable cell.
    pub lacks: Vec<String>,
    /// Whether some of its cells leave errored episodes out of their means.
    pub has_errors: bool,
    pub cost: Option<f64>,
    pub standing: Option<Standing>,
}

pub fn suite_table(reader: &Reader, suite: &Suite) -> Result<SuiteTable, StoreError> {
    let (tasksets, models) = (suite.tasksets(), suite.models());
    let mut cells = Vec::new();
    for taskset in &tasksets {
        let mut listed: Vec<_> = suite.cells.iter().filter(|it| it.taskset == *taskset).collect();
        listed.sort_by_key(|cell| models.iter().position(|model| *model == cell.model));
        cells.extend(of_taskset(reader, &listed)?);
    }
    let of_model = |model: &String| cells.iter().filter(|cell| cell.model == *model).collect();
    let by_model: Vec<Vec<&Cell>> = models.iter().map(of_model).collect();
    let mut overall: Vec<_> = models
        .iter()
        .zip(&by_model)
        .map(|(model, own)| Overall::of(model, own, &tasksets))
        .collect();

    let complete = overall.iter().zip(&by_model).filter(|(overall, _)| overall.lacks.is_empty());
    let entrants: Vec<_> = complete.map(|(_, own)| entrant(own)).collect();
    let complete = overall.iter_mut().filter(|overall| overall.lacks.is_empty());
    for (overall, standing) in complete.zip(standings(reader, &entrants)?) {
        overall.standing = standing;
    }
    let has = |status: &Status| cells.iter().any(|cell| cell.summary.status == *status);
    let status = [Status::Running, Status::Incomplete].into_iter().find(has);
    Ok(SuiteTable {
        suite: suite.name.clone(),
        status: status.unwrap_or(Status::Finished),
        cost: cells.iter().map(Cell::cost).sum(),
        tasksets,
        models,
        cells,
        overall,
    })
}

impl SuiteTable {
    pub fn cell(&self, taskset: &str, model: &str) -> Option<&Cell> {
        self.cells.iter().find(|cell| cell.taskset == taskset && cell.model == model)
    }

    pub fn is_simulated(&self, model: &str) -> bool {
        self.cells.iter().any(|cell| cell.model == model && cell.summary.simulated)
    }

    /// Whether that of any model is known.
    pub fn has_cost(&self) -> bool {
        self.overall.iter().any(|overall| overall.cost.is_some())
    }

    pub fn has_marks(&self) -> bool {
        self.cells.iter().any(|cell| cell.standing.is_some())
    }
}

impl Cell {
    pub fn reward(&self) -> &Estimate {
        &self.summary.figures.reward.estimate
    }

    /// `None` if any call's cost is unknown.
    pub fn cost(&self) -> Option<f64> {
        let spend = &self.summary.figures.spend;
        if spend.unpriced_calls > 0 {
            return None;
        }
        // An import may have left the calls out, but every call of `eval` is there.
        spend.usage.cost.or(self.summary.source.is_eval().then_some(0.0))
    }

    /// On one line, and `None` if it has no notes.
    pub fn note(&self) -> Option<String> {
        let notes: Vec<_> = self.notes.iter().map(Note::to_string).collect();
        (!notes.is_empty()).then(|| notes.join("; "))
    }

    fn is_comparable(&self) -> bool {
        self.reward().mean.is_some() && !self.notes.iter().any(Note::excludes)
    }
}

impl Overall {
    /// Why it is unknown, or should be read with care.
    pub fn note(&self) -> Option<String> {
        if self.lacks.is_empty() {
            return self.has_errors.then(|| "errored episodes are left out".to_owned());
        }
        Some(format!("none without a comparable result on `{}`", self.lacks.join("`, `")))
    }

    fn of(model: &str, cells: &[&Cell], tasksets: &[String]) -> Self {
        let has = |taskset| cells.iter().any(|it| it.taskset == taskset && it.is_comparable());
        let lacks: Vec<_> = tasksets.iter().filter(|it| !has(it.as_str())).cloned().collect();
        let rewards: Vec<_> = cells.iter().map(|cell| *cell.reward()).collect();
        Self {
            model: model.to_owned(),
            reward: if lacks.is_empty() { macro_mean(&rewards) } else { Estimate::default() },
            lacks,
            has_errors: cells.iter().any(|cell| cell.summary.errored > 0),
            cost: cells.iter().map(|cell| cell.cost()).sum(),
            standing: None,
        }
    }
}

fn of_taskset(reader: &Reader, listed: &[&SuiteCell]) -> Result<Vec<Cell>, StoreError> {
    let runs: Vec<_> = listed.iter().map(|cell| (cell.model.as_str(), &cell.run)).collect();
    let mut cells = Vec::new();
    for (&cell, differences) in listed.iter().zip(Note::among(reader, &runs)?) {
        let SuiteCell { taskset, model, run } = cell.clone();
        let summary = summary(reader, &run)?;
        let notes = [Note::of_run(reader, &run, &summary)?, differences].concat();
        cells.push(Cell { taskset, model, summary, standing: None, notes, run });
    }
    let comparable = cells.iter().filter(|cell| cell.is_comparable());
    let standings = standings(reader, &comparable.map(|it| entrant(&[it])).collect::<Vec<_>>())?;
    for (cell, standing) in cells.iter_mut().filter(|cell| cell.is_comparable()).zip(standings) {
        cell.standing = standing;
    }
    Ok(cells)
}

/// Of one model's cells, which are at least one. Its errors count as failures here, or a run that
/// scored only its easy tasks would be the one that the others are tested against.
fn entrant<'a>(cells: &[&'a Cell]) -> Entrant<'a> {
    let means = cells.iter().filter_map(|it| it.summary.figures.reward.mean_unscored_as_failed);
    let runs = cells.iter().map(|cell| &cell.run).collect();
    Entrant { model: &cells[0].model, runs, score: means.sum() }
}

/// The run's own `taskset` and `model` become `run_taskset` and `run_model`.
fn beside_the_suites_names<S: Serializer>(summary: &Summary, to: S) -> Result<S::Ok, S::Error> {
    let summary = json!(summary);
    to.collect_map(summary.as_object().into_iter().flatten().map(|(key, value)| {
        let prefix = if key == "taskset" || key == "model" { "run_" } else { "" };
        (format!("{prefix}{key}"), value)
    }))
}

//! What a report on some runs and suites says, whatever form it is written in. Its size is bounded
//! however large the runs are, and it holds no folder of the machines that they ran on.

mod example;
mod folders;
mod settings;

use std::path::Path;

use serde_json::Value;

pub use self::example::{Example, Exhibit};
pub use self::folders::Folders;
pub use self::settings::Setting;
use super::comparison::{CompareOptions, Comparison, Flip, compare};
use super::corrections::unapplied;
use super::curve::{Curve, Selection, curve, series};
use super::grouping::useful_groupings;
use super::groups::{Groups, groups};
use super::numbers::counted;
use super::ranking::{Ranking, rank};
use super::suite::{SuiteTable, suite_table};
use super::summary::{Summary, summary};
use crate::store::{Reader, Run, StoreError, Suite};

const MAX_CURVES: usize = 24;
/// In each direction.
const FLIPS: usize = 5;
/// Of runs that cannot be compared, and are shown one by one.
const MAX_RUNS: usize = 20;

pub struct Document {
    pub title: String,
    pub parts: Vec<Part>,
    /// What the finished text must go through.
    pub folders: Folders,
}

pub enum Part {
    Run(Box<RunPart>),
    Pair(Box<Comparison>),
    Ranking(Ranking),
    Curve(Box<Curve>),
    Suite(SuiteTable, Vec<Curve>),
    /// Those that differ among more than two runs.
    Settings(Vec<Setting>),
    Transcripts(Vec<Exhibit>),
    Notice(String),
}

pub struct RunPart {
    pub run: Run,
    pub summary: Summary,
    /// The tasks that a replay would treat otherwise, for the corrections made since.
    pub unapplied: u64,
    /// Of its episodes.
    pub rewards: Vec<f64>,
    pub by: Option<Groups>,
    /// The keys that can change results. The others hold addresses and paths.
    pub settings: Vec<(String, Value)>,
}

struct Author<'a> {
    reader: &'a Reader,
    by: Option<&'a str>,
    folders: Folders,
    parts: Vec<Part>,
}

/// Each suite, and then the runs: one by itself, or more in comparison with the first. `by` is the
/// field to group tasks by, in place of the one that would be chosen.
pub fn document(
    reader: &Reader,
    database: &Path,
    mut suites: Vec<Suite>,
    mut runs: Vec<Run>,
    by: Option<&str>,
) -> Result<Document, StoreError> {
    let cells = suites.iter().flat_map(|suite| &suite.cells);
    let folders = Folders::of(reader, database, cells.map(|cell| &cell.run).chain(&runs))?;
    // Pages cut long names, and half of a folder would no longer be recognised.
    for cell in suites.iter_mut().flat_map(|suite| &mut suite.cells) {
        cell.model = folders.hide(&cell.model);
        folders.hide_in_run(&mut cell.run);
    }
    runs.iter_mut().for_each(|run| folders.hide_in_run(run));

    let mut author = Author { reader, by, folders, parts: Vec::new() };
    for suite in &suites {
        author.suite(suite)?;
    }
    let mut titles: Vec<_> = suites.into_iter().map(|suite| suite.name).collect();
    match &runs[..] {
        [] => {}
        [run] => author.run(run).and_then(|()| author.run_transcripts(run))?,
        runs => author.runs(runs)?,
    }
    titles.extend(match &runs[..] {
        [] => None,
        [run] => Some(run.name.clone()),
        [a, b] => Some(format!("{} and {}", a.name, b.name)),
        [first, others @ ..] => Some(format!("{} and {} other runs", first.name, others.len())),
    });
    let title = author.folders.hide(&titles.join(", "));
    Ok(Document { title, parts: author.parts, folders: author.folders })
}

impl Author<'_> {
    fn run(&mut self, run: &Run) -> Result<(), StoreError> {
        let reader = self.reader;
        let episodes = reader.episode_results(run, &reader.task_range(run)?)?;
        let rewards = episodes.iter().filter_map(|episode| episode.reward).collect();
        let mut summary = summary(reader, run)?;
        summary.figures.errors.iter_mut().for_each(|error| error.example.clear());
        let by = self.field(run)?.map(|field| groups(reader, run, &field)).transpose()?;
        let identity = reader.settings(run.scoring.id)?.identity;
        let shown = |(key, value): (&str, &Value)| (key.to_owned(), self.folders.excerpt_of(value));
        let settings = identity.iter().map(shown).collect();
        let (unapplied, run) = (unapplied(reader, run)?, run.clone());
        let part = RunPart { run, summary, unapplied, rewards, by, settings };
        self.parts.push(Part::Run(Box::new(part)));
        Ok(())
    }

    fn run_transcripts(&mut self, run: &Run) -> Result<(), StoreError> {
        let exhibits = Exhibit::of_run(self.reader, run, &self.folders)?;
        self.transcripts(exhibits);
        Ok(())
    }

    fn runs(&mut self, runs: &[Run]) -> Result<(), StoreError> {
        let curves = self.curves(runs, Selection::Chosen)?;
        let runs = &self.with_rewards(runs)?;
        let drawn: usize = curves.iter().map(|curve| curve.series.names().count()).sum();
        let telling = curves.first().and_then(telling_pair);
        self.parts.extend(curves.into_iter().map(|curve| Part::Curve(Box::new(curve))));
        if (1..runs.len()).contains(&drawn) {
            let notice = "Not all the runs are on a curve: the others have no step, are of another \
                          training, or have other tasks, graders or settings.";
            self.parts.push(Part::Notice(notice.to_owned()));
        }
        match self.compare(runs, drawn == runs.len(), telling) {
            // A field that the user named wrongly has been refused by now, or is refused by `run`.
            Err(StoreError::Invalid(_)) if drawn == runs.len() => self.last_step(runs),
            Err(StoreError::Invalid(_)) if runs.len() <= MAX_RUNS => {
                let notice =
                    "These runs have no scored task in common, so each is shown by itself.";
                self.parts.push(Part::Notice(notice.to_owned()));
                runs.iter().try_for_each(|run| self.run(run))
            }
            outcome => outcome,
        }
    }

    /// One run that has no reward must not keep the others from being compared.
    fn with_rewards(&mut self, runs: &[Run]) -> Result<Vec<Run>, StoreError> {
        let mut scored = Vec::new();
        for run in runs {
            if !self.reader.reward_weights(run)?.is_empty() {
                scored.push(run.clone());
            }
        }
        let left_out = (runs.len() - scored.len()) as u64;
        if left_out == 0 || scored.len() < 2 {
            return Ok(runs.to_vec());
        }
        let notice = format!("This leaves out {} with no reward.", counted(left_out, "run"));
        self.parts.push(Part::Notice(notice));
        Ok(scored)
    }

    /// Of more than two runs, one pair is shown task by task: the one that a curve points to, or
    /// else the first run and the best of the others.
    fn compare(
        &mut self,
        runs: &[Run],
        are_all_drawn: bool,
        mut pair: Option<[Run; 2]>,
    ) -> Result<(), StoreError> {
        if let Ok(pair) = runs.try_into() {
            return self.pair(pair);
        }
        if !are_all_drawn {
            let ranking = rank(self.reader, runs, None)?;
            let rival = ranking.ranking.iter().find(|it| it.run != ranking.baseline);
            let rival = runs.iter().find(|run| rival.is_some_and(|it| it.run == run.name));
            pair = pair.or(rival.map(|rival| [runs[0].clone(), rival.clone()]));
            self.parts.push(Part::Ranking(ranking));
        }
        self.settings(&[runs.iter().map(|run| (run.name.as_str(), run)).collect()])?;
        pair.map_or(Ok(()), |pair| self.pair(&pair))
    }

    /// For steps that have other tasks each.
    fn last_step(&mut self, runs: &[Run]) -> Result<(), StoreError> {
        let last = runs.iter().max_by_key(|run| run.step);
        last.map_or(Ok(()), |run| self.run(run).and_then(|()| self.run_transcripts(run)))
    }

    fn pair(&mut self, runs: &[Run; 2]) -> Result<(), StoreError> {
        let comparison = self.comparison(runs)?;
        // A group that regressed is what the reader will want to see examples of.
        let groups = comparison.by.iter().flat_map(|by| &by.groups);
        let regressed =
            groups.filter(|group| group.regressed).max_by_key(|group| group.outcomes.worse);
        let (drops, gains) = comparison.differing.split_at(comparison.outcomes.worse as usize);
        let is_telling = |task| regressed.is_none_or(|it| it.tasks.binary_search(&task).is_ok());
        let drops = drops.iter().filter(|pair| is_telling(pair.tasks[0])).take(2);
        let mut chosen: Vec<_> = drops.copied().collect();
        chosen.extend(gains.iter().take(if chosen.is_empty() { 2 } else { 1 }));
        let mut exhibits = Vec::new();
        for flip in Flip::all(self.reader, runs, &chosen)? {
            exhibits.push(Exhibit::of_flip(self.reader, runs, &flip, &self.folders)?);
        }
        self.parts.push(Part::Pair(Box::new(comparison)));
        self.transcripts(exhibits);
        Ok(())
    }

    /// By the field that was asked for, else that of the curve, else the likeliest.
    fn comparison(&self, runs: &[Run; 2]) -> Result<Comparison, StoreError> {
        let of_curve = self.parts.iter().find_map(|part| match part {
            Part::Curve(curve) => Some(curve.by.first()?.column.clone()),
            _ => None,
        });
        let by = if of_curve.is_some() { of_curve } else { self.field(&runs[0])? };
        let options = CompareOptions { pair_by: None, by, flips: FLIPS };
        let mut comparison = compare(self.reader, runs, &options)?;
        for difference in comparison.config_differences.iter_mut().flatten() {
            for value in [&mut difference.a, &mut difference.b].into_iter().flatten() {
                *value = self.folders.excerpt_of(value);
            }
        }
        Ok(comparison)
    }

    fn suite(&mut self, suite: &Suite) -> Result<(), StoreError> {
        let table = suite_table(self.reader, suite)?;
        let (mut curves, mut rows, mut exhibits) = (Vec::new(), Vec::new(), Vec::new());
        for taskset in &table.tasksets {
            let cells = suite.cells.iter().filter(|cell| cell.taskset == *taskset);
            let runs: Vec<_> = cells.clone().map(|cell| cell.run.clone()).collect();
            if curves.len() < MAX_CURVES {
                curves.extend(self.curves(&runs, Selection::Found)?);
            }
            rows.push(cells.map(|cell| (cell.model.as_str(), &cell.run)).collect());
            if exhibits.len() < 3 {
                exhibits.extend(Exhibit::of_taskset(
                    self.reader,
                    suite,
                    &table,
                    taskset,
                    &self.folders,
                )?);
            }
        }
        self.parts.push(Part::Suite(table, curves));
        self.settings(&rows)?;
        self.transcripts(exhibits);
        Ok(())
    }

    fn curves(&self, runs: &[Run], selection: Selection) -> Result<Vec<Curve>, StoreError> {
        let all = series(self.reader, runs, selection)?;
        all.iter().take(MAX_CURVES).map(|series| curve(self.reader, series, self.by)).collect()
    }

    fn settings(&mut self, sets: &[Vec<(&str, &Run)>]) -> Result<(), StoreError> {
        let settings = settings::varying(self.reader, sets, &self.folders)?;
        self.parts.extend((!settings.is_empty()).then_some(Part::Settings(settings)));
        Ok(())
    }

    fn transcripts(&mut self, exhibits: Vec<Exhibit>) {
        self.parts.extend((!exhibits.is_empty()).then_some(Part::Transcripts(exhibits)));
    }

    fn field(&self, run: &Run) -> Result<Option<String>, StoreError> {
        if let Some(by) = self.by {
            return Ok(Some(by.to_owned()));
        }
        Ok(useful_groupings(self.reader, &[run], 1)?.pop().map(|grouping| grouping.field))
    }
}

/// The steps on each side of the first regression that the curve lists, or else its ends.
fn telling_pair(curve: &Curve) -> Option<[Run; 2]> {
    let runs = &curve.series.runs;
    let fall = curve.regressions().first().map(|(_, fall)| fall.places);
    Some(fall.unwrap_or([0, runs.len().checked_sub(1)?]).map(|at| runs[at].clone()))
}

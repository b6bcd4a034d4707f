//! Lines runs up task by task, and measures the difference between two of them.

use std::collections::HashMap;
use std::rc::Rc;

use serde::Serialize;

use super::pair_by::PairBy;
use super::rewards::{Clusters, Reward, failed_reward, mean_of, mean_with_unscored, results_of};
use super::summary::{is_simulated, pending};
use super::threshold::pass_threshold;
use crate::config::Invalid;
use crate::stats::{self, Correlation, Estimate, Interval, Sample, TOLERANCE};
use crate::store::reporting::TaskResults;
use crate::store::{Reader, Run, StoreError};

/// A p-value below this is called significant.
pub const SIGNIFICANCE: f64 = 0.05;

/// One of the runs being compared.
#[derive(Debug, Clone, Serialize)]
pub struct ComparedRun {
    pub run: String,
    pub model: Option<String>,
    pub simulated: bool,
    pub errored: u64,
    #[serde(rename = "owed")]
    pub pending: u64,
    /// The tasks that it scored and another run did not.
    pub unmatched: u64,
    /// The tasks that corrections leave out of it.
    pub excluded: u64,
    /// Over the paired tasks only.
    pub reward: Estimate,
}

/// The second run minus the first.
#[derive(Debug, Clone, Copy, Serialize)]
pub struct PairedDifference {
    #[serde(flatten)]
    pub estimate: Estimate,
    pub p: Option<f64>,
    pub test: Test,
    /// The smallest true difference that these tasks would reveal four times in five.
    pub detectable: Option<f64>,
    pub correlation: Option<f64>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Test {
    McNemar,
    T,
    Sign,
}

impl Test {
    pub fn name(self) -> &'static str {
        match self {
            Self::McNemar => "McNemar's test",
            Self::T => "paired t-test",
            Self::Sign => "sign test",
        }
    }
}

/// How many tasks the second run did better, worse and equally on.
#[derive(Debug, Clone, Copy, Default, Serialize)]
pub struct TaskCounts {
    pub better: u64,
    pub worse: u64,
    pub tied: u64,
}

impl TaskCounts {
    pub(super) fn add(&mut self, difference: f64) {
        self.better += u64::from(difference > 0.0);
        self.worse += u64::from(difference < 0.0);
        self.tied += u64::from(difference == 0.0);
    }
}

/// The tasks that every one of some runs has scored.
pub(super) struct Paired {
    pub by: PairBy,
    /// The tasks that only some of the runs have scored.
    pub unmatched: u64,
    pub runs: Vec<ComparedRun>,
    sides: Vec<Side>,
}

struct Side {
    results: Rc<[TaskResults]>,
    /// For each paired task, its index in `results`.
    paired: Vec<usize>,
    clusters: Rc<Clusters>,
}

/// A label that is the same for a task in every run, and the task's index in its run's results.
type Labelled = (u128, usize);

impl Paired {
    /// Without `by`: by key within one tool, unless no key is shared; else by prompt.
    pub fn of(reader: &Reader, runs: &[Run], by: Option<PairBy>) -> Result<Self, StoreError> {
        Self::of_results(reader, runs, results_of_each(reader, runs)?, by)
    }

    /// As if each episode without a reward had [failed](failed_reward).
    pub fn with_unscored_as_failed(reader: &Reader, runs: &[Run]) -> Result<Self, StoreError> {
        let mut results = results_of_each(reader, runs)?;
        let lowest = results.iter().flatten().map(|task| task.lowest).fold(f64::INFINITY, f64::min);
        let failed = failed_reward(lowest);
        for task in results.iter_mut().flatten().filter(|task| task.unscored() > 0) {
            task.sum += failed * f64::from(task.unscored());
            task.scored += task.unscored();
            (task.lowest, task.highest) = (failed, task.highest.max(failed));
        }
        Self::of_results(reader, runs, results, None)
    }

    fn of_results(
        reader: &Reader,
        runs: &[Run],
        results: Vec<Vec<TaskResults>>,
        by: Option<PairBy>,
    ) -> Result<Self, StoreError> {
        let mut sides = Vec::new();
        for (run, results) in runs.iter().zip(results) {
            if results.iter().all(|task| task.scored == 0) {
                let problem = format!("run `{}` has no episode with a reward to compare", run.name);
                return Err(Invalid::new(problem).into());
            }
            let (results, clusters) = (results.into(), reader.clusters(run)?.into());
            sides.push(Side { results, paired: Vec::new(), clusters });
        }
        let ways = match by {
            Some(by) => vec![by],
            None if runs.iter().all(|run| run.source == runs[0].source) => {
                vec![PairBy::Key, PairBy::Prompt]
            }
            None => vec![PairBy::Prompt],
        };
        for by in &ways {
            let unmatched = line_up(reader, runs, &mut sides, by)?;
            if sides.iter().all(|side| !side.paired.is_empty()) {
                let compared =
                    runs.iter().zip(&sides).map(|(run, side)| side.describe(reader, run));
                return Ok(Self {
                    by: by.clone(),
                    unmatched,
                    runs: compared.collect::<Result<_, _>>()?,
                    sides,
                });
            }
        }
        Err(nothing_in_common(runs, &ways).into())
    }

    pub fn count(&self) -> u64 {
        self.sides.first().map_or(0, |side| side.paired.len() as u64)
    }

    /// The pairs at these places among the [`pairs`](Self::pairs).
    pub fn only(&self, places: &[usize]) -> Self {
        let narrow = |side: &Side| Side {
            results: side.results.clone(),
            paired: places.iter().map(|&at| side.paired[at]).collect(),
            clusters: side.clusters.clone(),
        };
        let sides: Vec<_> = self.sides.iter().map(narrow).collect();
        let describe = |(run, side): (&ComparedRun, &Side)| ComparedRun {
            reward: side.reward(),
            ..run.clone()
        };
        let runs = self.runs.iter().zip(&sides).map(describe).collect();
        Self { by: self.by.clone(), unmatched: self.unmatched, runs, sides }
    }

    /// Each task in runs `a` and `b`, with the difference of its means.
    pub fn pairs(
        &self,
        a: usize,
        b: usize,
    ) -> impl Iterator<Item = (&TaskResults, &TaskResults, f64)> {
        self.sides[a].tasks().zip(self.sides[b].tasks()).map(|(a, b)| {
            let difference = mean(b) - mean(a);
            (a, b, if difference.abs() < TOLERANCE { 0.0 } else { difference })
        })
    }

    pub fn difference(&self, a: usize, b: usize) -> (PairedDifference, TaskCounts) {
        let (mut sample, mut correlation) = (Sample::default(), Correlation::default());
        let mut outcomes = TaskCounts::default();
        let clusters = [a, b].map(|side| &self.sides[side].clusters);
        let (mut least, mut most) = (0.0_f64, 1.0_f64);
        for (a, b, difference) in self.pairs(a, b) {
            // Each run numbers its own clusters, so only one run's can be used.
            let cluster = match clusters {
                [of_a, of_b] if of_a.is_empty() => of_b.get(&b.task),
                [of_a, _] => of_a.get(&a.task),
            };
            sample.add(difference, 1, cluster.copied());
            least = least.min(a.lowest).min(b.lowest);
            most = most.max(a.highest).max(b.highest);
            correlation.add(mean(a), mean(b));
            outcomes.add(difference);
        }
        let mut estimate = sample.estimate_within([least - most, most - least]);
        if estimate.mean.is_some_and(|mean| mean.abs() < TOLERANCE) {
            // Gains and losses that cancel leave a rounding error.
            estimate.mean = Some(0.0);
        }
        let is_binary = |side: usize| self.runs[side].reward.interval == Some(Interval::Wilson);
        let (test, p) = paired_test(&estimate, outcomes, is_binary(a) && is_binary(b));
        let detectable =
            estimate.stderr.filter(|&stderr| stderr > 0.0).map(stats::detectable_difference);
        (
            PairedDifference { estimate, p, test, detectable, correlation: correlation.value() },
            outcomes,
        )
    }

    /// The second run minus the first, over the tasks that the first scored, if each of the second's
    /// episodes without a reward had failed. `None` if it has no such episode on those tasks.
    pub fn difference_with_unscored(
        &self,
        reader: &Reader,
        [run_a, run_b]: &[Run; 2],
    ) -> Result<Option<f64>, StoreError> {
        let (a, b) = (&self.sides[0], &self.sides[1]);
        let has_unscored = |task: &TaskResults| task.unscored() > 0;
        if !b.results.iter().any(has_unscored) {
            return Ok(None);
        }
        let in_a: HashMap<_, _> = a.labels(reader, run_a, &self.by)?.into_iter().collect();
        let mut pairs = Vec::new();
        for (label, at) in b.labels(reader, run_b, &self.by)? {
            if let Some(baseline) = in_a.get(&label).and_then(|&at| a.results[at].mean()) {
                pairs.push((baseline, &b.results[at]));
            }
        }
        if !pairs.iter().any(|(_, task)| has_unscored(task)) {
            return Ok(None);
        }
        let lowest = a.results.iter().chain(b.results.iter()).map(|task| task.lowest);
        let failed = failed_reward(lowest.fold(f64::INFINITY, f64::min));
        let differences = pairs
            .into_iter()
            .filter_map(|(baseline, task)| Some(mean_with_unscored(task, failed)? - baseline));
        Ok(mean_of(differences))
    }
}

impl Side {
    fn tasks(&self) -> impl Iterator<Item = &TaskResults> + Clone {
        self.paired.iter().map(|&at| &self.results[at])
    }

    fn describe(&self, reader: &Reader, run: &Run) -> Result<ComparedRun, StoreError> {
        let scored = self.results.iter().filter(|task| task.scored > 0).count();
        let corrections = reader.applied_corrections(run.scoring.id)?;
        Ok(ComparedRun {
            run: run.name.clone(),
            model: run.model.clone(),
            simulated: is_simulated(run.model.as_deref()),
            errored: self.results.iter().map(|task| u64::from(task.errored)).sum(),
            pending: pending(reader, run, &self.results)?,
            unmatched: (scored - self.paired.len()) as u64,
            excluded: corrections.iter().filter(|it| it.correction.excluded).count() as u64,
            reward: self.reward(),
        })
    }

    fn reward(&self) -> Estimate {
        Reward::of(self.tasks(), &self.clusters).estimate
    }

    /// In order of label.
    fn labels(&self, reader: &Reader, run: &Run, by: &PairBy) -> Result<Vec<Labelled>, StoreError> {
        let with_results = |(label, task)| Some((label, results_of(&self.results, task)?));
        Ok(by.labels(reader, run)?.into_iter().filter_map(with_results).collect())
    }
}

fn results_of_each(reader: &Reader, runs: &[Run]) -> Result<Vec<Vec<TaskResults>>, StoreError> {
    runs.iter().map(|run| reader.task_results(run, pass_threshold(reader, run)?)).collect()
}

/// `is_binary` says that each side is one trial of each task, scored 0 or 1, with no clusters.
pub(super) fn paired_test(
    difference: &Estimate,
    outcomes: TaskCounts,
    is_binary: bool,
) -> (Test, Option<f64>) {
    if is_binary {
        (Test::McNemar, Some(stats::mcnemar(outcomes.better, outcomes.worse)))
    } else if let (Some(stderr), Some(mean)) = (difference.stderr, difference.mean)
        && stderr < TOLERANCE * mean.abs()
    {
        // Equal differences have no variance, which the t-test would take for certainty.
        (Test::Sign, Some(stats::mcnemar(difference.units(), 0)))
    } else {
        (Test::T, stats::t_test(difference))
    }
}

/// Fills in each side's `paired`, and returns how many tasks are left over.
fn line_up(
    reader: &Reader,
    runs: &[Run],
    sides: &mut [Side],
    by: &PairBy,
) -> Result<u64, StoreError> {
    let (mut all, mut unlabelled) = (Vec::new(), 0);
    for (of, (run, side)) in runs.iter().zip(&*sides).enumerate() {
        let mut labels = side.labels(reader, run, by)?;
        labels.retain(|&(_, at)| side.results[at].scored > 0);
        unlabelled += side.results.iter().filter(|task| task.scored > 0).count() - labels.len();
        all.extend(labels.into_iter().map(|(label, at)| (label, of, at)));
    }
    // A stable sort merges the sorted stretches, and keeps the runs of one label in order.
    all.sort_by_key(|&(label, ..)| label);
    let mut unmatched = unlabelled as u64;
    for task in all.chunk_by(|a, b| a.0 == b.0) {
        if task.len() == sides.len() {
            for &(_, of, at) in task {
                sides[of].paired.push(at);
            }
        } else {
            unmatched += 1;
        }
    }
    Ok(unmatched)
}

/// The mean reward of a task that has been scored.
fn mean(task: &TaskResults) -> f64 {
    task.sum / f64::from(task.scored)
}

fn nothing_in_common(runs: &[Run], tried: &[PairBy]) -> Invalid {
    let runs: Vec<_> = runs.iter().map(|run| format!("`{}` ({})", run.name, run.taskset)).collect();
    let (ways, flags) = match tried {
        [PairBy::Key] => ("by key".to_owned(), "try --pair-by prompt"),
        [PairBy::Prompt] => ("by prompt".to_owned(), "try --pair-by key, or --pair-by FIELD"),
        [field] => (format!("by `{field}`"), "check that it is written alike in each"),
        _ => {
            ("by key or by prompt".to_owned(), "if a field names their tasks, use --pair-by FIELD")
        }
    };
    let problem = format!("{} have no scored task in common, {ways}", runs.join(" and "));
    Invalid::new(format!("{problem}; choose another pairing, or other runs"))
        .on_command_line(|_| format!("{problem}; {flags}"))
}

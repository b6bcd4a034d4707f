//! The mean that a person would give every task, from a grader's scores of all of them and the
//! person's labels of a random few. This is PPI++ (Angelopoulos, Duchi and Zrnic, arXiv:2311.01453).

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use super::Cluster;
use super::estimate::{Moments, t95};

/// The weight of each made-up pair at the four corners of the scale. Without them, a sample with
/// few disagreements would claim a certainty that it lacks.
const CORNER_WEIGHT: f64 = 0.5;

#[derive(Debug, Clone, Copy)]
pub struct GradedTask {
    /// The grader's mean over the task's episodes.
    pub mean: f64,
    pub cluster: Option<Cluster>,
    /// For a task of the sample.
    pub drawn: Option<DrawnEpisode>,
}

#[derive(Debug, Clone, Copy)]
pub struct DrawnEpisode {
    pub score: f64,
    /// `None` if it was skipped.
    pub label: Option<f64>,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
pub struct CorrectedMean {
    pub mean: f64,
    pub stderr: Option<f64>,
    /// Holds whatever the skipped episodes would have been labelled.
    pub ci95: Option<[f64; 2]>,
    /// The labels that it rests on, and the episodes among them that have none.
    pub labels: u64,
    pub skipped: u64,
}

impl CorrectedMean {
    /// `None` with fewer than two labels. The scale is 0 to 1, or as far beyond as any value goes.
    pub fn of(tasks: &[GradedTask]) -> Option<Self> {
        let drawn = || tasks.iter().filter_map(|task| task.drawn);
        let values = drawn().flat_map(|episode| [Some(episode.score), episode.label]).flatten();
        let values = values.chain(tasks.iter().map(|task| task.mean));
        let scale = values.fold([0.0_f64, 1.0], |[low, high], it| [low.min(it), high.max(it)]);
        let mut corrected = estimate(tasks, scale, None)?;
        corrected.skipped = drawn().count() as u64 - corrected.labels;
        // People skip what is hard, so the skipped cannot be taken to be like the rest.
        if corrected.skipped > 0
            && let Some([low, high]) = &mut corrected.ci95
        {
            let extremes = scale.map(|label| estimate(tasks, scale, Some(label))?.ci95);
            for [least, most] in extremes.into_iter().flatten() {
                (*low, *high) = (low.min(least), high.max(most));
            }
        }
        Some(corrected)
    }
}

/// Without `for_skipped`, a skipped task counts as one outside the sample.
fn estimate(
    tasks: &[GradedTask],
    [least, most]: [f64; 2],
    for_skipped: Option<f64>,
) -> Option<CorrectedMean> {
    let pair = |task: &GradedTask| Some([task.drawn?.score, task.drawn?.label.or(for_skipped)?]);
    let (mut scores, mut labels, mut others) = <(Moments, Moments, Moments)>::default();
    for task in tasks {
        match pair(task) {
            Some([score, label]) => {
                scores.add(score);
                labels.add(label);
            }
            None => others.add(task.mean),
        }
    }
    if labels.count < 2 {
        return None;
    }
    let (inside, outside) = (labels.count as f64, others.count as f64);

    let corners = [[least, least], [least, most], [most, least], [most, most]];
    let weighted = tasks.iter().filter_map(pair).map(|pair| (pair, 1.0));
    let weighted: Vec<_> = weighted.chain(corners.map(|pair| (pair, CORNER_WEIGHT))).collect();
    let [of_scores, between, of_labels] = covariances(&weighted);
    // How far the grader is trusted: not at all if it says nothing of the labels.
    let trust = (between / of_scores * outside / (inside + outside)).clamp(0.0, 1.0);
    let mean = (labels.mean + trust * (others.mean - scores.mean)).clamp(least, most);
    let mut variance = (of_labels - 2.0 * trust * between + trust * trust * of_scores) / inside
        + trust * trust * others.squares / outside.max(1.0).powi(2);

    let mut errors = ClusteredErrors::default();
    for task in tasks {
        let error = match pair(task) {
            Some([score, label]) => (label - labels.mean - trust * (score - scores.mean)) / inside,
            None => trust * (task.mean - others.mean) / outside,
        };
        errors.add(error, task.cluster);
    }
    variance += errors.added_variance();

    let labelled = tasks.iter().filter(|task| pair(task).is_some());
    let (alone, clustered): (Vec<_>, Vec<_>) =
        labelled.map(|it| it.cluster).partition(Option::is_none);
    let units = (alone.len() + BTreeSet::from_iter(clustered).len()) as u64;
    let stderr = Some(variance.sqrt()).filter(|stderr| units > 1 && stderr.is_finite());
    let ci95 = stderr.map(|stderr| {
        let margin = t95(units - 1) * stderr;
        [(mean - margin).max(least), (mean + margin).min(most)]
    });
    mean.is_finite().then_some(CorrectedMean {
        mean,
        stderr,
        ci95,
        labels: labels.count,
        skipped: 0,
    })
}

/// The variance of the first values, their covariance with the second, and the variance of those.
fn covariances(weighted: &[([f64; 2], f64)]) -> [f64; 3] {
    let total: f64 = weighted.iter().map(|(_, weight)| weight).sum();
    let average = |of: &dyn Fn([f64; 2]) -> f64| {
        weighted.iter().map(|&(pair, weight)| weight * of(pair)).sum::<f64>() / total
    };
    let means = [average(&|pair| pair[0]), average(&|pair| pair[1])];
    [(0, 0), (0, 1), (1, 1)]
        .map(|(a, b)| average(&|pair| (pair[a] - means[a]) * (pair[b] - means[b])))
}

/// Each task's share of the estimate's error, summed within its cluster.
#[derive(Default)]
struct ClusteredErrors {
    all: Moments,
    unclustered: Moments,
    sums: BTreeMap<Cluster, f64>,
}

impl ClusteredErrors {
    fn add(&mut self, error: f64, cluster: Option<Cluster>) {
        self.all.add(error);
        match cluster {
            Some(cluster) => *self.sums.entry(cluster).or_default() += error,
            None => self.unclustered.add(error),
        }
    }

    /// What the variance gains because the tasks of a cluster move together.
    fn added_variance(&self) -> f64 {
        let Self { all, unclustered, sums } = self;
        let units = unclustered.count + sums.len() as u64;
        if units == all.count || units < 2 {
            return 0.0;
        }
        let alone = unclustered.squares + unclustered.count as f64 * unclustered.mean.powi(2);
        let squares = alone + sums.values().map(|sum| sum * sum).sum::<f64>();
        (squares * units as f64 / (units - 1) as f64 - all.squares).max(0.0)
    }
}

#[cfg(test)]
mod tests {
    use super::super::{assert_close, wilson};
    use super::*;

    fn drawn(score: f64, label: Option<f64>) -> GradedTask {
        GradedTask { drawn: Some(DrawnEpisode { score, label }), ..other(score) }
    }

    fn other(mean: f64) -> GradedTask {
        GradedTask { mean, cluster: None, drawn: None }
    }

    /// A grader that passes every right answer and two wrong ones in five: 0.70 for a true 0.50.
    fn lenient(is_right: bool, random: &mut fastrand::Rng) -> f64 {
        f64::from(is_right || random.f64() < 0.4)
    }

    /// In how many of 1,000 trials the interval holds 0.5.
    fn coverage(mut trial: impl FnMut(&mut fastrand::Rng) -> Vec<GradedTask>) -> usize {
        let intervals = (0..1000).map(|seed| {
            CorrectedMean::of(&trial(&mut fastrand::Rng::with_seed(seed))).unwrap().ci95.unwrap()
        });
        intervals.filter(|&[low, high]| low <= 0.5 && 0.5 <= high).count()
    }

    #[test]
    fn a_hundred_labels_cover_the_truth_and_are_worth_more_with_the_grader() {
        let mut widest: f64 = 0.0;
        let covered = coverage(|random| {
            let mut right = 0.0;
            let task = |at| {
                let is_right = random.bool();
                let score = lenient(is_right, random);
                right += f64::from(at < 100 && is_right);
                if at < 100 { drawn(score, Some(is_right.into())) } else { other(score) }
            };
            let tasks: Vec<_> = (0..1000).map(task).collect();
            let [low, high] = CorrectedMean::of(&tasks).unwrap().ci95.unwrap();
            let [least, most] = wilson(right / 100.0, 100.0);
            widest = widest.max((high - low) / (most - least));
            tasks
        });
        eprintln!("covered {covered} of 1,000, at most {widest:.3} as wide as the labels alone");
        assert!(covered >= 920 && widest < 1.0, "{covered}, {widest}");
    }

    #[test]
    fn skipping_the_graders_mistakes_widens_the_interval_until_it_covers() {
        let covered = coverage(|random| {
            let task = |at| {
                let is_right = random.bool();
                let (score, label) = (lenient(is_right, random), f64::from(is_right));
                if at < 100 {
                    drawn(score, (score == label).then_some(label))
                } else {
                    other(score)
                }
            };
            (0..300).map(task).collect()
        });
        assert!(covered >= 920, "{covered}");
    }

    #[test]
    fn tasks_that_move_together_add_no_certainty() {
        let covered = coverage(|random| {
            let clusters: Vec<_> = (0..30).map(|_| random.bool()).collect();
            let task = |at| {
                let cluster = random.u32(..30);
                let is_right = clusters[cluster as usize];
                let score = lenient(is_right, random);
                let task =
                    if at < 100 { drawn(score, Some(is_right.into())) } else { other(score) };
                GradedTask { cluster: Some(Cluster(cluster)), ..task }
            };
            (0..300).map(task).collect()
        });
        assert!(covered >= 920, "{covered}");
    }

    #[test]
    fn the_figures_are_those_worked_by_hand() {
        let sample = [(1.0, 1.0, 50), (1.0, 0.0, 10), (0.0, 1.0, 2), (0.0, 0.0, 38)];
        let sample = sample.map(|(score, label, count)| vec![drawn(score, Some(label)); count]);
        let tasks = [sample.concat(), vec![other(1.0); 630], vec![other(0.0); 270]].concat();
        let corrected = CorrectedMean::of(&tasks).unwrap();
        assert_close(corrected.mean, 0.5890, 5e-5);
        assert_close(corrected.stderr.unwrap(), 0.03475, 5e-6);
        assert_close(CorrectedMean::of(&tasks[..100]).unwrap().mean, 0.52, 1e-12);
    }

    #[test]
    fn no_interval_has_zero_width_or_leaves_the_scale() {
        let values = [0.0, 0.5, 1.0, 7.0];
        for (score, label) in values.into_iter().flat_map(|a| values.map(|b| (a, b))) {
            for (inside, outside) in [(2, 0), (2, 1), (100, 0), (100, 900)] {
                let tasks = [vec![drawn(score, Some(label)); inside], vec![other(1.0); outside]];
                let [low, high] = CorrectedMean::of(&tasks.concat()).unwrap().ci95.unwrap();
                assert!(0.0 <= low && low + 0.005 < high && high <= score.max(label).max(1.0));
            }
        }
        assert_eq!(CorrectedMean::of(&[drawn(1.0, Some(1.0)), other(1.0)]), None);
    }
}

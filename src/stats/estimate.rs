//! A mean with its standard error and interval, computed together in one pass.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use statrs::distribution::{ContinuousCDF, StudentsT};

use super::TOLERANCE;

/// The normal distribution's 97.5th percentile.
pub(super) const Z95: f64 = 1.959_963_984_540_054;

/// A standard error this small beside its mean is only the rounding of equal values.
const ROUNDING: f64 = 1e-14;

/// Names a set of tasks whose results move together.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Cluster(pub u32);

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct Estimate {
    pub mean: Option<f64>,
    pub stderr: Option<f64>,
    pub ci95: Option<[f64; 2]>,
    /// How `ci95` was made.
    pub interval: Option<Interval>,
    pub tasks: u64,
    /// `None` unless some tasks share a cluster.
    pub clusters: Option<u64>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Interval {
    Wilson,
    T,
    /// Every task gave the same value. See [`Sample::estimate_within`].
    Unanimous,
    /// From the intervals of the parts of a [mean of means](super::macro_mean).
    Combined,
}

impl Estimate {
    /// How many independent things were measured.
    pub fn units(&self) -> u64 {
        self.clusters.unwrap_or(self.tasks)
    }
}

/// One value for each task. Memory grows with the clusters only.
#[derive(Debug, Clone, Default)]
pub struct Sample {
    all: Moments,
    /// The tasks that are in no cluster, each of which is a cluster of its own.
    unclustered: Moments,
    clusters: BTreeMap<Cluster, Moments>,
    /// Whether some value is not the outcome of a single trial scored 0 or 1.
    is_nonbinary: bool,
}

impl Sample {
    /// Adds a task whose `value` is the mean of `rollouts` episodes.
    pub fn add(&mut self, value: f64, rollouts: u32, cluster: Option<Cluster>) {
        self.is_nonbinary |= rollouts != 1 || (value != 0.0 && value != 1.0);
        self.all.add(value);
        match cluster {
            Some(cluster) => self.clusters.entry(cluster).or_default().add(value),
            None => self.unclustered.add(value),
        }
    }

    /// Wilson's interval for independent tasks with one binary rollout each, else that of
    /// [`estimate_within`](Self::estimate_within) 0 to 1.
    pub fn estimate(&self) -> Estimate {
        let by_t = self.estimate_within([0.0, 1.0]);
        match by_t.mean {
            Some(mean) if !self.is_nonbinary && by_t.clusters.is_none() => Estimate {
                ci95: Some(wilson(mean, by_t.tasks as f64)),
                interval: Some(Interval::Wilson),
                ..by_t
            },
            _ => by_t,
        }
    }

    /// Student's interval, unless the tasks agree, which Student's takes for certainty. Then
    /// Wilson's bound says what share of tasks could differ unseen, and they could lie anywhere in
    /// the range. If the value is outside the range, nothing bounds them, and there is no interval.
    pub fn estimate_within(&self, [least, most]: [f64; 2]) -> Estimate {
        let by_t = self.t_estimate();
        let (Some(mean), Some(stderr)) = (by_t.mean, by_t.stderr) else { return by_t };
        if stderr > ROUNDING * mean.abs() {
            return by_t;
        }
        if mean < least - TOLERANCE || mean > most + TOLERANCE {
            return Estimate { ci95: None, interval: None, ..by_t };
        }
        let [_, unseen] = wilson(0.0, by_t.units() as f64);
        let ci95 = [mean - unseen * (mean - least), mean + unseen * (most - mean)];
        Estimate { ci95: Some(ci95), interval: Some(Interval::Unanimous), ..by_t }
    }

    pub(super) fn t_estimate(&self) -> Estimate {
        let tasks = self.all.count;
        let units = self.unclustered.count + self.clusters.len() as u64;
        let mean = (tasks > 0).then(|| self.all.sum / tasks as f64).filter(|mean| mean.is_finite());
        let stderr = (units > 1).then(|| self.stderr(units as f64)).filter(|se| se.is_finite());
        let ci95 = match (mean, stderr) {
            (Some(mean), Some(stderr)) => {
                let margin = t95(units - 1) * stderr;
                Some([mean - margin, mean + margin])
            }
            _ => None,
        };
        let (interval, clusters) = (ci95.map(|_| Interval::T), (units < tasks).then_some(units));
        Estimate { mean, stderr, ci95, interval, tasks, clusters }
    }

    fn stderr(&self, units: f64) -> f64 {
        let offset = |part: &Moments| part.mean - self.all.mean;
        let unclustered = self.unclustered.squares
            + self.unclustered.count as f64 * offset(&self.unclustered).powi(2);
        let clusters =
            self.clusters.values().map(|part| (part.count as f64 * offset(part)).powi(2));
        (units / (units - 1.0) * (unclustered + clusters.sum::<f64>())).sqrt()
            / self.all.count as f64
    }
}

/// Welford's running moments, which do not cancel when values are large and close together.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Moments {
    pub count: u64,
    pub mean: f64,
    /// The sum of squared deviations from the mean.
    pub squares: f64,
    /// Exact for whole numbers, so that 3 of 4 is reported as 0.75 to the last bit.
    sum: f64,
}

impl Moments {
    pub fn add(&mut self, value: f64) {
        let step = value - self.mean;
        self.count += 1;
        self.sum += value;
        self.mean += step / self.count as f64;
        self.squares += step * (value - self.mean);
    }
}

/// Wilson's 95% interval for the `share` of `trials` that passed.
pub fn wilson(share: f64, trials: f64) -> [f64; 2] {
    let pull = Z95 * Z95 / trials;
    let lower = |share: f64| {
        let margin = Z95 * (share * (1.0 - share) / trials + pull / (4.0 * trials)).sqrt();
        if share == 0.0 { 0.0 } else { (share + pull / 2.0 - margin) / (1.0 + pull) }
    };
    [lower(share), 1.0 - lower(1.0 - share)]
}

/// The 97.5th percentile of Student's t.
pub(super) fn t95(freedom: u64) -> f64 {
    let freedom = freedom as f64;
    match StudentsT::new(0.0, 1.0, freedom) {
        Ok(t) if freedom < 1000.0 => t.inverse_cdf(0.975),
        // Inverting the beta function loses digits here, where this series is good to eight.
        _ => {
            let first = (Z95.powi(3) + Z95) / 4.0;
            let second = (5.0 * Z95.powi(5) + 16.0 * Z95.powi(3) + 3.0 * Z95) / 96.0;
            Z95 + first / freedom + second / freedom.powi(2)
        }
    }
}

#[cfg(test)]
mod tests {
    use super::super::assert_close;
    use super::*;

    fn sample(rollouts: u32, values: impl IntoIterator<Item = (f64, Option<u32>)>) -> Estimate {
        let mut sample = Sample::default();
        for (value, cluster) in values {
            sample.add(value, rollouts, cluster.map(Cluster));
        }
        sample.estimate()
    }

    #[test]
    fn the_task_is_the_unit() {
        let estimate = sample(4, [1.0, 0.5, 0.0, 0.75].map(|value| (value, None)));
        assert_eq!((estimate.mean, estimate.interval), (Some(0.5625), Some(Interval::T)));
        assert_close(estimate.stderr.unwrap(), 0.2135, 5e-5);
    }

    #[test]
    fn binary_results_have_width_at_the_extremes() {
        let [low, high] = sample(1, [(0.0, None); 30]).ci95.unwrap();
        assert_eq!(low, 0.0);
        assert_close(high, 0.1135, 5e-5);
        assert_eq!(sample(1, [(1.0, None); 30]).ci95.unwrap(), [1.0 - high, 1.0]);
    }

    #[test]
    fn tasks_that_agree_are_no_certainty() {
        let all_pass = sample(2, [(1.0, None); 5]);
        assert_eq!(all_pass.interval, Some(Interval::Unanimous));
        assert_close(all_pass.ci95.unwrap()[0], 0.5655, 5e-5);
        assert_eq!(all_pass.ci95.unwrap()[1], 1.0);

        let [low, high] = sample(3, [(0.1 + 0.2, None), (0.3, None)]).ci95.unwrap();
        assert_close(low, 0.3 * 0.3424, 5e-5);
        assert_close(high, 1.0 - 0.7 * 0.3424, 5e-5);
        assert_eq!(sample(1, [(7.0, None); 5]).ci95, None);
    }

    #[test]
    fn copies_within_a_cluster_add_no_certainty() {
        let values = [1.0, 0.0, 1.0, 1.0, 0.0];
        let once = sample(2, values.map(|value| (value, None)));
        let copied = sample(1, (0..15).map(|at| (values[at % 5], Some(at as u32 % 5))));
        assert_eq!((copied.clusters, copied.interval), (Some(5), Some(Interval::T)));
        assert_close(copied.ci95.unwrap()[0], once.ci95.unwrap()[0], 1e-12);
    }

    #[test]
    fn a_task_without_a_cluster_is_its_own() {
        let named = sample(2, [(0.5, Some(0)), (1.0, Some(0)), (0.0, Some(1)), (0.25, Some(2))]);
        let unnamed = sample(2, [(0.5, Some(0)), (1.0, Some(0)), (0.0, None), (0.25, None)]);
        assert_close(unnamed.stderr.unwrap(), named.stderr.unwrap(), 1e-12);
    }

    #[test]
    fn what_cannot_be_known_is_none() {
        assert_eq!(sample(1, []), Estimate::default());
        assert_eq!(sample(2, [(0.5, None)]).stderr, None);
        assert_eq!(sample(1, [(1.0, Some(0)), (0.0, Some(0))]).ci95, None);
        assert_eq!(sample(1, [(f64::MAX, None), (-f64::MAX, None)]).ci95, None);
    }

    #[test]
    fn percentiles_of_t_are_scipys_at_every_size() {
        let scipy =
            [(1, 12.706204736), (999, 1.962341461), (1000, 1.962339081), (1_000_000, 1.959966357)];
        for (freedom, t) in scipy {
            assert_close(t95(freedom), t, 1e-8);
        }
    }

    #[test]
    fn a_large_offset_does_not_swamp_the_error() {
        let estimate = sample(1, [1e9 + 1.0, 1e9 + 2.0, 1e9 + 3.0].map(|value| (value, None)));
        assert_close(estimate.stderr.unwrap(), (1.0_f64 / 3.0).sqrt(), 1e-9);
    }
}

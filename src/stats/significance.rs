//! Whether a paired difference could be chance. Every p-value is two-sided.

use std::f64::consts::LN_2;

use statrs::distribution::{ContinuousCDF, StudentsT};
use statrs::function::factorial::ln_binomial;

use super::Estimate;
use super::estimate::{Moments, Z95};

/// The normal distribution's 80th percentile.
const Z_POWER: f64 = 0.841_621_233_572_914_3;

/// McNemar's exact test, from the counts of tasks that only one side or the other passed.
pub fn mcnemar(better: u64, worse: u64) -> f64 {
    let (flips, fewer) = (better + worse, better.min(worse));
    // The tail is summed as multiples of its largest term, which alone can underflow.
    let (mut term, mut tail) = (1.0, 1.0);
    for count in (1..=fewer).rev() {
        term *= count as f64 / (flips - count + 1) as f64;
        tail += term;
    }
    let largest = ln_binomial(flips, fewer) - flips as f64 * LN_2;
    if flips <= 2 * fewer + 1 { 1.0 } else { (2.0 * tail * largest.exp()).min(1.0) }
}

/// Student's test that the mean of a difference is 0.
pub fn t_test(difference: &Estimate) -> Option<f64> {
    two_sided_t(difference.mean?, difference.stderr?, difference.units() as f64 - 1.0)
}

pub(super) fn two_sided_t(mean: f64, stderr: f64, freedom: f64) -> Option<f64> {
    let t = StudentsT::new(0.0, 1.0, freedom).ok()?;
    Some(if mean == 0.0 { 1.0 } else { 2.0 * t.sf(mean.abs() / stderr) })
}

/// The smallest true difference that a test at 5% would find four times in five.
pub fn detectable_difference(stderr: f64) -> f64 {
    (Z95 + Z_POWER) * stderr
}

/// Holm's adjustment of a family of p-values, in the order given.
pub fn holm(family: &[Option<f64>]) -> Vec<Option<f64>> {
    let mut known: Vec<_> = (0..).zip(family).filter_map(|(at, p)| Some((at, (*p)?))).collect();
    known.sort_by(|a, b| a.1.total_cmp(&b.1));
    let (mut adjusted, mut floor) = (vec![None; family.len()], 0.0_f64);
    for (rank, &(at, p)) in known.iter().enumerate() {
        floor = floor.max(p * (known.len() - rank) as f64).min(1.0);
        adjusted[at] = Some(floor);
    }
    adjusted
}

/// Pearson's correlation, in one pass.
#[derive(Debug, Default)]
pub struct Correlation {
    a: Moments,
    b: Moments,
    products: f64,
}

impl Correlation {
    pub fn add(&mut self, a: f64, b: f64) {
        self.b.add(b);
        self.products += (a - self.a.mean) * (b - self.b.mean);
        self.a.add(a);
    }

    /// `None` if either side never varies.
    pub fn value(&self) -> Option<f64> {
        let r = self.products / (self.a.squares * self.b.squares).sqrt();
        r.is_finite().then(|| r.clamp(-1.0, 1.0))
    }
}

#[cfg(test)]
mod tests {
    use super::super::{Sample, assert_close};
    use super::*;

    fn p_of(differences: &[f64]) -> Option<f64> {
        let mut sample = Sample::default();
        for &difference in differences {
            sample.add(difference, 1, None);
        }
        t_test(&sample.t_estimate())
    }

    #[test]
    fn mcnemar_is_exact() {
        assert_close(mcnemar(8, 2), 112.0 / 1024.0, 1e-12);
        assert_eq!(mcnemar(2, 8), mcnemar(8, 2));
        assert_eq!([mcnemar(0, 0), mcnemar(5, 5), mcnemar(1, 0)], [1.0; 3]);
    }

    #[test]
    fn differences_that_never_vary_still_have_an_answer() {
        assert_eq!(p_of(&[0.0, 0.0, 0.0]), Some(1.0));
        assert_eq!(p_of(&[0.5, 0.5, 0.5]), Some(0.0));
        assert_eq!(p_of(&[0.5]), None);
    }

    #[test]
    fn both_tests_agree_with_scipy_on_a_million_tasks() {
        assert_close(mcnemar(249_500, 250_500), 0.157_714_661, 1e-7);
        for (t, p) in [(0.5, 0.617_075_187), (1.7, 0.089_131_236), (2.0, 0.045_500_534)] {
            let (mean, stderr) = (Some(t), Some(1.0));
            let difference = Estimate { mean, stderr, tasks: 1_000_000, ..Estimate::default() };
            assert_close(t_test(&difference).unwrap(), p, 1e-7);
        }
    }

    #[test]
    fn holm_keeps_the_order_of_the_evidence() {
        let adjusted = holm(&[Some(0.04), None, Some(0.01), Some(0.03), Some(0.9)]);
        assert_eq!(adjusted, [Some(0.09), None, Some(0.04), Some(0.09), Some(0.9)]);
    }

    #[test]
    fn correlation_needs_variation() {
        let of = |pairs: &[(f64, f64)]| {
            let mut correlation = Correlation::default();
            for &(a, b) in pairs {
                correlation.add(a, b);
            }
            correlation.value()
        };
        assert_close(of(&[(1.0, 1.0), (2.0, 3.0), (3.0, 2.0)]).unwrap(), 0.5, 1e-12);
        assert_eq!(of(&[(1.0, 1.0), (1.0, 0.0)]), None);
    }
}

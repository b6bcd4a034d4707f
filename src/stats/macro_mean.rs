//! The mean of independent estimates, each of which weighs the same.

use super::significance::two_sided_t;
use super::{Estimate, Interval};

/// Each figure is known only if that of every part is.
///
/// The interval is made of the parts' own, by adding their margins in squares on each side (the
/// method known as MOVER). One made of the standard error would have no width where the parts are
/// at 0% or 100%, and would be too narrow where a part has few tasks.
pub fn macro_mean(parts: &[Estimate]) -> Estimate {
    let count = match parts {
        [] => return Estimate::default(),
        [only] => return *only,
        _ => parts.len() as f64,
    };
    let in_squares = |of: fn(&Estimate) -> Option<f64>| {
        let sum: Option<f64> = parts.iter().map(|part| Some(of(part)?.powi(2))).sum();
        Some(sum?.sqrt() / count)
    };
    let mean = parts.iter().map(|part| part.mean).sum::<Option<f64>>().map(|sum| sum / count);
    let below = in_squares(|part| Some(part.mean? - part.ci95?[0]));
    let above = in_squares(|part| Some(part.ci95?[1] - part.mean?));
    let ci95 =
        mean.zip(below.zip(above)).map(|(mean, (below, above))| [mean - below, mean + above]);
    let tasks = parts.iter().map(|part| part.tasks).sum();
    let units = parts.iter().map(Estimate::units).sum();
    Estimate {
        mean,
        stderr: in_squares(|part| part.stderr),
        ci95,
        interval: ci95.map(|_| Interval::Combined),
        tasks,
        clusters: (units < tasks).then_some(units),
    }
}

/// The test that the [`macro_mean`] of some differences is 0, with Welch's degrees of freedom.
/// `None` if none of them varies.
pub fn welch_test(differences: &[Estimate]) -> Option<f64> {
    let (mut variance, mut spread) = (0.0, 0.0);
    for part in differences {
        let own = part.stderr?.powi(2);
        variance += own;
        spread += own.powi(2) / (part.units() as f64 - 1.0);
    }
    let Estimate { mean, stderr, .. } = macro_mean(differences);
    two_sided_t(mean?, stderr?, variance.powi(2) / spread)
}

#[cfg(test)]
mod tests {
    use super::super::{Sample, assert_close};
    use super::*;

    fn passing(passed: u32, tasks: u32) -> Estimate {
        let mut sample = Sample::default();
        for task in 0..tasks {
            sample.add(f64::from(task < passed), 1, None);
        }
        sample.estimate()
    }

    /// Newcombe (1998) gives 0.0524 to 0.3339 for 56/70 minus 48/80, which is this mean, doubled,
    /// less 1.
    #[test]
    fn the_interval_of_two_proportions_is_newcombes() {
        let [low, high] = macro_mean(&[passing(56, 70), passing(32, 80)]).ci95.unwrap();
        assert_close(2.0 * low - 1.0, 0.0524, 5e-5);
        assert_close(2.0 * high - 1.0, 0.3339, 5e-5);
    }

    #[test]
    fn perfect_parts_are_no_certainty_and_an_unknown_part_gives_no_mean() {
        let [low, high] = macro_mean(&[passing(10, 10), passing(20, 20)]).ci95.unwrap();
        assert!(low < 0.9 && high == 1.0, "{low} to {high}");
        assert_eq!(welch_test(&[passing(10, 10), passing(20, 20)]), None);
        assert_eq!(macro_mean(&[passing(1, 2), Estimate::default()]).mean, None);
    }
}

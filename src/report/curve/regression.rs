//! Finds where a line fell by more than chance.
//!
//! Each step is tested against the one before, and stretches of 2, 4, 8... steps against the stretch
//! before. The long ones reveal a slide whose every step is too small to see, and a drop among steps
//! that have few tasks each. The two stretches are equally long, as the difference of a long one's
//! mean and a short one's is skewed, which would mislead a t-test.

use std::fmt::{self, Display};
use std::ops::Range;

use serde::Serialize;

use super::rewards::{StepRewards, TaskReward, estimate};
use super::series::Series;
use crate::report::pairing::{SIGNIFICANCE, TaskCounts, Test, paired_test};
use crate::stats::{self, Correlation, Estimate, Interval, Sample, TOLERANCE};

#[derive(Debug, Clone, Serialize)]
pub struct Regression {
    /// The first step after a drop, or the lowest of a slide.
    pub step: u32,
    /// Whether it is a slide over several steps.
    pub gradual: bool,
    /// The runs to compare: from before, and at `step`.
    pub a: String,
    pub b: String,
    /// Whether those two have tasks in common.
    pub comparable: bool,
    /// The step of `a`.
    pub from: u32,
    /// Their places in the series.
    #[serde(skip)]
    pub places: [usize; 2],
    /// The steps that were tested: on each side of a drop, or in two halves for a slide.
    pub before: Stretch,
    pub after: Stretch,
    /// Whether the stretches were compared on the tasks that they share.
    pub paired: bool,
    pub p_holm: f64,
}

#[derive(Debug, Clone, Copy, Serialize)]
pub struct Stretch {
    /// The first and the last.
    pub steps: [u32; 2],
    pub mean: f64,
    pub tasks: u64,
}

/// A test of the second half of `steps` against the first.
pub(super) struct Candidate {
    steps: Range<usize>,
    halves: [Estimate; 2],
    is_paired: bool,
    p: f64,
}

impl Display for Regression {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.gradual {
            write!(f, "Slid from step {} to {}", self.from, self.step)
        } else {
            write!(f, "Fell at step {}", self.step)
        }
    }
}

impl Display for Stretch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.steps {
            [first, last] if first == last => write!(f, "step {first}"),
            [first, last] => write!(f, "steps {first}–{last}"),
        }
    }
}

/// About three tests for each step.
pub(super) fn candidates(steps: &[StepRewards]) -> Vec<Candidate> {
    let half = steps.len() / 2;
    let doubling = std::iter::successors(Some(1), |width| Some(2 * width));
    let mut all = Vec::new();
    for width in doubling.take_while(|&width| width < half).chain((half > 0).then_some(half)) {
        // From the end, so that the newest step is tested at every width.
        let starts = (0..=steps.len() - 2 * width).rev().step_by(width.div_ceil(2));
        all.extend(starts.filter_map(|start| Candidate::of(steps, start..start + 2 * width)));
    }
    all
}

/// Holm's adjustment, over the tests of all the lines.
pub(super) fn adjust(lines: &mut [Vec<Candidate>]) {
    let family: Vec<_> = lines.iter().flatten().map(|test| Some(test.p)).collect();
    for (test, p) in lines.iter_mut().flatten().zip(stats::holm(&family).into_iter().flatten()) {
        test.p = p;
    }
}

/// One for each fall among `tests`, whose p-values have been adjusted.
pub(super) fn regressions(
    mut tests: Vec<Candidate>,
    rewards: &[StepRewards],
    series: &Series,
) -> Vec<Regression> {
    tests.retain(|test| test.p < SIGNIFICANCE && test.halves[1].mean < test.halves[0].mean);
    let mut found: Vec<_> =
        tests.iter().filter_map(|test| Some((test, test.locate(rewards, series)?))).collect();
    // A drop is placed best by the shortest stretches that show it, and a slide by the clearest.
    let width = |(test, fall): &(&Candidate, Regression)| {
        if fall.gradual { usize::MAX } else { test.steps.len() }
    };
    found.sort_by(|x, y| width(x).cmp(&width(y)).then(x.0.p.total_cmp(&y.0.p)));
    let mut kept: Vec<Regression> = Vec::new();
    for (Candidate { steps, .. }, fall) in found {
        let is_apart = |Regression { places: [a, b], .. }: &Regression| {
            *b <= steps.start || a + 1 >= steps.end
        };
        if kept.iter().all(is_apart) {
            kept.push(fall);
        }
    }
    kept.sort_by_key(|fall| fall.step);
    kept
}

impl Candidate {
    /// `None` if no outcome of the test could be significant, so that it does not weaken the others.
    fn of(all: &[StepRewards], steps: Range<usize>) -> Option<Self> {
        let (before, after) = all[steps.clone()].split_at(steps.len() / 2);
        let (a, b) = (task_means(before), task_means(after));
        let pairs: Vec<_> = a.iter().filter_map(|a| Some([a, a.among(&b)?])).collect();
        let is_paired = 2 * pairs.len() >= a.len().min(b.len());
        let (halves, p) = if is_paired {
            paired(&pairs)?
        } else if steps.end == all.len() && after.last()?.is_unfinished {
            // The episodes that end first are not like the rest.
            return None;
        } else {
            let halves = [&a, &b].map(estimate);
            (halves, unpaired(&halves, &estimate(a.iter().chain(&b)))?)
        };
        Some(Self { steps, halves, is_paired, p })
    }

    fn locate(&self, rewards: &[StepRewards], series: &Series) -> Option<Regression> {
        let known = self.steps.clone().filter_map(|at| Some((at, rewards[at].mean()?)));
        let (places, means): (Vec<_>, Vec<_>) = known.unzip();
        let (gradual, ends) = match drop_in(&means) {
            Some(at) => (false, [at - 1, at]),
            None => (true, slide_in(&means)?),
        };
        let places = ends.map(|at| places[at]);
        let [a, b] = places.map(|at| &series.steps[at]);
        let [of_a, of_b] = places.map(|at| &rewards[at].tasks);
        let Range { start, end } = self.steps;
        let split = if gradual { start.midpoint(end) } else { places[1] };
        let stretch = |own: Range<usize>| {
            let steps = [own.start, own.end - 1].map(|at| series.steps[at].step);
            let Estimate { mean, tasks, .. } = estimate(&task_means(&rewards[own]));
            Some(Stretch { steps, mean: mean?, tasks })
        };
        Some(Regression {
            step: b.step,
            gradual,
            a: a.run.clone(),
            b: b.run.clone(),
            comparable: of_a.iter().any(|task| task.among(of_b).is_some()),
            from: a.step,
            places,
            before: stretch(start..split)?,
            after: stretch(split..end)?,
            paired: self.is_paired,
            p_holm: self.p,
        })
    }
}

/// Each task's mean over the steps that have it, in order of task.
fn task_means(steps: &[StepRewards]) -> Vec<TaskReward> {
    let mut all: Vec<_> = steps.iter().flat_map(|step| &step.tasks).collect();
    all.sort_by_key(|reward| reward.task);
    let mean = |same: &[&TaskReward]| TaskReward {
        mean: same.iter().map(|reward| reward.mean).sum::<f64>() / same.len() as f64,
        episodes: same.iter().map(|reward| reward.episodes).sum(),
        ..*same[0]
    };
    all.chunk_by(|a, b| a.task == b.task).map(mean).collect()
}

/// Each side's estimate, and the p-value that `compare` would give.
fn paired(pairs: &[[&TaskReward; 2]]) -> Option<([Estimate; 2], f64)> {
    let (mut differences, mut outcomes) = (Sample::default(), TaskCounts::default());
    for [a, b] in pairs {
        let difference = if (b.mean - a.mean).abs() < TOLERANCE { 0.0 } else { b.mean - a.mean };
        differences.add(difference, 1, a.cluster);
        outcomes.add(difference);
    }
    let halves = [0, 1].map(|side| estimate(pairs.iter().map(|pair| pair[side])));
    let is_binary = halves.iter().all(|half| half.interval == Some(Interval::Wilson));
    let (test, p) = paired_test(&differences.estimate(), outcomes, is_binary);
    let moved = outcomes.better + outcomes.worse;
    let can_tell =
        if test == Test::T { moved > 1 } else { stats::mcnemar(moved, 0) < SIGNIFICANCE };
    Some((halves, p.filter(|_| can_tell)?))
}

/// A t-test with the spread of `both` sides together, and the smaller side's degrees of freedom. Each
/// side's own spread is often none at all where rewards are 0 or 1, and would pass for certainty.
fn unpaired([a, b]: &[Estimate; 2], both: &Estimate) -> Option<f64> {
    let stderr = both.stderr? * both.tasks as f64 / (a.tasks as f64 * b.tasks as f64).sqrt();
    stats::t_test(&Estimate {
        mean: Some(b.mean? - a.mean?),
        stderr: (stderr > TOLERANCE).then_some(stderr),
        tasks: a.units().min(b.units()),
        ..Estimate::default()
    })
}

/// The first of the lower means, if two levels fit them clearly better than a sloping line does.
fn drop_in(means: &[f64]) -> Option<usize> {
    let (count, total) = (means.len() as f64, means.iter().sum::<f64>());
    let (mut sum, mut best, mut slope) = (0.0, (0.0, None), Correlation::default());
    for (at, &mean) in means.iter().enumerate() {
        let before = at as f64;
        let excess = sum - before * total / count;
        let explained = excess.powi(2) * count / (before * (count - before));
        if at > 0 && excess > 0.0 && explained > best.0 {
            best = (explained, Some(at));
        }
        sum += mean;
        slope.add(before, mean);
    }
    let squares: f64 = means.iter().map(|mean| (mean - total / count).powi(2)).sum();
    let (off_levels, off_line) = (squares - best.0, squares * (1.0 - slope.value()?.powi(2)));
    // A likelihood ratio of e², with the noise judged by what each fit leaves over.
    best.1.filter(|_| means.len() == 2 || off_levels * (4.0 / count).exp() < off_line)
}

/// The highest mean of the first half, and the lowest of the second: of equals, the nearest.
fn slide_in(means: &[f64]) -> Option<[usize; 2]> {
    let (middle, by_mean) =
        (means.len() / 2, |a: &usize, b: &usize| means[*a].total_cmp(&means[*b]));
    Some([(0..middle).max_by(by_mean)?, (middle..means.len()).min_by(by_mean)?])
}

#[cfg(test)]
mod tests {
    use super::super::series::Step;
    use super::super::training::JoinedBy;
    use super::*;

    /// The regressions of a line whose task `t` passes at step `s` with the chance `chance(s, t)`.
    fn simulate(
        seed: u64,
        [steps, tasks, rollouts]: [u32; 3],
        shares_tasks: bool,
        chance: impl Fn(u32, u32) -> f64,
    ) -> Vec<Regression> {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut reward = |step: u32, task: u32| {
            let passed = (0..rollouts).filter(|_| random.f64() < chance(step, task)).count();
            let task = if shares_tasks { task } else { step * tasks + task };
            let mean = passed as f64 / f64::from(rollouts);
            TaskReward { task, cluster: None, mean, episodes: rollouts }
        };
        let mut step = |step| StepRewards {
            tasks: (0..tasks).map(|task| reward(step, task)).collect(),
            is_unfinished: false,
        };
        let rewards: Vec<_> = (0..steps).map(&mut step).collect();
        let mut tests = candidates(&rewards);
        adjust(std::slice::from_mut(&mut tests));
        let series = Series {
            name: String::new(),
            joined_by: JoinedBy::Choice,
            taskset: String::new(),
            steps: (0..steps).map(|step| Step { step, run: String::new(), model: None }).collect(),
            replaced: Vec::new(),
            left_out: Vec::new(),
            runs: Vec::new(),
        };
        regressions(tests, &rewards, &series)
    }

    #[test]
    fn noise_is_seldom_marked() {
        for shares_tasks in [true, false] {
            for (size, chance) in [([6, 40, 1], 0.5), ([6, 8, 4], 0.9), ([40, 16, 2], 0.8)] {
                let is_marked =
                    |&seed: &u64| !simulate(seed, size, shares_tasks, |_, _| chance).is_empty();
                let marked = (0..200).filter(is_marked).count();
                assert!(marked <= 10, "{marked} of 200 with {size:?}, {shares_tasks}");
            }
        }
    }

    #[test]
    fn a_drop_is_marked_once_at_its_step() {
        for shares_tasks in [true, false] {
            let chance = |step, _| if step < 37 { 0.8 } else { 0.4 };
            let found = simulate(1, [100, 16, 4], shares_tasks, chance);
            assert_eq!(Vec::from_iter(found.iter().map(|it| (it.step, it.gradual))), [(37, false)]);
        }
    }

    #[test]
    fn a_slide_is_caught_though_no_step_of_it_is_significant() {
        let found = simulate(1, [6, 40, 1], true, |step, task| f64::from(task >= 3 * step));
        assert_eq!(
            Vec::from_iter(found.iter().map(|it| (it.places, it.gradual))),
            [([0, 5], true)]
        );
    }
}

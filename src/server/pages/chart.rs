//! The geometry of the small charts. Positions are percentages, so the charts stretch with the page
//! while their text keeps its size.

use crate::report::{Breakdown, PairedDifference, SIGNIFICANCE, Summary};
use crate::stats::Estimate;

/// With more points than these, only some have room for their values, and for their k.
const POINTS_WITH_VALUES: usize = 5;
const POINTS_WITH_TICKS: usize = 8;

/// The range of values that an axis spans.
#[derive(Debug, Clone, Copy)]
pub struct Scale {
    pub low: f64,
    pub high: f64,
}

/// A mean and its interval, placed on a [`Scale`].
pub struct Whisker {
    pub low: String,
    pub mean: String,
    pub high: String,
}

impl Scale {
    /// From 0 to 1, and further where a mean lies outside.
    pub fn of(estimates: &[&Estimate]) -> Self {
        let means = estimates.iter().filter_map(|estimate| estimate.mean);
        means.fold(Self { low: 0.0, high: 1.0 }, |Self { low, high }, mean| Self {
            low: if mean < low { 1.25 * mean } else { low },
            high: if mean > high { 1.25 * mean } else { high },
        })
    }

    /// With 0 in the middle, and room for the intervals.
    pub fn around_zero(estimates: &[&Estimate]) -> Self {
        let values =
            estimates.iter().flat_map(|one| one.ci95.into_iter().flatten().chain(one.mean));
        let reach = 1.2 * values.map(f64::abs).fold(0.01, f64::max);
        Self { low: -reach, high: reach }
    }

    pub fn whisker(&self, estimate: &Estimate) -> Option<Whisker> {
        let mean = estimate.mean?;
        let at = |value: f64| percent((value - self.low) / (self.high - self.low));
        let [low, high] = estimate.ci95.unwrap_or([mean; 2]).map(at);
        Some(Whisker { low, mean: at(mean), high })
    }
}

/// One scale for the differences of all the groups.
pub fn difference_scale(by: &Breakdown) -> Scale {
    Scale::around_zero(&Vec::from_iter(by.groups.iter().map(|group| &group.difference.estimate)))
}

/// What a difference shows: the class that colours it, and its words.
pub fn verdict(difference: &PairedDifference) -> (&'static str, &'static str) {
    match (difference.p, difference.estimate.mean) {
        (Some(..SIGNIFICANCE), Some(..0.0)) => ("failed", "B is worse"),
        (Some(..SIGNIFICANCE), Some(_)) => ("passed", "B is better"),
        _ => ("unscored", "No clear difference"),
    }
}

pub struct Point {
    pub k: u32,
    pub x: String,
    /// Of pass@k and of pass^k, each with its height.
    pub any: (f64, String),
    pub all: (f64, String),
    /// Whether there is room to write those, and k.
    pub has_values: bool,
    pub has_tick: bool,
}

/// Evenly spaced, as k mostly doubles.
pub fn pass_curve(summary: &Summary) -> Vec<Point> {
    let known = summary.figures.passes.iter();
    let known: Vec<_> = known.filter_map(|at| Some((at.k, at.any.mean?, at.all.mean?))).collect();
    let point = |(step, &(k, any, all)): (usize, &(u32, f64, f64))| Point {
        k,
        x: percent((step as f64 + 0.5) / known.len() as f64),
        any: (any, percent(1.0 - any)),
        all: (all, percent(1.0 - all)),
        has_values: is_labelled(step, known.len(), POINTS_WITH_VALUES),
        has_tick: is_labelled(step, known.len(), POINTS_WITH_TICKS),
    };
    known.iter().enumerate().map(point).collect()
}

/// Every one of `count` marks on an axis with `room` for so many; else the ends and the middle.
pub fn is_labelled(at: usize, count: usize, room: usize) -> bool {
    count <= room || [0, count / 2, count - 1].contains(&at)
}

pub fn percent(share: f64) -> String {
    format!("{:.1}%", 100.0 * if share.is_nan() { 0.0 } else { share.clamp(0.0, 1.0) })
}

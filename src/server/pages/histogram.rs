//! Episodes by reward. A bar holds only episodes that passed, or only ones that failed.

use super::chart::{is_labelled, percent};
use super::listing;
use crate::server::figure::Figure;
use crate::server::link::Link;
use crate::stats::reaches;

const BINS: usize = 10;
/// With more bars than this, only some have room for their labels.
const LABELLED_BARS: usize = 6;

pub struct Bar {
    /// Where it starts, if there is room to say so.
    pub label: Option<String>,
    pub count: usize,
    pub passes: bool,
    pub height: String,
    pub top: String,
    /// Its rewards, in words.
    pub span: String,
    /// The lowest and the highest of them.
    bounds: Option<[f64; 2]>,
}

/// A bar for each reward if there are few. Otherwise one for each tenth of their range, with a
/// further cut at `pass_threshold`.
pub fn histogram(mut rewards: Vec<f64>, pass_threshold: f64) -> Vec<Bar> {
    rewards.sort_unstable_by(f64::total_cmp);
    let passes = |reward: f64| reaches(reward, pass_threshold);
    let equal = rewards.chunk_by(|&a, &b| reaches(a, b) && passes(a) == passes(b));
    let mut bins: Vec<_> = equal.take(BINS + 2).map(|same| (same[0], same)).collect();
    if bins.len() > BINS + 1 {
        bins = ranges(&rewards, pass_threshold);
    }
    let tallest = bins.iter().map(|(_, rewards)| rewards.len()).max().unwrap_or(1) as f64;
    let bar = |(at, &(start, rewards)): (usize, &(f64, &[f64]))| {
        let count = rewards.len();
        let share = if count == 0 { 0.0 } else { (count as f64 / tallest).max(0.015) };
        let bounds = rewards.first().zip(rewards.last()).map(|(&low, &high)| [low, high]);
        let [low, high] = bounds.unwrap_or([start; 2]).map(|end| end.beside(pass_threshold));
        let is_open_ended = at + 1 == bins.len() && high != start.beside(pass_threshold);
        let label = start.beside(pass_threshold) + if is_open_ended { "+" } else { "" };
        Bar {
            label: is_labelled(at, bins.len(), LABELLED_BARS).then_some(label),
            count,
            passes: passes(start),
            height: percent(share),
            top: percent(1.0 - share),
            span: if low == high { low } else { format!("{low} to {high}") },
            bounds,
        }
    };
    bins.iter().enumerate().map(bar).collect()
}

impl Bar {
    /// To its episodes, if it has any.
    pub fn link(&self, here: &Link) -> Option<Link> {
        let [low, high] = self.bounds?;
        Some(listing::refined(here, "min_reward", low).with("max_reward", high))
    }

    pub fn is_chosen(&self, here: &Link) -> bool {
        let chosen = ["min_reward", "max_reward"].map(|name| here.get(name).parse().ok());
        self.bounds.is_some_and(|bounds| bounds.map(Some) == chosen)
    }
}

/// Each range's start, and its part of `sorted`, which is not empty.
fn ranges(mut sorted: &[f64], pass_threshold: f64) -> Vec<(f64, &[f64])> {
    let (lowest, highest) = (sorted[0], sorted[sorted.len() - 1]);
    let fills_the_unit = lowest >= 0.0 && reaches(1.0, highest) && highest - lowest >= 0.5;
    let (low, high) = if fills_the_unit { (0.0, 1.0) } else { (lowest, highest) };
    let mut cuts: Vec<_> =
        (1..BINS).map(|bin| low + (high - low) * bin as f64 / BINS as f64).collect();
    if !reaches(low, pass_threshold) && reaches(high, pass_threshold) {
        cuts.retain(|&cut| !(reaches(cut, pass_threshold) && reaches(pass_threshold, cut)));
        cuts.insert(cuts.partition_point(|&cut| cut < pass_threshold), pass_threshold);
    }
    let (mut bins, mut start) = (Vec::new(), low);
    for cut in cuts {
        let (below, rest) = sorted.split_at(sorted.partition_point(|&one| !reaches(one, cut)));
        bins.push((start, below));
        (start, sorted) = (cut, rest);
    }
    bins.push((start, sorted));
    bins
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each bar's count, negative if its episodes failed.
    fn counts(rewards: impl IntoIterator<Item = f64>, pass_threshold: f64) -> Vec<isize> {
        let bars = histogram(rewards.into_iter().collect(), pass_threshold);
        bars.iter().map(|bar| if bar.passes { 1 } else { -1 } * bar.count as isize).collect()
    }

    #[test]
    fn every_reward_is_in_one_bar_of_its_own_colour() {
        assert_eq!(counts([1.0, 0.0, 0.7 + 0.2 + 0.1], 1.0), [-1, 2]);
        let spread = || (0..=100).map(|step| f64::from(step) / 100.0);
        assert_eq!(counts(spread(), 1.0), [-10, -10, -10, -10, -10, -10, -10, -10, -10, -10, 1]);
        assert_eq!(counts(spread(), 0.75), [-10, -10, -10, -10, -10, -10, -10, -5, 5, 10, 11]);
        assert_eq!(counts(spread(), 0.3), [-10, -10, -10, 10, 10, 10, 10, 10, 10, 11]);
    }
}

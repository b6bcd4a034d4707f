//! Exact percentiles of whole numbers, in memory that grows with the distinct values only.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Percentiles {
    pub p50: f64,
    pub p90: f64,
    pub p99: f64,
    pub max: f64,
}

#[derive(Debug, Default)]
pub struct ValueCounts(HashMap<u64, u64>);

impl ValueCounts {
    pub fn add(&mut self, value: u64) {
        *self.0.entry(value).or_default() += 1;
    }

    /// Interpolated between neighbours, as NumPy's are.
    pub fn percentiles(self) -> Option<Percentiles> {
        let mut counts: Vec<_> = self.0.into_iter().collect();
        counts.sort_unstable();
        let mut total = 0;
        for (_, count) in &mut counts {
            total += *count;
            *count = total;
        }
        let last = total.checked_sub(1)? as f64;
        let nth = |rank: f64| counts[counts.partition_point(|seen| seen.1 <= rank as u64)].0 as f64;
        let at = |share: f64| {
            let rank = share * last;
            nth(rank.floor()) + rank.fract() * (nth(rank.ceil()) - nth(rank.floor()))
        };
        Some(Percentiles { p50: at(0.5), p90: at(0.9), p99: at(0.99), max: at(1.0) })
    }
}

#[cfg(test)]
mod tests {
    use super::super::assert_close;
    use super::*;

    #[test]
    fn percentiles_interpolate_and_count_repeats() {
        let mut counts = ValueCounts::default();
        for value in [10, 40, 10, 20] {
            counts.add(value);
        }
        let found = counts.percentiles().unwrap();
        assert_eq!((found.p50, found.max), (15.0, 40.0));
        assert_close(found.p90, 34.0, 1e-9);
        assert_eq!(ValueCounts::default().percentiles(), None);
    }
}

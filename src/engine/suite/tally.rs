//! How a suite stands while it runs.

use crate::engine::monitor::Tally;

impl Tally {
    /// Of the runs of one suite. It has no reward, as theirs are of different things.
    pub fn total(tallies: &[Self]) -> Self {
        let mut total = Self::default();
        for tally in tallies {
            total.planned += tally.planned;
            total.done += tally.done;
            total.errored += tally.errored;
            total.running += tally.running;
            total.spent += tally.spent;
            for (kind, count) in &tally.errors {
                *total.errors.entry(kind.clone()).or_default() += count;
            }
            // They share their endpoints, so each knows of every outage.
            total.outages.clone_from(&tally.outages);
        }
        if tallies.iter().any(|it| it.spent.cost.is_none() && it.spent.total_tokens() > 0) {
            total.spent.cost = None;
        }
        total
    }
}

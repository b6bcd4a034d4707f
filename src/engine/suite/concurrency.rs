//! Divides `max_concurrent` among the runs whose models are at one endpoint.
//!
//! Each run has permits of its own, and hands them on when it ends. From a common pool, a model
//! that hangs or is down would come to hold them all, and stop the others.

use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::Semaphore;

use crate::engine::runner::Runner;

pub struct Concurrency(Mutex<Vec<Share>>);

struct Share {
    /// The position of the first run at the same endpoint.
    endpoint: usize,
    permits: Arc<Semaphore>,
    held: usize,
    /// The most that it can use.
    wanted: usize,
}

impl Concurrency {
    /// Call it before any of them runs. An endpoint gets the highest `max_concurrent` of its runs,
    /// and no run more than its own.
    pub fn divide(runners: &[Runner]) -> Self {
        let (mut shares, mut limits) = (Vec::new(), vec![0; runners.len()]);
        for (at, runner) in runners.iter().enumerate() {
            let endpoint = runners.iter().position(|it| is_beside(runner, it)).unwrap_or(at);
            let (slots, tally) = (runner.slots(), runner.monitor().now());
            let limit = slots.config.options.max_concurrent;
            limits[endpoint] = limits[endpoint].max(limit);
            slots.permits.forget_permits(limit);
            // At least one, so that no run waits for ever on the strength of this count.
            let wanted = (tally.planned - tally.done).clamp(1, limit as u64) as usize;
            shares.push(Share { endpoint, permits: slots.permits.clone(), held: 0, wanted });
        }
        for (endpoint, limit) in limits.into_iter().enumerate() {
            deal(&mut shares, endpoint, limit);
        }
        Self(Mutex::new(shares))
    }

    /// For the run at this position, once it has ended.
    pub fn release(&self, at: usize) {
        let mut shares = self.0.lock();
        let ended = &mut shares[at];
        ended.wanted = 0;
        let (endpoint, free) = (ended.endpoint, std::mem::take(&mut ended.held));
        deal(&mut shares, endpoint, free);
    }
}

fn is_beside(a: &Runner, b: &Runner) -> bool {
    let [a, b] = [a, b].map(|runner| runner.slots().config.models.first());
    a.zip(b).is_some_and(|(a, b)| a.shares_endpoint_with(b))
}

/// One at a time, to whichever has the fewest.
fn deal(shares: &mut [Share], endpoint: usize, permits: usize) {
    for _ in 0..permits {
        let wanting = shares.iter_mut().filter(|it| it.endpoint == endpoint && it.held < it.wanted);
        let Some(share) = wanting.min_by_key(|share| share.held) else { return };
        share.held += 1;
        share.permits.add_permits(1);
    }
}

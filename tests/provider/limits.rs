//! Rate limits, the provider's and the user's. Only lower bounds on time are checked, so a slow
//! machine cannot fail these.

use std::collections::HashSet;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use super::{eval, refusal};
use crate::support::{MockModel, Project, Reply, Request};

/// The time from the first request of a run to its last.
fn span(
    tasks: u32,
    flags: &str,
    script: impl Fn(&Request) -> Reply + Send + Sync + 'static,
) -> Duration {
    let arrivals = Arc::new(Mutex::new(Vec::new()));
    let log = arrivals.clone();
    let model = MockModel::start(move |request| {
        log.lock().unwrap().push(Instant::now());
        script(request)
    });
    eval(&Project::with_sums(tasks), &model, flags).ok();
    let arrivals = arrivals.lock().unwrap();
    arrivals[arrivals.len() - 1] - arrivals[0]
}

#[test]
fn retry_after_is_waited_out() {
    for (header, value) in [("retry-after", "1.2"), ("retry-after-ms", "1200")] {
        let refuse_once = move |request: &Request| match request.number {
            0 => refusal(429, header, value),
            _ => request.solved(),
        };
        assert!(span(1, "", refuse_once) >= Duration::from_millis(1200));
    }
}

#[test]
fn the_users_limits_space_calls_out() {
    // Either limit allows five calls a second.
    for limit in ["--client.requests-per-minute 300", "--client.tokens-per-minute 4500"] {
        let model = MockModel::start(Request::solved);
        let start = Instant::now();
        eval(&Project::with_sums(11), &model, limit).ok();
        assert!(start.elapsed() >= Duration::from_secs(2), "{limit}");
    }
}

#[test]
fn a_server_that_takes_three_calls_at_once_fails_no_episode() {
    let model = MockModel::with_three_slots(Duration::from_millis(30), Request::solved);
    let summary =
        eval(&Project::with_sums(200), &model, "-c 64 --client.max-retries 1 --json").ok().json();
    assert_eq!(summary["ok"], 200);
    assert!((201..400).contains(&model.count()), "{} requests", model.count());
}

#[test]
fn a_server_that_refuses_every_first_try_fails_no_episode() {
    let seen = Mutex::new(HashSet::new());
    let model = MockModel::start(move |request| {
        let is_first = seen.lock().unwrap().insert(request.task());
        if is_first { refusal(429, "retry-after-ms", "20") } else { request.solved() }
    });
    eval(&Project::with_sums(60), &model, "").ok();
    assert_eq!(model.count(), 120);
}

#[test]
fn a_rate_limit_that_never_clears_stops_the_run() {
    let model = MockModel::start(|_| refusal(429, "retry-after-ms", "1"));
    eval(&Project::with_sums(500), &model, "-c 4").exits(3).reports("not clearing");
    assert!(model.count() < 100, "{} requests", model.count());
}

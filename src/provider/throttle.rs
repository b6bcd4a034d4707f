//! Decides when each call to one endpoint may start.
//!
//! The user's per-minute limits space calls out. The provider's 429s bound how many run at once: a
//! refusal lowers the bound to the number still in flight, which is what the provider just showed
//! it will take, and replies raise it again, ever faster. If a refusal leaves nothing in flight,
//! the whole endpoint pauses.
//!
//! In a suite each model has a throttle of its own [beside](Throttle::beside) the others, because
//! providers limit each model apart. They share the user's limits.
//!
//! This is not a library's rate limiter because a call's cost in tokens is known only once it has
//! ended, and because the bound on concurrency follows the provider's refusals.

use std::mem::discriminant;
use std::num::NonZeroU64;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::{Mutex, MutexGuard};
use tokio::sync::Notify;
use tokio::time::{Instant, sleep_until};
use tracing::debug;

use super::retry::{MAX_WAIT, backoff};
use crate::types::Usage;

/// Replies between a refusal and the next try at one more call in flight.
const REPLIES_PER_RAISE: u32 = 8;
/// Short, because one stray refusal should not hold everyone up. It doubles while they go on.
const FIRST_PAUSE: Duration = Duration::from_millis(50);
/// What a reply is expected to cost until real ones have been seen.
const INITIAL_OUTPUT_ESTIMATE: f64 = 256.0;

#[derive(Debug)]
pub struct Throttle {
    /// Names the endpoint in the log.
    endpoint: String,
    /// Callers queue here in order, and only the first watches the state.
    queue: tokio::sync::Mutex<()>,
    /// New calls wait here before they join `queue`, which lets retries overtake them.
    new_call_queue: tokio::sync::Mutex<()>,
    changed: Notify,
    state: Mutex<ThrottleState>,
}

#[derive(Debug)]
struct ThrottleState {
    in_flight: usize,
    max_in_flight: usize,
    /// Replies between two raises of `max_in_flight`, and replies since the last.
    replies_per_raise: u32,
    since_raise: u32,
    paused_until: Instant,
    /// Pauses since the last reply.
    pauses: u32,
    /// Those during which the endpoint served nobody, and how many replies it had given by then.
    idle_pauses: (u32, u64),
    replies: u64,
    mean_output: f64,
    shared: Arc<Mutex<Shared>>,
}

/// Of all the throttles at an endpoint.
#[derive(Debug, Default)]
struct Shared {
    in_flight: usize,
    replies: u64,
    requests: Option<TokenBucket>,
    tokens: Option<TokenBucket>,
}

/// Permission to send one request. Dropping it makes room for another.
#[derive(Debug)]
pub struct Permit {
    throttle: Arc<Throttle>,
    /// The estimated tokens that were taken from the bucket.
    charged: f64,
    outcome: CallOutcome,
}

#[derive(Debug, Clone, Copy)]
pub enum CallOutcome {
    Replied(Usage),
    /// With the wait that the provider asked for.
    RateLimited(Option<Duration>),
    /// Any other failure, or a call that was dropped.
    Unknown,
}

/// Why a call cannot start yet.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Wait {
    /// As many calls are in flight as the provider has been seen to take.
    Concurrency { limit: usize },
    /// The provider has refused every call.
    Paused { until: Instant },
    /// A per-minute limit of the user's is used up.
    PerMinute { until: Instant },
}

impl Throttle {
    pub fn new(endpoint: String) -> Self {
        Self::with_shared(endpoint, Arc::default())
    }

    /// For the same endpoint and its per-minute limits. A 429 slows only the one that got it.
    pub fn beside(&self) -> Self {
        Self::with_shared(self.endpoint.clone(), self.shared())
    }

    pub fn is_beside(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.shared(), &other.shared())
    }

    fn with_shared(endpoint: String, shared: Arc<Mutex<Shared>>) -> Self {
        let state = ThrottleState {
            in_flight: 0,
            max_in_flight: usize::MAX,
            replies_per_raise: REPLIES_PER_RAISE,
            since_raise: 0,
            paused_until: Instant::now(),
            pauses: 0,
            idle_pauses: (0, 0),
            replies: 0,
            mean_output: INITIAL_OUTPUT_ESTIMATE,
            shared,
        };
        Self {
            endpoint,
            queue: ().into(),
            new_call_queue: ().into(),
            changed: Notify::new(),
            state: state.into(),
        }
    }

    /// Sets the per-minute limits. Where several models set one, the lowest holds.
    pub fn limit(&self, requests: Option<NonZeroU64>, tokens: Option<NonZeroU64>) {
        let state = self.state();
        let shared = &mut *state.shared.lock();
        for (bucket, limit) in [(&mut shared.requests, requests), (&mut shared.tokens, tokens)] {
            let Some(new) = limit.map(TokenBucket::per_minute) else { continue };
            if bucket.as_ref().is_none_or(|old| new.per_second < old.per_second) {
                *bucket = Some(new);
            }
        }
    }

    /// Waits for a turn. Safe to cancel.
    pub async fn admit(self: &Arc<Self>, input_tokens: u64) -> Permit {
        let _first_new_call = self.new_call_queue.lock().await;
        self.readmit(input_tokens).await
    }

    /// Waits for a turn to retry a call, ahead of new calls.
    pub async fn readmit(self: &Arc<Self>, input_tokens: u64) -> Permit {
        let _first_in_queue = self.queue.lock().await;
        // A call is woken whenever another ends, so it logs only when its reason to wait changes.
        let mut logged = None;
        loop {
            let admitted = self.state().admit(input_tokens, Instant::now());
            let wait = match admitted {
                Ok(charged) => {
                    return Permit {
                        throttle: self.clone(),
                        charged,
                        outcome: CallOutcome::Unknown,
                    };
                }
                Err(wait) => wait,
            };
            if logged != Some(discriminant(&wait)) {
                logged = Some(discriminant(&wait));
                self.log(wait);
            }
            match wait {
                Wait::Concurrency { .. } => self.changed.notified().await,
                Wait::Paused { until } | Wait::PerMinute { until } => tokio::select! {
                    () = sleep_until(until) => {}
                    () = self.changed.notified() => {}
                },
            }
        }
    }

    /// How many calls to the endpoint have had a reply.
    pub fn replies(&self) -> u64 {
        self.shared().lock().replies
    }

    /// At the endpoint.
    pub fn in_flight(&self) -> usize {
        self.shared().lock().in_flight
    }

    /// How many times this has paused since the endpoint last served any call.
    pub fn pauses(&self) -> u32 {
        let replies = self.replies();
        self.state().idle_pauses_at(replies)
    }

    fn log(&self, wait: Wait) {
        let endpoint = self.endpoint.as_str();
        let millis_until = |until: Instant| until.duration_since(Instant::now()).as_millis();
        match wait {
            Wait::Concurrency { limit } => {
                debug!(
                    endpoint,
                    limit, "waiting for a call to end, after the provider's rate limit"
                );
            }
            Wait::Paused { until } => {
                debug!(
                    endpoint,
                    delay_ms = millis_until(until),
                    "waiting for the provider's rate limit"
                );
            }
            Wait::PerMinute { until } => {
                debug!(
                    endpoint,
                    delay_ms = millis_until(until),
                    "waiting for the per-minute limit"
                );
            }
        }
    }

    fn shared(&self) -> Arc<Mutex<Shared>> {
        self.state().shared.clone()
    }

    fn state(&self) -> MutexGuard<'_, ThrottleState> {
        self.state.lock()
    }
}

impl Permit {
    pub(super) fn finish(mut self, outcome: CallOutcome) {
        self.outcome = outcome;
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        self.throttle.state().release(self.outcome, self.charged, Instant::now());
        self.throttle.changed.notify_one();
    }
}

impl ThrottleState {
    /// Starts a call if it may start, and returns the tokens that it was charged.
    fn admit(&mut self, input_tokens: u64, now: Instant) -> Result<f64, Wait> {
        if self.in_flight >= self.max_in_flight {
            return Err(Wait::Concurrency { limit: self.max_in_flight });
        }
        let mut shared = self.shared.lock();
        let buckets = shared.requests.iter().chain(&shared.tokens);
        let ready = buckets.map(TokenBucket::ready).fold(self.paused_until, Instant::max);
        if ready > now {
            let is_paused = ready == self.paused_until;
            return Err(if is_paused {
                Wait::Paused { until: ready }
            } else {
                Wait::PerMinute { until: ready }
            });
        }
        let charged = input_tokens as f64 + self.mean_output;
        if let Some(bucket) = &mut shared.requests {
            bucket.take(1.0, now);
        }
        if let Some(bucket) = &mut shared.tokens {
            bucket.take(charged, now);
        }
        shared.in_flight += 1;
        self.in_flight += 1;
        Ok(charged)
    }

    fn release(&mut self, outcome: CallOutcome, charged: f64, now: Instant) {
        self.in_flight -= 1;
        self.shared.lock().in_flight -= 1;
        let spent = match outcome {
            CallOutcome::Unknown => charged,
            CallOutcome::RateLimited(wait) => {
                self.back_off(wait, now);
                0.0
            }
            CallOutcome::Replied(usage) => {
                self.recover();
                match usage.output_tokens {
                    Some(output) => {
                        let window = self.replies.min(16) as f64;
                        self.mean_output += (output as f64 - self.mean_output) / window;
                        usage.total_tokens() as f64
                    }
                    None => charged,
                }
            }
        };
        if let Some(bucket) = &mut self.shared.lock().tokens {
            bucket.take(spent - charged, now);
        }
    }

    fn back_off(&mut self, wait: Option<Duration>, now: Instant) {
        self.max_in_flight = self.in_flight.clamp(1, self.max_in_flight);
        (self.replies_per_raise, self.since_raise) = (REPLIES_PER_RAISE, 0);
        if self.in_flight == 0 {
            self.paused_until =
                now + wait.unwrap_or(backoff(FIRST_PAUSE, self.pauses)).min(MAX_WAIT);
            self.pauses += 1;
            let Shared { in_flight, replies, .. } = *self.shared.lock();
            self.idle_pauses = (self.idle_pauses_at(replies) + u32::from(in_flight == 0), replies);
        }
    }

    fn idle_pauses_at(&self, replies: u64) -> u32 {
        let (pauses, replies_then) = self.idle_pauses;
        if replies == replies_then { pauses } else { 0 }
    }

    fn recover(&mut self) {
        self.shared.lock().replies += 1;
        self.replies += 1;
        self.pauses = 0;
        self.since_raise += 1;
        if self.since_raise >= self.replies_per_raise {
            self.max_in_flight = self.max_in_flight.saturating_add(1);
            (self.replies_per_raise, self.since_raise) = (self.replies_per_raise.div_ceil(2), 0);
        }
    }
}

/// A token bucket that may go into debt, so that a call larger than the limit still gets its turn.
/// It saves up one second's worth at most, because providers enforce their minutes in small slices.
#[derive(Debug)]
struct TokenBucket {
    per_second: f64,
    level: f64,
    updated: Instant,
}

impl TokenBucket {
    fn per_minute(limit: NonZeroU64) -> Self {
        Self { per_second: limit.get() as f64 / 60.0, level: 0.0, updated: Instant::now() }
    }

    /// When the level is back at zero.
    fn ready(&self) -> Instant {
        self.updated + Duration::from_secs_f64((-self.level / self.per_second).max(0.0))
    }

    /// A negative amount is a refund.
    fn take(&mut self, amount: f64, now: Instant) {
        /// A provider that reports an absurd count must not stall the run for ever.
        const MAX_DEBT_SECONDS: f64 = 3600.0;
        let earned = now.duration_since(self.updated).as_secs_f64() * self.per_second;
        let level = (self.level + earned).min(self.per_second) - amount;
        self.level = level.clamp(-MAX_DEBT_SECONDS * self.per_second, self.per_second);
        self.updated = now;
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;

    fn throttle(requests: u64, tokens: u64) -> Arc<Throttle> {
        let throttle = Throttle::new("test".to_owned());
        throttle.limit(NonZeroU64::new(requests), NonZeroU64::new(tokens));
        Arc::new(throttle)
    }

    fn admit_all(throttle: &Arc<Throttle>) -> Vec<Permit> {
        let admit = || tokio::task::unconstrained(throttle.admit(1)).now_or_never();
        std::iter::from_fn(admit).take(64).collect()
    }

    fn replied(input: u64, output: u64) -> CallOutcome {
        let (input_tokens, output_tokens) = (Some(input), Some(output));
        CallOutcome::Replied(Usage { input_tokens, output_tokens, ..Usage::default() })
    }

    #[tokio::test(start_paused = true)]
    async fn requests_are_spaced_by_the_lowest_limit() {
        let (throttle, start) = (throttle(120, 0), Instant::now());
        throttle.limit(NonZeroU64::new(600), None);
        for _ in 0..121 {
            throttle.admit(1).await;
        }
        assert_eq!(start.elapsed().as_secs_f64().round(), 60.0);
    }

    #[tokio::test(start_paused = true)]
    async fn tokens_are_charged_at_what_the_provider_counted() {
        for guess in [1, 50_000] {
            let (throttle, start) = (throttle(0, 6000), Instant::now());
            for _ in 0..7 {
                throttle.admit(guess).await.finish(replied(900, 100));
            }
            assert_eq!(start.elapsed().as_secs_f64().round(), 60.0, "guessing {guess}");
        }
    }

    #[tokio::test(start_paused = true)]
    async fn concurrency_falls_to_what_the_provider_takes_and_recovers() {
        let throttle = throttle(0, 0);
        let mut permits = admit_all(&throttle);
        for permit in permits.drain(3..) {
            permit.finish(CallOutcome::RateLimited(None));
        }
        drop(permits);
        let round = || admit_all(&throttle).into_iter().map(|p| p.finish(replied(1, 1))).count();
        let sizes: Vec<_> = std::iter::repeat_with(round).take(10).collect();
        assert_eq!(sizes, [3, 3, 3, 4, 5, 10, 20, 40, 64, 64]);
    }

    #[tokio::test(start_paused = true)]
    async fn a_retry_overtakes_the_new_calls_that_are_waiting() {
        let (throttle, start) = (throttle(60, 0), Instant::now());
        let new_calls = futures_util::future::join_all((0..10).map(|_| throttle.admit(1)));
        let retry = throttle.readmit(1).map(|_| start.elapsed().as_secs());
        assert_eq!(tokio::join!(new_calls, retry).1, 2);
    }

    #[tokio::test(start_paused = true)]
    async fn the_endpoint_pauses_when_it_refuses_everything() {
        let (throttle, start) = (throttle(0, 0), Instant::now());
        let refusal = CallOutcome::RateLimited(Some(Duration::from_secs(20)));
        for permit in admit_all(&throttle) {
            permit.finish(refusal);
        }
        let permit = throttle.admit(1).await;
        assert_eq!((start.elapsed().as_secs(), throttle.pauses()), (20, 1));
        permit.finish(replied(1, 1));
        assert_eq!(throttle.pauses(), 0);
    }
}

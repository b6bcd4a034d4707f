//! What a run may spend, and the reservations that keep its calls in flight within that.
//!
//! A call's use is known only when it ends. So each call first reserves the most that it is likely
//! to use, and waits while there is no room for that. Far from a cap, none waits. Near it, fewer and
//! fewer are in flight, and the last is sent alone.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::Timestamp;
use parking_lot::Mutex;
use tokio::sync::Notify;

use super::forecast::{Amount, Entry, Forecast};
use crate::config::{Invalid, Table};
use crate::provider::{Model, Request};
use crate::types::{Call, Purpose, Usage};

/// What is spent and what is reserved may add up to this multiple of a cap. Reservations are
/// generous, so with no margin many calls near a cap would be sent one by one.
const MARGIN: f64 = 1.05;
/// The same costs, summed in another order, must reach the same cap.
const ROUNDING: f64 = 1e-9;

/// Clones share what is spent and reserved.
#[derive(Debug, Clone, Default)]
pub struct Budget {
    max_cost: Option<f64>,
    max_tokens: Option<u64>,
    is_of_suite: bool,
    state: Arc<Mutex<State>>,
}

#[derive(Debug, Default)]
struct State {
    spent: Usage,
    /// Whether `spent` is that of a whole suite.
    counts_suite: bool,
    reservations: usize,
    models: BTreeMap<ModelKey, Forecast>,
    /// The calls of older attempts come first, so that a budget buys whole episodes.
    queue: BTreeMap<QueueKey, Waiter>,
    arrivals: u64,
}

#[derive(Debug)]
struct Waiter {
    woken: Arc<Notify>,
    /// Set in a suite, where a model that has yet to reply must not hold up the others.
    model: Option<ModelKey>,
}

/// With the name, the limit on its replies.
type ModelKey = (Purpose, String, Option<u64>);
type QueueKey = (Timestamp, u64);

/// Room for one call. Drop it after the call has been [charged](Budget::charge).
pub(super) struct Reservation<'a> {
    budget: &'a Budget,
    model: ModelKey,
    entry: Entry,
}

impl Budget {
    pub fn from_config(root: &Table) -> Result<Self, Invalid> {
        let root = root.operational();
        let max_cost = root.get::<f64>("max_cost")?;
        if max_cost.is_some_and(|dollars| dollars < 0.0) {
            return Err(root.invalid("max_cost", "must not be negative"));
        }
        Ok(Self { max_cost, max_tokens: root.get("max_run_tokens")?, ..Self::default() })
    }

    /// These caps, on what is spent by all the runs that share `suite`.
    pub fn within(self, suite: &Self) -> Self {
        Self { is_of_suite: true, state: suite.state.clone(), ..self }
    }

    /// Sets what has been spent so far. Call it while no call is in flight.
    pub fn set_spent(&self, spent: Usage) {
        self.state.lock().spent = spent;
    }

    /// As [`set_spent`](Self::set_spent), for what all the runs of a suite have spent.
    pub fn set_spent_by_suite(&self, spent: Usage) {
        let mut state = self.state.lock();
        (state.spent, state.counts_suite) = (spent, true);
    }

    /// Whether it has a cap that no other run in this process counts against.
    pub fn caps_one_run(&self) -> bool {
        self.has_cap() && !self.is_of_suite
    }

    /// Says which cap has been reached, if one has.
    pub fn exceeded(&self) -> Option<String> {
        self.exceeded_in(&self.state.lock())
    }

    /// Why a cap cannot count this reply, if it cannot. Ignoring that would let the run spend
    /// without limit.
    pub(super) fn cannot_count(&self, model: &str, usage: Usage) -> Option<String> {
        if self.max_cost.is_some() && usage.cost.is_none() {
            return Some(format!(
                "`max_cost` cannot be enforced, because the cost of `{model}` is unknown; give \
                 its `prices`, or lift the cap with --max-cost None"
            ));
        }
        (self.max_tokens.is_some() && usage.output_tokens.is_none()).then(|| {
            format!(
                "`max_run_tokens` cannot be enforced, because `{model}` reports no token counts; \
                 lift the cap with --max-run-tokens None"
            )
        })
    }

    /// Waits until there is room for a call of the attempt that began at `attempt_start`. Returns
    /// `None` if there is no cap, or one has been [reached](Self::exceeded). Safe to cancel.
    pub(super) async fn reserve(
        &self,
        purpose: Purpose,
        model: &Model,
        request: &Request,
        attempt_start: Timestamp,
    ) -> Option<Reservation<'_>> {
        if !self.has_cap() {
            return None;
        }
        let key = (purpose, model.name().to_owned(), model.max_tokens());
        let (place, request_tokens) =
            (Place::new(self, &key, attempt_start), request.estimated_tokens());
        loop {
            {
                let mut state = self.state.lock();
                if self.exceeded_in(&state).is_some() {
                    return None;
                }
                if state.first().is_some_and(|(first, _)| *first == place.key) {
                    let forecast =
                        state.models.entry(key.clone()).or_insert_with(|| Forecast::new(model));
                    let entry = forecast.add(place.key.1, request_tokens);
                    if state.reservations == 0 || self.has_room(&state) {
                        state.reservations += 1;
                        return Some(Reservation { budget: self, model: key, entry });
                    }
                    state.forecast(&key).remove(&entry);
                }
            }
            place.woken.notified().await;
        }
    }

    pub(super) fn charge(&self, call: &Call) {
        if self.has_cap() || self.is_of_suite {
            self.state.lock().spent += call.usage;
        }
    }

    fn has_cap(&self) -> bool {
        self.max_cost.is_some() || self.max_tokens.is_some()
    }

    fn has_room(&self, state: &State) -> bool {
        let mut reserved = state.models.values().map(Forecast::amount);
        let total = reserved.try_fold(Amount::of(state.spent), |sum, it| Some(sum.plus(it?)));
        total.is_some_and(|total| {
            self.max_cost.is_none_or(|cap| total.cost <= MARGIN * cap)
                && self.max_tokens.is_none_or(|cap| total.tokens <= MARGIN * cap as f64)
        })
    }

    fn exceeded_in(&self, state: &State) -> Option<String> {
        let (cost, tokens) = (state.spent.cost.unwrap_or(0.0), state.spent.total_tokens());
        let spender = if state.counts_suite { "suite" } else { "run" };
        match (self.max_cost, self.max_tokens) {
            (Some(cap), _) if cost >= cap * (1.0 - ROUNDING) => Some(format!(
                "the {spender} has spent ${cost:.4} and `max_cost` is ${cap}; raise it with --max-cost"
            )),
            (_, Some(cap)) if tokens >= cap => Some(format!(
                "the {spender} has used {tokens} tokens and `max_run_tokens` is {cap}; raise it with \
                 --max-run-tokens"
            )),
            _ => None,
        }
    }
}

impl State {
    fn forecast(&mut self, model: &ModelKey) -> &mut Forecast {
        self.models.get_mut(model).expect("a forecast is made before its first call, and kept")
    }

    /// The call whose turn it is.
    fn first(&self) -> Option<(&QueueKey, &Waiter)> {
        self.queue.iter().find(|(_, waiter)| {
            let forecast = waiter.model.as_ref().and_then(|model| self.models.get(model));
            !forecast.is_some_and(Forecast::awaits_first_reply)
        })
    }

    fn wake_first(&self) {
        if let Some((_, first)) = self.first() {
            first.woken.notify_one();
        }
    }
}

impl Reservation<'_> {
    pub fn mark_sent(&mut self) {
        self.budget.state.lock().forecast(&self.model).mark_sent(&mut self.entry);
    }

    pub fn end_with_reply(self, call: &Call) {
        self.budget.state.lock().forecast(&self.model).learn_from(&self.entry, call);
    }
}

impl Drop for Reservation<'_> {
    fn drop(&mut self) {
        let mut state = self.budget.state.lock();
        state.reservations -= 1;
        state.forecast(&self.model).remove(&self.entry);
        state.wake_first();
    }
}

/// A call's place in the queue, until it is dropped.
struct Place<'a> {
    budget: &'a Budget,
    key: QueueKey,
    woken: Arc<Notify>,
}

impl<'a> Place<'a> {
    fn new(budget: &'a Budget, model: &ModelKey, attempt_start: Timestamp) -> Self {
        let mut state = budget.state.lock();
        state.arrivals += 1;
        let (key, woken) = ((attempt_start, state.arrivals), Arc::new(Notify::new()));
        let model = budget.is_of_suite.then(|| model.clone());
        state.queue.insert(key, Waiter { woken: woken.clone(), model });
        Self { budget, key, woken }
    }
}

impl Drop for Place<'_> {
    fn drop(&mut self) {
        let mut state = self.budget.state.lock();
        state.queue.remove(&self.key);
        state.wake_first();
    }
}

//! What the calls in flight to one model may yet use, judged by those that have ended.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use crate::provider::{Model, Prices};
use crate::types::{Call, Usage};

/// Where nothing limits a reply's length, a call is taken to use this multiple of the mean.
const MEAN_MULTIPLE: f64 = 10.0;
/// The length of a reply that runs on until the provider ends it.
const RUNAWAY_TOKENS: u64 = 128_000;
/// After `n` replies, a call outlasts them all about once in `n` times. Room is kept for this many
/// times as many.
const CAUTION: u64 = 10;
/// Added to that `n`, so that a few calls can overlap from the start.
const HEAD_START: u64 = 20;

#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Amount {
    pub cost: f64,
    pub tokens: f64,
}

#[derive(Debug, Default)]
pub(super) struct Forecast {
    prices: Option<Prices>,
    max_tokens: Option<u64>,
    replies: u64,
    total: Amount,
    largest: Amount,
    slowest: Duration,
    /// In estimated tokens, among the calls that have ended.
    largest_request: u64,
    /// The calls that hold a reservation, and the sum of their [sizes](Self::size_of).
    calls: u64,
    size: f64,
    /// When each of them was sent, if it has been.
    sent: BTreeSet<(Instant, u64)>,
}

/// One call in a [`Forecast`].
#[derive(Debug, Clone, Copy)]
pub(super) struct Entry {
    number: u64,
    request_tokens: u64,
    size: f64,
    sent_at: Option<Instant>,
}

impl Forecast {
    pub fn new(model: &Model) -> Self {
        Self { prices: model.prices(), max_tokens: model.max_tokens(), ..Self::default() }
    }

    /// `number` tells the call from all others.
    pub fn add(&mut self, number: u64, request_tokens: u64) -> Entry {
        let size = self.size_of(request_tokens);
        self.calls += 1;
        self.size += size;
        Entry { number, request_tokens, size, sent_at: None }
    }

    pub fn mark_sent(&mut self, entry: &mut Entry) {
        self.sent.insert((*entry.sent_at.insert(Instant::now()), entry.number));
    }

    pub fn learn_from(&mut self, entry: &Entry, call: &Call) {
        let used = Amount::of(call.usage);
        self.replies += 1;
        self.total = self.total.plus(used);
        self.largest = self.largest.max(used);
        self.slowest = self.slowest.max(call.latency.unwrap_or_default());
        self.largest_request = self.largest_request.max(entry.request_tokens);
    }

    pub fn remove(&mut self, entry: &Entry) {
        self.calls -= 1;
        self.size -= entry.size;
        if let Some(sent_at) = entry.sent_at {
            self.sent.remove(&(sent_at, entry.number));
        }
    }

    /// Whether a further call must wait, however much room there is.
    pub fn awaits_first_reply(&self) -> bool {
        self.replies == 0 && self.calls > 0
    }

    /// The most that its calls are likely to use. `None` if there are several and none has ended,
    /// as nothing is known of what one uses.
    pub fn amount(&self) -> Option<Amount> {
        if self.replies == 0 {
            return (self.calls <= 1).then(Amount::default);
        }
        let (each, long_replies) = match self.max_tokens {
            Some(max_tokens) => (self.largest, self.reply_of(max_tokens).times(self.calls as f64)),
            None => (
                self.largest.max(self.total.times(MEAN_MULTIPLE / self.replies as f64)),
                self.reply_of(RUNAWAY_TOKENS).times(self.runaways() as f64),
            ),
        };
        Some(each.times(self.size).plus(long_replies))
    }

    /// A long reply is the last to come back, so its only early sign is that it is overdue. Each
    /// call that has outlasted every reply counts as one, and makes more of the others likely.
    fn runaways(&self) -> u64 {
        let overdue = self.sent.iter().take_while(|(at, _)| at.elapsed() > self.slowest).count();
        let (overdue, others) = (overdue as u64, self.calls - overdue as u64);
        overdue + others.min(others * CAUTION * (overdue + 1) / (self.replies + HEAD_START))
    }

    /// How many of the largest calls so far a request is worth.
    fn size_of(&self, request_tokens: u64) -> f64 {
        match self.largest_request {
            0 => 1.0,
            largest => (request_tokens as f64 / largest as f64).max(1.0),
        }
    }

    /// At the model's prices, or else at what its tokens have cost on average.
    fn reply_of(&self, tokens: u64) -> Amount {
        let reply =
            Usage { input_tokens: Some(0), output_tokens: Some(tokens), ..Usage::default() };
        let cost = self.prices.and_then(|prices| prices.cost(&reply));
        let tokens = tokens as f64;
        Amount {
            cost: cost.unwrap_or(tokens * self.total.cost / self.total.tokens.max(1.0)),
            tokens,
        }
    }
}

impl Amount {
    pub fn of(usage: Usage) -> Self {
        Self { cost: usage.cost.unwrap_or(0.0), tokens: usage.total_tokens() as f64 }
    }

    pub fn plus(self, other: Self) -> Self {
        Self { cost: self.cost + other.cost, tokens: self.tokens + other.tokens }
    }

    fn times(self, factor: f64) -> Self {
        Self { cost: self.cost * factor, tokens: self.tokens * factor }
    }

    fn max(self, other: Self) -> Self {
        Self { cost: self.cost.max(other.cost), tokens: self.tokens.max(other.tokens) }
    }
}

//! Tells a program's retry, which must not be bought again, from a deliberate repeat, which must.
//!
//! The two have the same bytes. A request is a retry if the program hung up on its twin before
//! the answer came, or if a header says so.

use std::collections::VecDeque;
use std::fmt::Display;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use bytes::Bytes;
use tokio::sync::watch;

use crate::types::Digest;

/// How many finished calls of one program are remembered.
const MAX_REMEMBERED: usize = 64;

pub type Answer = Result<Bytes, Problem>;

#[derive(Debug, Clone)]
pub struct Problem {
    pub status: u16,
    pub code: &'static str,
    pub message: String,
}

impl Problem {
    pub fn new(status: u16, code: &'static str, message: impl Display) -> Self {
        Self { status, code, message: message.to_string() }
    }

    pub fn stopped(reason: &str) -> Self {
        Self::new(400, "rollout_stopped", format!("rollout stopped: {reason}"))
    }

    pub fn ended() -> Self {
        Self::stopped("it has ended")
    }
}

/// One request's answer, now or to come.
#[derive(Default)]
struct Slot {
    answer: watch::Sender<Option<Answer>>,
    was_delivered: AtomicBool,
}

/// The duty to answer. If it is dropped, the program is told that the rollout has ended.
pub struct Promise(Arc<Slot>);

/// A program's place in the wait for an answer. Dropping it is hanging up.
pub struct Ticket {
    slot: Arc<Slot>,
    answer: watch::Receiver<Option<Answer>>,
}

pub fn promise() -> (Promise, Ticket) {
    let slot = Arc::<Slot>::default();
    (Promise(slot.clone()), Ticket::new(&slot))
}

impl Promise {
    pub fn keep(self, answer: Answer) {
        self.0.answer.send_replace(Some(answer));
    }
}

impl Drop for Promise {
    fn drop(&mut self) {
        if self.0.is_pending() {
            self.0.answer.send_replace(Some(Err(Problem::ended())));
        }
    }
}

impl Ticket {
    fn new(slot: &Arc<Slot>) -> Self {
        Self { slot: slot.clone(), answer: slot.answer.subscribe() }
    }

    /// Safe to cancel.
    pub async fn answer(&mut self) -> Answer {
        let answer = self.answer.wait_for(Option::is_some).await.ok().and_then(|it| it.clone());
        self.slot.was_delivered.store(true, Relaxed);
        answer.unwrap_or_else(|| Err(Problem::ended()))
    }
}

impl Slot {
    fn is_pending(&self) -> bool {
        self.answer.borrow().is_none()
    }

    fn has_failed(&self) -> bool {
        matches!(*self.answer.borrow(), Some(Err(_)))
    }

    fn is_abandoned(&self) -> bool {
        self.answer.receiver_count() == 0 && !self.was_delivered.load(Relaxed) && !self.has_failed()
    }
}

/// One program's recent calls, the oldest first.
#[derive(Default)]
pub struct Repeats(VecDeque<(Digest, Arc<Slot>)>);

impl Repeats {
    /// Whether the program is, as far as can be seen, still waiting for a twin of `request`.
    pub fn is_awaited(&self, request: Digest) -> bool {
        self.twins(request).any(|(_, slot)| slot.is_pending() && !slot.is_abandoned())
    }

    /// With a promise if the call has to be made.
    pub fn claim(&mut self, request: Digest, says_retry: bool) -> (Option<Promise>, Ticket) {
        let find = |test: fn(&Slot) -> bool| self.twins(request).rfind(|(_, slot)| test(slot));
        let marked = || find(Slot::has_failed).or_else(|| find(|_| true)).filter(|_| says_retry);
        match find(Slot::is_abandoned).or_else(marked) {
            Some((at, slot)) if slot.has_failed() => drop(self.0.remove(at)),
            Some((_, slot)) => return (None, Ticket::new(slot)),
            None => {}
        }
        self.forget_the_oldest();
        let (promise, ticket) = promise();
        self.0.push_back((request, promise.0.clone()));
        (Some(promise), ticket)
    }

    fn twins(&self, request: Digest) -> impl DoubleEndedIterator<Item = (usize, &Arc<Slot>)> {
        let all = self.0.iter().enumerate();
        all.filter_map(move |(at, (known, slot))| (*known == request).then_some((at, slot)))
    }

    /// An answer that nobody has seen is the last to go.
    fn forget_the_oldest(&mut self) {
        let finished = || self.0.iter().enumerate().filter(|(_, (_, slot))| !slot.is_pending());
        let mut seen = finished().filter(|(_, (_, slot))| !slot.is_abandoned());
        let oldest = if seen.clone().count() >= MAX_REMEMBERED {
            seen.next()
        } else {
            finished().next().filter(|_| finished().count() >= super::MAX_IN_FLIGHT)
        };
        if let Some((at, _)) = oldest {
            self.0.remove(at);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const REQUEST: Digest = Digest([1; 16]);

    #[tokio::test]
    async fn the_retry_of_a_failure_does_not_take_a_siblings_reply() {
        let mut repeats = Repeats::default();
        let (first, mut failed) = repeats.claim(REQUEST, false);
        let (sibling, mut served) = repeats.claim(REQUEST, false);
        first.unwrap().keep(Err(Problem::new(500, "", "")));
        sibling.unwrap().keep(Ok("reply".into()));
        assert!(failed.answer().await.is_err() && served.answer().await.is_ok());
        assert!(repeats.claim(REQUEST, true).0.is_some());
    }

    #[tokio::test]
    async fn an_unseen_answer_outlasts_the_seen_ones() {
        let mut repeats = Repeats::default();
        repeats.claim(REQUEST, false).0.unwrap().keep(Ok("unseen".into()));
        for _ in 0..3 * MAX_REMEMBERED {
            let (promise, mut ticket) = repeats.claim(Digest::default(), false);
            promise.unwrap().keep(Ok("seen".into()));
            ticket.answer().await.unwrap();
        }
        assert_eq!(repeats.0.len(), MAX_REMEMBERED + 1);
        assert_eq!(repeats.claim(REQUEST, false).1.answer().await.unwrap(), "unseen");
    }
}

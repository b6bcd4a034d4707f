//! Tells a program's retry, which must not be sent again, from a deliberate repeat, which must.
//!
//! The two have the same bytes. A request is a retry if the program disconnected from an identical
//! one before the answer came, or if a header says so.

use std::collections::VecDeque;
use std::sync::Arc;

use super::job::{self, AnswerReceiver, AnswerSender, AnswerSlot, MAX_IN_FLIGHT};
use crate::types::Digest;

/// How many finished calls of one program are remembered.
const MAX_REMEMBERED: usize = 64;

/// One program's recent calls, the oldest first.
#[derive(Default)]
pub struct Repeats(VecDeque<(Digest, Arc<AnswerSlot>)>);

impl Repeats {
    /// Whether the program is, as far as can be seen, still waiting for an identical request.
    pub fn is_awaited(&self, request: Digest) -> bool {
        self.identical(request).any(|(_, slot)| slot.is_pending() && !slot.is_abandoned())
    }

    /// Returns a sender if the call has to be made, and not if an earlier one answers it.
    pub fn claim(
        &mut self,
        request: Digest,
        says_retry: bool,
    ) -> (Option<AnswerSender>, AnswerReceiver) {
        let find =
            |test: fn(&AnswerSlot) -> bool| self.identical(request).rfind(|(_, slot)| test(slot));
        let mut earlier = find(AnswerSlot::is_abandoned);
        if earlier.is_none() && says_retry {
            earlier = find(AnswerSlot::has_failed).or_else(|| find(|_| true));
        }
        match earlier {
            Some((at, slot)) if slot.has_failed() => drop(self.0.remove(at)),
            Some((_, slot)) => return (None, AnswerReceiver::new(slot)),
            None => {}
        }
        self.forget_the_oldest();
        let (sender, receiver) = job::answer_channel();
        self.0.push_back((request, sender.slot()));
        (Some(sender), receiver)
    }

    fn identical(
        &self,
        request: Digest,
    ) -> impl DoubleEndedIterator<Item = (usize, &Arc<AnswerSlot>)> {
        let all = self.0.iter().enumerate();
        all.filter_map(move |(at, (known, slot))| (*known == request).then_some((at, slot)))
    }

    /// An answer that nobody has seen is the last to go.
    fn forget_the_oldest(&mut self) {
        let finished = || self.0.iter().enumerate().filter(|(_, (_, slot))| !slot.is_pending());
        let mut seen = finished().filter(|(_, (_, slot))| !slot.is_abandoned());
        let oldest = if seen.clone().count() >= MAX_REMEMBERED {
            seen.next()
        } else if finished().count() >= MAX_IN_FLIGHT {
            finished().next()
        } else {
            None
        };
        if let Some((at, _)) = oldest {
            self.0.remove(at);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::gateway::intercept::job::ProxyError;

    const REQUEST: Digest = Digest([1; 16]);

    #[tokio::test]
    async fn the_retry_of_a_failure_does_not_take_a_siblings_reply() {
        let mut repeats = Repeats::default();
        let (first, mut failed) = repeats.claim(REQUEST, false);
        let (sibling, mut served) = repeats.claim(REQUEST, false);
        first.unwrap().send(Err(ProxyError::new(500, "", "")));
        sibling.unwrap().send(Ok("reply".into()));
        assert!(failed.answer().await.is_err() && served.answer().await.is_ok());
        assert!(repeats.claim(REQUEST, true).0.is_some());
    }

    #[tokio::test]
    async fn an_unseen_answer_outlasts_the_seen_ones() {
        let mut repeats = Repeats::default();
        repeats.claim(REQUEST, false).0.unwrap().send(Ok("unseen".into()));
        for _ in 0..3 * MAX_REMEMBERED {
            let (sender, mut receiver) = repeats.claim(Digest::default(), false);
            sender.unwrap().send(Ok("seen".into()));
            receiver.answer().await.unwrap();
        }
        assert_eq!(repeats.0.len(), MAX_REMEMBERED + 1);
        assert_eq!(repeats.claim(REQUEST, false).1.answer().await.unwrap(), "unseen");
    }
}

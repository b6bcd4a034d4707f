//! A program's request on its way from the server to its handler, and the answer on its way back.

use std::fmt::Display;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use bytes::Bytes;
use serde_json::Value;
use tokio::sync::watch;

use crate::provider::InterceptedRequest;

/// For one program. Its further requests wait.
pub const MAX_IN_FLIGHT: usize = 1024;

pub struct Job {
    pub request: ProxyRequest,
    pub sender: AnswerSender,
}

pub enum ProxyRequest {
    Call(InterceptedRequest),
    CountTokens(InterceptedRequest),
    Tools(Value),
}

pub type Answer = Result<Bytes, ProxyError>;

#[derive(Debug, Clone)]
pub struct ProxyError {
    pub status: u16,
    pub code: &'static str,
    pub message: String,
}

impl ProxyError {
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
pub struct AnswerSlot {
    answer: watch::Sender<Option<Answer>>,
    was_delivered: AtomicBool,
}

/// If it is dropped unused, the program is told that the agent run has ended.
pub struct AnswerSender(Arc<AnswerSlot>);

/// The server holds one for as long as the program stays connected.
pub struct AnswerReceiver {
    slot: Arc<AnswerSlot>,
    answer: watch::Receiver<Option<Answer>>,
}

pub fn answer_channel() -> (AnswerSender, AnswerReceiver) {
    let slot = Arc::<AnswerSlot>::default();
    (AnswerSender(slot.clone()), AnswerReceiver::new(&slot))
}

impl AnswerSender {
    pub fn slot(&self) -> Arc<AnswerSlot> {
        self.0.clone()
    }

    pub fn send(self, answer: Answer) {
        self.0.answer.send_replace(Some(answer));
    }
}

impl Drop for AnswerSender {
    fn drop(&mut self) {
        if self.0.is_pending() {
            self.0.answer.send_replace(Some(Err(ProxyError::ended())));
        }
    }
}

impl AnswerReceiver {
    pub fn new(slot: &Arc<AnswerSlot>) -> Self {
        Self { slot: slot.clone(), answer: slot.answer.subscribe() }
    }

    /// Safe to cancel.
    pub async fn answer(&mut self) -> Answer {
        let answer = self.answer.wait_for(Option::is_some).await.ok().and_then(|it| it.clone());
        self.slot.was_delivered.store(true, Relaxed);
        answer.unwrap_or_else(|| Err(ProxyError::ended()))
    }
}

impl AnswerSlot {
    pub fn is_pending(&self) -> bool {
        self.answer.borrow().is_none()
    }

    pub fn has_failed(&self) -> bool {
        matches!(*self.answer.borrow(), Some(Err(_)))
    }

    /// Whether the program disconnected before it had the answer.
    pub fn is_abandoned(&self) -> bool {
        self.answer.receiver_count() == 0 && !self.was_delivered.load(Relaxed) && !self.has_failed()
    }
}

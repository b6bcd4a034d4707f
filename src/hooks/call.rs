//! One call from start to end: its request, the questions that it asks, and its outcome.

use std::collections::VecDeque;
use std::pin::pin;
use std::sync::Arc;

use futures_util::StreamExt;
use futures_util::future::BoxFuture;
use futures_util::stream::FuturesUnordered;
use serde::Deserialize;
use serde_json::Value;

use super::callback::CallbackHandler;
use super::error::WorkerError;
use super::pool::{CallEvent, CallHints, Pool};
use super::state::StateChanges;
use crate::types::Failure;

#[derive(Deserialize)]
pub struct CallOutcome {
    #[serde(default)]
    pub value: Value,
    #[serde(default)]
    pub is_quick: bool,
    pub raised: Option<Exception>,
    #[serde(default)]
    pub(super) changes: StateChanges,
}

/// An exception that the function did not catch.
#[derive(Debug, Deserialize)]
pub struct Exception {
    pub message: String,
    pub traceback: Option<String>,
    /// Whether it is a `ModuleNotFoundError`.
    #[serde(default)]
    pub is_missing_module: bool,
    /// The failure of a callback, if that is what the exception carried.
    pub failure: Option<Failure>,
}

#[derive(Deserialize)]
struct AskedEvent {
    question_id: u64,
    question: Question,
}

#[derive(Clone, PartialEq, Deserialize)]
struct Question {
    method: String,
    params: Value,
}

/// A question of this call, from its first try or its second.
struct AskedQuestion {
    question: Question,
    /// Set while the present try waits for the answer.
    question_id: Option<u64>,
    /// Kept only if there can be another try.
    answer: Option<Result<Value, Failure>>,
}

/// Sends `request` to a worker, and has `callbacks` answer its questions until it ends.
///
/// A call that loses a shared worker runs once more, alone. A question that it repeats gets the
/// first try's answer, so that no callback runs twice.
pub async fn run_call(
    pool: &Arc<Pool>,
    mut hints: CallHints,
    request: &str,
    callbacks: &dyn CallbackHandler,
) -> Result<CallOutcome, WorkerError> {
    let cannot_start = |error| WorkerError::CannotStart { python: pool.python.clone(), error };
    let mut asked: Vec<AskedQuestion> = Vec::new();
    let mut answers = FuturesUnordered::<BoxFuture<(usize, Result<Value, Failure>)>>::new();
    loop {
        let mut leasing = pin!(pool.lease(hints, request));
        let mut lease = loop {
            tokio::select! {
                lease = &mut leasing => break lease.map_err(cannot_start)?,
                Some((at, answer)) = answers.next() => asked[at].answer = Some(answer),
            }
        };
        let mut earlier: VecDeque<usize> = (0..asked.len()).collect();
        loop {
            let event = tokio::select! {
                event = lease.next_event() => event,
                Some((at, answer)) = answers.next() => {
                    if let Some(question_id) = asked[at].question_id.take() {
                        lease.answer(question_id, &answer);
                    }
                    let may_be_repeated = hints.shared_by.is_some() || earlier.contains(&at);
                    if may_be_repeated {
                        asked[at].answer = Some(answer);
                    } else {
                        asked[at].question.params = Value::Null;
                    }
                    lease.set_asking(!answers.is_empty());
                    continue;
                }
            };
            let AskedEvent { question_id, question } = match event {
                CallEvent::Asked(body) => {
                    serde_json::from_str(body.get()).map_err(WorkerError::Unreadable)?
                }
                CallEvent::Ended(body) => {
                    return serde_json::from_str(body.get()).map_err(WorkerError::Unreadable);
                }
                CallEvent::Lost { was_shared: true, loss } if hints.shared_by.is_some() => {
                    tracing::debug!(cause = %loss.cause, "retrying a Python call in a worker of its own");
                    hints.shared_by = None;
                    break;
                }
                CallEvent::Lost { loss, .. } => return Err(WorkerError::Lost(loss)),
            };
            let repeated = earlier.iter().position(|&at| asked[at].question == question);
            match repeated.and_then(|at| earlier.remove(at)).map(|at| &mut asked[at]) {
                Some(AskedQuestion { answer: Some(answer), .. }) => {
                    lease.answer(question_id, answer)
                }
                Some(unanswered) => unanswered.question_id = Some(question_id),
                None => {
                    let (at, Question { method, params }) = (asked.len(), question.clone());
                    asked.push(AskedQuestion {
                        question,
                        question_id: Some(question_id),
                        answer: None,
                    });
                    answers.push(Box::pin(
                        async move { (at, callbacks.answer(&method, params).await) },
                    ));
                }
            }
            lease.set_asking(!answers.is_empty());
        }
        for question in &mut asked {
            question.question_id = None;
        }
    }
}

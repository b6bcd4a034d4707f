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
use super::pool::{News, Pool, Terms};
use super::state::Changes;
use crate::types::Failure;

#[derive(Deserialize)]
pub struct Outcome {
    #[serde(default)]
    pub value: Value,
    #[serde(default)]
    pub is_quick: bool,
    pub raised: Option<Raised>,
    #[serde(default)]
    pub(super) changes: Changes,
}

/// An exception that left the function.
#[derive(Debug, Deserialize)]
pub struct Raised {
    pub message: String,
    pub traceback: Option<String>,
    /// The host's failure, if that is what the exception carried.
    pub failure: Option<Failure>,
}

#[derive(Deserialize)]
struct Asked {
    ticket: u64,
    question: Question,
}

#[derive(Clone, PartialEq, Deserialize)]
struct Question {
    method: String,
    params: Value,
}

struct Entry {
    question: Question,
    /// Set while the present try waits for the answer.
    ticket: Option<u64>,
    /// Kept only if there can be another try.
    answer: Option<Result<Value, Failure>>,
}

/// Fails with why the worker gave no outcome.
///
/// A call that loses a shared worker runs once more, alone. A question that it repeats gets the
/// first try's answer, so that the host does nothing twice.
pub async fn exchange(
    pool: &Arc<Pool>,
    mut terms: Terms,
    request: &str,
    host: &dyn CallbackHandler,
) -> Result<Outcome, String> {
    let mut entries: Vec<Entry> = Vec::new();
    let mut answers = FuturesUnordered::<BoxFuture<(usize, Result<Value, Failure>)>>::new();
    loop {
        let mut leasing = pin!(pool.lease(terms, request));
        let mut lease = loop {
            tokio::select! {
                lease = &mut leasing => break lease.map_err(|error| cannot_start(pool, &error))?,
                Some((at, answer)) = answers.next() => entries[at].answer = Some(answer),
            }
        };
        let mut earlier: VecDeque<usize> = (0..entries.len()).collect();
        loop {
            let news = tokio::select! {
                news = lease.news() => news,
                Some((at, answer)) = answers.next() => {
                    if let Some(ticket) = entries[at].ticket.take() {
                        lease.answer(ticket, &answer);
                    }
                    let may_be_repeated = terms.shared_by.is_some() || earlier.contains(&at);
                    entries[at].answer = may_be_repeated.then_some(answer);
                    if !may_be_repeated {
                        entries[at].question.params = Value::Null;
                    }
                    lease.set_asking(!answers.is_empty());
                    continue;
                }
            };
            let Asked { ticket, question } = match news {
                News::Asked(body) => serde_json::from_str(body.get()).map_err(unreadable)?,
                News::Ended(body) => return serde_json::from_str(body.get()).map_err(unreadable),
                News::Lost { was_shared: true, .. } if terms.shared_by.take().is_some() => break,
                News::Lost { how, .. } => return Err(format!("its Python process {how}")),
            };
            let repeated = earlier.iter().position(|&at| entries[at].question == question);
            match repeated.and_then(|at| earlier.remove(at)).map(|at| &mut entries[at]) {
                Some(Entry { answer: Some(answer), .. }) => lease.answer(ticket, answer),
                Some(entry) => entry.ticket = Some(ticket),
                None => {
                    let (at, Question { method, params }) = (entries.len(), question.clone());
                    entries.push(Entry { question, ticket: Some(ticket), answer: None });
                    answers.push(Box::pin(async move { (at, host.answer(&method, params).await) }));
                }
            }
            lease.set_asking(!answers.is_empty());
        }
        entries.iter_mut().for_each(|entry| entry.ticket = None);
    }
}

fn cannot_start(pool: &Pool, error: &std::io::Error) -> String {
    format!(
        "cannot start `{}`: {error}; install Python 3.9 or later, or name one with --python PATH",
        pool.python.display()
    )
}

fn unreadable(error: serde_json::Error) -> String {
    format!("it sent a value that cannot be stored: {error}")
}

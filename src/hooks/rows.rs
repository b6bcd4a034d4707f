//! A Python generator as a blocking iterator.

use async_trait::async_trait;
use futures_util::future::BoxFuture;
use serde_json::Value;
use tokio::runtime::Handle;
use tokio::sync::{mpsc, oneshot};

use super::callback::CallbackHandler;
use super::error::failure;
use super::hook::Hook;
use crate::config::Invalid;
use crate::types::{Failure, Object};

/// Rows, and a sender that is dropped to ask for more.
type Batch = (Vec<Value>, oneshot::Sender<()>);

/// The generator runs only while rows are wanted, and ends when this is dropped.
pub struct Rows {
    runtime: Handle,
    call: Option<BoxFuture<'static, Result<(), Invalid>>>,
    batches: mpsc::UnboundedReceiver<Batch>,
    batch: std::vec::IntoIter<Value>,
    more: Option<oneshot::Sender<()>>,
}

impl Hook {
    /// What the function yields when given `arguments`. Use it on one of Tokio's blocking threads.
    pub fn rows(&self, arguments: Object) -> Result<Rows, Invalid> {
        let runtime = Handle::try_current().map_err(|error| self.invalid(error))?;
        let (sender, batches) = mpsc::unbounded_channel();
        let (hook, sender) = (self.clone(), BatchSender(sender));
        let call = Box::pin(async move { hook.generate(arguments, &sender).await });
        Ok(Rows { runtime, call: Some(call), batches, batch: Vec::new().into_iter(), more: None })
    }
}

impl Iterator for Rows {
    type Item = Result<Value, Invalid>;

    fn next(&mut self) -> Option<Self::Item> {
        while self.batch.len() == 0 {
            drop(self.more.take());
            let (call, batches) = (self.call.as_mut()?, &mut self.batches);
            let next = self.runtime.block_on(async {
                tokio::select! {
                    Some(batch) = batches.recv() => Ok(batch),
                    end = call => Err(end),
                }
            });
            match next {
                Ok((rows, more)) => (self.batch, self.more) = (rows.into_iter(), Some(more)),
                Err(end) => {
                    self.call = None;
                    return end.err().map(Err);
                }
            }
        }
        self.batch.next().map(Ok)
    }
}

struct BatchSender(mpsc::UnboundedSender<Batch>);

#[async_trait]
impl CallbackHandler for BatchSender {
    async fn answer(&self, _: &str, rows: Value) -> Result<Value, Failure> {
        let (more, is_wanted) = oneshot::channel();
        self.0.send((serde_json::from_value(rows).map_err(failure)?, more)).map_err(failure)?;
        let _ = is_wanted.await;
        Ok(Value::Null)
    }
}

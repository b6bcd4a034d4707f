//! The only way to a model. Every call passes the run's budget, is looked up in the journal before
//! it is bought, and is committed before anybody sees its reply.
//!
//! Each type lives as long as one thing: the [`Gateway`] a run, a [`Journal`] an attempt, a
//! [`ModelCaller`] a trace, and a [`Session`] an agent's conversation. An outside program reaches
//! its session over a [`ProxyEndpoint`].

mod caller;
mod clock;
mod graph;
mod intercept;
mod journal;
mod limits;
mod session;
mod tool_results;

use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::OnceCell;
use tokio_util::sync::CancellationToken;

pub use caller::ModelCaller;
pub use clock::Clock;
pub use intercept::{ProxyEndpoint, ToolServer};
pub use journal::{Fate, Journal};
pub use limits::{Budget, Limits};
pub use session::{Session, StopCheck, Turn, TurnError};
pub use tool_results::{ToolOnResume, ToolResult};

use crate::store::{StoreError, Writer};
use crate::types::{Boundary, Failure, Usage};

/// Why a run stopped buying calls. Its unfinished episodes stay in the journal, for `resume`.
#[derive(Debug, thiserror::Error)]
pub enum Halt {
    /// No call can succeed: a bad key, an unknown model, an unreachable endpoint or a spent quota.
    #[error("{0}")]
    Provider(String),
    #[error("{0}")]
    Budget(String),
    #[error(transparent)]
    Store(StoreError),
}

#[derive(Debug, Clone)]
pub struct Gateway(Arc<Shared>);

#[derive(Debug)]
struct Shared {
    writer: Writer,
    budget: Budget,
    spent: Mutex<Usage>,
    halt: Mutex<Option<Halt>>,
    halted: CancellationToken,
    server: OnceCell<intercept::Server>,
}

impl Gateway {
    /// `spent` is what the run has used so far, which counts against the budget.
    pub fn new(writer: Writer, budget: Budget, spent: Usage) -> Self {
        let (halt, halted) = (Mutex::default(), CancellationToken::new());
        let (spent, server) = (Mutex::new(spent), OnceCell::new());
        Self(Arc::new(Shared { writer, budget, spent, halt, halted, server }))
    }

    pub fn writer(&self) -> &Writer {
        &self.0.writer
    }

    pub fn spent(&self) -> Usage {
        *self.0.spent.lock()
    }

    /// Refuses every later call. Calls in flight are paid for, so they finish and are journaled.
    /// The first reason is kept, unless the store then fails.
    pub fn halt(&self, reason: Halt) {
        let mut halt = self.0.halt.lock();
        if halt.is_none() || matches!(reason, Halt::Store(_)) {
            *halt = Some(reason);
        }
        self.0.halted.cancel();
    }

    pub async fn halted(&self) {
        self.0.halted.cancelled().await;
    }

    /// Whether the calls in flight can be expected to succeed, and so are worth waiting for.
    pub fn is_healthy(&self) -> bool {
        matches!(*self.0.halt.lock(), None | Some(Halt::Budget(_)))
    }

    pub fn take_halt(&self) -> Option<Halt> {
        self.0.halt.lock().take()
    }

    fn is_open(&self) -> bool {
        if let Some(reason) = self.0.budget.exceeded_by(self.spent()) {
            self.halt(Halt::Budget(reason));
        }
        !self.0.halted.is_cancelled()
    }

    fn charge(&self, model: &str, usage: Usage, is_reply: bool) {
        *self.0.spent.lock() += usage;
        if let Some(reason) = self.0.budget.blind_to(model, usage).filter(|_| is_reply) {
            self.halt(Halt::Budget(reason));
        }
    }
}

/// What a call gets once the run has halted. It is never stored: see [`Fate::Suspended`].
fn halted() -> Failure {
    Failure::new(Boundary::Provider, "the run has stopped")
}

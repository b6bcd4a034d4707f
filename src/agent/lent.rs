//! A runtime that belongs to the env, which lends it to rollouts.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use serde_json::Value;

use super::Agent;
use crate::runtime::Workspace;
use crate::types::{Boundary, Failure, Task};

/// A runtime in which several rollouts can work, and see each other's files. It starts on first
/// use, and stops when the last clone and the last borrower are gone.
#[derive(Clone)]
pub struct SharedRuntime {
    pub(crate) workspace: Workspace,
    network: [Option<Value>; 4],
    /// How many rollouts are open in it.
    loans: Arc<AtomicUsize>,
}

/// One rollout's stay in a [`SharedRuntime`].
pub(super) struct Loan(Arc<AtomicUsize>);

impl Loan {
    /// Whether no other rollout is at work there, so that the network may be opened for setup.
    pub fn is_alone(&self) -> bool {
        self.0.load(SeqCst) == 1
    }
}

impl Drop for Loan {
    fn drop(&mut self) {
        self.0.fetch_sub(1, SeqCst);
    }
}

impl SharedRuntime {
    pub(super) fn lend(&self) -> Loan {
        self.loans.fetch_add(1, SeqCst);
        Loan(self.loans.clone())
    }
}

impl Agent {
    /// The runtime that this agent would have for `task`.
    pub fn provision(&self, task: &Task) -> SharedRuntime {
        let (workspace, network) = (self.runtimes.workspace(task), self.network_for(task));
        SharedRuntime { workspace, network, loans: Arc::default() }
    }

    /// A runtime keeps the network policy that it was made with, so a borrower's own would be lost.
    pub fn may_borrow(&self, runtime: &SharedRuntime, task: &Task) -> Result<(), Failure> {
        let mut lists = self.network_for(task).into_iter().zip(&runtime.network);
        if lists.all(|(own, lent)| own.is_none() || own == *lent) {
            return Ok(());
        }
        let role = &self.role.name;
        let problem = format!("`{role}` cannot borrow a runtime that has another network policy");
        Err(Failure::new(Boundary::Env, problem))
    }

    fn network_for(&self, task: &Task) -> [Option<Value>; 4] {
        let [allow, block] = self.network.clone();
        let of_task = |name| task.fields.get(name).filter(|list| !list.is_null()).cloned();
        [allow, block, of_task("network_allow"), of_task("network_block")]
    }
}

//! A runtime that belongs to the env, and that agent runs borrow.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use serde_json::Value;

use super::configured::Agent;
use crate::runtime::Workspace;
use crate::types::{Boundary, Failure, Task};

/// A runtime in which several agent runs can work, and see each other's files. It starts on first
/// use, and stops when the last clone and the last borrower are gone.
#[derive(Clone)]
pub struct SharedRuntime {
    pub(crate) workspace: Workspace,
    network: Arc<[Option<Value>; 4]>,
    /// How many agent runs are open in it.
    borrowers: Arc<AtomicUsize>,
}

/// Counts one agent run among the borrowers of a [`SharedRuntime`], until it is dropped.
pub(super) struct Borrow(Arc<AtomicUsize>);

impl Borrow {
    /// Whether no other agent run is at work there, so that the network may be opened for setup.
    pub fn is_the_only_one(&self) -> bool {
        self.0.load(SeqCst) == 1
    }
}

impl Drop for Borrow {
    fn drop(&mut self) {
        self.0.fetch_sub(1, SeqCst);
    }
}

impl SharedRuntime {
    pub(super) fn borrow(&self) -> Borrow {
        self.borrowers.fetch_add(1, SeqCst);
        Borrow(self.borrowers.clone())
    }
}

impl Agent {
    /// The runtime that this agent would have for `task`.
    pub fn provision(&self, task: &Task) -> SharedRuntime {
        self.lend(self.runtimes.workspace(task), task)
    }

    /// `workspace` must be one of this agent's, for `task`.
    pub(super) fn lend(&self, workspace: Workspace, task: &Task) -> SharedRuntime {
        let network = Arc::new(self.network_for(task));
        SharedRuntime { workspace, network, borrowers: Arc::default() }
    }

    /// A runtime keeps the network policy that it was made with, so a borrower's own would be lost.
    pub fn may_borrow(&self, runtime: &SharedRuntime, task: &Task) -> Result<(), Failure> {
        let mut lists = self.network_for(task).into_iter().zip(&*runtime.network);
        if lists.all(|(own, shared)| own.is_none() || own == *shared) {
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

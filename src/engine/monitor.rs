//! How a run stands while it runs, for the live display. Summaries come from the store.

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;

use crate::gateway::Gateway;
use crate::provider::{Models, Outage};
use crate::store::Progress;
use crate::types::{Episode, Usage};

#[derive(Debug, Clone, Default)]
pub struct Tally {
    pub planned: u64,
    /// Slots that need no more from this process, those of earlier ones included.
    pub done: u64,
    pub errored: u64,
    pub running: u64,
    /// This process's errors, by type.
    pub errors: BTreeMap<String, u64>,
    pub spent: Usage,
    pub outages: Vec<Outage>,
    rewarded: u64,
    reward_sum: f64,
}

impl Tally {
    pub fn mean_reward(&self) -> Option<f64> {
        (self.rewarded > 0).then(|| self.reward_sum / self.rewarded as f64)
    }
}

#[derive(Debug, Clone)]
pub struct Monitor {
    tally: Arc<Mutex<Tally>>,
    gateway: Gateway,
    models: Models,
}

impl Monitor {
    pub(super) fn new(planned: u64, progress: Progress, gateway: Gateway, models: Models) -> Self {
        let Progress { ok, pending, excluded, rewarded, reward_sum, .. } = progress;
        let planned = planned.saturating_sub(excluded);
        let done = planned - pending;
        let errored = done.saturating_sub(ok);
        let tally = Tally { planned, done, errored, rewarded, reward_sum, ..Tally::default() };
        Self { tally: Arc::new(Mutex::new(tally)), gateway, models }
    }

    pub fn now(&self) -> Tally {
        Tally {
            spent: self.gateway.spent(),
            outages: self.models.outages(),
            ..self.tally.lock().clone()
        }
    }

    pub(super) fn began(&self) {
        self.tally.lock().running += 1;
    }

    /// `episode` is `None` for a slot that was left unfinished.
    pub(super) fn ended(&self, episode: Option<&Episode>) {
        let mut tally = self.tally.lock();
        tally.running -= 1;
        let Some(episode) = episode else { return };
        tally.done += 1;
        if let Some(failure) = episode.failure() {
            tally.errored += 1;
            *tally.errors.entry(failure.kind.clone()).or_default() += 1;
        }
        if let Some(reward) = episode.reward() {
            tally.rewarded += 1;
            tally.reward_sum += reward;
        }
    }
}

//! What an agent run's tools and hooks remember between calls.

use std::sync::Arc;

use parking_lot::Mutex;
use serde::Deserialize;

use crate::types::Object;

/// One agent run's JSON state, shared by its tools and hooks. Clones share it.
#[derive(Debug, Clone, Default)]
pub struct State(Arc<StateCell>);

#[derive(Debug, Default)]
struct StateCell {
    value: Mutex<Object>,
    update_lock: tokio::sync::Mutex<()>,
}

/// What one call did to the state's top-level keys.
#[derive(Debug, Default, Deserialize)]
pub(super) struct StateChanges {
    set: Object,
    removed: Vec<String>,
}

impl State {
    pub fn get(&self) -> Object {
        self.0.value.lock().clone()
    }

    pub fn set(&self, state: Object) {
        *self.0.value.lock() = state;
    }

    /// Hold this from reading the state to writing it back, so that parallel calls lose no update.
    pub async fn lock(&self) -> tokio::sync::MutexGuard<'_, ()> {
        self.0.update_lock.lock().await
    }

    pub(super) fn apply(&self, changes: StateChanges) {
        let mut state = self.0.value.lock();
        for key in &changes.removed {
            state.shift_remove(key);
        }
        state.extend(changes.set);
    }
}

impl From<Object> for State {
    fn from(state: Object) -> Self {
        Self(Arc::new(StateCell { value: Mutex::new(state), ..StateCell::default() }))
    }
}

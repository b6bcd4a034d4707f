//! Brings the search index up to date in the background, so that no page waits for it.

use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::watch;
use tokio_util::task::TaskTracker;

use crate::store::Store;
use crate::store::query::Limits;
use crate::store::search::IndexProgress;

/// A page waits for this many traces to be indexed, unless that takes longer than `PATIENCE`.
const FEW_TRACES: u64 = 5000;
const PATIENCE: Duration = Duration::from_secs(5);

/// Has `None` if the update failed. Its end closes the channel.
type Update = watch::Receiver<Option<IndexProgress>>;

#[derive(Default)]
pub struct Indexer {
    latest: Mutex<Option<Update>>,
    limits: Limits,
    updates: TaskTracker,
}

impl Indexer {
    /// How far the index is, or `None` once a search need not wait for it.
    pub async fn catch_up(&self, store: Store) -> Option<IndexProgress> {
        let mut update = self.update(store)?;
        let far_behind =
            update.wait_for(|it| it.is_some_and(|it| it.traces - it.indexed > FEW_TRACES));
        let has_ended = matches!(tokio::time::timeout(PATIENCE, far_behind).await, Ok(Err(_)));
        if has_ended { None } else { *update.borrow() }
    }

    /// What has been indexed is kept.
    pub async fn stop(&self) {
        self.limits.cancel.cancel();
        self.updates.close();
        self.updates.wait().await;
    }

    /// Starts one, unless one is under way. After a failure, one search goes ahead without the index.
    fn update(&self, store: Store) -> Option<Update> {
        let mut latest = self.latest.lock();
        if latest.take_if(|update| update.borrow().is_none()).is_some() {
            return None;
        }
        if let Some(under_way) = latest.as_ref().filter(|it| it.has_changed().is_ok()) {
            return Some(under_way.clone());
        }
        let (sender, receiver) = watch::channel(Some(IndexProgress::default()));
        let cancellation = self.limits.start();
        self.updates.spawn_blocking(move || {
            let tell = |progress| {
                sender.send_replace(Some(progress));
            };
            if let Err(error) = store.update_search_index(&cancellation, &tell) {
                tracing::debug!("the search index was not updated: {error}");
                sender.send_replace(None);
            }
            store.close_idle();
        });
        Some(latest.insert(receiver).clone())
    }
}

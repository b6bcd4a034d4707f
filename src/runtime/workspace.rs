//! A rollout's claim on a runtime that may never start.

use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::sync::{OnceCell, watch};

use super::failures::failure;
use super::interface::Runtime;
use super::janitor::Site;
use super::runtimes::Runtimes;
use super::settings::Spec;
use crate::config::Invalid;
use crate::types::{Failure, Task};

/// Clones share one runtime, which is torn down in the background when the last of them drops.
#[derive(Clone)]
pub struct Workspace(Arc<Shared>);

struct Shared {
    runtimes: Runtimes,
    spec: Result<Arc<Spec>, Invalid>,
    restricted: watch::Sender<bool>,
    started: OnceCell<Started>,
}

struct Started {
    runtime: Box<dyn Runtime>,
    site: Arc<Site>,
    boot_time: Duration,
}

impl Runtimes {
    /// Starts nothing until the workspace is used.
    pub fn workspace(&self, task: &Task) -> Workspace {
        Workspace(Arc::new(Shared {
            runtimes: self.clone(),
            spec: self.spec_for(task).map(Arc::new),
            restricted: watch::Sender::new(false),
            started: OnceCell::new(),
        }))
    }
}

impl Workspace {
    /// Starts the runtime and writes the task's files, the first time. After a failure or a
    /// cancellation, the next call tries afresh.
    pub async fn runtime(&self) -> Result<&dyn Runtime, Failure> {
        // Boxed, or every future that might need a runtime would carry room to start one.
        Ok(&*self.0.started.get_or_try_init(|| Box::pin(self.start())).await?.runtime)
    }

    /// `None` if the runtime never started.
    pub fn boot_time(&self) -> Option<Duration> {
        self.0.started.get().map(|started| started.boot_time)
    }

    /// Puts the network policy in force, now or from a later start, and cuts the connections that it
    /// forbids. Until then the network is open.
    pub async fn restrict_network(&self) -> Result<(), Failure> {
        self.0.restricted.send_replace(true);
        Ok(())
    }

    pub async fn open_network(&self) -> Result<(), Failure> {
        self.0.restricted.send_replace(false);
        Ok(())
    }

    async fn start(&self) -> Result<Started, Failure> {
        let (spec, began) = (self.0.spec.as_ref().map_err(failure)?, Instant::now());
        let (site, runtime) = self.0.runtimes.start(spec, self.0.restricted.subscribe()).await?;
        for (path, text) in &spec.files {
            runtime.write(path, text.as_bytes()).await?;
        }
        Ok(Started { runtime, site, boot_time: began.elapsed() })
    }
}

/// A [`Child`](super::Child) that outlives the workspace must not keep the runtime alive.
impl Drop for Started {
    fn drop(&mut self) {
        self.site.close();
    }
}

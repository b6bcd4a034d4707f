//! Runs a command's blocking work so that a signal stops it cleanly.

use std::time::Duration;

use tokio::signal::unix::{SignalKind, signal};

use super::{Exit, output};
use crate::store::query::Limits;

/// How long cancelled work gets to remove its partial files. It may be stuck on a full pipe.
const GRACE: Duration = Duration::from_secs(3);

/// `work` gets no limit but the token that a signal cancels.
pub async fn interruptible(
    work: impl FnOnce(Limits) -> anyhow::Result<Exit> + Send + 'static,
) -> anyhow::Result<Exit> {
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut terminate = signal(SignalKind::terminate())?;
    let limits = Limits::default();
    let cancel = limits.cancel.clone();
    let mut working = tokio::task::spawn_blocking(move || work(limits));
    tokio::select! {
        outcome = &mut working => return outcome?,
        _ = interrupt.recv() => {}
        _ = terminate.recv() => {}
    }
    cancel.cancel();
    if let Ok(Ok(Ok(finished))) = tokio::time::timeout(GRACE, working).await {
        return Ok(finished);
    }
    output::note("interrupted");
    Ok(Exit::Interrupted)
}

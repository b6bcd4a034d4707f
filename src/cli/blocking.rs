//! Runs a command's blocking work so that a signal stops it cleanly.

use std::time::Duration;

use super::{Context, Error, Exit, Result, output};
use crate::store::query::Limits;

/// How long cancelled work gets to remove its partial files. It may be stuck on a full pipe.
const GRACE: Duration = Duration::from_secs(3);

/// `work` gets no limit but the token that a signal cancels.
pub async fn interruptible(
    context: &Context,
    work: impl FnOnce(Limits) -> Result<Exit> + Send + 'static,
) -> Result<Exit> {
    let limits = Limits::default();
    let cancel = limits.cancel.clone();
    let mut working = tokio::task::spawn_blocking(move || work(limits));
    tokio::select! {
        outcome = &mut working => return outcome.map_err(Error::failed)?,
        () = context.interrupt.raised() => {}
    }
    cancel.cancel();
    if let Ok(Ok(Ok(finished))) = tokio::time::timeout(GRACE, working).await {
        return Ok(finished);
    }
    output::note("interrupted");
    Ok(Exit::Interrupted)
}

//! How work that sends calls comes to an early end.

use std::time::Duration;

use super::error::EngineError;
use crate::gateway::{Gateway, Halt};

/// How long calls in flight get to finish once the provider or the store has failed.
const GRACE: Duration = Duration::from_secs(2);

/// Drops `work` on an interrupt, or soon after a halt after which its calls cannot succeed. After a spent
/// budget it waits, because the calls in flight are paid for.
pub async fn until_stopped(
    gateway: &Gateway,
    work: impl Future<Output = Result<(), EngineError>>,
    interrupt: impl Future<Output = ()>,
) -> Result<(), EngineError> {
    let calls_cannot_succeed = async {
        gateway.halted().await;
        loop {
            tokio::time::sleep(GRACE).await;
            if !gateway.is_healthy() {
                break;
            }
        }
    };
    tokio::select! {
        outcome = work => outcome,
        () = calls_cannot_succeed => Ok(()),
        () = interrupt => Ok(()),
    }
}

/// Why the work halted, if it did. A failed store is an error.
pub fn halt_of(
    gateway: &Gateway,
    outcome: Result<(), EngineError>,
) -> Result<Option<Halt>, EngineError> {
    match gateway.take_halt() {
        Some(Halt::Store(error)) => Err(error.into()),
        halt => outcome.map(|()| halt),
    }
}

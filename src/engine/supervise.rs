//! How work that sends calls comes to an early end.

use std::time::Duration;

use super::error::EngineError;
use crate::gateway::{Gateway, Halt};

/// How long calls in flight get to finish once the provider or the store has failed.
const GRACE: Duration = Duration::from_secs(2);

/// Resolves when the work should be dropped: soon after a halt that leaves its calls no chance. After
/// a spent budget it does not, because the calls in flight are paid for.
pub async fn calls_cannot_succeed(gateway: &Gateway) {
    gateway.halted().await;
    loop {
        tokio::time::sleep(GRACE).await;
        if !gateway.is_healthy() {
            return;
        }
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

//! Ctrl-C and SIGTERM, which are listened for once and stay raised.

use std::io;

use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;

use super::exit::{Error, Result};

#[derive(Debug, Clone, Default)]
pub struct Interrupt(CancellationToken);

impl Interrupt {
    /// From this call on, the signals no longer end the process. The future raises the interrupt
    /// when one arrives.
    pub fn listen(&self) -> io::Result<impl Future<Output = ()> + use<>> {
        let mut interrupt = signal(SignalKind::interrupt())?;
        let mut terminate = signal(SignalKind::terminate())?;
        let raised = self.0.clone();
        Ok(async move {
            tokio::select! { _ = interrupt.recv() => {}, _ = terminate.recv() => {} }
            tracing::debug!("interrupted");
            raised.cancel();
        })
    }

    pub async fn raised(&self) {
        self.0.cancelled().await;
    }

    pub fn was_raised(&self) -> bool {
        self.0.is_cancelled()
    }

    /// Drops `work` if a signal comes before it ends.
    pub async fn unless_raised<T, E: Into<Error>>(
        &self,
        work: impl Future<Output = Result<T, E>>,
    ) -> Result<T> {
        match self.0.run_until_cancelled(work).await {
            Some(outcome) => outcome.map_err(Into::into),
            None => Err(Error::Interrupted),
        }
    }
}

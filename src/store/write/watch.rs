//! Looks after the file between commits, when nothing else would.

use std::path::PathBuf;
use std::sync::Weak;
use std::time::{Duration, Instant};

use tokio::sync::Mutex;

use super::connections::Connections;
use crate::store::file::checkpoint;
use crate::store::file::identity::Stamp;

const INTERVAL: Duration = Duration::from_millis(100);
const BETWEEN_CHECKPOINTS: Duration = Duration::from_secs(1);

/// Until the writer closes: lets go of a file that has moved, so that it can be used under its new
/// name; and checkpoints when commits pause, so that a copy, or a move to another disk, has them.
pub fn watch(shared: Weak<Mutex<Option<Connections>>>, wal: PathBuf) {
    let (mut seen, mut copied, mut last_checkpoint) = (None, None, Instant::now());
    loop {
        std::thread::sleep(INTERVAL);
        let Some(shared) = shared.upgrade() else { return };
        let Ok(mut open) = shared.try_lock() else { continue };
        Connections::close_if_moved(&mut open);
        let Some(connections) = &*open else { return };

        let now = Stamp::of(&wal);
        if now == seen && now != copied && last_checkpoint.elapsed() >= BETWEEN_CHECKPOINTS {
            if checkpoint::copy_wal(connections.committer.db(), Duration::ZERO).unwrap_or(false) {
                copied = now;
            }
            last_checkpoint = Instant::now();
        }
        seen = now;
    }
}

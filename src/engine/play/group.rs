//! Plays the slots of one task, beside other tasks of the same run.

use std::sync::Arc;

use tokio::sync::{OwnedMutexGuard, Semaphore};
use tokio::task::JoinSet;

use super::{OwedSlot, Player, allow_open_files};
use crate::engine::supervise::{conclude, until_stopped};
use crate::engine::{EngineError, Monitor, RunConfig};
use crate::gateway::{Gateway, Halt};
use crate::store::{LastAttempt, PendingTask, Progress, Run};

/// Plays the slots of the task at `position` that have no episode, each under one of `permits`.
/// Dropping the future stops them, and leaves their calls in the journal. `alone` is held until the
/// last of them has stopped, which can be after the drop.
pub async fn play_group(
    setup: Arc<RunConfig>,
    mut run: Run,
    position: u64,
    gateway: Gateway,
    permits: Arc<Semaphore>,
    alone: OwnedMutexGuard<()>,
) -> Result<Option<Halt>, EngineError> {
    allow_open_files(setup.max_concurrent);
    run.size.tasks = position + 1;
    let monitor = Monitor::new(run.size.planned, Progress::default(), gateway.clone());
    let player = Arc::new(Player { setup, run: run.clone(), gateway, permits, monitor });
    let store = player.gateway.writer().store();
    // An episode that a cancelled request had queued must land before its slot is looked at.
    player.gateway.writer().flush().await?;
    let owed = store.read(move |reader| reader.pending_tasks(&run, position, 1)).await?;

    let (mut playing, alone) = (JoinSet::new(), Arc::new(alone));
    for PendingTask { task, slots, .. } in owed {
        let task = Arc::new(task);
        // An error is an answer too, which a repeated request must get again.
        let open =
            slots.into_iter().filter(|(_, last)| !matches!(last, Some(LastAttempt::Finished(_))));
        for (slot, last) in open {
            let (player, slot) = (player.clone(), OwedSlot { task: task.clone(), slot, last });
            let alone = alone.clone();
            playing.spawn(async move {
                let _alone = alone;
                let played = player.play_slot(slot, player.permit().await).await;
                played.map_or_else(|error| player.gateway.halt(Halt::Store(error)), drop);
            });
        }
    }
    let play_all = async {
        while let Some(ended) = playing.join_next().await {
            ended?;
        }
        Ok(())
    };
    let outcome = until_stopped(&player.gateway, play_all, std::future::pending()).await;
    playing.shutdown().await;
    conclude(&player.gateway, outcome)
}

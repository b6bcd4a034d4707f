//! One training step's run, while this process owns it.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Weak};

use parking_lot::{Mutex, MutexGuard};
use tokio_util::sync::CancellationToken;

use super::GroupError;
use crate::config::Identity;
use crate::engine::start::{describe, describe_change};
use crate::engine::{RunConfig, plan};
use crate::store::{Group, GroupIdentity, NewRun, Reader, Run, RunLock, RunSource, Writer};
use crate::types::{Digest, Task};

pub struct Step {
    pub setup: Arc<RunConfig>,
    name: String,
    roll: tokio::sync::Mutex<Roll>,
    /// By key, the groups that a request is waiting for.
    turns: Mutex<HashMap<String, Waiters>>,
    _lock: RunLock,
}

#[derive(Default)]
struct Roll {
    /// `None` until the first group is stored.
    run: Option<Run>,
    groups: HashMap<String, Group>,
    stored_keys: HashSet<String>,
}

/// What the requests for one group share. Only one of them plays it at a time.
pub struct Turn {
    pub playing: Arc<tokio::sync::Mutex<()>>,
    pub cancelled: CancellationToken,
}

type Waiters = (Weak<tokio::sync::Mutex<()>>, CancellationToken);

impl Step {
    pub async fn open(
        writer: &Writer,
        name: &str,
        setup: Arc<RunConfig>,
    ) -> Result<Self, GroupError> {
        let (lock, wanted) = (writer.store().own(name).await?, name.to_owned());
        let mut roll = Roll::default();
        if let Some(run) = writer.store().read(move |reader| reader.run_named(&wanted)).await? {
            if run.source != RunSource::Serve {
                let problem = format!("run `{name}` is not a training step; choose another `name`");
                return Err(GroupError::Conflict(problem));
            }
            let found = run.clone();
            let read = move |reader: &Reader| {
                Ok((reader.settings(found.scoring.id)?, reader.groups_of_step(&found)?))
            };
            let (settings, groups) = writer.store().read(read).await?;
            refuse_another(name, &settings.identity, &setup)?;
            writer.trim_tasks(&run).await?;
            groups.into_iter().for_each(|group| roll.add(group));
            roll.run = Some(run);
        }
        setup.env.services().start().await?;
        let (name, roll) = (name.to_owned(), roll.into());
        Ok(Self { setup, name, roll, turns: Mutex::default(), _lock: lock })
    }

    /// Refuses a request whose settings are not the step's.
    pub fn admit(&self, setup: &RunConfig) -> Result<(), GroupError> {
        refuse_another(&self.name, &self.setup.config.identity(), setup)
    }

    /// Adds `task` to the run, unless a group has the identity's key.
    pub async fn enrol(
        &self,
        writer: &Writer,
        mut task: Task,
        identity: GroupIdentity,
    ) -> Result<(Run, Group), GroupError> {
        let mut roll = self.roll.lock().await;
        if let Some((run, group)) = roll.run.as_ref().zip(roll.groups.get(&identity.key)) {
            if group.identity != identity {
                return Err(GroupError::Conflict(format!(
                    "the key `{}` was used for another task in this step; send a new one",
                    identity.key
                )));
            }
            return Ok((run.clone(), group.clone()));
        }
        let mut copies = 1;
        while roll.stored_keys.contains(&task.key) {
            copies += 1;
            task.key = format!("{}-{copies}", identity.task_key);
        }
        identity.attach(&mut task);

        let (position, stored_key) = (roll.groups.len() as u64, task.key.clone());
        let earlier = roll.run.as_ref().and_then(|run| run.size.task_digest.as_deref());
        let digest = Digest::of_fields([earlier.unwrap_or(""), &stored_key].map(str::as_bytes));
        let size = plan::size(&self.setup, position + 1, Some(digest.to_string()));
        let id = match &roll.run {
            Some(run) => run.id,
            None => {
                let source = RunSource::Serve;
                writer
                    .begin_run(&NewRun { source, ..describe(self.name.clone(), &self.setup) })
                    .await?
            }
        };
        let task = writer.add_tasks(id, position, vec![task]).await?[0];
        let settings = self.setup.settings();
        let run = match &roll.run {
            Some(run) => writer.update_run(run, &size, &settings).await?,
            None => writer.publish_run(id, &size, &settings).await?,
        };
        let group = Group { task, position, stored_key, identity };
        roll.add(group.clone());
        roll.run = Some(run.clone());
        Ok((run, group))
    }

    /// A request that comes after a cancellation is not cancelled, but waits for those that were.
    pub fn turn(&self, key: &str) -> Turn {
        let mut turns = self.turns();
        turns.retain(|_, (playing, _)| playing.strong_count() > 0);
        let (playing, cancelled) = turns.remove(key).unwrap_or_default();
        let playing = playing.upgrade().unwrap_or_default();
        let cancelled = Some(cancelled).filter(|token| !token.is_cancelled()).unwrap_or_default();
        turns.insert(key.to_owned(), (Arc::downgrade(&playing), cancelled.clone()));
        Turn { playing, cancelled }
    }

    pub fn cancel(&self, key: &str) -> bool {
        let turns = self.turns();
        let waiting = turns.get(key).filter(|(playing, _)| playing.strong_count() > 0);
        waiting.map(|(_, cancelled)| cancelled.cancel()).is_some()
    }

    fn turns(&self) -> MutexGuard<'_, HashMap<String, Waiters>> {
        self.turns.lock()
    }
}

impl Roll {
    fn add(&mut self, group: Group) {
        self.stored_keys.insert(group.stored_key.clone());
        self.groups.insert(group.identity.key.clone(), group);
    }
}

fn refuse_another(name: &str, stored: &Identity, setup: &RunConfig) -> Result<(), GroupError> {
    match stored.differences(&setup.config.identity()).first() {
        None => Ok(()),
        Some(change) => Err(GroupError::Conflict(format!(
            "the groups of `{name}` must share their settings, but {}; use another step or `name`",
            describe_change(change)
        ))),
    }
}

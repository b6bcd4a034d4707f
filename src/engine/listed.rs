//! Runs over tasks that the caller already holds, as a prompt search and a trainer do.

use std::sync::Arc;

use tracing::subscriber::{NoSubscriber, with_default};

use super::RunConfig;
use crate::config::{Config, Invalid};
use crate::taskset::{Selection, Tasks, Taskset};
use crate::types::Task;

impl RunConfig {
    /// A setup that plays exactly `tasks`, and never opens the config's data. `config` is a
    /// variation on one that the user has had the notices for, so they are not given again.
    pub fn listing(config: Config, tasks: Vec<Task>) -> Result<Arc<Self>, Invalid> {
        let mut setup = with_default(NoSubscriber::new(), || Self::from_config(config))?;
        let own = Arc::get_mut(&mut setup).expect("a new setup has one owner");
        own.taskset = Box::new(Listed { name: own.taskset.name().to_owned(), tasks });
        own.selection = Selection::from_config(&Config::new(Vec::new()).root())?;
        Ok(setup)
    }
}

struct Listed {
    name: String,
    tasks: Vec<Task>,
}

impl Taskset for Listed {
    fn name(&self) -> &str {
        &self.name
    }

    fn tasks(&self) -> Result<Tasks<'_>, Invalid> {
        Ok(Box::new(self.tasks.iter().cloned().map(Ok)))
    }
}

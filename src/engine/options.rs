//! The keys at the top of the config that belong to the run itself, read once.

use std::num::{NonZeroU32, NonZeroUsize};
use std::time::Duration;

use serde::Deserialize;
use serde_json::Value;

use super::supervise::drain_timeout;
use crate::config::{Invalid, Table};
use crate::gateway::Budget;
use crate::store::{Durability, MAX_ROLLOUTS, RunSize, check_run_name, check_tag};

/// What `max_concurrent = None` comes to.
const UNLIMITED: usize = 100_000;

/// verifiers' keys that mean nothing here.
const IGNORED: [(&str, &str); 8] = [
    ("push", "rollbook uploads nothing"),
    ("server", "episodes run in this process"),
    ("serve", "episodes run in this process"),
    ("legacy", "name the environment as the taskset"),
    ("output_dir", "results go to the database; see --db and `rollbook export`"),
    ("run", "results go to the database; see --name"),
    ("clean", "nothing is overwritten; see `rollbook rm`"),
    ("rich", "the live panel shows on a terminal"),
];

#[derive(Clone)]
pub struct RunOptions {
    pub name: Option<String>,
    pub tags: Vec<String>,
    /// The training step of the model under test.
    pub step: Option<u32>,
    pub rollouts: u32,
    pub max_concurrent: usize,
    pub max_attempts: u32,
    pub on_resume: OnResume,
    pub budget: Budget,
    pub drain_timeout: Duration,
    pub durability: Durability,
    pub pass_threshold: Option<f64>,
    pub is_dry_run: bool,
}

/// What becomes of an episode that was cut off or failed.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum OnResume {
    /// It runs again with its stored replies.
    Continue,
    Restart,
}

impl RunOptions {
    pub fn from_config(root: &Table) -> Result<Self, Invalid> {
        for (key, reason) in IGNORED {
            root.ignore(key, reason);
        }
        let operational = root.operational();
        // The command line has acted on these, before any other key was read.
        operational.get::<Value>("verbose")?;
        operational.get::<Value>("shard")?;
        let name: Option<String> = operational.get("name")?;
        if let Some(name) = &name {
            check_run_name(name)?;
        }
        let tags: Vec<String> = operational.get("tags")?.unwrap_or_default();
        tags.iter().try_for_each(|tag| check_tag(tag))?;
        Ok(Self {
            name,
            tags,
            step: operational.get("step")?,
            rollouts: rollouts(root)?,
            max_concurrent: max_concurrent(&operational)?,
            max_attempts: operational.get("max_attempts")?.map_or(5, NonZeroU32::get),
            on_resume: operational.get_or("on_resume", OnResume::Continue)?,
            budget: Budget::from_config(root)?,
            drain_timeout: drain_timeout(root)?,
            durability: operational.get_or("synchronous", Durability::Full)?,
            pass_threshold: operational.get("pass_threshold")?,
            is_dry_run: operational.get_or("dry_run", false)?,
        })
    }

    /// For whatever is about to send calls, and has no dry run to offer instead.
    pub fn refuse_dry_run(&self) -> Result<(), Invalid> {
        if self.is_dry_run {
            return Err(Invalid::new(
                "only a new `eval`, `suite` or `gepa` can be a dry run; unset `dry_run`",
            ));
        }
        Ok(())
    }

    pub fn size(&self, tasks: u64, task_digest: Option<String>) -> RunSize {
        let Self { rollouts, max_attempts, .. } = *self;
        RunSize { tasks, rollouts, planned: tasks * u64::from(rollouts), max_attempts, task_digest }
    }
}

pub fn rollouts(root: &Table) -> Result<u32, Invalid> {
    match root.get_or("num_rollouts", NonZeroU32::MIN)?.get() {
        rollouts @ ..=MAX_ROLLOUTS => Ok(rollouts),
        _ => Err(root.invalid("num_rollouts", format!("can be at most {MAX_ROLLOUTS}"))),
    }
}

fn max_concurrent(root: &Table) -> Result<usize, Invalid> {
    let default = if root.is_none("max_concurrent") { UNLIMITED } else { 128 };
    Ok(root.get("max_concurrent")?.map_or(default, NonZeroUsize::get).min(UNLIMITED))
}

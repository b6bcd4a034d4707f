//! An agent is a harness, a model and a runtime, filling a named role. A rollout is one agent on
//! one task, and yields a trace whatever happens.

mod artifacts;
mod lent;
mod rescore;
mod retries;
mod role;
mod run;
mod services;
mod steps;
mod stops;
mod timeouts;
mod validate;
mod verifier;

use std::sync::Arc;

use serde_json::{Value, json};

pub use artifacts::restore as restore_artifacts;
pub use lent::SharedRuntime;
pub use retries::{Granted, Retries};
pub use role::Role;
pub use run::{AgentRun, AgentRunSpec};
pub use services::RunServices;
pub use validate::{Finding, Verdict};

use self::timeouts::Timeouts;
use self::verifier::Verifier;
use crate::config::{Config, Invalid, Layer, Table};
use crate::gateway::Limits;
use crate::harness::{self, Harness};
use crate::provider::Model;
use crate::runtime::Runtimes;
use crate::types::{Task, stop};

pub struct Agent {
    pub role: Role,
    pub retries: Retries,
    model: Model,
    harness: Box<dyn Harness>,
    runtimes: Runtimes,
    /// The `allow` and `block` of its runtime, as they were written.
    network: [Option<Value>; 2],
    limits: Limits,
    timeouts: Timeouts,
    verifier: Option<Verifier>,
    services: Arc<RunServices>,
}

impl Agent {
    /// `env` is the table that holds the tables of the roles.
    pub fn from_config(
        mut role: Role,
        env: &Table,
        services: &Arc<RunServices>,
    ) -> Result<Self, Invalid> {
        let table = &env.table(&role.name);
        table.ignore("network_notice", "the prompt is never changed");
        role.trainable = table.get_or("trainable", role.trainable)?;
        role.graded = table.get_or("graded", role.graded)?;

        let own = table.table("runtime");
        let like = role.runtime_like.as_ref().filter(|_| own.names().is_empty());
        let runtime = like.map_or(own, |other| env.table(other).table("runtime"));
        Ok(Self {
            model: services.models.resolve(table)?,
            harness: harness_of(&role, &table.table("harness"))?,
            runtimes: Runtimes::from_config(&runtime, &services.janitor)?,
            network: ["allow", "block"].map(|list| runtime.peek(list).cloned()),
            limits: limits_of(&role, table)?,
            timeouts: Timeouts::from_config(&table.table("timeout"))?,
            retries: Retries::from_config(&table.table("retries"))?,
            verifier: None,
            services: services.clone(),
            role,
        })
    }

    /// Says why this agent cannot play `task` on this machine.
    pub fn check(&self, task: &Task) -> Result<(), String> {
        let task_needs_runtime = self.role.graded
            && (!artifacts::declared(task)?.is_empty() || self.services.needs_runtime());
        let own = (self.harness.needs_runtime() || task_needs_runtime).then_some(&self.runtimes);
        let verifiers = self.verifier.as_ref().map(|verifier| &verifier.runtimes);
        let mut needed = own.into_iter().chain(verifiers);
        needed.try_for_each(|runtimes| runtimes.check(task)).map_err(|problem| problem.to_string())
    }

    pub fn model(&self) -> &Model {
        &self.model
    }
}

fn harness_of(role: &Role, table: &Table) -> Result<Box<dyn Harness>, Invalid> {
    // As a flag, the id `null` reads as `None`.
    let is_unset = table.names().is_empty() && !table.is_none("id");
    let harness = match role.harness.as_ref().filter(|_| is_unset) {
        Some(id) => harness::from_config(&defaults_of(role, json!({"id": id})))?,
        None => harness::from_config(table)?,
    };
    if role.runs_commands && !harness.needs_runtime() {
        return Err(table.invalid("id", "must name a harness that runs commands, such as `bash`"));
    }
    Ok(harness)
}

fn limits_of(role: &Role, table: &Table) -> Result<Limits, Invalid> {
    let limits = Limits::from_config(table)?;
    let is_set = table.peek(stop::MAX_TURNS).is_some() || table.is_none(stop::MAX_TURNS);
    let Some(turns) = role.max_turns.filter(|_| !is_set) else { return Ok(limits) };
    let mut keys = json!({stop::MAX_TURNS: turns});
    for name in [stop::MAX_INPUT_TOKENS, stop::MAX_OUTPUT_TOKENS, stop::MAX_TOTAL_TOKENS] {
        keys[name] = table.get::<u64>(name)?.into();
    }
    Limits::from_config(&defaults_of(role, keys))
}

fn defaults_of(role: &Role, keys: Value) -> Table {
    Config::new(vec![Layer::derived(&format!("the role `{}`", role.name), keys)]).root()
}

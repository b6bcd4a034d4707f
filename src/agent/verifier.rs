//! A runtime that the agent never touches, in which its artifacts are scored.

use super::services::RunServices;
use super::steps::Steps;
use crate::config::{Invalid, Table};
use crate::runtime::Runtimes;

const DEFAULT_RETRIES: u32 = 2;

pub struct Verifier {
    pub runtimes: Runtimes,
    /// Puts in place what the graders need and the agent must not see.
    pub staging: Steps,
    pub retries: u32,
}

impl Verifier {
    /// Reads `env.verifier`. Where that names no runtime, the verifier's is like the agent's.
    pub fn from_config(
        env: &Table,
        agents_runtimes: &Runtimes,
        services: &RunServices,
    ) -> Result<Self, Invalid> {
        let (table, task) = (env.table("verifier"), env.table("taskset").table("task"));
        if !table.secrets("env")?.is_empty() {
            let problem = "cannot be set; set variables in the grader's command";
            return Err(table.invalid("env", problem));
        }
        let runtime = table.table("runtime");
        let runtimes = if runtime.names().is_empty() {
            agents_runtimes.clone()
        } else {
            Runtimes::from_config(&runtime, &services.janitor)?
        };
        Ok(Self {
            runtimes,
            staging: Steps::from_config(&task, "stage_verifier", &services.hooks)?,
            retries: table.operational().get_or("retries", DEFAULT_RETRIES)?,
        })
    }
}

//! Picks the env that the config names: a bridged one, a Python function or a built-in one.

use super::agentic_judge::AgenticJudge;
use super::best_of_n::BestOfN;
use super::bridged::Bridged;
use super::interface::Env;
use super::python::PythonEnv;
use super::single_agent::SingleAgent;
use super::user_sim::UserSim;
use crate::agent::RunServices;
use crate::config::{Invalid, Table};

const BUILT_IN: [&str; 6] = [
    "single-agent",
    "best-of-n",
    "user-sim",
    "agentic-judge",
    "shared-agentic-judge",
    "isolated-verifier",
];

/// The env and its id. `table` is `env`.
pub fn choose(table: &Table, services: &RunServices) -> Result<(String, Box<dyn Env>), Invalid> {
    if let Some((id, env)) = Bridged::from_config(table, services)? {
        return Ok((id, Box::new(env)));
    }
    if table.operational().get::<String>("fn")?.is_none() {
        let id = table.get_or("id", "single-agent".to_owned())?;
        let env = built_in(&id, table)?;
        return Ok((id, env));
    }
    if let Some(id) = table.get::<String>("id")? {
        let env = built_in(&id, table)?;
        PythonEnv::ignore(table, &env.roles())?;
        return Ok((id, env));
    }
    let spec: String = table.require("fn")?;
    let env = PythonEnv::from_config(table, &spec, &services.hooks)?;
    Ok((spec, Box::new(env)))
}

fn built_in(id: &str, table: &Table) -> Result<Box<dyn Env>, Invalid> {
    Ok(match id {
        "single-agent" => Box::new(SingleAgent { has_verifier: false }),
        "isolated-verifier" => Box::new(SingleAgent { has_verifier: true }),
        "best-of-n" => Box::new(BestOfN::from_config(table)?),
        "user-sim" => Box::new(UserSim::from_config(table)?),
        "agentic-judge" => Box::new(AgenticJudge::from_config(table, false)?),
        "shared-agentic-judge" => Box::new(AgenticJudge::from_config(table, true)?),
        other => return Err(table.not_one_of("id", other, BUILT_IN)),
    })
}

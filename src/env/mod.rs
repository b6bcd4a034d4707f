//! How agents take turns on one task, and the scores that span several traces.
//!
//! A [`ConfiguredEnv`] runs an episode: it hands its [`Env`] an [`Agents`], which owns every agent
//! run that the env starts.

mod agentic_judge;
mod agents;
mod best_of_n;
mod bridged;
mod builder;
mod choice;
mod configured;
mod episode;
mod finalize;
mod interaction;
mod interface;
mod python;
mod single_agent;
mod user_sim;

use std::fmt::Display;

pub use agents::Agents;
pub use builder::AgentRunBuilder;
pub use configured::ConfiguredEnv;
pub use interaction::{Interaction, Reply};
pub use interface::Env;

use crate::types::{Boundary, Failure};

fn failure(message: impl Display) -> Failure {
    Failure::new(Boundary::Env, message)
}

//! What an env expects of whoever fills a role.

use std::num::NonZeroU64;

/// A role in an env. The user chooses the agent that fills it in the config table `env.NAME`.
#[derive(Debug, Clone)]
pub struct Role {
    pub(crate) name: String,
    pub(crate) trainable: bool,
    pub(crate) graded: bool,
    pub(crate) harness: Option<String>,
    pub(crate) max_turns: Option<NonZeroU64>,
    /// An earlier role, whose `runtime` table stands in for an unset one.
    pub(crate) runtime_like: Option<String>,
    /// Whether it can do its work only with a harness that runs commands.
    pub(crate) runs_commands: bool,
    /// Whether its scores mean nothing until the env's `finalize` has amended them.
    pub(crate) provisional: bool,
    /// Whether it is scored in the runtime that `env.verifier` describes, and not in its own.
    pub(crate) has_verifier: bool,
}

impl Role {
    /// A role under test: the taskset's graders score it, and its reward counts toward the episode's.
    pub fn trainable(name: impl Into<String>) -> Self {
        Self {
            name: name.into(),
            trainable: true,
            graded: true,
            harness: None,
            max_turns: None,
            runtime_like: None,
            runs_commands: false,
            provisional: false,
            has_verifier: false,
        }
    }

    /// A role that is part of the test, such as a judge or a simulated user. It is
    /// [ungraded](Self::ungraded), and no reward of its own counts toward the episode's.
    pub fn supporting(name: impl Into<String>) -> Self {
        Self { trainable: false, ..Self::trainable(name).ungraded() }
    }

    /// Keeps the taskset's setup, tools, stops and graders away from this role. Only the env
    /// scores it.
    pub fn ungraded(self) -> Self {
        Self { graded: false, ..self }
    }

    /// The harness to use where the user sets no key of `env.NAME.harness`.
    pub fn harness(self, id: impl Into<String>) -> Self {
        Self { harness: Some(id.into()), ..self }
    }

    /// The default of `env.NAME.max_turns`. 0 is no limit.
    pub fn max_turns(self, turns: u64) -> Self {
        Self { max_turns: NonZeroU64::new(turns), ..self }
    }
}

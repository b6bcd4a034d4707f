//! The only way to a model. A call is looked up in the journal, checked against the run's budget,
//! sent, and committed before anybody sees its reply.
//!
//! Each type lives as long as one thing: the [`Gateway`] a run, a [`Journal`] an attempt, a
//! [`ModelCaller`] a trace, and a [`Session`] an agent's conversation. An outside program reaches
//! its session through a [`ProxyEndpoint`].

mod budget;
mod caller;
mod clock;
mod divergence;
mod forecast;
mod graph;
mod intercept;
mod journal;
mod journaled_state;
mod limits;
mod run;
mod session;
mod tool_results;

pub use budget::Budget;
pub use caller::ModelCaller;
pub use clock::Clock;
pub use intercept::{ProxyEndpoint, ToolServer};
pub use journal::{Abort, Journal};
pub use limits::Limits;
pub use run::{Gateway, Halt};
pub use session::{Session, StopCheck, Turn, TurnError};
pub use tool_results::{ToolOnResume, ToolResult};

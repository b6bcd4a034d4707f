//! Users' Python functions, run in a pool of long-lived workers.
//!
//! A worker is the user's own Python running the embedded `rollbook_worker` package. A running
//! function reaches back into rollbook only through the [`CallbackHandler`] that its call was handed.

mod bridge;
mod callback;
mod env;
mod error;
mod exchange;
mod hook;
mod pool;
mod registry;
mod rows;
mod scope;
mod sources;
mod state;
mod tether;
mod worker;

pub use bridge::{Bridge, BridgeDriver};
pub use callback::CallbackHandler;
pub use env::EnvHook;
pub use hook::{FunctionKind, Hook};
pub use registry::Hooks;
pub use scope::Scope;
pub use state::State;
pub use tether::Tether;

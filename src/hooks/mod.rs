//! Users' Python functions, run in a pool of long-lived workers.
//!
//! A worker is the user's own Python running the embedded `rollbook_worker` package. A running
//! function can use rollbook only through the [`CallbackHandler`] that its call was given.

mod bridge;
mod call;
mod callback;
mod env;
mod error;
mod hook;
mod pool;
mod process_group;
mod registry;
mod rows;
mod scope;
mod sources;
mod state;
mod worker;

pub use bridge::{Bridge, BridgeDriver};
pub use callback::CallbackHandler;
pub use env::EnvHook;
pub use hook::{FunctionKind, Hook};
pub use process_group::ProcessGroup;
pub use registry::Hooks;
pub use scope::Scope;
pub use state::State;

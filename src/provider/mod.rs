//! Calls to model providers: routing, wire formats, rate control, and the meaning of failures.
//!
//! [`Models`] turns config into a [`Model`]. A call is then [`Model::request`], [`Model::admit`]
//! and [`Model::send`]; an outside program's starts with [`Model::forward`]. The caller drives
//! retries with [`Model::retry_after`], so that it can record every try. Nothing that leaves this
//! module holds a key or a header's value.

mod client;
mod connection;
pub mod dialect;
mod dialect_choice;
mod error;
mod estimate;
mod fault;
mod health;
mod hosted_tools;
mod http;
mod intercepted;
mod model;
mod models;
mod prices;
mod reply;
mod retry;
mod route;
mod sampling;
mod secrets;
mod sim;
mod throttle;
mod tokens;
mod vendors;
mod wording;

pub use dialect::{Dialect, chat_messages};
pub use error::{ErrorKind, ProviderError};
pub use estimate::estimate_tokens;
pub use health::Outage;
pub use http::http_client_builder;
pub use intercepted::{InterceptedRequest, ProgramKind};
pub use model::{Model, Request};
pub use models::Models;
pub use prices::Prices;
pub use reply::Reply;
pub use retry::backoff;
pub use route::{names_its_provider, sdk_client_config};
pub use sim::is_simulated;
pub use throttle::Permit;

//! A proxy on loopback, through which any program's calls are limited, journaled and recorded.
//!
//! One server takes every program's requests, and the API key says which [`ProxyEndpoint`] each is
//! for. The endpoint's owner makes the calls, not the server, so a call goes on if the program
//! disconnects, and a reply is released only once it is committed.

mod endpoint;
mod handler;
mod job;
mod repeats;
mod server;

pub use endpoint::ProxyEndpoint;
pub use handler::ToolServer;
pub(super) use server::ProxyServer;

//! The guest is a small static program that runs as the first process of every sandbox. It starts
//! commands, moves files and relays connections, so an image needs nothing of its own.
//!
//! It is written by hand on the standard library alone, with its own tar code and system calls,
//! because `build.rs` compiles it with plain `rustc`, which has no crates, and links it statically.
//!
//! `main.rs` is its root. The modules named here are compiled into both the guest and rollbook.

pub mod files;
pub mod processes;
pub mod tar;
#[allow(dead_code, reason = "each side uses its own half of the protocol")]
pub mod wire;

/// Empty on a target that the guest does not support.
pub const PROGRAM: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/guest"));

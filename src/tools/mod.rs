//! The tools that a taskset gives its agent: Python functions and MCP servers.

mod context;
mod error;
mod function;
mod mcp;
mod output;
mod settings;
mod toolbox;
mod toolsets;

pub use output::ToolOutput;
pub use toolbox::Toolbox;
pub use toolsets::Toolsets;

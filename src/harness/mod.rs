//! Programs that drive a model. The built-in ones run in this process and call the gateway directly;
//! any other runs in the runtime and calls it over HTTP.

mod bad_call;
mod chat;
mod compaction;
mod environment;
mod interface;
mod program;
mod shell;

pub use interface::{Harness, Segment};

use self::chat::Chat;
use self::program::Program;
use self::shell::Shell;
use crate::config::{Invalid, Table};

pub fn from_config(table: &Table) -> Result<Box<dyn Harness>, Invalid> {
    let default = if table.peek("command").is_some() { "command" } else { "null" };
    let programs = || std::iter::once("command").chain(program::presets());
    let id = table.get_or("id", default.to_owned())?;
    if id != "bash" {
        table.ignore("tool_timeout", "each entry of `[tools]` has its own `timeout`");
    }
    Ok(match id.as_str() {
        "null" => Box::new(Chat::from_config(table, None)?),
        "bash" => Box::new(Chat::from_config(table, Some(Shell::from_config(table)?))?),
        id if programs().any(|known| known == id) => Box::new(Program::from_config(table, id)?),
        other => {
            let known: Vec<_> = ["null", "bash"].into_iter().chain(programs()).collect();
            let mut message = table.not_one_of("id", other, known).to_string();
            for (id, caveat) in program::untested_presets() {
                if message.contains(id) {
                    message = format!("{message} ({caveat})");
                }
            }
            return Err(Invalid::new(message));
        }
    })
}

//! The `bash` and `edit` tools.

use std::time::Duration;

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::bad_call::BadToolCall;
use super::environment::Environment;
use crate::config::{Invalid, Table};
use crate::gateway::ToolResult;
use crate::runtime::{Command, Exit, Output, Runtime};
use crate::types::{Failure, Object, ToolSpec};

/// Linux refuses a longer argument.
const MAX_COMMAND_BYTES: usize = 128_000;
const MAX_EDITED_BYTES: usize = 16 << 20;

pub struct Shell {
    has_edit: bool,
    timeout: Duration,
    max_output_bytes: usize,
    environment: Environment,
}

#[derive(Deserialize)]
struct Bash {
    command: String,
}

#[derive(Deserialize)]
struct Edit {
    path: String,
    old_str: String,
    new_str: String,
}

impl Shell {
    pub fn from_config(table: &Table) -> Result<Self, Invalid> {
        if table.get_or("search", false)? {
            return Err(
                table.invalid("search", "is not built in; add a search tool under `[tools]`")
            );
        }
        Ok(Self {
            has_edit: table.get_or("edit", true)?,
            timeout: table.seconds("tool_timeout")?.unwrap_or(Duration::from_secs(600)),
            max_output_bytes: table.get_or("max_output_bytes", 32 << 10)?,
            environment: Environment::from_config(table)?,
        })
    }

    pub fn instructions(&self) -> &'static str {
        "You are working in a Linux shell. Use your tools to do the task and to check your work, \
         then reply without calling one."
    }

    pub fn has(&self, tool: &str) -> bool {
        tool == "bash" || (tool == "edit" && self.has_edit)
    }

    pub fn tools(&self) -> Vec<ToolSpec> {
        let bash = spec(
            "bash",
            "Run a command in a new shell. Files and background processes last from one call to \
             the next; the working directory and variables do not.",
            &[("command", "The command line.")],
        );
        let edit = spec(
            "edit",
            "Replace text in a file.",
            &[
                ("path", "The file, absolute or from the working directory."),
                ("old_str", "The text to replace, which must occur exactly once."),
                ("new_str", "The text to put in its place."),
            ],
        );
        [bash, edit].into_iter().filter(|tool| self.has(&tool.name)).collect()
    }

    pub async fn call(
        &self,
        runtime: &dyn Runtime,
        tool: &str,
        arguments: Object,
    ) -> Result<ToolResult, Failure> {
        if tool == "bash" {
            return match parse(arguments) {
                Ok(Bash { command }) => self.bash(runtime, &command).await,
                Err(mistake) => Ok(ToolResult::error(mistake)),
            };
        }
        Ok(edit(runtime, arguments).await.unwrap_or_else(ToolResult::error))
    }

    async fn bash(&self, runtime: &dyn Runtime, line: &str) -> Result<ToolResult, Failure> {
        if line.len() > MAX_COMMAND_BYTES || line.contains('\0') {
            return Ok(ToolResult::error(BadToolCall::UnusableCommand(MAX_COMMAND_BYTES)));
        }
        // A small image may have no bash. The host, where an extra process would show, does.
        let argv = if runtime.is_isolated() {
            vec!["sh", "-c", r#"s=bash; command -v $s >/dev/null || s=sh; exec $s -c "$0""#]
        } else {
            vec!["bash", "-c"]
        };
        let command = Command::new(argv.into_iter().chain([line]));
        let output = runtime.run(command.envs(self.environment.variables()).timeout(self.timeout));
        Ok(self.report(&output.await?))
    }

    fn report(&self, Output { exit, stdout, stderr }: &Output) -> ToolResult {
        let printed = String::from_utf8_lossy(&[&stdout[..], stderr].concat()).into_owned();
        let mut text = shorten(self.environment.scrub(printed), self.max_output_bytes);
        let ending = match exit {
            Exit::Code(0) if text.is_empty() => Some("no output".to_owned()),
            Exit::Code(0) => None,
            Exit::Code(code) => Some(format!("exit code {code}")),
            Exit::Signal(signal) => {
                Some(format!("exit code {}: killed by signal {signal}", exit.code()))
            }
            Exit::TimedOut => Some(format!("timed out after {:?}", self.timeout)),
        };
        if let Some(ending) = ending {
            let gap = if text.is_empty() || text.ends_with('\n') { "" } else { "\n" };
            text = format!("{text}{gap}[{ending}]");
        }
        ToolResult { content: text.into(), exit_code: exit.code() }
    }
}

async fn edit(runtime: &dyn Runtime, arguments: Object) -> Result<ToolResult, BadToolCall> {
    let Edit { path, old_str, new_str } = parse(arguments)?;
    let bytes = runtime.read(&path, MAX_EDITED_BYTES).await.map_err(BadToolCall::FileAccess)?;
    let Some(bytes) = bytes else { return Err(BadToolCall::NoSuchFile(path)) };
    let Ok(text) = String::from_utf8(bytes) else { return Err(BadToolCall::NotText(path)) };
    if old_str.is_empty() {
        return Err(BadToolCall::EmptyPattern);
    }
    let count = text.matches(&old_str).count();
    if count != 1 {
        return Err(BadToolCall::NotOneMatch { count, path });
    }
    let edited = text.replacen(&old_str, &new_str, 1);
    runtime.write(&path, edited.as_bytes()).await.map_err(BadToolCall::FileAccess)?;
    Ok(ToolResult { content: format!("Edited {path}.").into(), exit_code: 0 })
}

fn parse<T: DeserializeOwned>(arguments: Object) -> Result<T, BadToolCall> {
    T::deserialize(Value::Object(arguments)).map_err(BadToolCall::WrongArguments)
}

fn spec(name: &str, description: &str, parameters: &[(&str, &str)]) -> ToolSpec {
    let text = |&(name, about): &(&str, &str)| {
        (name.to_owned(), json!({"type": "string", "description": about}))
    };
    let properties: Object = parameters.iter().map(text).collect();
    let required: Vec<_> = properties.keys().cloned().collect();
    let parameters = json!({"type": "object", "properties": properties, "required": required});
    ToolSpec { name: name.to_owned(), description: description.to_owned(), parameters }
}

/// Keeps both ends: a command's first lines say what it did, and its last how that went.
fn shorten(text: String, max_bytes: usize) -> String {
    if text.len() <= max_bytes {
        return text;
    }
    let head = &text[..text.floor_char_boundary(max_bytes / 2)];
    let tail = &text[text.ceil_char_boundary(text.len() - max_bytes / 2)..];
    format!("{head}\n[... output truncated ...]\n{tail}")
}

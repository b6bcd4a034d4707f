use std::fs::{self, File};
use std::io::Write;
use std::path::PathBuf;

use serde_json::json;

use super::{Context, Exit, Result, output};
use crate::config::Invalid;

/// Write a working taskset to start from
#[derive(Debug, clap::Args)]
#[command(after_help = "\
Examples:
  rollbook init my-tasks
  rollbook init my-tasks --hook --tool")]
pub struct Args {
    /// The folder to write it in; no file there is replaced
    dir: PathBuf,
    /// Add a score written in Python
    #[arg(long)]
    hook: bool,
    /// Add a tool written in Python
    #[arg(long)]
    tool: bool,
}

const TASKSET: &str = r#"
[data]
path = "tasks.jsonl"    # or CSV, JSON or Parquet; or hub = "owner/dataset"; or fn = "tasks.py:load"

[task]                  # Jinja templates over one row
prompt = "{{ question }}"
system_prompt = "End your reply with a line of the form `Answer: NUMBER`."
answer = "{{ answer }}"

[task.rewards.correct]
type = "numeric"        # or short_answer, exact, contains, regex, math, choice, json, command, ...
"#;

const TASKS: &str = r#"{"question": "What is 17 + 25?", "answer": "42"}
{"question": "What is 12 * 12?", "answer": "144"}
{"question": "What is 1000 - 7 * 13?", "answer": "909"}
{"question": "What is 365 * 24?", "answer": "8760"}
{"question": "What is 4821 * 37 - 58?", "answer": "178319"}
"#;

const HOOK_TABLE: &str = r#"
[task.metrics.concise]  # as [task.rewards.concise], it would add to the reward
fn = "hooks.py:concise"
"#;

const HOOKS: &str = r#""""Hooks name what they need: `task`, `trace`, `state` or `runtime`."""

from typing import Any


def concise(task: Any, trace: Any) -> bool:
    """Whether the reply is at most ten times as long as the question."""
    return len(trace.last_reply) <= 10 * len(task.question)
"#;

const TOOL_TABLE: &str = r#"
[tools.calculator]      # the model sees calculator_multiply
fn = ["tools.py:multiply"]

[defaults]
env.agent.max_turns = 8
"#;

const TOOLS: &str = r#""""The model sees each tool's signature and docstring."""


def multiply(a: int, b: int) -> int:
    """Multiply two whole numbers exactly.

    Args:
        a: The first factor.
        b: The second factor.
    """
    return a * b
"#;

pub async fn run(context: &Context, args: Args) -> Result<Exit> {
    let files: Vec<_> =
        args.files().into_iter().map(|(name, text)| (args.dir.join(name), text)).collect();
    if let Some((taken, _)) = files.iter().find(|(path, _)| path.symlink_metadata().is_ok()) {
        let problem = format!("{} already exists; name another folder", taken.display());
        return Err(Invalid::new(problem).into());
    }
    for (path, text) in &files {
        let file = fs::create_dir_all(&args.dir).and_then(|()| File::create_new(path));
        file.and_then(|mut file| file.write_all(text.as_bytes()))
            .map_err(|error| Invalid::new(format!("cannot write {}: {error}", path.display())))?;
    }
    let paths: Vec<_> = files.iter().map(|(path, _)| path.display().to_string()).collect();
    if context.json {
        output::json(&json!({"files": paths}))?;
    } else {
        let next = context.suggest(&["eval", &args.dir.to_string_lossy(), "-m", "sim/demo"]);
        output::print(format!("Wrote {}. Try it with:\n  {next}", paths.join(", ")))?;
    }
    Ok(Exit::Done)
}

impl Args {
    fn files(&self) -> Vec<(&'static str, String)> {
        let mut taskset =
            format!("# The taskset takes its folder's name, unless `name` is set.\n{TASKSET}");
        let mut others = vec![("tasks.jsonl", TASKS.to_owned())];
        if self.hook {
            taskset.push_str(HOOK_TABLE);
            others.push(("hooks.py", HOOKS.to_owned()));
        }
        if self.tool {
            taskset.push_str(TOOL_TABLE);
            others.push(("tools.py", TOOLS.to_owned()));
        }
        [("taskset.toml", taskset)].into_iter().chain(others).collect()
    }
}

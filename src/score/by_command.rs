//! Runs a program in the agent's runtime: exit 0 scores 1. The command is never a template, so task
//! and model text reach it only through files.

use std::sync::LazyLock;
use std::time::Duration;

use async_trait::async_trait;
use serde_json::json;
use tokio::sync::Semaphore;

use super::grader::{Grade, Grader, Submission, task_failure};
use super::rules::visible_text;
use crate::config::{Invalid, Table};
use crate::runtime::{Command, Exit, Output};
use crate::taskset::Template;
use crate::types::{Failure, Task};

/// How much of the end of the output goes into the score's detail.
const DETAIL_BYTES: usize = 2000;

/// With more at once, programs would time out waiting for a core, and verdicts would vary with load.
static CORES: LazyLock<Semaphore> =
    LazyLock::new(|| Semaphore::new(std::thread::available_parallelism().map_or(1, usize::from)));

pub struct CommandGrader {
    command: Command,
    files: Vec<(String, Template)>,
    /// A reply that passes.
    gold: Option<Template>,
    needs_workspace: bool,
}

impl CommandGrader {
    pub fn from_config(table: &Table) -> Result<Self, Invalid> {
        let timeout = table.seconds("timeout")?.unwrap_or(Duration::from_secs(60));
        let command = Command::from_config(table)?.ok_or_else(|| table.missing("command", "it"))?;
        let files_table = table.table("files");
        let mut files = Vec::new();
        for path in files_table.names() {
            if let Some(template) = Template::from_config(&files_table, &path)? {
                files.push((path, template));
            }
        }
        Ok(Self {
            command: command.timeout(timeout),
            files,
            gold: Template::from_config(table, "gold")?,
            needs_workspace: table.get_or("needs_workspace", true)?,
        })
    }

    fn render(&self, task: &Task, reply: &str) -> Result<Vec<(&str, String)>, Failure> {
        let mut context = task.flattened();
        context.insert("reply".to_owned(), reply.into());
        let mut files = Vec::new();
        for (path, template) in &self.files {
            let text = template.text(&context);
            let text = text.map_err(|problem| task_failure(format!("{path}: {problem}")))?;
            files.push((path.as_str(), text));
        }
        Ok(files)
    }
}

#[async_trait]
impl Grader for CommandGrader {
    fn check(&self, task: &Task) -> Result<(), Invalid> {
        if let Some(gold) = &self.gold
            && let Err(problem) = gold.text(&task.flattened())
        {
            return Err(Invalid::new(problem));
        }
        self.render(task, "").map(drop).map_err(|failure| Invalid::new(failure.message))
    }

    fn needs_runtime(&self) -> bool {
        true
    }

    fn needs_workspace(&self) -> bool {
        self.needs_workspace
    }

    fn ideal_reply(&self, task: &Task) -> Option<String> {
        self.gold.as_ref()?.text(&task.flattened()).ok()
    }

    async fn grade(&self, submission: &Submission<'_>) -> Result<Vec<Grade>, Failure> {
        let files = self.render(submission.task, &visible_text(&submission.trace.last_reply()))?;
        let _workspace = submission.context.exclusive.lock().await;
        let _core = {
            let _waiting = submission.context.clock.paused();
            CORES.acquire().await
        };
        let runtime = submission.context.workspace.runtime().await?;
        for (path, text) in files {
            runtime.write(path, text.as_bytes()).await?;
        }
        verdict(&runtime.run(self.command.clone()).await?).map(|grade| vec![grade])
    }
}

fn verdict(output: &Output) -> Result<Grade, Failure> {
    let tail = output.tail(DETAIL_BYTES);
    let is_missing = ["not found", "No such file"].iter().any(|words| tail.contains(words));
    if output.exit == Exit::Code(127) && output.stdout.is_empty() && is_missing {
        return Err(task_failure(format!("its command cannot start: {tail}")));
    }
    let (exit_code, timed_out) = (output.exit.code(), output.exit == Exit::TimedOut);
    let detail = json!({"exit_code": exit_code, "timed_out": timed_out, "output": tail});
    Ok(Grade::new(output.exit.success().into()).with_detail(detail))
}

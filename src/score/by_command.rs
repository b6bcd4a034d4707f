//! Runs a program in the agent's runtime: exit 0 scores 1. The command is never a template, so task
//! and model text reach it only through files.

use std::sync::LazyLock;
use std::time::Duration;

use async_trait::async_trait;
use serde_json::{Value, json};
use tokio::sync::Semaphore;

use super::command::{Checkpoints, File, Programs, REPLY_STAND_IN};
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
    programs: Programs,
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
            if let Some(template) = Template::for_file(&files_table, &path)? {
                files.push((path, template));
            }
        }
        Ok(Self {
            command: command.timeout(timeout),
            programs: Programs::of(&table.get_or("command", Value::Null)?),
            files,
            gold: Template::from_config(table, "gold")?,
            needs_workspace: table.get_or("needs_workspace", true)?,
        })
    }

    fn render(&self, task: &Task, reply: &str) -> Result<Vec<File<'_>>, Failure> {
        let mut context = task.flattened();
        context.insert("reply".to_owned(), reply.into());
        let mut blank = context.clone();
        blank.insert("reply".to_owned(), REPLY_STAND_IN.into());
        let mut files = Vec::new();
        for (path, template) in &self.files {
            let text = template.text(&context);
            let text = text.map_err(|problem| task_failure(format!("{path}: {problem}")))?;
            files.push(File::new(path, text, &template.text(&blank).unwrap_or_default()));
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
        let reply = visible_text(&submission.trace.last_reply()).into_owned();
        let files = self.render(submission.task, &reply)?;
        let _workspace = submission.context.exclusive.lock().await;
        let _core = {
            let _waiting = submission.context.clock.paused();
            CORES.acquire().await
        };
        let runtime = submission.context.workspace.runtime().await?;
        let checkpoints = Checkpoints::write_files(runtime, &files, &reply).await?;
        let output = runtime.run(self.command.clone()).await?;
        if let Some(name) = self.programs.missing(runtime, submission, &files, &output).await? {
            let tail = output.tail(DETAIL_BYTES);
            let problem = format!("its command cannot start, as `{name}` is missing. {tail}");
            return Err(task_failure(problem.trim_end()));
        }
        let skipped_tests = output.exit.success() && checkpoints.were_skipped(runtime).await?;
        Ok(vec![grade(&output, skipped_tests)])
    }
}

fn grade(output: &Output, skipped_tests: bool) -> Grade {
    let (exit_code, timed_out) = (output.exit.code(), output.exit == Exit::TimedOut);
    let tail = output.tail(DETAIL_BYTES);
    let mut detail = json!({"exit_code": exit_code, "timed_out": timed_out, "output": tail});
    if skipped_tests {
        detail["reason"] = "The program exited before its tests had run.".into();
    }
    Grade::new((output.exit.success() && !skipped_tests).into()).with_detail(detail)
}

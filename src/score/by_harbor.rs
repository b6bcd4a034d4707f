//! Runs a Harbor task's `tests/test.sh` in the agent's sandbox, and reads the reward that it writes.

use std::collections::BTreeMap;
use std::path::Path;

use async_trait::async_trait;
use indexmap::IndexMap;
use serde_json::json;

use super::grader::{Grade, Grader, Submission, task_failure};
use super::time_limit::TimedStage;
use crate::config::{Invalid, Table};
use crate::runtime::{Command, Exit, Runtime};
use crate::taskset::harbor::{FOLDER, Manifest, OBSTACLE};
use crate::types::{Failure, Task};

const REWARD_JSON: &str = "/logs/verifier/reward.json";
const REWARD_TEXT: &str = "/logs/verifier/reward.txt";
const MAX_REWARD_BYTES: usize = 1 << 20;
/// How much of the end of a script's output goes into a score's detail or a message.
const DETAIL_BYTES: usize = 4000;
/// A shorter forwarded value is not masked in the output, because it could be an ordinary word.
const SHORTEST_SECRET: usize = 8;

/// Removes whatever the agent left where the tests and their verdict go.
const CLEAR: &str = "set -- /tests /logs/verifier
rm -rf \"$@\" 2>/dev/null || { chmod -R u+rwx \"$@\"; rm -rf \"$@\"; } && mkdir -p /logs/verifier";

pub struct HarborGrader {
    reward_key: String,
    /// The host's variables that the user lets a task name.
    forwarded: Vec<String>,
}

/// Each message continues a sentence that starts with the test script's name.
#[derive(Debug, thiserror::Error)]
enum BadReward {
    #[error("wrote neither reward.txt nor reward.json in /logs/verifier")]
    Missing,
    #[error("wrote no number in reward.txt")]
    NotANumber,
    #[error("wrote a reward.json that is no object of numbers ({0})")]
    NotNumbers(serde_json::Error),
    #[error("gave {found} and no `{key}`; name the reward with --env.taskset.task.reward-key")]
    NoKey { found: serde_json::Value, key: String },
}

impl HarborGrader {
    /// `task` is the taskset's `[task]` table.
    pub fn from_config(task: &Table) -> Result<Self, Invalid> {
        Ok(Self {
            reward_key: task.get_or("reward_key", "reward".to_owned())?,
            forwarded: task.operational().get_or("forward_env", Vec::new())?,
        })
    }

    /// Fills in a value that is `${NAME}` or `${NAME:-default}`.
    fn resolve(&self, value: &str) -> Result<String, Failure> {
        let Some(inner) = value.strip_prefix("${").and_then(|rest| rest.strip_suffix('}')) else {
            return Ok(value.to_owned());
        };
        let (name, default) = match inner.split_once(":-") {
            Some((name, default)) => (name, Some(default)),
            None => (inner, None),
        };
        let is_forwarded = self.forwarded.iter().any(|allowed| allowed == name);
        if is_forwarded && let Ok(value) = std::env::var(name) {
            return Ok(value);
        }
        if let Some(default) = default {
            return Ok(default.to_owned());
        }
        let advice = if is_forwarded {
            "which is not set".to_owned()
        } else {
            format!("which only you can give it, with --env.taskset.task.forward-env {name}")
        };
        Err(task_failure(format!("its task.toml reads this machine's variable {name}, {advice}")))
    }

    fn script(&self, path: &str, env: &BTreeMap<String, String>) -> Result<Command, Failure> {
        let variables = env.iter().map(|(name, value)| Ok((name, self.resolve(value)?)));
        let variables = variables.collect::<Result<Vec<_>, Failure>>()?;
        let line = format!("exec \"$(command -v bash || echo sh)\" {path} 2>&1");
        Ok(Command::shell(line).envs(variables))
    }

    /// How the script ended, and the end of what it printed, with forwarded values hidden.
    async fn run(&self, runtime: &dyn Runtime, script: Command) -> Result<(Exit, String), Failure> {
        let mut output = runtime.run(script).await?;
        let mut text = String::from_utf8_lossy(&output.stdout).into_owned();
        for name in &self.forwarded {
            if let Some(value) = std::env::var(name).ok().filter(|it| it.len() >= SHORTEST_SECRET) {
                text = text.replace(&value, &format!("<{name}>"));
            }
        }
        output.stdout = text.into_bytes();
        Ok((output.exit, output.tail(DETAIL_BYTES)))
    }

    fn grades(&self, rewards: IndexMap<String, f64>) -> Result<Vec<Grade>, BadReward> {
        let key = &self.reward_key;
        if !rewards.contains_key(key) {
            let found = json!(rewards.keys().collect::<Vec<_>>());
            return Err(BadReward::NoKey { found, key: key.clone() });
        }
        let grade = |(name, value): (String, f64)| Grade {
            is_metric: name != *key,
            name: Some(name),
            ..Grade::new(value)
        };
        Ok(rewards.into_iter().map(grade).collect())
    }
}

#[async_trait]
impl Grader for HarborGrader {
    fn check(&self, task: &Task) -> Result<(), Invalid> {
        let (folder, manifest) =
            read_manifest(task).map_err(|failure| Invalid::new(failure.message))?;
        let cannot_run = |why: &str| {
            let (folder, key) = (folder.display(), &task.key);
            Err(Invalid::new(format!(
                "{folder} {why}; leave it out with --select.exclude.keys {key}"
            )))
        };
        if let Some(why) = task.text(OBSTACLE) {
            return cannot_run(&why);
        }
        if !folder.join("tests/test.sh").is_file() {
            return cannot_run("has no tests/test.sh");
        }
        self.script("", &manifest.verifier.env)
            .map(drop)
            .map_err(|failure| Invalid::new(failure.message))
    }

    fn needs_runtime(&self) -> bool {
        true
    }

    fn has_solution_script(&self) -> bool {
        true
    }

    async fn solve(&self, submission: &Submission<'_>) -> Result<Option<String>, Failure> {
        let (folder, manifest) = read_manifest(submission.task)?;
        if !folder.join("solution/solve.sh").is_file() {
            return Ok(None);
        }
        let script = self.script("/solution/solve.sh", &manifest.solution.env)?;
        let runtime = cleared_runtime(submission).await?;
        runtime.upload(&folder.join("solution"), "/solution").await?;
        let (exit, output) =
            self.run(runtime, script.timeout(TimedStage::Agent.limit(submission.task))).await?;
        Ok(Some(format!("solution/solve.sh {exit}: {output}")))
    }

    async fn grade(&self, submission: &Submission<'_>) -> Result<Vec<Grade>, Failure> {
        let (folder, manifest) = read_manifest(submission.task)?;
        let script = self.script("/tests/test.sh", &manifest.verifier.env)?;
        let _workspace = submission.context.exclusive.lock().await;
        let runtime = cleared_runtime(submission).await?;
        runtime.upload(&folder.join("tests"), "/tests").await?;
        // Test scripts install their own tools.
        submission.context.workspace.open_network().await?;
        let ran = self.run(runtime, script).await;
        submission.context.workspace.restrict_network().await?;
        let (exit, output) = ran?;

        let json = runtime.read(REWARD_JSON, MAX_REWARD_BYTES).await?;
        let text = match json {
            Some(_) => None,
            None => runtime.read(REWARD_TEXT, MAX_REWARD_BYTES).await?,
        };
        let grades = rewards(json, text).and_then(|rewards| self.grades(rewards));
        let mut grades = grades
            .map_err(|why| task_failure(format!("tests/test.sh {why}; it {exit}: {output}")))?;
        for reward in grades.iter_mut().filter(|grade| !grade.is_metric) {
            reward.detail = Some(json!({"exit_code": exit.code(), "output": output}));
        }
        Ok(grades)
    }
}

/// `task.toml` is read again, because the run must not keep the values of its variables.
fn read_manifest(task: &Task) -> Result<(&Path, Manifest), Failure> {
    let folder = task.fields.get(FOLDER).and_then(|folder| folder.as_str()).map(Path::new);
    let folder = folder
        .ok_or_else(|| task_failure("the task did not come from a folder of Harbor tasks"))?;
    if !folder.is_dir() {
        return Err(task_failure(format!(
            "{} is gone; if it has moved, run `rollbook eval` on its new place with the same --name",
            folder.display()
        )));
    }
    Ok((folder, Manifest::read(folder).map_err(task_failure)?))
}

async fn cleared_runtime<'a>(submission: &Submission<'a>) -> Result<&'a dyn Runtime, Failure> {
    let runtime = submission.context.workspace.runtime().await?;
    if !runtime.is_isolated() {
        return Err(task_failure("Harbor tasks need a sandbox; leave the runtime's `type` unset"));
    }
    match runtime.run(Command::shell(CLEAR)).await? {
        output if output.exit.success() => Ok(runtime),
        output => Err(task_failure(format!("cannot clear /tests and /logs: {}", output.tail(500)))),
    }
}

fn rewards(
    json: Option<Vec<u8>>,
    text: Option<Vec<u8>>,
) -> Result<IndexMap<String, f64>, BadReward> {
    if let Some(json) = json {
        return serde_json::from_slice(&json).map_err(BadReward::NotNumbers);
    }
    let text = text.ok_or(BadReward::Missing)?;
    let number = String::from_utf8_lossy(&text).trim().parse::<f64>().ok();
    let number = number.filter(|it| it.is_finite()).ok_or(BadReward::NotANumber)?;
    Ok(IndexMap::from([("reward".to_owned(), number)]))
}

//! A program that the grader calls and that is missing is an error. One that the model's code calls
//! is the model's failure. Both exit with 127 and print the same, so the runtime is asked.

use std::time::Duration;

use serde_json::Value;

use super::file::File;
use super::shell::{Call, calls};
use crate::runtime::{Command, Exit, Output, Runtime};
use crate::score::grader::Submission;
use crate::types::Failure;

const LOOKUP_TIMEOUT: Duration = Duration::from_secs(60);
const MESSAGE_BYTES: usize = 8 << 10;
const PRINT_MISSING: &str = r#"for name; do command -v "$name" >/dev/null || echo "$name"; done"#;

/// What a grader's own command calls.
pub struct Programs(Vec<Call>);

impl Programs {
    /// `command` is a line for `sh`, or a list of arguments.
    pub fn of(command: &Value) -> Self {
        let mut own = match command {
            Value::Array(words) => {
                let words = words.iter().filter_map(Value::as_str);
                calls(&shlex::try_join(words).unwrap_or_default())
            }
            line => calls(line.as_str().unwrap_or_default()),
        };
        let inner = own.iter().filter_map(|call| match &call.arguments[..] {
            [flag, script, ..] if flag == "-c" && call.program.ends_with("sh") => {
                Some(calls(script))
            }
            _ => None,
        });
        let inner: Vec<_> = inner.flatten().collect();
        own.extend(inner);
        Self(own)
    }

    /// A program of the grader's own that the runtime lacks, once the command has given `output`.
    pub async fn missing(
        &self,
        runtime: &dyn Runtime,
        submission: &Submission<'_>,
        files: &[File<'_>],
        output: &Output,
    ) -> Result<Option<String>, Failure> {
        let printed = output.tail(MESSAGE_BYTES);
        let used_tools = submission.trace.nodes.iter().any(|it| !it.message.tool_calls.is_empty());
        if let Some((python, module)) = self.module_not_found(&printed)
            && (!used_tools || module.contains("test"))
        {
            let import = Command::new([python, "-c", &format!("import {module}")]);
            if runtime.run(import.timeout(LOOKUP_TIMEOUT)).await?.exit == Exit::Code(1) {
                return Ok(Some(module.to_owned()));
            }
        }

        let did_not_start = output.exit == Exit::Code(127);
        let in_scripts = if printed.contains("not found") {
            script_calls(submission, files, &printed)
        } else {
            Vec::new()
        };
        let mut suspects = Vec::new();
        for (index, call) in self.0.iter().enumerate() {
            // A path in the workspace may be for the agent, or an earlier program, to make.
            let is_path = call.program.contains('/');
            let is_outside =
                ["/bin/", "/opt/", "/usr/"].iter().any(|it| call.program.starts_with(it));
            let is_ours = !is_path || is_outside || (index == 0 && !used_tools);
            // In a pipeline, neither the status nor the message need reach us.
            let may_be_missing = call.is_certain && (did_not_start || self.0.len() > 1);
            if is_ours && (may_be_missing || is_reported(call, &printed)) {
                suspects.push(call.program.as_str());
            }
        }
        let reported =
            in_scripts.iter().filter(|it| !it.program.contains('/') && is_reported(it, &printed));
        suspects.extend(reported.map(|call| call.program.as_str()));
        if suspects.is_empty() || self.0.iter().any(|call| sources_reply(call, files)) {
            return Ok(None);
        }
        let lookup =
            Command::new(["sh", "-c", PRINT_MISSING, "sh"].iter().chain(&suspects).copied());
        let lookup = runtime.run(lookup.timeout(LOOKUP_TIMEOUT)).await?;
        if did_not_start && lookup.exit == Exit::Code(127) {
            // With no shell there, no script of the model's can have run.
            return Ok(Some(suspects[0].to_owned()));
        }
        Ok(String::from_utf8_lossy(&lookup.stdout).lines().next().map(str::to_owned))
    }

    /// The interpreter and the module of a `python -m MODULE` that Python says it cannot find.
    fn module_not_found(&self, printed: &str) -> Option<(&str, &str)> {
        self.0.iter().find_map(|call| {
            let module = call.arguments.iter().skip_while(|it| *it != "-m").nth(1)?;
            let is_missing = printed.contains(&format!(": No module named {module}"));
            is_missing.then_some((call.program.as_str(), module.as_str()))
        })
    }
}

/// The calls in the grader's and the task's shell scripts. One that holds or sources the reply is
/// left out, since it may call a function that the model was to write.
fn script_calls(submission: &Submission<'_>, files: &[File<'_>], printed: &str) -> Vec<Call> {
    let graders = files.iter().filter(|file| file.reply_end.is_none());
    let tasks = submission.task.get("files").and_then(Value::as_object).into_iter().flatten();
    let scripts = graders
        .map(|file| (file.path, file.text.as_str()))
        .chain(tasks.filter_map(|(path, text)| Some((path.as_str(), text.as_str()?))));
    let mut all = Vec::new();
    for (path, text) in scripts {
        // A shell's complaint starts with the name of the script that made the call.
        let name = path.rsplit('/').next().unwrap_or_default();
        if (path.ends_with(".sh") || text.starts_with("#!")) && printed.contains(name) {
            let calls = calls(text);
            if !calls.iter().any(|call| sources_reply(call, files)) {
                all.extend(calls);
            }
        }
    }
    all
}

/// A file that is not the grader's own may be the agent's, unless it activates an environment.
fn sources_reply(call: &Call, files: &[File<'_>]) -> bool {
    let is_own = |path: &String| {
        path.ends_with("activate")
            || files.iter().any(|file| file.reply_end.is_none() && path.ends_with(file.path))
    };
    matches!(call.program.as_str(), "." | "source") && !call.arguments.first().is_some_and(is_own)
}

fn is_reported(call: &Call, printed: &str) -> bool {
    let is_complaint = |line: &&str| line.contains("not found") || line.contains("No such file");
    let mut words =
        printed.lines().filter(is_complaint).flat_map(|it| it.split([' ', ':', '\'', '‘', '’']));
    words.any(|word| word == call.program)
}

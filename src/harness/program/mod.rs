//! Runs an outside program as the agent. It learns its task from files and variables, and only the
//! calls that it makes through the gateway count.

mod inputs;
mod mcp;
mod preset;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use async_trait::async_trait;
use serde_json::Value;

use self::inputs::ProgramInputs;
use self::mcp::Mcp;
use self::preset::Preset;
pub use self::preset::{ids as presets, untested as untested_presets};
use super::environment::Environment;
use super::{Harness, Segment};
use crate::config::{Invalid, Table};
use crate::gateway::{Session, TurnError};
use crate::runtime::{Command, Output, Runtime, Workspace};
use crate::types::{Boundary, Failure, Message, MessageRole, Object, stop};

const MAX_METRICS_BYTES: usize = 1 << 20;
/// How much of what a failed program printed goes into the error.
const TAIL_BYTES: usize = 2000;

pub struct Program {
    kind: Kind,
    environment: Environment,
    /// Copied from the host into the workdir.
    files: Vec<PathBuf>,
    skills: Vec<PathBuf>,
    disabled_tools: Vec<String>,
}

enum Kind {
    Command(Command),
    Preset(Box<Preset>),
}

#[async_trait]
impl Harness for Program {
    fn needs_runtime(&self) -> bool {
        true
    }

    async fn lack(&self, workspace: &Workspace) -> Result<Option<String>, Failure> {
        match &self.kind {
            Kind::Preset(preset) => preset.lack(workspace, &self.environment).await,
            Kind::Command(_) => Ok(None),
        }
    }

    async fn setup(&self, workspace: &Workspace) -> Result<(), Failure> {
        let runtime = workspace.runtime().await?;
        copy(runtime, &self.files, ".").await?;
        if let Some(lack) = self.lack(workspace).await? {
            return Err(failure(lack));
        }
        if let Kind::Preset(preset) = &self.kind
            && let Some(install) = preset.install(&inputs::root(runtime))
        {
            let output = runtime.run(install.envs(self.environment.variables())).await?;
            let advice = "\nTo use a copy that the runtime has already, set `harness.program`";
            self.check(&format!("installing {}", preset.id), &output, advice)?;
        }
        Ok(())
    }

    async fn run(&self, segment: Segment<'_>) -> Result<(), TurnError> {
        let Segment { task, session, workspace, history, incoming, toolbox, .. } = segment;
        let runtime = workspace.runtime().await?;
        let system = task.system_prompt().filter(|_| history.is_empty());
        let system = system.map(|text| Message::new(MessageRole::System, text));
        history.extend(system.into_iter().chain(incoming).map(Arc::new));

        let (mut endpoint, tools) =
            (session.endpoint().await?, Mcp { toolbox, disabled: &self.disabled_tools });
        if workspace.has_network_policy() {
            endpoint.forbid_hosted_tools();
        }
        let inputs = ProgramInputs::new(runtime, session, &endpoint, history, &tools).await?;
        let command = self.prepare(runtime, &inputs).await?;
        let outcome = endpoint.serve(session, Some(&tools), runtime.run(command)).await;
        history.extend(session.last_reply());

        let reported = report_metrics(runtime, session, &inputs.metrics_file()).await;
        // A program that was cut short may have been cut short in writing its metrics, too.
        let output = outcome??;
        // Some programs report a refusal as their own failure.
        if !output.exit.success() && session.was_declined() {
            return Err(session.stop(stop::AGENT_COMPLETED));
        }
        let (name, advice) = match &self.kind {
            Kind::Preset(preset) => (preset.id, ""),
            Kind::Command(_) if output.exit.code() == 127 || is_missing_a_file(&output) => (
                "the program",
                "\nIt starts in the runtime's own workdir; `harness.files` copies files there",
            ),
            Kind::Command(_) => ("the program", ""),
        };
        self.check(name, &output, advice).map_err(|mut failure| {
            failure.message = inputs.without_secret(&failure.message);
            failure
        })?;
        Ok(reported?)
    }
}

impl Program {
    /// `id` is `command`, or a preset's.
    pub fn from_config(table: &Table, id: &str) -> Result<Self, Invalid> {
        let kind = match Preset::from_config(table, id)? {
            Some(preset) => Kind::Preset(Box::new(preset)),
            None if table.peek("command").is_some_and(is_blank) => {
                return Err(table.invalid("command", "is empty; name a program"));
            }
            None => Kind::Command(
                Command::from_config(table)?
                    .ok_or_else(|| table.missing("command", "the program to run"))?,
            ),
        };
        Ok(Self {
            kind,
            environment: Environment::from_config(table)?,
            files: paths(table, "files")?,
            skills: paths(table, "skills")?,
            disabled_tools: table.get_or("disabled_tools", Vec::new())?,
        })
    }

    /// Writes the program's files, and gives the command that starts it.
    async fn prepare(
        &self,
        runtime: &dyn Runtime,
        inputs: &ProgramInputs,
    ) -> Result<Command, Failure> {
        inputs.write(runtime).await?;
        let (command, skills) = match &self.kind {
            Kind::Command(command) => (command.clone(), "skills"),
            Kind::Preset(preset) => (preset.prepare(runtime, inputs).await?, preset.skills()),
        };
        let skills = inputs.path(skills);
        copy(runtime, &self.skills, &skills).await?;
        let command = command.envs(self.environment.variables()).envs(inputs.variables());
        Ok(command.envs((!self.skills.is_empty()).then_some(("ROLLBOOK_SKILLS_DIR", skills))))
    }

    fn check(&self, what: &str, output: &Output, advice: &str) -> Result<(), Failure> {
        if output.exit.success() {
            return Ok(());
        }
        // Scrubbed before it is cut, so that no half of a secret is left.
        let printed = self.environment.scrub(output.tail(usize::MAX));
        let tail = &printed[printed.ceil_char_boundary(printed.len().saturating_sub(TAIL_BYTES))..];
        let colon = if tail.is_empty() { "" } else { ": " };
        Err(failure(format!("{what} {}{colon}{tail}{advice}", output.exit)))
    }
}

async fn report_metrics(
    runtime: &dyn Runtime,
    session: &Session,
    path: &str,
) -> Result<(), Failure> {
    let bytes = runtime.read(path, MAX_METRICS_BYTES).await?.unwrap_or_default();
    if bytes.trim_ascii().is_empty() {
        return Ok(());
    }
    let bad = |problem: String| {
        failure(format!("ROLLBOOK_METRICS_FILE must hold a JSON object of numbers, but {problem}"))
    };
    let metrics: Object =
        serde_json::from_slice(&bytes).map_err(|error| bad(format!("it does not: {error}")))?;
    for (name, value) in metrics.into_iter().filter(|(_, value)| !value.is_null()) {
        let number = value.as_f64().or(value.as_bool().map(f64::from));
        session.report(&name, number.ok_or_else(|| bad(format!("`{name}` is not one")))?);
    }
    Ok(())
}

/// Each keeps its last name.
async fn copy(runtime: &dyn Runtime, sources: &[PathBuf], dir: &str) -> Result<(), Failure> {
    for source in sources {
        let target = Path::new(dir).join(source.file_name().unwrap_or_default());
        runtime.upload(source, &target.to_string_lossy()).await?;
    }
    Ok(())
}

fn paths(table: &Table, key: &str) -> Result<Vec<PathBuf>, Invalid> {
    let find = |name: &String| {
        let path = table.dir(key).join(name);
        let missing = |error| table.invalid(key, format!("names {}: {error}", path.display()));
        let found = path.canonicalize().map_err(missing)?;
        Ok(if path.file_name().is_some() { path } else { found })
    };
    table.get_or(key, Vec::new())?.iter().map(find).collect()
}

fn is_blank(command: &Value) -> bool {
    command.as_array().is_some_and(Vec::is_empty) || command == ""
}

fn is_missing_a_file(output: &Output) -> bool {
    let tail = output.tail(TAIL_BYTES);
    ["can't open file", "cannot open", "Cannot find module"].iter().any(|it| tail.contains(it))
}

fn failure(message: impl std::fmt::Display) -> Failure {
    Failure::new(Boundary::Harness, message)
}

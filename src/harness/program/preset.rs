//! How to install and start one well-known program, as a file in `presets/` describes it.

use std::collections::{BTreeMap, BTreeSet};

use minijinja::value::{Serde, Value as Jinja};
use minijinja::{AutoEscape, Environment};
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::json;

use super::inputs::{self, ProgramInputs};
use super::mcp;
use crate::config::{Invalid, Table};
use crate::harness::environment::Environment as Variables;
use crate::runtime::{Command, Runtime, Workspace};
use crate::types::{Boundary, Failure, Object};

macro_rules! presets {
    ($($id:literal),*) => { [$(($id, include_str!(concat!("presets/", $id, ".toml")))),*] };
}

const PRESETS: [(&str, &str); 7] = presets!(
    "codex",
    "claude-code",
    "opencode",
    "mini-swe-agent",
    "terminus-2",
    "kimi-code",
    "rlm"
);

pub fn ids() -> impl Iterator<Item = &'static str> {
    PRESETS.iter().map(|(id, _)| *id)
}

/// For each preset that has never been run, its id and a sentence that says so and why.
pub fn untested() -> impl Iterator<Item = (&'static str, String)> {
    PRESETS.iter().filter_map(|&(id, text)| {
        let recipe: Recipe = toml::from_str(text).ok()?;
        Some((id, recipe.caveat(id)?))
    })
}

/// The scripts are never templates: text reaches them in variables and files.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Recipe {
    version: String,
    /// Why the preset has never been run against the real program, if so.
    untested: Option<String>,
    /// What installing needs of the runtime, each with a script that succeeds if it is there.
    needs: BTreeMap<String, String>,
    /// A script that installs `$VERSION` into `$PREFIX`.
    install: String,
    /// Where that leaves the program, from `$PREFIX`.
    program: String,
    /// A script that runs the program `$0`, with the user's `args` as `$@`.
    run: String,
    /// Where the program looks for skills, from the agent run's folder.
    skills: Option<String>,
    #[serde(default)]
    has_mcp: bool,
    #[serde(default)]
    can_disable_tools: bool,
    /// Config keys of this preset's own, with their defaults.
    #[serde(default)]
    options: Object,
    /// Templates of variables, and of files in the agent run's folder. An empty variable stays unset.
    #[serde(default)]
    env: BTreeMap<String, String>,
    #[serde(default)]
    files: BTreeMap<String, String>,
}

impl Recipe {
    fn caveat(&self, id: &str) -> Option<String> {
        Some(format!("the preset `{id}` is untested: {}", self.untested.as_ref()?))
    }
}

pub struct Preset {
    pub id: &'static str,
    recipe: Recipe,
    /// A copy that the runtime has already.
    installed: Option<String>,
    args: Vec<String>,
    disabled_tools: Vec<String>,
}

impl Preset {
    /// `None` if `id` names no preset.
    pub fn from_config(table: &Table, id: &str) -> Result<Option<Self>, Invalid> {
        let Some(&(id, text)) = PRESETS.iter().find(|(known, _)| *known == id) else {
            return Ok(None);
        };
        let mut recipe: Recipe = toml::from_str(text).map_err(Invalid::new)?;
        let installed: Option<String> = table.get("program")?;
        if installed.is_none() {
            recipe.version = table.get_or("version", recipe.version)?;
        } else if table.get::<String>("version")?.is_some() {
            return Err(table.invalid("version", "cannot stand beside `program`; remove one"));
        }
        for (name, default) in &mut recipe.options {
            if let Some(value) = table.get(name)? {
                *default = value;
            }
        }
        let disabled_tools: Vec<String> = table.get_or("disabled_tools", Vec::new())?;
        let unsupported = |key| Err(table.invalid(key, format!("is not supported by {id}")));
        if !recipe.can_disable_tools && !disabled_tools.is_empty() {
            return unsupported("disabled_tools");
        }
        if recipe.skills.is_none() && !table.get_or("skills", Vec::<String>::new())?.is_empty() {
            return unsupported("skills");
        }
        let args: Vec<String> = table.get_or("args", Vec::new())?;
        if !recipe.run.contains("$@") && !args.is_empty() {
            return unsupported("args");
        }
        if let Some(caveat) = recipe.caveat(id) {
            // A config is read more than once.
            static WARNED: Mutex<BTreeSet<&str>> = Mutex::new(BTreeSet::new());
            if WARNED.lock().insert(id) {
                tracing::warn!("{caveat}");
            }
        }
        Ok(Some(Self { id, recipe, installed, args, disabled_tools }))
    }

    pub fn skills(&self) -> &str {
        self.recipe.skills.as_deref().unwrap_or_default()
    }

    /// Names what the runtime lacks for the installation, and says what to do.
    pub async fn lack(
        &self,
        workspace: &Workspace,
        variables: &Variables,
    ) -> Result<Option<String>, Failure> {
        if self.installed.is_some() {
            return Ok(None);
        }
        let (runtime, mut missing) = (workspace.runtime().await?, Vec::new());
        for (name, test) in &self.recipe.needs {
            let test = Command::shell(test).envs(variables.variables());
            if !runtime.run(test).await?.exit.success() {
                missing.push(name.as_str());
            }
        }
        if missing.is_empty() {
            return Ok(None);
        }
        Ok(Some(format!(
            "installing {} needs {}, which the runtime lacks; choose a `runtime.image` with what \
             it needs, install that in the task's `setup`, or name an installed copy in \
             `harness.program`",
            self.id,
            missing.join(" and ")
        )))
    }

    /// `None` if there is nothing to install.
    pub fn install(&self, root: &str) -> Option<Command> {
        let Recipe { install, version, program, .. } = &self.recipe;
        // Agents that share a runtime install once.
        let script = format!(
            "set -e; [ -x \"$PREFIX/{program}\" ] && exit; mkdir -p \"$PREFIX\"; cd \"$PREFIX\"\n{install}"
        );
        let command =
            Command::shell(script).env("PREFIX", self.prefix(root)).env("VERSION", version);
        self.installed.is_none().then_some(command)
    }

    /// Writes the program's own config, and gives the command that starts it.
    pub async fn prepare(
        &self,
        runtime: &dyn Runtime,
        inputs: &ProgramInputs,
    ) -> Result<Command, Failure> {
        let Self { id, recipe, .. } = self;
        if inputs.mcp.is_some() && !recipe.has_mcp {
            let problem = format!("{id} cannot use the taskset's tools; choose another harness");
            return Err(Failure::new(Boundary::Toolset, problem));
        }
        if inputs.has_pictures() {
            return Err(Failure::new(
                Boundary::Harness,
                format!("{id} cannot be given the pictures in this prompt"),
            ));
        }
        let context = json!({
            "dir": inputs.dir, "model": inputs.model, "origin": inputs.origin,
            "secret": inputs.secret, "mcp": inputs.mcp, "mcp_name": mcp::NAME,
            "system_prompt": inputs.system_prompt(), "prompt": inputs.prompt(),
            "disabled_tools": self.disabled_tools, "options": recipe.options,
        });
        let (files, env) = (render(&recipe.files, &context)?, render(&recipe.env, &context)?);
        for (name, text) in files {
            runtime.write(&inputs.path(name), text.as_bytes()).await?;
        }
        let own = || format!("{}/{}", self.prefix(&inputs::root(runtime)), recipe.program);
        let program = self.installed.clone().unwrap_or_else(own);
        let start = ["sh".to_owned(), "-c".to_owned(), recipe.run.clone(), program];
        // On the host, the user's own settings and logins are in their home.
        let home = (!runtime.is_isolated()).then_some(("HOME", &inputs.dir));
        let command = Command::new(start.iter().chain(&self.args)).envs(home);
        Ok(command.env("DIR", &inputs.dir).envs(env.into_iter().filter(|(_, it)| !it.is_empty())))
    }

    fn prefix(&self, root: &str) -> String {
        format!("{root}/programs/{}", self.id)
    }
}

fn render<'a>(
    templates: &'a BTreeMap<String, String>,
    context: &serde_json::Value,
) -> Result<Vec<(&'a str, String)>, Failure> {
    let (mut jinja, context) = (Environment::new(), Jinja::from(Serde(context)));
    jinja.set_auto_escape_callback(|_| AutoEscape::None);
    let one = |(name, template): (&'a String, &String)| match jinja
        .render_str(template, context.clone())
    {
        Ok(text) => Ok((name.as_str(), text)),
        Err(error) => {
            Err(Failure::new(Boundary::Harness, format!("cannot write `{name}`: {error}")))
        }
    };
    templates.iter().map(one).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_preset_writes_valid_files_whatever_the_text() {
        let odd = "a \"b\" \\ 'c' $(d)\n{{ é }}";
        for (id, text) in PRESETS {
            let recipe: Recipe = toml::from_str(text).unwrap();
            let mcp = json!({"url": "http://h/mcp", "headers": {"Authorization": "Bearer s"}});
            for (mcp, disabled) in [(json!(null), json!([])), (mcp, json!([odd, "b"]))] {
                let context = json!({"dir": "/d", "model": odd, "origin": "http://h", "secret": "s",
                    "mcp": mcp, "mcp_name": "task", "system_prompt": odd, "prompt": odd,
                    "disabled_tools": disabled, "options": recipe.options});
                render(&recipe.env, &context).unwrap();
                for (name, text) in render(&recipe.files, &context).unwrap() {
                    let is_valid = match name.rsplit('.').next() {
                        Some("json") => serde_json::from_str::<Object>(&text).is_ok(),
                        Some("toml") => toml::from_str::<Object>(&text).is_ok(),
                        _ => true,
                    };
                    assert!(is_valid, "{id} {name}:\n{text}");
                }
            }
        }
    }
}

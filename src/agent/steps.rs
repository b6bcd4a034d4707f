//! What a task does around its agent: `setup`, `finalize`, `cleanup` and `validate`.

use std::cmp::Reverse;

use futures_util::FutureExt;
use serde_json::Value;

use crate::config::{Invalid, Table};
use crate::hooks::{Hook, Hooks, Scope};
use crate::runtime::Command;
use crate::types::{Boundary, Failure};

/// By priority from high to low, then as they were listed or by name.
pub struct Steps(Vec<Step>);

struct Step {
    name: String,
    priority: i64,
    action: Action,
}

enum Action {
    Hook(Hook),
    Command(Command),
}

impl Steps {
    /// `task.KEY` is one step, a list of steps or a table of named steps. A step is
    /// `"file.py:name"`, or a table with `fn` or `command`.
    pub fn from_config(task: &Table, key: &str, hooks: &Hooks) -> Result<Self, Invalid> {
        let group = task.table(key);
        let is_one_step =
            |value: &Value| ["fn", "command"].iter().any(|key| value.get(key).is_some());
        let names = match task.peek(key) {
            None => Vec::new(),
            Some(Value::Array(items)) => (0..items.len()).map(|at| at.to_string()).collect(),
            Some(table @ Value::Object(_)) if !is_one_step(table) => {
                let mut names = group.names();
                names.sort();
                names
            }
            Some(_) => return Ok(Self(vec![Step::from_config(task, key, key.to_owned(), hooks)?])),
        };
        let step = |name: &String| Step::from_config(&group, name, format!("{key}.{name}"), hooks);
        let mut steps = names.iter().map(step).collect::<Result<Vec<_>, _>>()?;
        steps.sort_by_key(|step| Reverse(step.priority));
        Ok(Self(steps))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn needs_runtime(&self) -> bool {
        self.0.iter().any(|step| match &step.action {
            Action::Hook(hook) => hook.wants("runtime"),
            Action::Command(_) => true,
        })
    }

    /// Stops at the first hook that raises or command that does not exit with 0.
    pub async fn run(&self, scope: &Scope<'_>) -> Result<(), Failure> {
        for step in &self.0 {
            if let StepOutcome::Exited(problem) = step.run(scope).boxed().await? {
                return Err(Failure::new(Boundary::Task, problem));
            }
        }
        Ok(())
    }

    /// Runs the steps as checks, and describes the first that does not hold.
    pub async fn first_problem(&self, scope: &Scope<'_>) -> Result<Option<String>, Failure> {
        for step in &self.0 {
            match step.run(scope).await? {
                StepOutcome::Done => {}
                StepOutcome::False => return Ok(Some(format!("`{}` returned False", step.name))),
                StepOutcome::Exited(problem) => return Ok(Some(problem)),
            }
        }
        Ok(None)
    }
}

enum StepOutcome {
    Done,
    False,
    Exited(String),
}

impl Step {
    fn from_config(
        parent: &Table,
        key: &str,
        name: String,
        hooks: &Hooks,
    ) -> Result<Self, Invalid> {
        if parent.peek(key).is_some_and(Value::is_string) {
            let hook = hooks.resolve(parent, key, &parent.require::<String>(key)?)?;
            return Ok(Self { name, priority: 0, action: Action::Hook(hook) });
        }
        let table = parent.table(key);
        let action = match (table.get::<String>("fn")?, Command::from_config(&table)?) {
            (Some(spec), None) => Action::Hook(hooks.resolve(&table, "fn", &spec)?),
            (None, Some(command)) => Action::Command(command),
            (None, None) => return Err(table.missing("fn", "it, or `command`,")),
            (Some(_), Some(_)) => return Err(table.invalid("command", "cannot stand beside `fn`")),
        };
        Ok(Self { name, priority: table.get_or("priority", 0)?, action })
    }

    async fn run(&self, scope: &Scope<'_>) -> Result<StepOutcome, Failure> {
        match (&self.action, scope.workspace) {
            (Action::Hook(hook), _) => Ok(if hook.call(scope).await? == false {
                StepOutcome::False
            } else {
                StepOutcome::Done
            }),
            (Action::Command(command), Some(workspace)) => {
                let output = workspace.runtime().await?.run(command.clone()).await?;
                let problem = || format!("`{}` {}: {}", self.name, output.exit, output.tail(2000));
                Ok(if output.exit.success() {
                    StepOutcome::Done
                } else {
                    StepOutcome::Exited(problem())
                })
            }
            (Action::Command(_), None) => {
                Err(Failure::new(Boundary::Task, format!("`{}` needs a runtime", self.name)))
            }
        }
    }
}

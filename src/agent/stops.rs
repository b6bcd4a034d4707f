//! A task's stop predicates: Python functions that can end an agent run before any turn.

use std::cmp::Reverse;
use std::sync::Arc;

use async_trait::async_trait;
use serde_json::Value;

use crate::config::{Invalid, Table};
use crate::gateway::StopCheck;
use crate::hooks::{Hook, Hooks, Scope, State};
use crate::runtime::Workspace;
use crate::types::{Failure, Task, Trace};

/// By priority from high to low, then by name.
#[derive(Clone)]
pub struct Stops(Arc<[(String, Hook)]>);

impl Stops {
    pub fn from_config(stops: &Table, hooks: &Hooks) -> Result<Self, Invalid> {
        let predicate = |name: String| {
            let table = stops.table(&name);
            let hook = hooks.resolve(&table, "fn", &table.require::<String>("fn")?)?;
            Ok(((Reverse(table.get_or("priority", 0_i64)?), name), hook))
        };
        let mut ranked =
            stops.names().into_iter().map(predicate).collect::<Result<Vec<_>, Invalid>>()?;
        ranked.sort_by(|a, b| a.0.cmp(&b.0));
        Ok(Self(ranked.into_iter().map(|((_, name), hook)| (name, hook)).collect()))
    }

    /// The predicates as one agent run's session asks them; `None` if there are none.
    pub fn check(
        &self,
        task: &Arc<Task>,
        workspace: &Workspace,
        state: &State,
    ) -> Option<Box<dyn StopCheck>> {
        if self.0.is_empty() {
            return None;
        }
        let (task, workspace, state) = (task.clone(), workspace.clone(), state.clone());
        Some(Box::new(BoundStops { stops: self.clone(), task, workspace, state }))
    }
}

struct BoundStops {
    stops: Stops,
    task: Arc<Task>,
    workspace: Workspace,
    state: State,
}

#[async_trait]
impl StopCheck for BoundStops {
    async fn condition(&self, mut so_far: Trace) -> Result<Option<String>, Failure> {
        let Self { stops, task, workspace, state } = self;
        so_far.state = state.get();
        let scope = Scope { task, trace: Some(&so_far), workspace: Some(workspace), state };
        for (name, hook) in stops.0.iter() {
            if is_truthy(&hook.call(&scope).await?) {
                return Ok(Some(name.clone()));
            }
        }
        Ok(None)
    }
}

/// By Python's rules.
fn is_truthy(value: &Value) -> bool {
    match value {
        Value::Null => false,
        Value::Bool(flag) => *flag,
        Value::Number(number) => number.as_f64() != Some(0.0),
        Value::String(text) => !text.is_empty(),
        Value::Array(items) => !items.is_empty(),
        Value::Object(entries) => !entries.is_empty(),
    }
}

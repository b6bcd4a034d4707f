//! An env in Python: a `run` function, and the `setup`, `finalize` and `complete` beside it.

use serde_json::{Value, json};

use super::registry::split;
use super::{CallbackHandler, FunctionKind, Hook, Hooks, Scope, State};
use crate::config::{Invalid, Table};
use crate::types::{Boundary, Failure, Object, Task, Trace};

/// The worker's own function, which builds the arguments and calls the user's functions.
const ENTRY: &str = "rollbook_worker.env:enter";

pub struct EnvHook {
    entry: Hook,
    spec: String,
    /// Its folder, module and name.
    function: Value,
}

impl Hooks {
    /// `spec` names the `run` function, and was found at `key` of `table`.
    pub fn resolve_env(&self, table: &Table, key: &str, spec: &str) -> Result<EnvHook, Invalid> {
        self.resolve_as(FunctionKind::Env, table, key, spec)?;
        let (module, name) = split(spec).unwrap_or_default();
        let function = json!([table.dir(key).to_string_lossy(), module, name]);
        Ok(EnvHook { entry: self.resolve(table, key, ENTRY)?, spec: spec.to_owned(), function })
    }
}

impl EnvHook {
    /// `call` is an object: the `stage`, and what that needs. An exception that carries a
    /// callback's failure keeps that failure's type; any other is the env's.
    pub async fn call(
        &self,
        task: &Task,
        mut call: Value,
        callbacks: &dyn CallbackHandler,
    ) -> Result<Value, Failure> {
        call["function"] = self.function.clone();
        let scope = Scope { task, trace: None, workspace: None, state: &State::default() };
        let arguments = Object::from_iter([("call".to_owned(), call)]);
        let env_failure = |message: String| Failure::new(Boundary::Env, message);
        match self.entry.call_with(&scope, arguments, callbacks).await {
            Ok(Ok(value)) => Ok(value),
            Ok(Err(raised)) => {
                let own = || env_failure(format!("{}: {}", self.spec, raised.message));
                Err(Failure { traceback: raised.traceback, ..raised.failure.unwrap_or_else(own) })
            }
            Err(lost) => Err(env_failure(lost.message.replace(ENTRY, &self.spec))),
        }
    }

    /// The fields of `trace` that an env gets at once: those that a hook gets, and four more.
    pub fn fields_of(trace: &Trace, episode_task: &Task) -> Value {
        let (task, state) = (trace.task.as_deref().unwrap_or(episode_task), &State::default());
        let scope = Scope { task, trace: Some(trace), workspace: None, state };
        let mut fields = scope.arguments(&["trace".to_owned()]).remove("trace").unwrap_or_default();
        fields["ok"] = trace.is_ok().into();
        fields["trainable"] = trace.trainable.into();
        fields["state"] = trace.state.clone().into();
        fields["task"] = task.flattened().into();
        fields
    }
}

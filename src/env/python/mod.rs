//! An env written in Python. `rollbook_worker/env.py` asks the questions that are answered here.

mod callbacks;

use std::sync::Arc;

use async_trait::async_trait;
use serde::Deserialize;
use serde_json::{Value, json};

use self::callbacks::{Callbacks, parse};
use super::agents::Agents;
use super::interface::Env;
use crate::agent::Role;
use crate::config::{Invalid, Table};
use crate::hooks::{EnvHook, Hooks};
use crate::types::{Episode, Failure, Object, Score, Task, Trace};

pub struct PythonEnv {
    hook: EnvHook,
    roles: Vec<String>,
    /// Keyword arguments: for `run`, and for `finalize`.
    args: Object,
    score: Object,
}

/// What Python recorded on one trace.
#[derive(Deserialize)]
struct Amendment {
    id: String,
    scores: Vec<RecordedScore>,
    info: Object,
}

#[derive(Deserialize)]
struct RecordedScore {
    name: String,
    value: f64,
    weight: Option<f64>,
}

impl PythonEnv {
    pub fn from_config(table: &Table, spec: &str, hooks: &Hooks) -> Result<Self, Invalid> {
        let roles = table.get_or("roles", vec!["agent".to_owned()])?;
        let is_name = |role: &String| {
            role.starts_with(|c: char| c.is_ascii_alphabetic())
                && role.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
        };
        if roles.is_empty() || !roles.iter().all(is_name) {
            return Err(table.invalid("roles", "must list names such as `solver` or `player_1`"));
        }
        Ok(Self {
            hook: hooks.resolve_env(table, "fn", spec)?,
            args: table.get_or("args", Object::new())?,
            score: table.get_or("score", Object::new())?,
            roles,
        })
    }

    /// Accepts the keys of a taskset's own env, where the user has chosen one with these `roles`.
    pub fn ignore(table: &Table, roles: &[Role]) -> Result<(), Invalid> {
        let own: Vec<String> = table.operational().get_or("roles", Vec::new())?;
        let unused = own.iter().filter(|name| roles.iter().all(|role| role.name != **name));
        for key in unused.map(String::as_str).chain(["fn", "args"]) {
            table.ignore(key, "`env.id` replaces the taskset's own env");
        }
        Ok(())
    }

    async fn call_on_traces(
        &self,
        stage: &str,
        task: &Task,
        traces: &[Trace],
    ) -> Result<Value, Failure> {
        let callbacks = Callbacks::new(task, None);
        let traces: Vec<_> = traces.iter().map(|trace| callbacks.show(trace.clone())).collect();
        let call =
            json!({"stage": stage, "traces": traces, "args": self.args, "score": self.score});
        self.hook.call(task, call, &callbacks).await
    }
}

#[async_trait]
impl Env for PythonEnv {
    fn roles(&self) -> Vec<Role> {
        self.roles.iter().map(Role::trainable).collect()
    }

    fn makes_tasks(&self) -> bool {
        true
    }

    async fn run(&self, task: &Arc<Task>, agents: &Agents) -> Result<(), Failure> {
        let callbacks = Callbacks::new(task, Some(agents));
        let call = json!({"stage": "run", "roles": self.roles, "args": self.args});
        let amendments: Vec<Amendment> = parse(self.hook.call(task, call, &callbacks).await?)?;
        callbacks.close_interactions().await;
        for amendment in amendments {
            agents.amend(&amendment.id.clone(), |trace| amendment.apply(trace));
        }
        Ok(())
    }

    async fn finalize(&self, task: &Task, traces: &mut [Trace]) -> Result<(), Failure> {
        let amendments: Vec<Amendment> =
            parse(self.call_on_traces("finalize", task, traces).await?)?;
        for (amendment, trace) in amendments.into_iter().zip(traces) {
            amendment.apply(trace);
        }
        Ok(())
    }

    async fn complete(&self, task: &Task, episode: &Episode) -> Result<bool, Failure> {
        // Python sees the traces alone, so a failure of the env itself is never complete.
        if episode.error.is_some() {
            return Ok(false);
        }
        let verdict = self.call_on_traces("complete", task, &episode.traces).await?;
        Ok(verdict.as_bool().unwrap_or(episode.is_ok()))
    }
}

impl Amendment {
    fn apply(self, trace: &mut Trace) {
        for RecordedScore { name, value, weight } in self.scores {
            trace.record(Score { weight, ..Score::metric(name, value) });
        }
        trace.info.extend(self.info);
    }
}

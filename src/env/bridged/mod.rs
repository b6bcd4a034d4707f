//! An episode that verifiers runs in the bridge's worker. Each agent run there has a session here,
//! so its calls are limited, journaled and recorded like any others; only its scores come back.

mod callbacks;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use serde::Deserialize;

use self::callbacks::{BridgedRun, Callbacks};
use super::agents::Agents;
use super::failure;
use super::interface::Env;
use crate::agent::{Role, RunServices};
use crate::config::{Invalid, Table};
use crate::gateway::{Limits, TurnError};
use crate::hooks::{Bridge, BridgeDriver};
use crate::score::{BridgedJudge, BridgedScore};
use crate::types::{Failure, Object, Prompt, Score, Task, Timing, Trace, stop};

/// The keys of `[task]` that only rollbook's own agents act on.
const OWN_STEPS: [&str; 7] =
    ["rewards", "metrics", "judges", "stops", "setup", "finalize", "cleanup"];

pub struct Bridged {
    bridge: Arc<Bridge>,
    judge: BridgedJudge,
    roles: Vec<(String, Limits)>,
    /// A key that is set and would do nothing. A replay may still add graders.
    unused_key: Option<String>,
}

#[derive(Deserialize)]
struct EpisodeResult {
    traces: Vec<RunResult>,
    error: Option<Failure>,
}

/// How an agent run ended, as verifiers saw it.
#[derive(Default, Deserialize)]
#[serde(default)]
struct RunResult {
    rollout: usize,
    trainable: Option<bool>,
    scores: Vec<BridgedScore>,
    stop_condition: Option<String>,
    truncated: bool,
    error: Option<Failure>,
    info: Object,
    seconds: BTreeMap<String, f64>,
    /// The data of the task that it was given, where that is not the episode's own.
    task: Option<Object>,
}

impl Bridged {
    /// The env and its id, if verifiers runs the run's taskset. `table` is `env`.
    pub fn from_config(
        table: &Table,
        services: &RunServices,
    ) -> Result<Option<(String, Self)>, Invalid> {
        let bridge = services.hooks.bridge().filter(|it| it.player == BridgeDriver::Verifiers);
        let Some(bridge) = bridge.cloned() else { return Ok(None) };
        let names: Vec<String> = bridge.table.operational().require("roles")?;
        let role = |name: String| Limits::from_config(&table.table(&name)).map(|it| (name, it));
        let roles = names.into_iter().map(role).collect::<Result<_, _>>()?;

        let taskset = table.table("taskset");
        let step = OWN_STEPS.into_iter().find(|key| taskset.table("task").peek(key).is_some());
        let tools = taskset.peek("tools").map(|_| "tools".to_owned());
        let unused_key = step.map(|key| format!("task.{key}")).or(tools);
        let id = bridge.setting("id").as_str().unwrap_or("verifiers").to_owned();
        let judge = BridgedJudge::from_config(&bridge, &services.models)?;
        Ok(Some((id, Self { bridge, judge, roles, unused_key })))
    }
}

#[async_trait]
impl Env for Bridged {
    fn roles(&self) -> Vec<Role> {
        // A v1 environment has taken the whole of `[task]`, so not even a replay has graders.
        let is_classic = self.bridge.table.peek("api").is_some_and(|api| api == "classic");
        let roles = self.roles.iter().map(|(name, _)| Role::trainable(name));
        roles.map(|role| if is_classic { role } else { role.ungraded() }).collect()
    }

    fn check(&self, _: &Task) -> Result<(), Invalid> {
        let Some(key) = &self.unused_key else { return Ok(()) };
        Err(Invalid::new(format!(
            "verifiers runs it, so `env.taskset.{key}` would do nothing; remove that key \
                 (`rollbook replay` can add graders afterwards)"
        )))
    }

    async fn run(&self, task: &Arc<Task>, agents: &Agents) -> Result<(), Failure> {
        let (callbacks, endpoints) = Callbacks::new(&self.bridge, &self.judge, &self.roles, agents);
        let EpisodeResult { traces, error } =
            agents.with_permit(callbacks.run_episode(task, endpoints)).await?;
        for result in traces {
            let run = callbacks.agent_run(result.rollout);
            let run = run.ok_or_else(|| failure("verifiers gave a trace that it never began"))?;
            agents.add_trace(&run.handle, result.into_trace(&run, task));
        }
        error.map_or(Ok(()), Err)
    }
}

impl RunResult {
    fn into_trace(self, run: &BridgedRun, own: &Task) -> Trace {
        let mut trace = run.session.trace();
        // What the gateway refused is the cause of whatever verifiers went on to report.
        trace.error = match run.error.get() {
            Some(TurnError::Failed(failure)) => Some(failure.clone()),
            _ => run.judge_failure.get().cloned().or(self.error),
        };
        let usual = if trace.is_ok() { stop::AGENT_COMPLETED } else { stop::ERROR };
        let theirs = if trace.is_ok() { self.stop_condition } else { None };
        trace.stop_condition.get_or_insert_with(|| theirs.unwrap_or_else(|| usual.to_owned()));
        trace.truncated = self.truncated || trace.hit_a_limit();
        if trace.is_ok() {
            let score = |BridgedScore { name, value, weight }| Score {
                weight,
                ..Score::metric(name, value)
            };
            trace.scores.extend(self.scores.into_iter().map(score));
        }
        let time = |stage| Duration::try_from_secs_f64(*self.seconds.get(stage)?).ok();
        trace.timing = Timing {
            boot: time("boot"),
            setup: time("setup"),
            agent: time("agent"),
            finalize: time("finalize"),
            // A replay would clear the error of a trace that got this far, yet cannot score it.
            scoring: if trace.is_ok() { time("scoring") } else { None },
        };
        trace.task = self.task.map(|row| {
            let prompt = row.get("prompt").and_then(|prompt| Prompt::deserialize(prompt).ok());
            Arc::new(Task { key: own.key.clone(), idx: own.idx, prompt, row, ..Task::default() })
        });
        Trace { trainable: self.trainable.unwrap_or(true), info: self.info, ..trace }
    }
}

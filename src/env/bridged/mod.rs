//! An episode that verifiers plays in the bridge's worker. Each rollout there has a session here,
//! so its calls are limited, journaled and recorded like any others; only its scores come back.

mod exchange;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use serde::Deserialize;

use self::exchange::{Exchange, Guest};
use super::{Agents, Env, failure};
use crate::agent::{Role, RunServices};
use crate::config::{Invalid, Table};
use crate::gateway::{Limits, TurnError};
use crate::hooks::{Bridge, BridgeDriver};
use crate::score::{BridgedJudge, BridgedScore};
use crate::types::{Failure, Object, Prompt, Score, Task, Timing, Trace, stop};

/// The keys of `[task]` that only a rollout of rollbook's acts on.
const OWN_STEPS: [&str; 7] =
    ["rewards", "metrics", "judges", "stops", "setup", "finalize", "cleanup"];

pub struct Bridged {
    bridge: Arc<Bridge>,
    judge: BridgedJudge,
    roles: Vec<(String, Limits)>,
    /// A key that is set and would do nothing. A replay may still add graders.
    idle_key: Option<String>,
}

#[derive(Deserialize)]
struct Played {
    traces: Vec<Outcome>,
    error: Option<Failure>,
}

/// How a rollout ended, as verifiers saw it.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Outcome {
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
    /// The env and its id, if verifiers plays the run's taskset. `table` is `env`.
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
        let idle_key = step.map(|key| format!("task.{key}")).or(tools);
        let id = bridge.setting("id").as_str().unwrap_or("verifiers").to_owned();
        let judge = BridgedJudge::from_config(&bridge, &services.models)?;
        Ok(Some((id, Self { bridge, judge, roles, idle_key })))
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

    fn check(&self, _: &Task) -> Result<(), String> {
        self.idle_key.as_ref().map_or(Ok(()), |key| {
            Err(format!(
                "verifiers plays it, so `env.taskset.{key}` would do nothing; remove that key \
                 (`rollbook replay` can add graders afterwards)"
            ))
        })
    }

    async fn run(&self, task: &Arc<Task>, agents: &Agents) -> Result<(), Failure> {
        let (exchange, lines) = Exchange::new(self, agents);
        let Played { traces, error } = agents.acting(exchange.play(task, lines)).await?;
        for outcome in traces {
            let guest = exchange.guest(outcome.rollout);
            let guest =
                guest.ok_or_else(|| failure("verifiers gave a trace that it never began"))?;
            agents.admit(guest.ticket, outcome.into_trace(&guest, task));
        }
        error.map_or(Ok(()), Err)
    }
}

impl Outcome {
    fn into_trace(self, guest: &Guest, own: &Task) -> Trace {
        let mut trace = guest.session.trace();
        // What the gateway refused is the cause of whatever verifiers went on to report.
        trace.error = match guest.refusal.get() {
            Some(TurnError::Failed(failure)) => Some(failure.clone()),
            _ => guest.judge_failure.get().cloned().or(self.error),
        };
        let usual = if trace.is_ok() { stop::AGENT_COMPLETED } else { stop::ERROR };
        let theirs = self.stop_condition.filter(|_| trace.is_ok());
        trace.stop_condition = trace.stop_condition.or(theirs).or(Some(usual.to_owned()));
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
            // A replay mends a failed trace that got this far, and it cannot run these graders.
            scoring: time("scoring").filter(|_| trace.is_ok()),
        };
        trace.task = self.task.map(|row| {
            let prompt = row.get("prompt").and_then(|prompt| Prompt::deserialize(prompt).ok());
            Arc::new(Task { key: own.key.clone(), idx: own.idx, prompt, row, ..Task::default() })
        });
        Trace { trainable: self.trainable.unwrap_or(true), info: self.info, ..trace }
    }
}

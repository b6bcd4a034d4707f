//! The rewards and metrics of an installed verifiers environment, and the model that judges for it.

use std::convert::Infallible;
use std::sync::{Arc, OnceLock};

use async_trait::async_trait;
use serde::Deserialize;
use serde_json::{Value, json};

use super::grader::{Grade, Grader, Submission, task_failure};
use crate::config::{Invalid, Table};
use crate::gateway::{Clock, ModelCaller};
use crate::hooks::{Bridge, CallbackHandler, Hooks};
use crate::provider::{Model, Models};
use crate::types::{Failure, Trace};

/// A score as the environment gives it. A metric has no weight.
#[derive(Deserialize)]
pub struct BridgedScore {
    pub name: String,
    pub value: f64,
    pub weight: Option<f64>,
}

/// Answers the calls of all the environment's judges with one model, whichever model they name.
pub struct BridgedJudge(Option<Model>);

impl BridgedJudge {
    pub fn from_config(bridge: &Bridge, models: &Models) -> Result<Self, Invalid> {
        let table = bridge.table.table("judge");
        if bridge.table.peek("judge").is_none() {
            return Ok(Self(None));
        }
        Ok(Self(models.resolve_judge(&table)?))
    }

    /// Answers the Python worker's `judge` request.
    pub async fn answer(
        &self,
        params: &Value,
        caller: Option<&ModelCaller>,
        clock: &Clock,
    ) -> Result<Value, Failure> {
        let model = self.0.as_ref().ok_or_else(|| {
            task_failure(
                "the environment called a judge; name the model that judges with \
                 --env.taskset.bridge.judge.model",
            )
        })?;
        let caller = caller
            .ok_or_else(|| task_failure("a judge cannot be called before an agent has run"))?;
        let prompt = params["prompt"].as_str().map(str::to_owned);
        let prompt =
            prompt.ok_or_else(|| task_failure("a judge can be sent only a chat of text"))?;
        caller.ask(model, prompt, clock, |reply, _| Ok::<_, Infallible>(Value::from(reply))).await
    }
}

pub struct BridgeGrader {
    bridge: Arc<Bridge>,
    judge: BridgedJudge,
}

impl BridgeGrader {
    pub fn from_config(table: &Table, hooks: &Hooks, models: &Models) -> Result<Self, Invalid> {
        let bridge = hooks.bridge().cloned().ok_or_else(|| {
            table.invalid("type", "can be `verifiers` only in a run of a verifiers environment")
        })?;
        Ok(Self { judge: BridgedJudge::from_config(&bridge, models)?, bridge })
    }
}

#[async_trait]
impl Grader for BridgeGrader {
    fn calls_a_model(&self) -> bool {
        self.judge.0.is_some()
    }

    async fn grade(&self, submission: &Submission<'_>) -> Result<Vec<Grade>, Failure> {
        let host = JudgeCalls { judge: &self.judge, submission, failure: OnceLock::new() };
        let scores = self.bridge.score(submission.task, describe(submission.trace), &host).await;
        if let Some(failure) = host.failure.into_inner() {
            return Err(failure);
        }
        let scores: Vec<BridgedScore> = scores?;
        let grade = |BridgedScore { name, value, weight }| Grade {
            name: Some(name),
            weight: weight.unwrap_or(1.0),
            is_metric: weight.is_none(),
            ..Grade::new(value)
        };
        Ok(scores.into_iter().map(grade).collect())
    }
}

struct JudgeCalls<'a> {
    judge: &'a BridgedJudge,
    submission: &'a Submission<'a>,
    /// Kept here, because the environment may catch it and give a 0.
    failure: OnceLock<Failure>,
}

#[async_trait]
impl CallbackHandler for JudgeCalls<'_> {
    async fn answer(&self, _: &str, params: Value) -> Result<Value, Failure> {
        let context = self.submission.context;
        let answer = self.judge.answer(&params, context.caller, context.clock).await;
        answer.map_err(|failure| self.failure.get_or_init(|| failure).clone())
    }
}

fn describe(trace: &Trace) -> Value {
    let nodes = trace.nodes.iter().map(
        |node| json!({"parent": node.parent, "sampled": node.sampled, "message": node.message}),
    );
    let calls = trace.calls.iter().filter(|call| call.node.is_some()).map(|call| {
        json!({"node": call.node, "model": call.model, "usage": call.usage,
            "finish_reason": call.finish_reason})
    });
    json!({
        "id": trace.id,
        "agent": trace.agent,
        "model": trace.model,
        "nodes": nodes.collect::<Value>(),
        "calls": calls.collect::<Value>(),
        "tools": trace.tools,
        "stop_condition": trace.stop_condition,
        "started_at": trace.started_at.as_duration().as_secs_f64(),
        "seconds": trace.timing.agent.unwrap_or_default().as_secs_f64(),
    })
}

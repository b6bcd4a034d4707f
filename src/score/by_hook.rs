//! A reward or a metric written in Python.

use async_trait::async_trait;
use serde_json::Value;

use super::grader::{Grade, Grader, Submission, task_failure};
use crate::hooks::{Hook, Scope};
use crate::types::Failure;

const VERDICT: &str = "verdict";

pub struct HookGrader(pub Hook);

#[async_trait]
impl Grader for HookGrader {
    fn needs_runtime(&self) -> bool {
        self.0.wants("runtime")
    }

    fn reads_metrics(&self) -> bool {
        self.0.wants("trace")
    }

    async fn grade(&self, submission: &Submission<'_>) -> Result<Vec<Grade>, Failure> {
        let Submission { task, trace, context } = *submission;
        let scope = Scope {
            task,
            trace: Some(trace),
            workspace: Some(context.workspace),
            state: context.state,
        };
        match self.0.call(&scope).await? {
            Value::Object(scores) if !scores.get(VERDICT).is_some_and(Value::is_string) => {
                let named = |(name, value)| Ok(Grade { name: Some(name), ..grade(&value)? });
                scores.into_iter().map(named).collect()
            }
            value => Ok(vec![grade(&value)?]),
        }
    }
}

/// A number, or a dict that has it as `score` beside a `verdict`. The rest of that is the detail.
fn grade(value: &Value) -> Result<Grade, Failure> {
    let mut detail = value.as_object().filter(|_| value[VERDICT].is_string()).cloned();
    let score = detail.as_mut().and_then(|detail| detail.shift_remove("score"));
    let score = score.as_ref().unwrap_or(value);
    let Some(number) = score.as_f64().or(score.as_bool().map(f64::from)) else {
        let found = if value.is_null() { "None".to_owned() } else { value.to_string() };
        let found: String = found.chars().take(100).collect();
        let wanted = match detail {
            Some(_) => "with no number as `score` beside its `verdict`",
            None => "not a number, a bool or a dict of those",
        };
        return Err(task_failure(format!("it returned {found}, {wanted}")));
    };
    Ok(Grade { detail: detail.map(Value::from), ..Grade::new(number) })
}

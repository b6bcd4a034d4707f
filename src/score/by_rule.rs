//! Applies one of the pure [rules](super::rules) to a trace's last reply.

use std::borrow::Cow;

use async_trait::async_trait;
use serde_json::{Value, json};

use super::grader::{Grade, Grader, Submission, task_failure};
use super::rules::Rule;
use crate::config::{Invalid, Table};
use crate::taskset::Template;
use crate::types::{Failure, Task};

pub struct RuleGrader {
    rule: Rule,
    /// Replaces the task's `answer`.
    answer: Option<Template>,
}

impl RuleGrader {
    pub fn from_config(kind: &str, table: &Table) -> Result<Self, Invalid> {
        Ok(Self {
            rule: Rule::from_config(kind, table)?,
            answer: Template::from_config(table, "answer")?,
        })
    }

    fn reference<'t>(&self, task: &'t Task) -> Result<Option<Cow<'t, Value>>, String> {
        match &self.answer {
            Some(template) => Ok(Some(Cow::Owned(template.value(&task.flattened())?))),
            None => Ok(task.get("answer").map(Cow::Borrowed)),
        }
    }
}

#[async_trait]
impl Grader for RuleGrader {
    fn check(&self, task: &Task) -> Result<(), String> {
        self.rule.check(self.reference(task)?.as_deref(), task)
    }

    fn ideal_reply(&self, task: &Task) -> Option<String> {
        self.rule.ideal_reply(self.reference(task).ok()?.as_deref(), task)
    }

    async fn grade(&self, submission: &Submission<'_>) -> Result<Vec<Grade>, Failure> {
        let verdict = self.reference(submission.task).and_then(|reference| {
            self.rule.grade(&submission.trace.last_reply(), reference.as_deref(), submission.task)
        });
        let verdict = verdict.map_err(|problem| task_failure(problem))?;
        Ok(vec![Grade::new(verdict.score).with_detail(json!({"extracted": verdict.extracted}))])
    }
}

//! Applies one of the pure [rules](super::rules) to a trace's last reply.

use std::borrow::Cow;

use async_trait::async_trait;
use serde_json::{Value, json};

use super::grader::{Grade, Grader, Submission, task_failure};
use super::rules::{Rule, RuleType};
use crate::config::{Invalid, Table};
use crate::taskset::Template;
use crate::types::{Failure, Task};

pub struct RuleGrader {
    rule: Rule,
    /// Replaces the task's `answer`.
    answer: Option<Template>,
}

impl RuleGrader {
    pub fn from_config(rule_type: RuleType, table: &Table) -> Result<Self, Invalid> {
        Ok(Self {
            rule: Rule::new(rule_type, table)?,
            answer: Template::from_config(table, "answer")?,
        })
    }

    fn reference<'t>(&self, task: &'t Task) -> Result<Option<Cow<'t, Value>>, Failure> {
        match &self.answer {
            Some(template) => {
                Ok(Some(Cow::Owned(template.value(&task.flattened()).map_err(task_failure)?)))
            }
            None => Ok(task.get("answer").map(Cow::Borrowed)),
        }
    }
}

#[async_trait]
impl Grader for RuleGrader {
    fn check(&self, task: &Task) -> Result<(), Invalid> {
        let reference = self.reference(task).map_err(|failure| Invalid::new(failure.message))?;
        self.rule.check(reference.as_deref(), task).map_err(Invalid::new)
    }

    fn ideal_reply(&self, task: &Task) -> Option<String> {
        self.rule.ideal_reply(self.reference(task).ok()?.as_deref(), task)
    }

    async fn grade(&self, submission: &Submission<'_>) -> Result<Vec<Grade>, Failure> {
        let Submission { task, trace, .. } = *submission;
        let reference = self.reference(task)?;
        let verdict = self
            .rule
            .grade(&trace.last_reply(), reference.as_deref(), task)
            .map_err(task_failure)?;
        Ok(vec![Grade::new(verdict.score).with_detail(json!({"extracted": verdict.extracted}))])
    }
}

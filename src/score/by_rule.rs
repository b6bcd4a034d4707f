//! Applies one of the pure [rules](super::rules) to a trace's last reply.

use std::borrow::Cow;

use async_trait::async_trait;
use serde_json::{Value, json};

use super::grader::{Grade, Grader, Submission, task_failure};
use super::references::own_reference;
use super::rules::{Rule, RuleType};
use crate::config::{Invalid, Table};
use crate::taskset::Template;
use crate::types::{Failure, Task};

pub struct RuleGrader {
    rule: Rule,
    /// Replaces the task's `answer`.
    answer: Option<Template>,
    /// The first whose condition holds for a task grades it, in place of this rule.
    cases: Vec<(Template, RuleGrader)>,
}

impl RuleGrader {
    pub fn from_config(rule_type: RuleType, table: &Table) -> Result<Self, Invalid> {
        let case = |case: &Table| {
            let when = Template::from_config(case, "when")?;
            let when = when.ok_or_else(|| case.missing("when", "a test of the task"))?;
            let name: String = case.require("type")?;
            let unknown = || case.not_one_of("type", &name, RuleType::ALL.map(RuleType::name));
            Ok((when, Self::from_config(RuleType::from_name(&name).ok_or_else(unknown)?, case)?))
        };
        Ok(Self {
            cases: table.tables("cases")?.iter().map(case).collect::<Result<_, Invalid>>()?,
            rule: Rule::new(rule_type, table)?,
            answer: Template::from_config(table, "answer")?,
        })
    }

    fn for_task(&self, task: &Task) -> Result<&Self, Failure> {
        for (when, case) in &self.cases {
            if when.holds(&task.flattened()).map_err(|why| task_failure(format!("`when` {why}")))? {
                return case.for_task(task);
            }
        }
        Ok(self)
    }

    fn reference<'t>(&self, task: &'t Task) -> Result<Option<Cow<'t, Value>>, Failure> {
        match &self.answer {
            Some(template) => {
                Ok(Some(Cow::Owned(own_reference(template, task).map_err(task_failure)?)))
            }
            None => Ok(task.get("answer").map(Cow::Borrowed)),
        }
    }
}

#[async_trait]
impl Grader for RuleGrader {
    fn check(&self, task: &Task) -> Result<(), Invalid> {
        let invalid = |failure: Failure| Invalid::new(failure.message);
        let grader = self.for_task(task).map_err(invalid)?;
        let reference = grader.reference(task).map_err(invalid)?;
        grader.rule.check(reference.as_deref(), task).map_err(Invalid::new)
    }

    fn ideal_reply(&self, task: &Task) -> Option<String> {
        let grader = self.for_task(task).ok()?;
        grader.rule.ideal_reply(grader.reference(task).ok()?.as_deref(), task)
    }

    async fn grade(&self, submission: &Submission<'_>) -> Result<Vec<Grade>, Failure> {
        let Submission { task, trace, .. } = *submission;
        let grader = self.for_task(task)?;
        let reference = grader.reference(task)?;
        let verdict = grader
            .rule
            .grade(&trace.last_reply(), reference.as_deref(), task)
            .map_err(task_failure)?;
        Ok(vec![Grade::new(verdict.score).with_detail(json!({"extracted": verdict.extracted}))])
    }
}

//! Checks every selected task, so many at once, with no model and no database.

use std::sync::Arc;

use futures_util::{StreamExt, stream};
use serde::Serialize;

use super::{EngineError, Plan, RunConfig};
use crate::agent::{TaskCheck, Validity};

/// Beyond this, faulty tasks are only counted.
const FINDINGS_KEPT: usize = 1000;

#[derive(Debug, Default, Serialize)]
pub struct Validation {
    pub taskset: String,
    pub tasks: u64,
    pub valid: u64,
    pub unchecked: u64,
    pub invalid: u64,
    pub errors: u64,
    /// The tasks that are invalid or could not be checked, in order.
    pub findings: Vec<TaskCheck>,
}

pub async fn validate(setup: &Arc<RunConfig>) -> Result<Validation, EngineError> {
    let mut plan = Plan::make(setup).await?;
    setup.env.services().start_without_models().await?;
    let taskset = setup.taskset.name().to_owned();
    let mut report = Validation { taskset, tasks: plan.tasks, ..Validation::default() };
    let Some(agent) = setup.env.first_agent() else { return Ok(report) };
    loop {
        let tasks = plan.next_chunk()?;
        if tasks.is_empty() {
            return Ok(report);
        }
        let checks = stream::iter(&tasks).map(|task| agent.validate(task));
        let mut findings = checks.buffered(setup.max_concurrent);
        while let Some(finding) = findings.next().await {
            report.add(finding);
        }
    }
}

impl Validation {
    fn add(&mut self, finding: TaskCheck) {
        *match finding.verdict {
            Validity::Valid => &mut self.valid,
            Validity::Unchecked => &mut self.unchecked,
            Validity::Invalid => &mut self.invalid,
            Validity::Error => &mut self.errors,
        } += 1;
        if finding.verdict >= Validity::Invalid && self.findings.len() < FINDINGS_KEPT {
            self.findings.push(finding);
        }
    }
}

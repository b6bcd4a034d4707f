//! Runs a taskset's graders on a trace, in phases.

use std::cmp::Reverse;
use std::collections::HashSet;
use std::time::Duration;

use futures_util::future::join_all;

use super::config::{self, GraderServices};
use super::grader::{Grader, GradingContext, Submission, task_failure};
use super::named_grader::NamedGrader;
use crate::config::{Invalid, Table};
use crate::types::{Failure, Score, Task, Trace};

pub struct Scorer {
    /// By phase, then by priority from high to low, then by name.
    pub(super) graders: Vec<NamedGrader>,
    /// The limit on scoring that replaces the tasks' own, if there is one.
    time_limit: Option<Duration>,
}

impl Scorer {
    /// `task` is the taskset's `[task]` table.
    pub fn from_config(task: &Table, services: GraderServices<'_>) -> Result<Self, Invalid> {
        Ok(Self { graders: config::read(task, services)?, time_limit: None })
    }

    /// Only records it, in the [versions](Self::versions) of the graders whose scores it decides.
    pub fn with_time_limit(self, time_limit: Option<Duration>) -> Self {
        Self { time_limit, ..self }
    }

    /// A grader with no `weight` is a metric.
    pub fn add(
        &mut self,
        name: String,
        weight: Option<f64>,
        grader: Box<dyn Grader>,
    ) -> Result<(), Invalid> {
        if self.graders.iter().any(|named| named.name == name) {
            return Err(Invalid::new(format!("two graders are named `{name}`; rename one")));
        }
        let (config_key, version) = (String::new(), None);
        self.graders.push(NamedGrader { name, weight, priority: 0, config_key, version, grader });
        self.graders.sort_by_key(|named| (named.phase(), Reverse(named.priority)));
        Ok(())
    }

    /// Says why some grader cannot grade this task, before any model is called.
    pub fn check(&self, task: &Task) -> Result<(), Invalid> {
        for NamedGrader { name, grader, .. } in &self.graders {
            grader.check(task).map_err(|problem| Invalid::new(format!("`{name}`: {problem}")))?;
        }
        Ok(())
    }

    /// The version of each built-in grader, and the time limit in milliseconds of one that scores a
    /// timeout, with the keys under which a scoring keeps them.
    pub fn versions(&self) -> impl Iterator<Item = (String, u32)> {
        let graders = self.graders.iter();
        let versions = graders.filter_map(|named| Some((named.version_key(), named.version?)));
        let timed = self.graders.iter().filter(|named| named.grader.scores_a_timeout());
        let limits = timed.filter_map(|named| {
            let limit = u32::try_from(self.time_limit?.as_millis()).unwrap_or(u32::MAX);
            Some((format!("{}.time_limit", named.config_key), limit))
        });
        versions.chain(limits)
    }

    pub fn needs_runtime(&self) -> bool {
        self.graders.iter().any(|named| named.grader.needs_runtime())
    }

    pub fn calls_a_model(&self) -> bool {
        self.graders.iter().any(|named| named.grader.calls_a_model())
    }

    /// Adds scores to `trace`. A failure keeps the earlier phases' scores.
    pub async fn score(
        &self,
        task: &Task,
        trace: &mut Trace,
        context: &GradingContext<'_>,
    ) -> Result<(), Failure> {
        self.score_in_phases(task, trace, context, &[]).await
    }

    /// A grader that has scores among `carried` is not run.
    pub async fn score_in_phases(
        &self,
        task: &Task,
        trace: &mut Trace,
        context: &GradingContext<'_>,
        carried: &[Score],
    ) -> Result<(), Failure> {
        if let Some(reason) = trace.missing_artifact() {
            let zero = |named: &NamedGrader| Some(Score::zero(&named.name, named.weight?, reason));
            let zeros: Vec<_> = self.graders.iter().filter_map(zero).collect();
            trace.scores.extend(zeros);
            return Ok(());
        }
        for phase in self.graders.chunk_by(|a, b| a.phase() == b.phase()) {
            let submission = &Submission { task, trace, context };
            let scores = phase.iter().map(|named| async move {
                let kept = named.carry_over(carried);
                if kept.is_empty() { named.scores(submission).await } else { Ok(kept) }
            });
            // Every grader runs to its end, so that no judge's paid call is dropped.
            let scores =
                join_all(scores).await.into_iter().collect::<Result<Vec<_>, _>>()?.concat();
            refuse_repeated_names(trace.scores.iter().chain(&scores))?;
            trace.scores.extend(scores);
        }
        if trace.reward().is_some_and(|reward| !reward.is_finite()) {
            return Err(task_failure("the rewards add up to infinity"));
        }
        Ok(())
    }
}

fn refuse_repeated_names<'a>(mut scores: impl Iterator<Item = &'a Score>) -> Result<(), Failure> {
    let mut seen = HashSet::new();
    match scores.find(|score| !seen.insert(&score.name)) {
        Some(Score { name, .. }) => {
            Err(task_failure(format!("two graders gave a score named `{name}`")))
        }
        None => Ok(()),
    }
}

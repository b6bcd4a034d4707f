//! Scores a stored trace again. What is not computed again is carried over and marked.

use std::collections::HashSet;
use std::path::Path;

use super::named_grader::NamedGrader;
use super::scorer::Scorer;
use crate::config::is_under;
use crate::taskset::harbor::{FOLDER, TESTS_DIGEST, has_other_tests};
use crate::types::{Score, Task, Trace};

/// The keys of the task's fields that any grader may read.
const FIELDS: [&str; 3] =
    ["env.taskset.task.answer", "env.taskset.task.choices", "env.taskset.task.fields"];

const METRICS: &str = "env.taskset.task.metrics";

/// Who gave the scores that a trace has now.
#[derive(Debug)]
pub enum PreviousGraders {
    /// Rollbook's, and whatever the env or the harness added.
    Named {
        names: HashSet<String>,
        /// The keys, and the keys of the code, that have changed since.
        changes: Vec<String>,
    },
    /// The tool that wrote an imported run.
    Imported,
}

/// How a grader differs from the one that gave a trace its scores.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Change {
    None,
    /// Only a new release of rollbook, or another limit on its time.
    Version,
    /// Also for one that gave it no score.
    Other,
}

impl Scorer {
    pub fn needs_workspace(&self) -> bool {
        self.workspace_graders().next().is_some()
    }

    /// The stored scores of the graders that read the agent's workspace, if none has changed.
    pub fn unchanged_workspace_scores(
        &self,
        task: &Task,
        trace: &Trace,
        previous: &PreviousGraders,
    ) -> Option<Vec<Score>> {
        let is_unchanged = |named| change_of(named, task, trace, previous) == Change::None;
        self.workspace_graders().all(is_unchanged).then(|| self.workspace_scores(trace))
    }

    /// The same scores, for a workspace that cannot be rebuilt. They outlive a new release, or no
    /// run that had one could go on. The error is the name of a grader that the user has changed.
    pub fn scores_for_lost_workspace(
        &self,
        task: &Task,
        trace: &Trace,
        previous: &PreviousGraders,
    ) -> Result<Vec<Score>, &str> {
        let mut graders = self.workspace_graders();
        match graders.find(|named| change_of(named, task, trace, previous) == Change::Other) {
            Some(named) => Err(&named.name),
            None => Ok(self.workspace_scores(trace)),
        }
    }

    /// Gives `trace` those of its `old` scores that no grader here gives, such as a scan's. Call it
    /// also after a failure, as the next replay can carry only what this one has.
    pub fn carry_over(&self, trace: &mut Trace, old: Vec<Score>, previous: &PreviousGraders) {
        let has_rewards = trace.scores.iter().any(|score| score.weight.is_some())
            || (!trace.is_ok() && self.graders.iter().any(|named| named.weight.is_some()));
        for score in old {
            let is_superseded = trace.scores.iter().any(|new| new.name == score.name);
            let weight = match previous {
                _ if is_superseded => continue,
                // The new config has replaced or removed its grader.
                PreviousGraders::Named { names, .. } if names.contains(score.grader()) => continue,
                // Both graded the same thing, so their sum would count it twice.
                PreviousGraders::Imported if has_rewards => score.weight.map(|_| 0.0),
                _ => score.weight,
            };
            trace.scores.push(Score { weight, carried: true, ..score });
        }
    }

    fn workspace_graders(&self) -> impl Iterator<Item = &NamedGrader> {
        self.graders.iter().filter(|named| named.grader.needs_workspace())
    }

    fn workspace_scores(&self, trace: &Trace) -> Vec<Score> {
        self.workspace_graders().flat_map(|named| named.carry_over(&trace.scores)).collect()
    }
}

fn change_of(
    named: &NamedGrader,
    task: &Task,
    trace: &Trace,
    previous: &PreviousGraders,
) -> Change {
    let PreviousGraders::Named { changes, .. } = previous else { return Change::Other };
    if trace.scores.iter().all(|score| score.grader() != named.name) || was_edited(task, trace) {
        return Change::Other;
    }
    let reads_metrics = named.weight.is_some() && named.grader.reads_metrics();
    let mut change = Change::None;
    for key in changes {
        let own = key.strip_prefix(&named.config_key).filter(|_| is_under(key, &named.config_key));
        match own {
            Some(".weight" | ".priority") => {}
            Some(".version" | ".time_limit") => change = Change::Version,
            Some(_) => return Change::Other,
            None if FIELDS.iter().any(|field| is_under(key, field)) => return Change::Other,
            None if reads_metrics && is_under(key, METRICS) => {
                if !key.ends_with(".version") {
                    return Change::Other;
                }
                change = Change::Version;
            }
            None => {}
        }
    }
    change
}

/// Whether `task` is a Harbor task whose tests are not those that scored `trace`.
fn was_edited(task: &Task, trace: &Trace) -> bool {
    let Some(folder) = task.text(FOLDER) else { return false };
    let mut details = trace.scores.iter().filter_map(|score| score.detail.as_ref());
    match details.find_map(|detail| detail[TESTS_DIGEST].as_str()) {
        Some(digest) => has_other_tests(Path::new(&*folder), digest),
        // The first release kept only the digest that the task began with.
        None => task.was_edited_in(Path::new(&*folder)),
    }
}

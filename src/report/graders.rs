//! Whether runs were scored by the same graders, so that their rewards can be compared.

use crate::score::{decides_rewards, judge_without_model};
use crate::store::{Reader, Run, StoreError};

const TASK_KEY: &str = "env.taskset.task.key";
/// Stands for a key where it is the tasks' references that differ.
pub const ANSWERS: &str = "answer";
/// Stands for a key where one run has a correction that another lacks.
pub const CORRECTIONS: &str = "corrections";

/// The first key or piece of code that gives one of `runs` other rewards than another for the same
/// work. Only runs of `eval` can be told apart by keys: other tools' keys mean other things.
pub fn scoring_difference(reader: &Reader, runs: &[Run]) -> Result<Option<String>, StoreError> {
    for other in runs.iter().skip(1) {
        if reader.corrections_differ(&runs[0], other)? {
            return Ok(Some(CORRECTIONS.to_owned()));
        }
    }
    let runs: Vec<_> = runs.iter().filter(|run| run.source.is_eval()).collect();
    let mut settings = Vec::new();
    for run in &runs {
        settings.push(reader.settings(run.scoring.id)?);
    }
    let Some((first, others)) = settings.split_first() else { return Ok(None) };
    let mut differences = others.iter().flat_map(|other| first.differences(other));
    let is_own_judge = judge_without_model(&first.identity).is_some();
    let decides = |key: &str| decides_rewards(key) || (key == "model" && is_own_judge);
    if let Some(difference) = differences.find(|difference| decides(&difference.key)) {
        return Ok(Some(difference.key));
    }
    // The default key is a hash of the whole row, so only a key of the user's can hide another answer.
    if first.identity.iter().any(|(key, _)| key == TASK_KEY) {
        for other in &runs[1..] {
            if reader.answers_differ(runs[0], other)? {
                return Ok(Some(ANSWERS.to_owned()));
            }
        }
    }
    Ok(None)
}

//! Whether runs were scored by the same graders, so that their rewards can be compared.

use crate::config::{Identity, is_under};
use crate::score::SCORING_KEYS;
use crate::store::{Reader, Run, StoreError};

/// The judge of an agentic env, and what it is asked. A replay cannot change these.
const AGENTIC_JUDGE_KEYS: [&str; 2] = ["env.judge", "env.task"];
/// That of a Python env, whose `finalize` gives rewards.
const ENV_CODE: &str = "env.code";
const METRICS: &str = "env.taskset.task.metrics";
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
    let is_own_judge = has_judge_without_model(&first.identity);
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

fn decides_rewards(key: &str) -> bool {
    let mut tables = SCORING_KEYS.iter().chain(&AGENTIC_JUDGE_KEYS);
    key == ENV_CODE || (tables.any(|table| is_under(key, table)) && !is_under(key, METRICS))
}

/// Such a judge gets the run's own `model`.
fn has_judge_without_model(identity: &Identity) -> bool {
    identity.iter().any(|(key, value)| {
        let Some((table, "type" | "id")) = key.rsplit_once('.') else { return false };
        let judge = match value.as_str() {
            Some("reference" | "rubric") if decides_rewards(key) => table,
            Some("agentic-judge" | "shared-agentic-judge") if table == "env" => "env.judge",
            _ => return false,
        };
        let own_model = format!("{judge}.model");
        identity.iter().all(|(key, _)| key != own_model)
    })
}

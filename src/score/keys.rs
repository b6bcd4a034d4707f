//! Which of a config's keys decide its scores.

use crate::config::{Identity, is_under};

/// The keys that can change what an episode scores but not how it ran.
pub const SCORING_KEYS: [&str; 11] = [
    "env.taskset.task.rewards",
    "env.taskset.task.metrics",
    "env.taskset.task.judges",
    "env.taskset.task.answer",
    "env.taskset.task.choices",
    "env.taskset.task.fields",
    "env.taskset.bridge.judge",
    "env.threshold",
    "env.score",
    "env.task.weights",
    "pass_threshold",
];
/// The judge of an agentic env, and what it is asked. A replay cannot change these.
const AGENTIC_JUDGE_KEYS: [&str; 2] = ["env.judge", "env.task"];
/// That of a Python env, whose `finalize` gives rewards.
const ENV_CODE: &str = "env.code";
const METRICS: &str = "env.taskset.task.metrics";

pub fn decides_rewards(key: &str) -> bool {
    let mut tables = SCORING_KEYS.iter().chain(&AGENTIC_JUDGE_KEYS);
    key == ENV_CODE || (tables.any(|table| is_under(key, table)) && !is_under(key, METRICS))
}

/// The table of a judge that gives rewards and names no model, and so gets the run's own.
pub fn judge_without_model(identity: &Identity) -> Option<String> {
    identity.iter().find_map(|(key, value)| {
        let Some((table, "type" | "id")) = key.rsplit_once('.') else { return None };
        let judge = match value.as_str() {
            Some("reference" | "rubric") if decides_rewards(key) => table,
            Some("agentic-judge" | "shared-agentic-judge") if table == "env" => "env.judge",
            _ => return None,
        };
        let own_model = format!("{judge}.model");
        identity.iter().all(|(key, _)| key != own_model).then(|| judge.to_owned())
    })
}

//! Whether a stored run can continue under today's config, and if not, what differs.

use serde_json::{Value, json};

use super::error::EngineError;
use super::options;
use crate::config::{Config, Difference, Invalid, Layer, is_under};
use crate::score::SCORING_KEYS;
use crate::store::{Run, RunSize, Settings, Store};

pub const LIMIT: &str = "select.limit";
const ROLLOUTS: &str = "num_rollouts";

/// The settings of the run's current scoring, with the size that the run has now.
///
/// A run's size is in its own row. A scoring only has the size at which it was last current, and
/// `resume` may have raised that since.
pub async fn stored_settings(store: &Store, run: &Run) -> Result<Settings, EngineError> {
    let scoring = run.scoring.id;
    let mut settings = store.read(move |reader| reader.settings(scoring)).await?;
    if !run.was_planned() {
        return Ok(settings);
    }
    let stored = Config::restore(settings.layers.clone()).root();
    let mut raised = json!({});
    if options::rollouts(&stored)? < run.size.rollouts {
        raised[ROLLOUTS] = run.size.rollouts.into();
        settings.config[ROLLOUTS] = run.size.rollouts.into();
        settings.identity.set(ROLLOUTS, &run.size.rollouts.into());
    }
    if stored.table("select").get::<u64>("limit")?.is_some_and(|limit| limit < run.size.tasks) {
        raised["select"]["limit"] = run.size.tasks.into();
        settings.config["select"]["limit"] = run.size.tasks.into();
    }
    if raised != json!({}) {
        settings.layers.layers.push(Layer::derived("the run's size", raised));
    }
    Ok(settings)
}

/// The keys that change results and differ. The limit is no part of the identity, since the digest
/// of the tasks stands for it, but it is what the user changed.
pub fn differences(stored: &Settings, today: &Settings) -> Vec<Difference> {
    let mut differences = stored.key_differences(today);
    if stored.layers.harness.is_none() {
        differences.retain(|change| !gives_back_access(change));
    }
    differences.extend(stored.harness_differences(today));
    let [a, b] = [stored, today].map(|settings| settings.config.pointer("/select/limit").cloned());
    if a != b {
        differences.push(Difference { key: LIMIT.to_owned(), a, b });
    }
    differences
}

/// For `resume`, which may raise only the run's size.
pub fn refuse_other_than_size(run: &Run, differences: &[Difference]) -> Result<(), Invalid> {
    let Some(change) = differences.iter().find(|change| !is_of_size(change)) else { return Ok(()) };
    let (name, change) = (&run.name, describe_change(change));
    Err(Invalid::new(format!(
        "cannot resume `{name}` with a key that changes results: {change}; start a new run with \
         `rollbook eval`, or use `rollbook replay` to score it differently"
    )))
}

/// For `eval --name`, which continues a run only if nothing differs.
pub fn refuse_any_change(
    run: &Run,
    stored: &Settings,
    today: &Settings,
    size: &RunSize,
) -> Result<(), EngineError> {
    const RESUME: &str = "`resume` it as it was";
    let mut differences = differences(stored, today);
    differences.retain(|change| change.key != LIMIT || run.size.tasks != size.tasks);
    let changes = differences.iter().map(describe_change).collect::<Vec<_>>().join("; ");
    let (difference, advice) = if differences.is_empty() {
        if run.size.task_digest == size.task_digest {
            return Ok(());
        }
        let (was, is) = (run.size.tasks, size.tasks);
        (format!("the data has changed ({was} tasks then, {is} now)"), RESUME)
    } else if differences.iter().all(is_of_size) {
        (changes, "raise -n or -r with `resume`")
    } else if differences.iter().all(is_of_scoring) {
        (changes, "score it anew with `replay`")
    } else {
        (changes, RESUME)
    };
    Err(EngineError::NameTaken { run: run.name.clone(), difference, advice })
}

pub fn describe_change(Difference { key, a, b }: &Difference) -> String {
    // The values of these are digests.
    if key.contains(".harness.env.") {
        return format!(
            "`{key}` has changed (a variable that may change belongs in `forward_env`)"
        );
    }
    for list in [".harness.files.", ".harness.skills."] {
        if let Some((role, file)) = key.split_once(list) {
            return format!("`{file}` in `{role}{}` has changed", list.trim_end_matches('.'));
        }
    }
    let show =
        |value: &Option<Value>| value.as_ref().map_or("its default".into(), Value::to_string);
    format!("`{key}` was {} and is now {}", show(a), show(b))
}

pub fn is_of_scoring(change: &Difference) -> bool {
    SCORING_KEYS.iter().any(|table| is_under(&change.key, table))
}

/// The first release's sandboxes reached private networks and files that today's must be given. Its
/// runs may name those, so that they go on as they began.
fn gives_back_access(Difference { key, a, .. }: &Difference) -> bool {
    let was_unset = |name| key.ends_with(name) && a.is_none();
    key.ends_with(".runtime.mounts") || was_unset(".runtime.allow") || was_unset(".runtime.network")
}

fn is_of_size(change: &Difference) -> bool {
    [LIMIT, ROLLOUTS].contains(&change.key.as_str())
}

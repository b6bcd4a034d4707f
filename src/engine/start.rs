//! Comes by a run to play: a new one, or a stored one whose fingerprint the config still has.

use std::path::Path;
use std::sync::Arc;

use jiff::Timestamp;
use serde_json::Value;

use super::{EngineError, Plan, RunConfig, Runner, plan};
use crate::config::{Config, Difference, Invalid, Layer};
use crate::store::merge::ShardSet;
use crate::store::{NewRun, Reader, Run, RunSize, RunSource, Settings, Store, Writer};

/// The keys that `resume` may raise.
const GROWABLE: [&str; 2] = ["select.limit", "num_rollouts"];

/// Stores a new run, or picks up the run of the same name if it has the same fingerprint.
pub async fn start(
    db: &Path,
    setup: Arc<RunConfig>,
    mut plan: Plan,
) -> Result<Runner, EngineError> {
    setup.env.services().start().await?;
    let (store, writer) = Store::create(db, setup.durability).await?;
    let name = setup.name.clone().unwrap_or_else(|| invent_name(&setup));
    let lock = store.own(&name).await?;
    let (size, settings) = (plan.size(&setup), setup.settings());
    let wanted = name.clone();
    let run = match store.read(move |reader| reader.run_named(&wanted)).await? {
        Some(run) => {
            let stored = stored_settings(&store, &run).await?;
            let wanted = plan.shard.as_ref().map(|(share, _)| share);
            refuse_another_shard(&run, shard_of(&store, &run).await?.as_ref(), wanted)?;
            refuse_another_fingerprint(&run, &stored, &settings, &size)?;
            warn_of_changed_code(&stored, &settings);
            follow_moved_folder(&writer, &run, &stored, &settings).await?;
            writer.update_run(&run, &size, &settings).await?
        }
        None => {
            let id = writer.begin_run(&describe(name, &setup)).await?;
            plan.store(&writer, id, 0).await?;
            if let Some((share, places)) = &plan.shard {
                writer.mark_as_shard(id, share, places).await?;
            }
            writer.publish_run(id, &size, &settings).await?
        }
    };
    Runner::new(setup, writer, run, lock).await
}

/// Picks up a stored run, with `changes` on top of its config.
pub async fn resume(
    store: &Store,
    reference: &str,
    changes: Vec<Layer>,
) -> Result<Runner, EngineError> {
    let (run, lock) = store.own_run(reference).await?;
    let stored = stored_settings(store, &run).await?;
    let mut layers = stored.layers.clone().with_secrets();
    layers.layers.extend(changes);
    let setup = RunConfig::from_config(Config::restore(layers))?;
    let settings = setup.settings();

    let differences = differences(&stored, &settings);
    if let Some(fixed) = differences.iter().find(|change| !GROWABLE.contains(&&*change.key)) {
        let (name, change) = (&run.name, describe_change(fixed));
        return Err(Invalid::new(format!(
            "run `{name}` cannot go on with a key that changes results: {change}; start a new run \
             with `rollbook eval`, or use `rollbook replay` to score it differently"
        ))
        .into());
    }
    if let Some(shard) = shard_of(store, &run).await?.filter(|_| !differences.is_empty()) {
        return Err(Invalid::new(format!(
            "run `{}` is {shard}, and must stay like the others; raise -n or -r after `merge`",
            run.name
        ))
        .into());
    }
    warn_of_changed_code(&stored, &settings);
    let writer = store.writer(setup.durability).await?;
    let size = resize(&writer, &run, &setup, &differences).await?;
    let run = writer.update_run(&run, &size, &settings).await?;
    Runner::new(setup, writer, run, lock).await
}

async fn stored_settings(store: &Store, run: &Run) -> Result<Settings, EngineError> {
    if run.size.task_digest.is_none() {
        let Run { name, source, .. } = run;
        let problem = format!("run `{name}` came from {source}, so rollbook cannot go on with it");
        return Err(Invalid::new(problem).into());
    }
    let scoring = run.scoring.id;
    Ok(store.read(move |reader| reader.settings(scoring)).await?)
}

/// Which shard the run is, if it is one. Refuses a run that a merge has not finished making.
async fn shard_of(store: &Store, run: &Run) -> Result<Option<ShardSet>, EngineError> {
    let id = run.id;
    let read = move |reader: &Reader| {
        Ok((reader.shard_set(id)?, reader.is_shard(id)?, reader.is_half_merged(id)?))
    };
    let problem = match store.read(read).await? {
        (share, true, _) => return Ok(share),
        (_, _, true) => "is half merged; run that `merge` again".to_owned(),
        (share, ..) => match share.as_ref().and_then(ShardSet::describe_missing) {
            Some(missing) => format!("is missing {missing}; play what is missing, and `merge` it"),
            None => return Ok(None),
        },
    };
    Err(Invalid::new(format!("run `{}` {problem}", run.name)).into())
}

fn refuse_another_shard(
    run: &Run,
    was: Option<&ShardSet>,
    is: Option<&ShardSet>,
) -> Result<(), Invalid> {
    let describe =
        |share: Option<&ShardSet>| share.map_or("a whole run".into(), ShardSet::to_string);
    let (name, was, is) = (&run.name, describe(was), describe(is));
    if was == is {
        return Ok(());
    }
    Err(Invalid::new(format!(
        "run `{name}` in this database is {was}, and this is {is}; give each shard a --db of its \
         own, or leave --db and ROLLBOOK_DB unset"
    )))
}

/// Harbor tasks name their folder in their fields, and are the same tasks wherever it is.
async fn follow_moved_folder(
    writer: &Writer,
    run: &Run,
    stored: &Settings,
    today: &Settings,
) -> Result<(), EngineError> {
    let folder = |settings: &Settings| {
        let path = settings.config.pointer("/env/taskset/data/harbor")?.as_str()?;
        Path::new(path).is_absolute().then(|| path.to_owned())
    };
    if let Some((old, new)) = folder(stored).zip(folder(today)).filter(|(old, new)| old != new) {
        writer.relocate_tasks(run.id, &old, &new).await?;
    }
    Ok(())
}

/// Stores the tasks that a higher `-n` adds. Only then is the data read.
async fn resize(
    writer: &Writer,
    run: &Run,
    setup: &Arc<RunConfig>,
    differences: &[Difference],
) -> Result<RunSize, EngineError> {
    let Run { name, size, .. } = run;
    if setup.rollouts < size.rollouts {
        let problem = format!("run `{name}` has -r {}, which can only be raised", size.rollouts);
        return Err(Invalid::new(problem).into());
    }
    let is_same_limit = differences.iter().all(|change| change.key != "select.limit");
    if is_same_limit || setup.selection.limit() == Some(size.tasks) {
        return Ok(plan::size(setup, size.tasks, size.task_digest.clone()));
    }
    let mut plan = Plan::make(setup).await?;
    if plan.tasks < size.tasks {
        let problem = format!("run `{name}` has {} tasks, and -n can only be raised", size.tasks);
        return Err(Invalid::new(problem).into());
    }
    if !plan.skip_known(size)? {
        let problem = format!(
            "-n cannot be raised, because the data has changed since run `{name}` began; restore \
             the data, or start a new run"
        );
        return Err(Invalid::new(problem).into());
    }
    writer.trim_tasks(run).await?;
    plan.store(writer, run.id, size.tasks).await?;
    Ok(plan.size(setup))
}

fn refuse_another_fingerprint(
    run: &Run,
    stored: &Settings,
    settings: &Settings,
    size: &RunSize,
) -> Result<(), Invalid> {
    let mut differences = differences(stored, settings);
    differences.retain(|change| change.key != "select.limit" || run.size.tasks != size.tasks);
    let changes: Vec<_> = differences.iter().map(describe_change).collect();
    let (problem, advice) = if changes.is_empty() {
        if run.size.task_digest == size.task_digest {
            return Ok(());
        }
        let (was, is) = (run.size.tasks, size.tasks);
        (format!("the data has changed ({was} tasks then, {is} now)"), "`resume` it as it was")
    } else if differences.iter().all(|change| GROWABLE.contains(&&*change.key)) {
        (changes.join("; "), "raise -n or -r with `resume`")
    } else {
        (changes.join("; "), "`resume` it as it was")
    };
    let name = &run.name;
    Err(Invalid::new(format!(
        "run `{name}` exists, and {problem}; choose another --name, or {advice}"
    )))
}

/// Mending a hook is the usual way past its error, so a change is no reason to refuse.
fn warn_of_changed_code(stored: &Settings, today: &Settings) {
    for (path, digest) in &today.layers.code {
        if stored.layers.code.get(path).is_some_and(|was| was != digest) {
            tracing::warn!(
                "{path} has changed since this run was last played; its earlier episodes keep \
                 their scores until `rollbook replay`"
            );
        }
    }
}

/// The limit is no part of the identity, since the digest of the tasks stands for it, but it is
/// what the user changed.
fn differences(stored: &Settings, today: &Settings) -> Vec<Difference> {
    let [a, b] = [stored, today].map(|settings| settings.config.pointer("/select/limit").cloned());
    let limit = (a != b).then(|| Difference { key: "select.limit".to_owned(), a, b });
    stored.identity.differences(&today.identity).into_iter().chain(limit).collect()
}

pub(super) fn describe_change(Difference { key, a, b }: &Difference) -> String {
    let show =
        |value: &Option<Value>| value.as_ref().map_or("its default".into(), Value::to_string);
    format!("`{key}` was {} and is now {}", show(a), show(b))
}

pub(super) fn describe(name: String, setup: &RunConfig) -> NewRun {
    NewRun {
        uid: None,
        name,
        taskset: setup.taskset.name().to_owned(),
        env: setup.env.id().to_owned(),
        model: setup.model_name().map(str::to_owned),
        source: RunSource::Eval,
        created_at: Timestamp::now(),
    }
}

/// `gsm8k-gpt-5-mini-3f9a1c`: it says what the run is, and needs no quoting.
fn invent_name(setup: &RunConfig) -> String {
    let model = setup.model_name().and_then(|model| model.rsplit('/').next()).unwrap_or_default();
    let unique = uuid::Uuid::new_v4().simple().to_string();
    let is_plain = |c: char| c.is_alphanumeric() || matches!(c, '.' | '_');
    let words =
        [setup.taskset.name(), model].into_iter().flat_map(|text| text.split(|c| !is_plain(c)));
    let stem = words.filter(|word| !word.is_empty()).flat_map(|word| word.chars().chain(['-']));
    stem.take(80).chain(unique.chars().take(6)).collect()
}

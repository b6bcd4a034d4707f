//! Opens a run: a new one, or a stored one whose fingerprint the config still has.

use std::path::Path;
use std::sync::Arc;

use super::error::EngineError;
use super::fingerprint::{self, LIMIT};
use super::harness_digests;
use super::open_run::{OpenRun, for_current_scoring, rescore_if_needed};
use super::plan::Plan;
use super::run_config::{RunConfig, Sharing};
use super::runner::Runner;
use crate::config::{Config, Difference, Invalid, Layer};
use crate::score::SCORING_KEYS;
use crate::store::merge::ShardSet;
use crate::store::{Reader, Run, RunLock, RunSize, RunSource, Settings, Store, Writer};
use crate::types::Digest;

/// [Opens](open) the run, and scores its stored episodes again if they need it.
pub async fn start(db: &Path, config: Arc<RunConfig>, plan: Plan) -> Result<Runner, EngineError> {
    let open = open(db, config, plan).await?;
    rescore_if_needed(&open.writer, &open.run, &open.config).await?;
    open.into_runner().await
}

/// Stores a new run, or continues the run of the same name if it has the same fingerprint.
pub async fn open(db: &Path, config: Arc<RunConfig>, plan: Plan) -> Result<OpenRun, EngineError> {
    config.options.refuse_dry_run()?;
    config.env.services().start().await?;
    let (store, writer) = Store::create(db, config.options.durability).await?;
    Checked::new(&store, config, plan).await?.open(writer).await
}

/// A run whose name this process owns, and that nothing keeps from being opened. Nothing of it has
/// been written yet.
pub(super) struct Checked {
    config: Arc<RunConfig>,
    plan: Plan,
    name: String,
    lock: RunLock,
    continuation: Option<Continuation>,
}

/// A stored run that has today's fingerprint.
pub(super) struct Continuation {
    pub run: Run,
    stored: Settings,
    today: Settings,
}

impl Checked {
    pub async fn new(
        store: &Store,
        config: Arc<RunConfig>,
        mut plan: Plan,
    ) -> Result<Self, EngineError> {
        let name = config.options.name.clone().unwrap_or_else(|| invent_name(&config));
        let lock = store.own(&name).await?;
        let continuation = Continuation::find(store, &name, &config, &plan).await?;
        if continuation.is_none() {
            config.env.services().models.check_served().await?;
            if let Some(first) = plan.peek()? {
                config.env.check_toolchains(first).await?;
            }
        }
        Ok(Self { config, plan, name, lock, continuation })
    }

    pub async fn open(self, writer: Writer) -> Result<OpenRun, EngineError> {
        let Self { config, mut plan, name, lock, continuation } = self;
        let (size, db) = (plan.size(&config.options), writer.store().path());
        let run = match continuation {
            Some(Continuation { run, stored, today }) => {
                follow_moved_folder(&writer, &run, &stored, &today).await?;
                writer.describe_run(run.id, &config.options.tags, config.options.step).await?;
                writer.update_run(&run, &size, &for_current_scoring(&stored, today)).await?
            }
            None => {
                let (salt, mut settings) = (new_salt(&name, &plan, &size), config.settings());
                settings.layers.harness =
                    Some(harness_digests::with_salt(salt, &config.keys, db).await?);
                let id = writer.begin_run(&config.new_run(name, RunSource::Eval)).await?;
                writer.describe_run(id, &config.options.tags, config.options.step).await?;
                plan.store(&writer, id, 0).await?;
                if let Some((shard, positions)) = &plan.shard {
                    writer.mark_as_shard(id, shard, positions).await?;
                }
                writer.publish_run(id, &size, &settings).await?
            }
        };
        Ok(OpenRun { config, writer, run, lock })
    }
}

impl Continuation {
    /// `None` if there is no run called `name`. Refuses one that has another fingerprint.
    pub async fn find(
        store: &Store,
        name: &str,
        config: &RunConfig,
        plan: &Plan,
    ) -> Result<Option<Self>, EngineError> {
        let name = name.to_owned();
        let Some(run) = store.read(move |reader| reader.run_named(&name)).await? else {
            return Ok(None);
        };
        let stored = resumable_settings(store, &run).await?;
        refuse_another_step(&run, config.options.step)?;
        let wanted = plan.shard.as_ref().map(|(shard, _)| shard);
        refuse_another_shard(&run, shard_of(store, &run).await?.as_ref(), wanted)?;
        let mut today = config.continuing(&stored);
        today.layers.harness = harness_digests::like(&stored, &config.keys, store.path()).await?;
        if is_guessed_anew(&stored, &today) {
            // Its scoring keeps its keys. Today's come with the replay that it needs anyway.
            today = stored.clone();
        }
        fingerprint::refuse_any_change(&run, &stored, &today, &plan.size(&config.options))?;
        Ok(Some(Self { run, stored, today }))
    }
}

/// A trainer often serves each checkpoint under one name, and the step is then all that differs.
fn refuse_another_step(run: &Run, wanted: Option<u32>) -> Result<(), Invalid> {
    match run.step.zip(wanted) {
        Some((stored, wanted)) if stored != wanted => Err(Invalid::new(format!(
            "run `{}` is of step {stored}; give step {wanted} another name, or relabel the run \
             with `rollbook resume RUN --step {wanted}`",
            run.name
        ))),
        _ => Ok(()),
    }
}

/// Whether all that differs is a bare file's grader, for which the first release guessed `exact`.
fn is_guessed_anew(stored: &Settings, today: &Settings) -> bool {
    let guess = Difference {
        key: "env.taskset.task.rewards.correct.type".to_owned(),
        a: Some("exact".into()),
        b: Some("short_answer".into()),
    };
    stored.layers.code.is_empty() && stored.identity.differences(&today.identity) == [guess]
}

/// The command that began a run still continues it after a replay. If `config` has the graders of
/// one of its run's earlier scorings, this gives it those of the current one.
pub async fn as_replayed(db: &Path, config: RunConfig) -> Result<RunConfig, EngineError> {
    let Some(name) = &config.options.name else { return Ok(config) };
    // `open` creates a missing file, and reports a faulty one.
    let Ok(store) = Store::open(db).await else { return Ok(config) };
    match replayed_keys(&store, name, &config.keys).await? {
        Some(keys) => Ok(RunConfig::from_keys(keys)?),
        None => Ok(config),
    }
}

/// The keys for [`as_replayed`], unless they are `keys` themselves, all of which must have been read.
pub(super) async fn replayed_keys(
    store: &Store,
    name: &str,
    keys: &Config,
) -> Result<Option<Config>, EngineError> {
    let (name, today) = (name.to_owned(), keys.identity());
    let read = move |reader: &Reader| {
        let Some(run) = reader.run_named(&name)? else { return Ok(None) };
        let is_today = |settings: &Settings| {
            !settings.identity.differences(&today).iter().any(fingerprint::is_of_scoring)
        };
        let current = reader.settings(run.scoring.id)?;
        if is_today(&current) {
            return Ok(None);
        }
        for entry in reader.scoring_entries(run.id)? {
            if entry.is_complete && is_today(&reader.settings(entry.scoring.id)?) {
                return Ok(Some((run, current, entry.scoring.number)));
            }
        }
        Ok(None)
    };
    let Some((run, current, earlier)) = store.read(read).await? else { return Ok(None) };
    // A file that was edited back after the replay asks for the earlier graders.
    let graders = |layers| Config::new(layers).only(&SCORING_KEYS).shown();
    let stored = current.layers.clone().with_secrets();
    if earlier < run.scoring.number && graders(stored.refreshed_layers()?) != graders(stored.layers)
    {
        return Ok(None);
    }
    tracing::info!(
        "Run `{}` keeps the graders of its current scoring, {}; `replay --use {earlier}` brings \
         back those of this command",
        run.name,
        run.scoring.number
    );
    Ok(Some(keys.with_stored_keys(&SCORING_KEYS, current.layers.with_secrets())))
}

/// Continues a stored run, with `changes` on top of its config.
pub async fn resume(
    store: &Store,
    reference: &str,
    changes: Vec<Layer>,
) -> Result<OpenRun, EngineError> {
    resume_with(store, reference, changes, None).await
}

/// `suite` is what it shares with the other runs of one.
pub(super) async fn resume_with(
    store: &Store,
    reference: &str,
    changes: Vec<Layer>,
    suite: Option<(&Writer, &Sharing)>,
) -> Result<OpenRun, EngineError> {
    let (run, lock) = store.own_run(reference).await?;
    let stored = resumable_settings(store, &run).await?;
    // A tag in the stored config may have been taken off the run since.
    let adds_tags = Config::new(changes.clone()).root().peek("tags").is_some();
    let mut layers = stored.layers.clone().with_secrets();
    layers.layers.extend(changes);
    let config = match suite {
        Some((_, sharing)) => RunConfig::sharing(Config::restore(layers), sharing)?,
        None => RunConfig::from_keys(Config::restore(layers))?,
    };
    config.options.refuse_dry_run()?;
    config.env.services().hooks.check().await?;
    let mut settings = config.continuing(&stored);
    settings.layers.harness = harness_digests::like(&stored, &config.keys, store.path()).await?;

    let differences = fingerprint::differences(&stored, &settings);
    fingerprint::refuse_other_than_size(&run, &differences)?;
    if let Some(shard) = shard_of(store, &run).await?
        && !differences.is_empty()
    {
        return Err(Invalid::new(format!(
            "run `{}` is {shard}, and must stay like the others; raise -n or -r after `merge`",
            run.name
        ))
        .into());
    }
    let writer = match suite {
        Some((writer, _)) => writer.clone(),
        None => store.writer(config.options.durability).await?,
    };
    let size = resize(&writer, &run, &config, &differences).await?;
    let tags = if adds_tags { &config.options.tags[..] } else { &[] };
    writer.describe_run(run.id, tags, config.options.step).await?;
    let run = writer.update_run(&run, &size, &for_current_scoring(&stored, settings)).await?;
    Ok(OpenRun { config: Arc::new(config), writer, run, lock })
}

async fn resumable_settings(store: &Store, run: &Run) -> Result<Settings, EngineError> {
    if !run.was_planned() {
        let origin = match &run.source {
            RunSource::Record => "is a recording of a script".to_owned(),
            source => format!("was imported from {source}"),
        };
        return Err(Invalid::new(format!("cannot resume `{}`: it {origin}", run.name)).into());
    }
    fingerprint::stored_settings(store, run).await
}

/// Which shard the run is, if it is one. Refuses a run that a merge has not finished making.
async fn shard_of(store: &Store, run: &Run) -> Result<Option<ShardSet>, EngineError> {
    let id = run.id;
    let read = move |reader: &Reader| {
        Ok((reader.shard_set(id)?, reader.is_shard(id)?, reader.is_half_merged(id)?))
    };
    let problem = match store.read(read).await? {
        (shards, true, _) => return Ok(shards),
        (_, _, true) => "is half merged; run that `merge` again".to_owned(),
        (shards, ..) => match shards.as_ref().and_then(ShardSet::describe_missing) {
            Some(missing) => format!("is missing {missing}; run what is missing, and `merge` it"),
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
        |shards: Option<&ShardSet>| shards.map_or("a whole run".into(), ShardSet::to_string);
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
    if let Some((old, new)) = folder(stored).zip(folder(today))
        && old != new
    {
        writer.relocate_tasks(run.id, &old, &new).await?;
    }
    Ok(())
}

/// Stores the tasks that a higher `-n` adds. Only then is the data read.
async fn resize(
    writer: &Writer,
    run: &Run,
    config: &RunConfig,
    differences: &[Difference],
) -> Result<RunSize, EngineError> {
    let Run { name, size, .. } = run;
    if config.options.rollouts < size.rollouts {
        let problem = format!("run `{name}` has -r {}, which can only be raised", size.rollouts);
        return Err(Invalid::new(problem).into());
    }
    let is_same_limit = differences.iter().all(|change| change.key != LIMIT);
    if is_same_limit || config.tasks.selection.limit() == Some(size.tasks) {
        return Ok(config.options.size(size.tasks, size.task_digest.clone()));
    }
    let mut plan = config.plan(None).await?;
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
    Ok(plan.size(&config.options))
}

/// The shards of a run must have the same one, for `merge` to compare their digests.
fn new_salt(name: &str, plan: &Plan, size: &RunSize) -> String {
    if plan.shard.is_none() {
        return uuid::Uuid::new_v4().simple().to_string();
    }
    let tasks = size.task_digest.as_deref().unwrap_or_default();
    Digest::of_fields([name, tasks].map(str::as_bytes)).to_string()
}

/// `gsm8k-gpt-6-luna-3f9a1c`: it says what the run is, and needs no quoting.
fn invent_name(config: &RunConfig) -> String {
    let model = config.model_name().and_then(|model| model.rsplit('/').next()).unwrap_or_default();
    let unique = uuid::Uuid::new_v4().simple().to_string();
    let stem: String = plain_name([config.taskset_name(), model]).chars().take(80).collect();
    format!("{stem}-{}", &unique[..6]).trim_start_matches('-').to_owned()
}

/// The words of `texts`, with hyphens between them.
pub(super) fn plain_name(texts: [&str; 2]) -> String {
    let is_plain = |c: char| c.is_alphanumeric() || matches!(c, '.' | '_');
    let words = texts.into_iter().flat_map(|text| text.split(|c| !is_plain(c)));
    words.filter(|word| !word.is_empty()).collect::<Vec<_>>().join("-")
}

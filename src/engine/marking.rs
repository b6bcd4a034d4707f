//! Works out the config of a replay: the run's own, with the scoring keys as they read today.

use std::sync::Arc;

use serde_json::json;

use super::{EngineError, RunConfig, blocking};
use crate::config::{Config, Invalid, Layer};
use crate::score::{PreviousGraders, SCORING_KEYS};
use crate::store::{Run, Settings};
use crate::taskset;

pub struct ReplayConfig {
    pub setup: Arc<RunConfig>,
    /// What the new scoring keeps.
    pub settings: Settings,
    pub previous_graders: PreviousGraders,
}

impl ReplayConfig {
    /// `taskset` replaces the run's own; `changes` are the files and flags of the command.
    pub async fn new(
        run: &Run,
        stored: Settings,
        taskset: Option<String>,
        changes: Vec<Layer>,
    ) -> Result<Self, EngineError> {
        let own = stored.layers.clone().with_secrets();
        let today = match taskset {
            Some(id) => {
                let user = Config::new(changes.clone());
                vec![blocking(move || taskset::base_layer(&id, &user)).await?]
            }
            None => own.layers.iter().map(Layer::refreshed).collect::<Result<_, _>>()?,
        };
        let mut layers = own.grafted(&SCORING_KEYS, &today);
        layers.layers.extend(changes);

        let was_played = run.was_planned();
        let mut whole = layers.clone();
        if !was_played {
            whole.layers.insert(0, stand_ins(run));
        }
        let setup = RunConfig::from_config(Config::restore(whole))?;
        let mut settings = setup.settings();
        let identity = stored.identity.grafted(&SCORING_KEYS, &settings.identity);
        if was_played {
            refuse_other_changes(&identity.differences(&settings.identity))?;
        } else {
            settings.layers.layers.remove(0);
            let scoring = own.grafted(&SCORING_KEYS, &layers.layers).layers;
            let theirs = Layer::derived(run.source.as_str(), stored.config.clone());
            settings.config = Config::new([theirs].into_iter().chain(scoring).collect()).shown();
        }
        let previous_graders = match own.layers.is_empty() {
            true => PreviousGraders::Imported,
            false => PreviousGraders::Named(grader_names(&Config::restore(own))?),
        };
        if matches!(previous_graders, PreviousGraders::Imported)
            && grader_names(&setup.config)?.is_empty()
        {
            let Run { name, source, .. } = run;
            return Err(Invalid::new(format!(
                "run `{name}` came from {source}, whose graders rollbook does not have; name a \
                 taskset, or a grader as in --env.taskset.task.rewards.correct.type numeric"
            ))
            .into());
        }
        Ok(Self { setup, settings: Settings { identity, ..settings }, previous_graders })
    }
}

/// An imported run has no agent or data of rollbook's, and a replay calls on neither.
fn stand_ins(run: &Run) -> Layer {
    let env = json!({"agent": {"model": "sim/echo"}, "taskset": {"data": {"path": "none"}}});
    Layer::derived(run.source.as_str(), json!({"model": run.model, "env": env}))
}

fn grader_names(config: &Config) -> Result<std::collections::HashSet<String>, Invalid> {
    let task = config.root().table("env").table("taskset").table("task");
    let mut names = [task.table("rewards").names(), task.table("metrics").names()].concat();
    for judge in task.tables("judges")? {
        names.extend(judge.get("name")?.or(judge.get("id")?));
    }
    Ok(names.into_iter().collect())
}

fn refuse_other_changes(differences: &[crate::config::Difference]) -> Result<(), Invalid> {
    differences.first().map_or(Ok(()), |difference| {
        Err(Invalid::new(format!(
            "a replay changes only how episodes are scored, so it cannot change `{}`; a judge has \
             its own `model` and `sampling`, and `rollbook eval` starts a new run",
            difference.key
        )))
    })
}

//! Plays the search's runs to their end, or reads them if they have one.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;

use super::choice::Scores;
use super::{Problem, Stop, reflection};
use crate::config::Invalid;
use crate::engine::{self, EngineError, Plan, RunConfig, Runner};
use crate::report;
use crate::store::{Reader, Run, Store, StoreError, StoredEpisode};
use crate::types::{Task, Usage};

/// This many rounds in a row that are lost to errors stop the search.
const MAX_FAILED_ROUNDS: u32 = 3;

/// Where runs are played: under a display, and until a signal.
pub trait Stage {
    /// Gives every owed slot one more attempt.
    async fn play(&mut self, runner: &Runner) -> Result<(), Stop>;
}

pub struct Trials<'a, S> {
    problem: &'a Problem,
    db: &'a Path,
    stage: S,
    /// The episodes of the evaluations so far, whenever they were played. Retries do not count.
    pub episodes: u64,
    pub spent: Usage,
    /// Whether this process has played a run without one ok episode since the last round ended.
    saw_failure: Option<String>,
    failed_rounds: u32,
}

pub struct Trial {
    pub run: Run,
    pub scores: Scores,
}

/// What becomes of a run in which every episode errored.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum IfBarren {
    GoOn,
    Stop,
}

impl<'a, S: Stage> Trials<'a, S> {
    pub fn new(problem: &'a Problem, db: &'a Path, stage: S) -> Self {
        let spent = Usage::default();
        Self { problem, db, stage, episodes: 0, spent, saw_failure: None, failed_rounds: 0 }
    }

    /// The scores are in the order of `tasks`.
    pub async fn evaluate(
        &mut self,
        step: &str,
        prompt: &str,
        tasks: &[Task],
        if_barren: IfBarren,
    ) -> Result<Trial, Stop> {
        let run = self.settle(|problem| problem.evaluation(step, prompt, tasks), if_barren).await?;
        self.episodes += run.size.planned;
        let stored = run.clone();
        let means = self.read(move |reader| {
            let results = reader.task_results(&stored, 1.0)?.into_iter();
            results.map(|of| Ok((reader.task_label(of.task)?.task_key, of.mean()))).collect()
        });
        let means: HashMap<_, _> = means.await?;
        let scores = tasks.iter().map(|task| means.get(&task.key).copied().flatten()).collect();
        Ok(Trial { run, scores: Scores(scores) })
    }

    /// The prompt that the reflection model proposes, having seen `trial` of `prompt`.
    pub async fn reflect(
        &mut self,
        step: &str,
        prompt: &str,
        trial: &Trial,
    ) -> Result<Option<String>, Stop> {
        let seen = self.episodes_of(trial.run.clone()).await?;
        let question = reflection::question(prompt, &seen, &self.problem.settings.columns);
        let setup = |problem: &Problem| problem.reflection(step, question.clone());
        let run = self.settle(setup, IfBarren::GoOn).await?;
        let replies = self.episodes_of(run).await?;
        Ok(replies.first().and_then(|stored| reflection::proposal(&stored.episode)))
    }

    /// Stops a search that an outage would otherwise use up.
    pub fn end_round(&mut self) -> Result<(), Stop> {
        match self.saw_failure.take() {
            None => self.failed_rounds = 0,
            Some(_) if self.failed_rounds + 1 < MAX_FAILED_ROUNDS => self.failed_rounds += 1,
            Some(failure) => {
                let rounds = MAX_FAILED_ROUNDS;
                return Err(Stop::Halted(format!("{rounds} rounds in a row failed; {failure}")));
            }
        }
        Ok(())
    }

    pub async fn read<T: Send + 'static>(
        &self,
        query: impl FnOnce(&Reader) -> Result<T, StoreError> + Send + 'static,
    ) -> Result<T, StoreError> {
        Store::open(self.db).await?.read(query).await
    }

    async fn episodes_of(&self, run: Run) -> Result<Vec<StoredEpisode>, StoreError> {
        self.read(move |reader| reader.episodes_after(&run, None, u32::MAX)).await
    }

    /// Plays a run until it owes nothing. A setup serves for one pass over the owed slots.
    async fn settle(
        &mut self,
        setup: impl Fn(&Problem) -> Result<Arc<RunConfig>, Invalid>,
        if_barren: IfBarren,
    ) -> Result<Run, Stop> {
        loop {
            let setup = setup(self.problem)?;
            let plan = Plan::make(&setup).await?;
            let runner = engine::start(self.db, setup.clone(), plan).await.map_err(in_search)?;
            let is_settled = self.pass(&runner, if_barren).await;
            setup.env.services().stop().await;
            let (run, writer) = (runner.run().clone(), runner.writer().clone());
            drop(runner);
            writer.close().await?;
            if is_settled? {
                return Ok(run);
            }
        }
    }

    /// Returns whether the run owes nothing more.
    async fn pass(&mut self, runner: &Runner, if_barren: IfBarren) -> Result<bool, Stop> {
        let before = runner.monitor().now();
        let is_owing = before.done < before.planned;
        if is_owing {
            if let Some(reason) = self.problem.setup.budget.exceeded_by(self.spent + before.spent) {
                return Err(Stop::Halted(reason));
            }
            self.stage.play(runner).await?;
        }
        let (run, writer) = (runner.run().clone(), runner.writer());
        let standing = move |reader: &Reader| {
            Ok((reader.progress(&run)?, reader.spend(run.id)?, reader.error_counts(&run)?))
        };
        let (progress, spent, errors) = writer.store().read(standing).await?;
        if progress.pending > 0 {
            return Ok(false);
        }
        let name = &runner.run().name;
        if let Some(error) = errors.first().filter(|_| progress.ok == 0) {
            let failure =
                format!("every episode of `{name}` errored: {}: {}", error.kind, error.example);
            if if_barren == IfBarren::Stop {
                let advice = "Mend that, and raise --max-attempts to try them again";
                return Err(Stop::Halted(format!("{failure}\n{advice}")));
            }
            self.saw_failure = is_owing.then_some(failure).or(self.saw_failure.take());
        }
        if progress.errored > 0 {
            // Decisions are about to rest on this run, so a higher `max_attempts` must not reopen it.
            writer.give_up_errors(runner.run().scoring.id).await?;
            let count = progress.errored;
            tracing::warn!(
                "`{name}`: {count} errored on every attempt, and count for neither side"
            );
        }
        if is_owing {
            report::summarize_and_cache(writer, runner.run()).await?;
        }
        self.spent += spent;
        Ok(true)
    }
}

/// The engine advises `resume`, which is no help with a search.
fn in_search(error: EngineError) -> EngineError {
    let text = error.to_string();
    match text.split_once("; choose another --name") {
        Some((difference, _)) => Invalid::new(format!(
            "a search of this name began with other settings or data: {difference}; choose \
             another --name"
        ))
        .into(),
        None => error,
    }
}

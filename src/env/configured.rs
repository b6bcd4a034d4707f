//! An env with an agent in each of its roles: builds it, plays an episode, and scores one again.

use std::collections::HashSet;
use std::num::NonZeroU32;
use std::sync::Arc;
use std::time::Duration;

use serde_json::json;
use tokio::time::Instant;

use super::agentic_judge::AgenticJudge;
use super::agents::MAX_AGENT_RUNS;
use super::best_of_n::BestOfN;
use super::bridged::Bridged;
use super::python::PythonEnv;
use super::single_agent::SingleAgent;
use super::user_sim::UserSim;
use super::{Agents, Env, failure, is_from_the_journal};
use crate::agent::{Agent, Retries, RunServices};
use crate::config::{Invalid, Table};
use crate::gateway::{Abort, Journal};
use crate::score::PreviousGraders;
use crate::types::{Boundary, Episode, Failure, Score, Task, Trace};

const BUILT_IN: [&str; 6] = [
    "single-agent",
    "best-of-n",
    "user-sim",
    "agentic-judge",
    "shared-agentic-judge",
    "isolated-verifier",
];
/// The keys of `env` that no role can be named.
const RESERVED: [&str; 10] = [
    "id",
    "fn",
    "args",
    "roles",
    "score",
    "taskset",
    "timeout",
    "retries",
    "interception",
    "max_concurrent_agents",
];
/// Starts the message of a failure of `finalize`, and is the grader of the scores that it adds.
const FINALIZE: &str = "the env's finalize";

pub struct ConfiguredEnv {
    id: String,
    env: Box<dyn Env>,
    troupe: Arc<Troupe>,
    episode_timeout: Option<Duration>,
    finalize_timeout: Option<Duration>,
    pub retries: Retries,
}

/// What the [`Agents`] of every episode share.
pub struct Troupe {
    pub agents: Vec<Arc<Agent>>,
    pub services: Arc<RunServices>,
    pub max_concurrent: u32,
    pub makes_tasks: bool,
}

impl ConfiguredEnv {
    /// `table` is `env`.
    pub fn from_config(table: &Table, services: RunServices) -> Result<Self, Invalid> {
        if let Some((id, env)) = Bridged::from_config(table, &services)? {
            return Self::new(id, Box::new(env), table, services);
        }
        let has_own = table.operational().get::<String>("fn")?.is_some();
        let id = match has_own {
            true => table.get("id")?,
            false => Some(table.get_or("id", "single-agent".to_owned())?),
        };
        let Some(id) = id else {
            let spec: String = table.require("fn")?;
            let env = PythonEnv::from_config(table, &spec, &services.hooks)?;
            return Self::new(spec, Box::new(env), table, services);
        };
        let env: Box<dyn Env> = match id.as_str() {
            "single-agent" | "isolated-verifier" => Box::new(SingleAgent),
            "best-of-n" => Box::new(BestOfN::from_config(table)?),
            "user-sim" => Box::new(UserSim::from_config(table)?),
            "agentic-judge" => Box::new(AgenticJudge::from_config(table, false)?),
            "shared-agentic-judge" => Box::new(AgenticJudge::from_config(table, true)?),
            other => return Err(table.not_one_of("id", other, BUILT_IN)),
        };
        if has_own {
            PythonEnv::ignore(table, &env.roles())?;
        }
        Self::new(id, env, table, services)
    }

    /// Fills the roles of `env` from `table`.
    pub fn new(
        id: String,
        env: Box<dyn Env>,
        table: &Table,
        services: RunServices,
    ) -> Result<Self, Invalid> {
        let (services, roles) = (Arc::new(services), env.roles());
        let mut taken = HashSet::from(RESERVED);
        if let Some(role) = roles.iter().find(|role| !taken.insert(&role.name)) {
            let problem = format!("cannot have `{}`: the name is taken; choose another", role.name);
            return Err(table.invalid("roles", problem));
        }
        let agent = |role| {
            let agent = Agent::from_config(role, table, &services)?;
            let is_verified = id == "isolated-verifier";
            Ok(Arc::new(if is_verified { agent.with_verifier(table)? } else { agent }))
        };
        let agents = roles.into_iter().map(agent).collect::<Result<_, Invalid>>()?;
        let (max_concurrent, makes_tasks) = (max_concurrent_agents(table)?, env.makes_tasks());
        let timeout = table.table("timeout").operational();
        table.ignore("interception", "one server takes every rollout's calls");
        Ok(Self {
            troupe: Arc::new(Troupe { agents, services, max_concurrent, makes_tasks }),
            episode_timeout: timeout.seconds("episode")?,
            finalize_timeout: timeout.seconds("finalize")?,
            retries: Retries::from_config(&table.table("retries"))?,
            id,
            env,
        })
    }

    pub fn id(&self) -> &str {
        &self.id
    }

    /// The agent in the first role.
    pub fn lead(&self) -> Option<&Agent> {
        self.troupe.agents.first().map(|agent| &**agent)
    }

    pub fn model(&self) -> Option<&str> {
        self.lead().map(|agent| agent.model().name())
    }

    pub fn services(&self) -> &RunServices {
        &self.troupe.services
    }

    pub fn check(&self, task: &Task) -> Result<(), String> {
        self.env.check(task)?;
        self.troupe.agents.iter().try_for_each(|agent| agent.check(task))?;
        if self.troupe.makes_tasks { Ok(()) } else { self.services().scorer.check(task) }
    }

    /// Runs one attempt.
    pub async fn play(&self, task: &Arc<Task>, journal: &Arc<Journal>) -> Result<Episode, Abort> {
        let mut episode = self.play_to_a_verdict(task, journal).await?;
        self.services().models.secrets().scrub_episode(&mut episode);
        Ok(episode)
    }

    async fn play_to_a_verdict(
        &self,
        task: &Arc<Task>,
        journal: &Arc<Journal>,
    ) -> Result<Episode, Abort> {
        let mut afresh = false;
        loop {
            let agents = Agents::new(&self.troupe, task, journal, afresh);
            let mut episode = match journal.unless_aborted(self.play_once(task, &agents)).await {
                Ok(episode) => episode,
                Err(abort) => {
                    agents.close_all(Some(&failure(abort))).await;
                    return Err(abort);
                }
            };
            let is_old = || episode.resumed && episode.traces.iter().all(is_from_the_journal);
            episode.error = match (self.env.complete(task, &episode).await, episode.failure()) {
                // The same replies would be turned down for ever.
                (Ok(false), None) if !afresh && is_old() => {
                    afresh = true;
                    continue;
                }
                (Ok(false), None) => Some(failure("the env does not count this episode complete")),
                (Ok(true), Some(failure)) => {
                    let problem = format!("the env counts this episode complete: {failure}");
                    Some(Failure::new(Boundary::Abandoned, problem))
                }
                (Err(failure), None) => Some(failure),
                _ => return Ok(episode),
            };
            return Ok(episode);
        }
    }

    /// Gives a stored episode today's scores, with no rollout.
    pub async fn rescore(
        &self,
        task: &Task,
        episode: &mut Episode,
        journal: &Arc<Journal>,
        previous_graders: &PreviousGraders,
    ) {
        // An earlier replay's failure reaches the episode as its own.
        episode
            .error
            .take_if(|it| it.kind == Boundary::Task.name() || it.message.starts_with(FINALIZE));
        let was_played_out = episode.error.is_none();
        for trace in &mut episode.traces {
            trace.scores.retain(|score| !(was_played_out && is_from_finalize(score)));
            // An imported run has roles that this env does not.
            let agent = self.agent_of(trace);
            let is_graded = agent.map_or(trace.trainable, |agent| agent.role.graded);
            match agent.or(self.lead()).filter(|_| is_graded && was_played_out) {
                Some(agent) => {
                    let own = trace.task.clone();
                    let task = own.as_deref().unwrap_or(task);
                    agent.rescore(journal, task, trace, previous_graders).await;
                }
                None => trace.scores.iter_mut().for_each(|score| score.carried = true),
            }
        }
        if was_played_out {
            episode.error = self.finalize(task, &mut episode.traces).await.err();
        }
        self.services().models.secrets().scrub_episode(episode);
    }

    async fn play_once(&self, task: &Arc<Task>, agents: &Agents) -> Episode {
        let (start, journal) = (Instant::now(), &agents.journal);
        let play = async {
            self.env.setup(task, agents).await?;
            self.env.run(task, agents).await
        };
        let played = within(self.episode_timeout, "the episode", play).await;
        // A replay takes an episode's `TaskError` for a failure of scoring, which it can mend.
        let played = played.map_err(|cause| match cause.kind == Boundary::Task.name() {
            true => Failure { kind: Boundary::Env.name().to_owned(), ..cause },
            false => cause,
        });
        let mut traces = agents.close_all(played.as_ref().err()).await;
        let error = match played {
            Ok(()) if traces.is_empty() => Some(failure("the env ran no agent")),
            Ok(()) => self.finalize(task, &mut traces).await.err(),
            outcome => outcome.err(),
        };
        for trace in traces.iter_mut().filter(|trace| trace.is_ok()) {
            trace.scores.retain(is_finite);
            if self.agent_of(trace).is_some_and(|agent| agent.role.provisional) {
                trace.error.clone_from(&error);
            }
        }
        Episode { duration: Some(start.elapsed()), traces, error, ..journal.episode() }
    }

    async fn finalize(&self, task: &Task, traces: &mut [Trace]) -> Result<(), Failure> {
        let before: Vec<_> = traces.iter().map(|trace| trace.scores.len()).collect();
        let finalize = async {
            let outcome = self.env.finalize(task, traces).await.and_then(|()| {
                let mut scores = traces.iter().flat_map(|trace| &trace.scores);
                let unusable = scores.find(|score| !is_finite(score));
                unusable.map_or(Ok(()), |it| Err(failure(format!("`{}` is not finite", it.name))))
            });
            outcome.map_err(|it| Failure { message: format!("{FINALIZE}: {}", it.message), ..it })
        };
        let outcome = within(self.finalize_timeout, FINALIZE, finalize).await;
        let added = traces.iter_mut().zip(before).flat_map(|(it, n)| it.scores.iter_mut().skip(n));
        for detail in added.filter_map(|it| it.detail.get_or_insert(json!({})).as_object_mut()) {
            detail.insert("grader".to_owned(), FINALIZE.into());
        }
        outcome
    }

    fn agent_of(&self, trace: &Trace) -> Option<&Agent> {
        self.troupe.agents.iter().map(|agent| &**agent).find(|it| it.role.name == trace.agent)
    }
}

fn max_concurrent_agents(table: &Table) -> Result<u32, Invalid> {
    let default = if table.is_none("max_concurrent_agents") { MAX_AGENT_RUNS } else { 1 };
    let limit = table.operational().get("max_concurrent_agents")?;
    Ok(limit.map_or(default, NonZeroU32::get).min(MAX_AGENT_RUNS))
}

fn is_from_finalize(score: &Score) -> bool {
    score.detail.as_ref().is_some_and(|detail| detail["grader"] == FINALIZE)
}

fn is_finite(score: &Score) -> bool {
    (score.value.unwrap_or(0.0) * score.weight.unwrap_or(1.0)).is_finite()
}

async fn within(
    limit: Option<Duration>,
    what: &str,
    work: impl Future<Output = Result<(), Failure>>,
) -> Result<(), Failure> {
    let Some(limit) = limit else { return work.await };
    let late =
        |_| Failure::new(Boundary::Timeout, format!("{what} did not finish within {limit:?}"));
    tokio::time::timeout(limit, work).await.map_err(late)?
}

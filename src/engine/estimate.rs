//! What a planned run is likely to use: from an earlier run of its tasks, or else from its prompts.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use serde::Serialize;

use super::error::EngineError;
use super::plan::Plan;
use super::run_config::RunConfig;
use crate::config::Identity;
use crate::provider::{Model, estimate_tokens, is_simulated};
use crate::store::reporting::ModelUsage;
use crate::store::{Images, Reader, Run, Store, StoreError};
use crate::types::{Digest, Message, MessageRole, Purpose, Task, Usage};

/// The length of a reply, with no earlier run and no `max_tokens` to go by.
const ASSUMED_REPLY_TOKENS: u64 = 500;
/// About the most episodes of an earlier run that are read.
const MAX_SAMPLE: u64 = 10_000;
/// An earlier run with fewer ok episodes is used only if there is no larger one.
const SMALL_SAMPLE: u64 = 20;
/// The share of the variance in input tokens that the prompts' lengths must explain, for the line
/// through them to be trusted.
const MIN_EXPLAINED: f64 = 0.9;

#[derive(Debug, Serialize)]
pub struct UsageEstimate {
    pub calls: u64,
    pub input_tokens: u64,
    pub output_tokens: u64,
    /// `None` if the price of any model is unknown.
    pub cost: Option<f64>,
    /// What the figures rest on, in words.
    pub basis: String,
}

/// What an average episode asks of one model.
struct Demand {
    purpose: Purpose,
    model: String,
    calls: f64,
    input: f64,
    cached: f64,
    output: f64,
    /// What the earlier run paid for a token, input and output together.
    cost_per_token: Option<f64>,
}

/// An earlier run, and a sample of its episodes.
struct Pilot {
    run: Run,
    /// The keys that change results, and differ from today's.
    differences: Vec<String>,
    episodes: Vec<PilotEpisode>,
}

struct PilotEpisode {
    prompt_tokens: f64,
    models: Vec<ModelUsage>,
}

impl UsageEstimate {
    /// Reads the rest of `plan`, which has had `read` taken from it.
    pub async fn new(
        store: Option<&Store>,
        config: &RunConfig,
        mut plan: Plan,
        read: &[Task],
    ) -> Result<Self, EngineError> {
        let (mut keys, mut prompt_total) = (HashSet::new(), 0.0);
        let mut chunk = read.to_vec();
        while !chunk.is_empty() {
            keys.extend(chunk.iter().map(|task| Digest::of(task.key.as_bytes())));
            prompt_total += chunk.iter().map(prompt_tokens).sum::<f64>();
            chunk = plan.next_chunk()?;
        }
        let mean_prompt = prompt_total / plan.tasks.max(1) as f64;
        let model = config.model_name().unwrap_or_default().to_owned();

        let mut pilot = None;
        if let Some(store) = store {
            let (model, identity) = (model.clone(), config.keys.identity());
            pilot = store.read(move |reader| Pilot::find(reader, &keys, &model, &identity)).await?;
        }
        let (demands, basis) = match pilot {
            Some(pilot) => (pilot.demands(&model, mean_prompt), pilot.describe(&model)),
            None => from_prompts(config, mean_prompt),
        };
        Ok(Self::total(config, &demands, plan.size(&config.options).planned as f64, basis))
    }

    fn total(config: &RunConfig, demands: &[Demand], episodes: f64, basis: String) -> Self {
        let prices = config.env.services().models.price_list();
        let whole = |each: f64| (each * episodes).round() as u64;
        let mut total =
            Self { calls: 0, input_tokens: 0, output_tokens: 0, cost: Some(0.0), basis };
        for demand in demands {
            let output = demand.output.min(demand.calls * longest_reply(config, demand));
            let usage = Usage {
                input_tokens: Some(whole(demand.input)),
                cached_tokens: Some(whole(demand.cached)),
                output_tokens: Some(whole(output)),
                ..Usage::default()
            };
            let cost = match prices.get(&(demand.purpose, demand.model.clone())) {
                Some(prices) => prices.cost(&usage),
                None => demand.cost_per_token.map(|each| each * usage.total_tokens() as f64),
            };
            total.calls = total.calls.saturating_add(whole(demand.calls));
            total.input_tokens = total.input_tokens.saturating_add(whole(demand.input));
            total.output_tokens = total.output_tokens.saturating_add(whole(output));
            total.cost = total.cost.zip(cost).map(|(sum, cost)| sum + cost);
        }
        total
    }
}

/// The most tokens that today's settings allow in one reply of the demand's model.
fn longest_reply(config: &RunConfig, demand: &Demand) -> f64 {
    let is_its_role =
        |model: &&Model| demand.purpose == Purpose::Agent && model.name() == demand.model;
    let roles = config.models.iter().filter(is_its_role);
    roles.map(|model| model.max_tokens().unwrap_or(u64::MAX)).max().unwrap_or(u64::MAX) as f64
}

/// One call to each role and each judge. A judge is sent the prompt and the reply.
fn from_prompts(config: &RunConfig, mean_prompt: f64) -> (Vec<Demand>, String) {
    let reply = |model: &Model| model.max_tokens().unwrap_or(ASSUMED_REPLY_TOKENS);
    let first = config.models.first();
    let agents_reply = first.map_or(ASSUMED_REPLY_TOKENS, reply);
    let agents = config.models.iter().map(|model| (Purpose::Agent, model.clone(), mean_prompt));
    let judges = config.env.services().models.judge_models().into_iter();
    let judges = judges.map(|model| (Purpose::Judge, model, mean_prompt + agents_reply as f64));
    let demand = |(purpose, model, input): (_, Model, _)| Demand {
        purpose,
        model: model.name().to_owned(),
        calls: 1.0,
        input,
        cached: 0.0,
        output: reply(&model) as f64,
        cost_per_token: None,
    };
    let replies = match first.and_then(Model::max_tokens) {
        Some(limit) => format!("replies of `max_tokens`, {limit}"),
        None => format!("a guess of {ASSUMED_REPLY_TOKENS} tokens a reply"),
    };
    let basis = format!(
        "the prompts' lengths, one call to each model, and {replies}; a pilot (-n 100 -s) would \
         give a better basis"
    );
    (agents.chain(judges).map(demand).collect(), basis)
}

impl Pilot {
    /// The run that is most like today's, among those that share a task with it and counted tokens.
    fn find(
        reader: &Reader,
        keys: &HashSet<Digest>,
        model: &str,
        today: &Identity,
    ) -> Result<Option<Self>, StoreError> {
        let mut candidates = Vec::new();
        for run in reader.runs()? {
            let is_other_model = run.model.as_deref() != Some(model);
            let is_either_simulated =
                is_simulated(model) || run.model.as_deref().is_some_and(is_simulated);
            if is_other_model && is_either_simulated {
                continue;
            }
            let differences = reader.settings(run.scoring.id)?.identity.differences(today);
            let differences = differences.into_iter().map(|difference| difference.key);
            let differences: Vec<_> = differences.filter(|key| changes_an_episode(key)).collect();
            let ok = reader.progress(&run)?.ok;
            let rank = (is_other_model, ok < SMALL_SAMPLE, differences.len(), Reverse(ok));
            candidates.push((rank, ok, Self { run, differences, episodes: Vec::new() }));
        }
        candidates.sort_by_key(|(rank, ..)| *rank);

        for (_, ok, mut pilot) in candidates {
            let mut shares_a_task = false;
            reader.each_task_key(&pilot.run, |_, key| {
                shares_a_task = shares_a_task || keys.contains(&Digest::of(key.as_bytes()));
            })?;
            if !shares_a_task {
                continue;
            }
            pilot.read_episodes(reader, ok.div_ceil(MAX_SAMPLE).max(1) as u32)?;
            let mut used = pilot.episodes.iter().flat_map(|episode| &episode.models);
            if used.any(|used| used.usage.output_tokens.is_some()) {
                return Ok(Some(pilot));
            }
        }
        Ok(None)
    }

    fn read_episodes(&mut self, reader: &Reader, stride: u32) -> Result<(), StoreError> {
        for used in reader.usage_by_episode(&self.run, stride)? {
            match self.episodes.last_mut() {
                Some(episode) if episode.models[0].slot == used.slot => episode.models.push(used),
                _ => {
                    let prompt_tokens =
                        prompt_tokens(&reader.task(used.slot.task, Images::Linked)?);
                    self.episodes.push(PilotEpisode { prompt_tokens, models: vec![used] });
                }
            }
        }
        Ok(())
    }

    /// With today's `model` in place of the run's own, on prompts of today's mean length.
    fn demands(&self, model: &str, mean_prompt: f64) -> Vec<Demand> {
        let mut by_model = BTreeMap::<_, Vec<_>>::new();
        for episode in &self.episodes {
            for used in &episode.models {
                let key = (used.purpose, used.model.as_str());
                by_model.entry(key).or_default().push((episode.prompt_tokens, used));
            }
        }
        let episodes = self.episodes.len() as f64;
        let mean = |total: Option<u64>| total.unwrap_or(0) as f64 / episodes;
        let longer_by =
            mean_prompt - self.episodes.iter().map(|it| it.prompt_tokens).sum::<f64>() / episodes;

        let mut demands = Vec::new();
        for ((purpose, name), samples) in by_model {
            let usage: Usage = samples.iter().map(|(_, used)| used.usage).sum();
            let calls = mean(Some(samples.iter().map(|(_, used)| used.calls).sum()));
            let sent = |used: &ModelUsage| used.usage.input_tokens.unwrap_or(0) as f64;
            let points: Vec<_> = samples.iter().map(|(x, used)| (*x, sent(used))).collect();
            // Failing a clear line, each call is taken to carry the prompt once.
            let input_per_prompt_token = clear_slope(&points).unwrap_or(calls);
            let is_replaced = self.run.model.as_deref() == Some(name) && name != model;
            let cost = usage.cost.filter(|_| !is_replaced);
            demands.push(Demand {
                purpose,
                model: if is_replaced { model } else { name }.to_owned(),
                calls,
                input: (mean(usage.input_tokens) + input_per_prompt_token * longer_by).max(0.0),
                cached: mean(usage.cached_tokens),
                output: mean(usage.output_tokens),
                cost_per_token: cost.map(|cost| cost / usage.total_tokens().max(1) as f64),
            });
        }
        demands
    }

    fn describe(&self, model: &str) -> String {
        let (episodes, name) = (self.episodes.len(), &self.run.name);
        let plural = if episodes == 1 { "" } else { "s" };
        let mut basis = format!("{episodes} episode{plural} of run `{name}`");
        match self.run.model.as_deref() {
            Some(other) if other != model => basis += &format!(", with another model, `{other}`"),
            _ if self.differences.is_empty() => {}
            _ => basis += &format!(", which differs in `{}`", self.differences.join("`, `")),
        }
        basis
    }
}

fn changes_an_episode(key: &str) -> bool {
    key != "num_rollouts" && !key.starts_with("select.")
}

fn prompt_tokens(task: &Task) -> f64 {
    let system = task.system_prompt().map(|text| Message::new(MessageRole::System, text));
    let messages: Vec<_> = system.into_iter().chain(task.prompt_messages()).map(Arc::new).collect();
    estimate_tokens(&messages, &[]) as f64
}

/// The slope of the least-squares line, if the points lie close to it.
fn clear_slope(points: &[(f64, f64)]) -> Option<f64> {
    let count = points.len() as f64;
    let mean_x = points.iter().map(|(x, _)| x).sum::<f64>() / count;
    let mean_y = points.iter().map(|(_, y)| y).sum::<f64>() / count;
    let (mut xx, mut xy, mut yy) = (0.0, 0.0, 0.0);
    for (x, y) in points {
        let (x, y) = (x - mean_x, y - mean_y);
        (xx, xy, yy) = (xx + x * x, xy + x * y, yy + y * y);
    }
    let is_clear = count >= SMALL_SAMPLE as f64 && xx > 0.0 && xy * xy >= MIN_EXPLAINED * xx * yy;
    is_clear.then(|| (xy / xx).max(0.0))
}

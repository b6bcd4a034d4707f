use std::io;
use std::sync::Arc;

use serde_json::json;

use super::arguments::ConfigArgs;
use super::running;
use super::text::{self, counted};
use super::{Context, Exit, Result, output};
use crate::config::Invalid;
use crate::engine::{self, Plan, RunConfig, UsageEstimate};
use crate::store::Store;
use crate::types::{MessageRole, Task};

/// How many tasks `--dry-run --json` lists.
const TASKS_SHOWN: usize = 20;

/// Run a model on a taskset, and store every episode
#[derive(Debug, clap::Args)]
#[command(after_help = "\
Examples:
  rollbook eval arithmetic -m sim/demo
  rollbook eval questions.csv -m openai/gpt-6-luna -n 100 -r 4 --name baseline
  rollbook eval my-taskset -m qwen3 --base-url http://localhost:8000/v1 --sampling.temperature 0.7")]
pub struct Args {
    /// A data file, a folder with a taskset.toml, any such .toml file, a benchmark or an example
    taskset: Option<String>,
    /// The run's name. If it exists with the same config and data, it is resumed
    #[arg(long, value_name = "RUN")]
    name: Option<String>,
    /// The training step of the model, for a curve over checkpoints
    #[arg(long, value_name = "N")]
    step: Option<u32>,
    /// Tag the run, for `runs`, `compare`, `export` and `replay` to select; give it again for more
    #[arg(long)]
    tag: Vec<String>,
    #[command(flatten)]
    config: ConfigArgs,
    /// Run shard I of N, counting from 0, into rollbook.I-of-N.db; `auto` or `auto/N` asks Slurm
    /// or Kubernetes. Join the files with `merge`
    #[arg(long, value_name = "I/N")]
    shard: Option<String>,
    /// Check the config and the data, show the first task, estimate the cost, and call no model
    #[arg(long, alias = "dry_run")]
    dry_run: bool,
    /// Exit with 4 if the mean reward is below this
    #[arg(long, value_name = "REWARD", allow_negative_numbers = true)]
    #[arg(value_parser = super::show::finite)]
    min_reward: Option<f64>,
    /// The same as `rollbook resume RUN`
    #[arg(long, value_name = "RUN", num_args = 0..=1, default_missing_value = "last")]
    #[arg(conflicts_with_all = ["taskset", "name", "dry_run", "shard"])]
    resume: Option<String>,
}

pub async fn run(context: &Context, args: Args) -> Result<Exit> {
    let step = args.step.map(|step| step.to_string());
    let tags = (!args.tag.is_empty()).then(|| json!(args.tag).to_string());
    let own = [
        ("name", args.name.as_deref()),
        ("step", step.as_deref()),
        ("tags", tags.as_deref()),
        ("dry_run", args.dry_run.then_some("true")),
    ];
    let layers = args.config.layers(&own)?;
    let interrupt = &context.interrupt;
    if let Some(run) = &args.resume {
        let store = context.store().await?;
        let open = interrupt.unless_raised(engine::resume(&store, run, layers)).await?;
        return running::run_pending(context, open, args.min_reward).await;
    }

    let keys = interrupt.unless_raised(engine::configure(args.taskset, layers)).await?;
    let (ref context, shard) = context.for_shard(args.shard.or(keys.root().get("shard")?))?;
    // Every shard stores the config of the whole run.
    let config = RunConfig::from_keys(keys.without(&["shard"]))?;
    if shard.is_some() && config.options.name.is_none() {
        let problem = "--shard needs --name, by which `merge` knows the shards of one run";
        return Err(Invalid::new(problem).into());
    }
    let plan = interrupt.unless_raised(config.plan(shard)).await?;
    if config.options.is_dry_run {
        interrupt.unless_raised(preview(context, &config, plan)).await?;
        return Ok(Exit::Done);
    }
    if let Some(shard) = shard {
        output::note(format!("Shard {shard}, in {}", context.db().display()));
    }
    let config = interrupt.unless_raised(engine::as_replayed(context.db(), config)).await?;
    let open = interrupt.unless_raised(engine::open(context.db(), Arc::new(config), plan)).await?;
    running::run_pending(context, open, args.min_reward).await
}

async fn preview(context: &Context, config: &RunConfig, mut plan: Plan) -> Result<()> {
    if let Err(problem) = config.env.services().models.check_keys() {
        tracing::warn!("{problem}");
    }
    let (size, mut tasks) = (plan.size(&config.options), plan.next_chunk()?);
    // The real run reports a faulty file.
    let store = Store::open_unchanged(context.db()).ok();
    let estimate = UsageEstimate::new(store.as_ref(), config, plan, &tasks).await?;
    tasks.truncate(TASKS_SHOWN);
    let (taskset, model) = (config.taskset_name(), config.model_name());
    if context.json {
        let describe = |task: &Task| {
            json!({"task_key": task.key, "idx": task.idx, "prompt": task.prompt_text(),
                   "answer": task.text("answer"), "data": task.row, "fields": task.fields})
        };
        return Ok(output::json(&json!({
            "dry_run": true, "taskset": taskset, "model": model, "tasks": size.tasks,
            "rollouts": size.rollouts, "planned": size.planned, "config": config.keys.shown(),
            "first_tasks": tasks.iter().map(describe).collect::<Vec<_>>(),
            "estimate": estimate,
        }))?);
    }
    output::print(running::headline(taskset, model, &size))?;
    for task in tasks.iter().take(1) {
        output::print("\nThe first task:")?;
        let system = task.system_prompt().map(Into::into);
        let shots = task.shots().iter().filter(|it| it.role == MessageRole::Assistant).count();
        let shots =
            (shots > 0).then(|| format!("{shots}, as earlier turns; --json shows them").into());
        let parts = [
            ("system", system),
            ("shots ", shots),
            ("prompt", task.prompt_text()),
            ("answer", task.text("answer")),
        ];
        for (label, text) in parts.into_iter().filter_map(|(label, text)| Some((label, text?))) {
            output::print(format!("  {label}  {}", text.replace('\n', "\n          ")))?;
        }
    }
    Ok(print_estimate(&estimate)?)
}

/// The end of a dry run.
pub fn print_estimate(estimate: &UsageEstimate) -> io::Result<()> {
    let UsageEstimate { calls, input_tokens, output_tokens, cost, ref basis } = *estimate;
    output::print(format!(
        "\nEstimate: {}, {} tokens in and {} out, {}.\nBased on {basis}.",
        counted(calls, "call"),
        text::count(input_tokens),
        text::count(output_tokens),
        cost.map_or("at an unknown cost; set `prices`".to_owned(), text::dollars),
    ))?;
    output::print("\nThis was a dry run: no model was called, and nothing was stored.")
}

use serde_json::json;

use super::arguments::ConfigArgs;
use super::play;
use super::{Context, Error, Exit, Result, output};
use crate::config::Invalid;
use crate::engine::{self, Plan, RunConfig, Shard};
use crate::types::Task;

/// How many tasks `--dry-run --json` lists.
const TASKS_SHOWN: usize = 20;

/// Run a model on a taskset, and store every episode
#[derive(Debug, clap::Args)]
#[command(after_help = "\
Examples:
  rollbook eval arithmetic -m sim/demo
  rollbook eval questions.csv -m openai/gpt-5-mini -n 100 -r 4 --name baseline
  rollbook eval my-taskset -m qwen3 --base-url http://localhost:8000/v1 --sampling.temperature 0.7")]
pub struct Args {
    /// A data file, a folder with a taskset.toml, any such .toml file, or a built-in example
    taskset: Option<String>,
    /// The run's name. If it exists with the same config and data, it is resumed
    #[arg(long, value_name = "RUN")]
    name: Option<String>,
    #[command(flatten)]
    config: ConfigArgs,
    /// Play share I of N, counting from 0, into rollbook.I-of-N.db; `auto` or `auto/N` asks Slurm
    /// or Kubernetes. Join the files with `merge`
    #[arg(long, value_name = "I/N")]
    shard: Option<String>,
    /// Check the config and the data, show the first task, and buy nothing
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
    let layers = args.config.layers(&[("name", args.name.as_deref())])?;
    let shard = args.shard.map(|text| Shard::parse(&text, |name| std::env::var(name).ok()));
    let shard = shard.transpose()?;
    let db = context.db.clone().or_else(|| Some(shard?.file_name().into()));
    let context = &Context { db, ..context.clone() };
    let prepare = async {
        if let Some(run) = &args.resume {
            return Ok::<_, Error>(Some(
                engine::resume(&context.store().await?, run, layers).await?,
            ));
        }
        let config = engine::configure(args.taskset, layers).await?;
        let is_dry = config.root().operational().get("dry_run")?.unwrap_or(args.dry_run);
        let setup = RunConfig::from_config(config)?;
        if shard.is_some() && setup.name.is_none() {
            let problem = "--shard needs --name, by which `merge` knows the shards of one run";
            return Err(Invalid::new(problem).into());
        }
        let plan = Plan::for_shard(&setup, shard).await?;
        if is_dry || args.dry_run {
            return preview(context, &setup, plan).map(|()| None);
        }
        if let Some(shard) = shard {
            output::note(format!("Shard {shard}, in {}", context.db().display()));
        }
        Ok(Some(engine::start(context.db(), setup, plan).await?))
    };
    match context.interrupt.unless_raised(prepare).await? {
        Some(runner) => play::play(context, runner, args.min_reward).await,
        None => Ok(Exit::Done),
    }
}

fn preview(context: &Context, setup: &RunConfig, mut plan: Plan) -> Result<()> {
    if let Err(problem) = setup.env.services().models.check_keys() {
        tracing::warn!("{problem}");
    }
    let (size, mut tasks) = (plan.size(setup), plan.next_chunk()?);
    tasks.truncate(TASKS_SHOWN);
    let (taskset, model) = (setup.taskset.name(), setup.model_name());
    if context.json {
        let describe = |task: &Task| {
            json!({"task_key": task.key, "idx": task.idx, "prompt": task.prompt_text(),
                   "answer": task.text("answer"), "data": task.row, "fields": task.fields})
        };
        return Ok(output::json(&json!({
            "dry_run": true, "taskset": taskset, "model": model, "tasks": size.tasks,
            "rollouts": size.rollouts, "planned": size.planned, "config": setup.config.shown(),
            "first_tasks": tasks.iter().map(describe).collect::<Vec<_>>(),
        }))?);
    }
    output::print(play::headline(taskset, model, &size))?;
    for task in tasks.iter().take(1) {
        output::print("\nThe first task:")?;
        let system = task.system_prompt().map(Into::into);
        let parts =
            [("system", system), ("prompt", task.prompt_text()), ("answer", task.text("answer"))];
        for (label, text) in parts.into_iter().filter_map(|(label, text)| Some((label, text?))) {
            output::print(format!("  {label}  {}", text.replace('\n', "\n          ")))?;
        }
    }
    Ok(output::print("\nThis was a dry run: nothing was bought or stored.")?)
}

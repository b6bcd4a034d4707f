use super::arguments::ConfigArgs;
use super::{Context, Exit, Result, running, suite};
use crate::engine;

/// Continue a run or a suite: run the episodes that are missing or errored, reusing every stored reply
#[derive(Debug, clap::Args)]
#[command(after_help = "\
Only keys that do not change results may differ, and -n and -r may be raised.

Examples:
  rollbook resume
  rollbook resume baseline -c 16 --max-cost 20
  rollbook resume baseline -n 500 -r 8")]
pub struct Args {
    /// A run's or a suite's name, the start of a run's id, or `last`
    #[arg(value_name = "RUN | SUITE", default_value = "last")]
    run: String,
    /// Send no call, and close the run: its pending episodes count as errored
    #[arg(long)]
    give_up: bool,
    /// Exit with 4 if the mean reward is below this
    #[arg(long, value_name = "REWARD", allow_negative_numbers = true)]
    #[arg(value_parser = super::show::finite)]
    min_reward: Option<f64>,
    #[command(flatten)]
    config: ConfigArgs,
}

pub async fn run(context: &Context, args: Args) -> Result<Exit> {
    let (store, changes) = (context.store().await?, args.config.layers(&[])?);
    let name = args.run.clone();
    if store.read(move |reader| reader.suite_named(&name)).await?.is_some() {
        let gates = suite::Gates::at_least(args.min_reward);
        if args.give_up {
            return suite::give_up(context, &args.run, changes, &gates).await;
        }
        return suite::resume(context, &args.run, changes, false, &gates).await;
    }
    let resuming = engine::resume(&store, &args.run, changes);
    let open = context.interrupt.unless_raised(resuming).await?;
    if args.give_up {
        let runner = open.into_runner().await?;
        runner.give_up().await?;
        return running::close(context, runner, args.min_reward).await;
    }
    running::run_pending(context, open, args.min_reward).await
}

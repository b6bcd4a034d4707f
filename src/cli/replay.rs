use serde::Serialize;

use super::arguments::ConfigArgs;
use super::{Context, Exit, Result, live, output, show};
use crate::engine::{self, OnFailure, Replay, ReplayOutcome};
use crate::report::{self, Rescoring, Summary};
use crate::store::{Durability, Run, RunLock, Scoring, Writer};

/// Score a run's stored episodes again, with today's graders and without running the agents
#[derive(Debug, clap::Args)]
#[command(after_help = "\
The scoring keys are read again from the run's taskset and config files, or from TASKSET.
The new scoring becomes current once it is complete; the earlier ones stay.

Examples:
  rollbook replay baseline
  rollbook replay baseline --env.taskset.task.rewards.correct.type math
  rollbook replay baseline --use 1")]
pub struct Args {
    /// A run's name, the start of its id, or `last`
    #[arg(default_value = "last")]
    run: String,
    /// The taskset to take graders from [default: the run's own]
    taskset: Option<String>,
    /// Complete the scoring even if graders fail on some episodes, which then count as errored
    #[arg(long)]
    give_up: bool,
    /// Score nothing, and make this earlier scoring current again
    #[arg(long = "use", value_name = "N", conflicts_with_all = ["taskset", "give_up"])]
    restore: Option<u32>,
    #[command(flatten)]
    config: ConfigArgs,
}

#[derive(Serialize)]
struct Report {
    #[serde(flatten)]
    summary: Summary,
    /// Null while the new scoring is incomplete.
    rescoring: Option<Rescoring>,
}

pub async fn run(context: &Context, args: Args) -> Result<Exit> {
    let store = context.store().await?;
    if let Some(number) = args.restore {
        let writer = store.writer(Durability::Full).await?;
        let (run, scoring, lock) = context
            .interrupt
            .unless_raised(engine::use_scoring(&writer, &args.run, number))
            .await?;
        return close(context, writer, &run, Some(scoring), lock).await;
    }
    let begin = Replay::begin(&store, &args.run, args.taskset, args.config.layers(&[])?);
    let replay = context.interrupt.unless_raised(begin).await?;
    let on_failure = if args.give_up { OnFailure::GiveUp } else { OnFailure::LeavePending };
    let outcome = tokio::select! {
        outcome = replay.run(on_failure, context.interrupt.raised()) => outcome?,
        never = live::show(&replay.monitor) => never,
    };

    let was_interrupted = context.interrupt.was_raised();
    let (writer, run, scoring) = (replay.writer().clone(), replay.run.clone(), replay.scoring);
    let current = (outcome.pending == 0).then_some(scoring);
    let exit = close(context, writer, &run, current, replay.into_lock()).await?;
    if current.is_some() {
        return Ok(exit);
    }
    explain(&run, scoring, outcome);
    Ok(if was_interrupted { Exit::Interrupted } else { Exit::Incomplete })
}

/// `current` is the scoring that has taken the place of the run's, if one has.
async fn close(
    context: &Context,
    writer: Writer,
    run: &Run,
    current: Option<Scoring>,
    lock: RunLock,
) -> Result<Exit> {
    let now = Run { scoring: current.unwrap_or(run.scoring), ..run.clone() };
    let (summary, from) = (report::summarize_and_cache(&writer, &now).await?, run.scoring);
    let changes =
        move |reader: &_| current.map(|to| report::rescoring(reader, &now, from, to)).transpose();
    let rescoring = writer.store().read(changes).await?;
    drop(lock);
    writer.close().await?;
    match rescoring {
        rescoring if context.json => output::json(&Report { summary, rescoring })?,
        Some(rescoring) => {
            show::print_rescoring(&rescoring)?;
            output::print("")?;
            show::print_summary(context, &summary)?;
        }
        None => {}
    }
    Ok(Exit::Done)
}

fn explain(
    run: &Run,
    scoring: Scoring,
    ReplayOutcome { pending, first_failure, halt }: ReplayOutcome,
) {
    let (old, new) = (run.scoring.number, scoring.number);
    output::note(format!(
        "Scoring {new} has no result yet for {pending} of its episodes, so scoring {old} stays current."
    ));
    if let Some(halt) = halt {
        output::note(format!("error: the replay stopped: {halt}"));
    }
    output::note(match first_failure {
        Some(failure) => format!(
            "error: {}\nRun the same command to try those again, or add --give-up to count them as \
             errored.",
            failure.message
        ),
        None => "Run the same command to continue it.".to_owned(),
    });
}

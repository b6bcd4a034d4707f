//! What `eval` and `resume` share: run the pending episodes under a live display, and say how it ended.

use super::text::{self, counted};
use super::{Context, Error, Exit, Result, live, output, rescoring, show};
use crate::engine::{OpenRun, Runner};
use crate::report;
use crate::store::RunSize;

pub async fn run_pending(
    context: &Context,
    open: OpenRun,
    min_reward: Option<f64>,
) -> Result<Exit> {
    if let Some(replay) = context.interrupt.unless_raised(open.rescoring()).await?
        && let Some(exit) = rescoring::before_run(context, &replay).await?
    {
        let summary = report::summarize_and_cache(replay.writer(), &replay.run).await?;
        replay.writer().clone().close().await?;
        if context.json {
            output::json(&summary)?;
        }
        return Ok(exit);
    }
    let runner = open.into_runner().await?;
    let (run, monitor) = (runner.run().clone(), runner.monitor());
    let headline = headline(&run.taskset, run.model.as_deref(), &run.size);
    output::note(match monitor.now().done {
        0 => format!("Run {}: {headline}", run.name),
        done => format!("Run {}: {headline}, {done} of them done", run.name),
    });
    let resume = context.suggest(&["resume", &run.name]);
    let advise = |error| match error {
        Error::Sqlite(message) => Error::Sqlite(format!("{message}\nContinue with: {resume}")),
        other => other,
    };
    let halt = tokio::select! {
        halt = runner.run_pending(context.interrupt.signals()) => {
            halt.map_err(Error::from).map_err(advise)?
        }
        never = live::show(&monitor) => never,
    };
    // A signal that comes after this has stopped nothing.
    let was_interrupted = context.interrupt.was_raised();

    let exit = close(context, runner, min_reward).await.map_err(advise)?;
    if was_interrupted {
        output::note(format!("Interrupted. Every stored reply is kept; continue with: {resume}"));
        return Ok(Exit::Interrupted);
    }
    if let Some(halt) = halt
        && exit == Exit::Incomplete
    {
        output::note(format!("error: the run stopped: {halt}\nThen continue with: {resume}"));
    }
    Ok(exit)
}

/// Lets go of the run, and prints its summary.
pub async fn close(context: &Context, runner: Runner, min_reward: Option<f64>) -> Result<Exit> {
    let writer = runner.writer().clone();
    let summary = report::summarize_and_cache(&writer, runner.run()).await?;
    drop(runner);
    writer.close().await?;
    match show::print_summary(context, &summary) {
        // After a hangup there is no terminal to print to.
        Err(_) if context.interrupt.was_raised() => Ok(Exit::Interrupted),
        printed => show::unless_gated(printed, show::gate(&summary, min_reward)),
    }
}

pub fn headline(taskset: &str, model: Option<&str>, size: &RunSize) -> String {
    format!(
        "{} on {taskset}, {} x {} = {}",
        text::model(model),
        counted(size.tasks, "task"),
        counted(size.rollouts.into(), "rollout"),
        counted(size.planned, "episode"),
    )
}

//! Runs a suite's pending episodes under one live display, and says which runs stopped.

use futures_util::future::join_all;
use indexmap::IndexMap;

use crate::cli::text::{self, counted};
use crate::cli::{Context, Error, Exit, Result, live, output, rescoring};
use crate::engine::{Concurrency, OpenRun, OpenSuite, Runner, Tally};
use crate::gateway::Halt;
use crate::report;

/// Why runs did not finish, each cause with the names of its runs.
#[derive(Default)]
struct Causes(IndexMap<String, Vec<String>>);

impl Causes {
    fn add(&mut self, cause: String, run: &str) {
        self.0.entry(cause).or_default().push(run.to_owned());
    }

    fn report(self) {
        for (cause, runs) in self.0 {
            output::note(format!("error: `{}` {cause}", runs.join("`, `")));
        }
    }
}

/// Returns how to exit after a signal, or after an error that kept some run from going on.
pub async fn run_pending(
    context: &Context,
    suite: OpenSuite,
    runs: Vec<(String, OpenRun)>,
) -> Result<Option<Exit>> {
    let (mut runners, mut keyless, mut exit) = (Vec::new(), Causes::default(), None);
    for (name, open) in runs {
        match prepare(context, &suite, open).await {
            Ok(Ok(runner)) => match runner.check_keys() {
                Ok(()) => runners.push(runner),
                Err(problem) => keyless.add(format!("cannot run: {problem}"), &name),
            },
            Ok(Err(stopped)) => exit = exit.or(Some(stopped)),
            Err(error) => exit = Some(report_error(context, &name, error)),
        }
    }
    keyless.report();
    suite.count_spent().await?;
    let monitors: Vec<_> = runners.iter().map(|it| (it.run().name.clone(), it.monitor())).collect();
    let tallies: Vec<_> = monitors.iter().map(|(_, monitor)| monitor.now()).collect();
    let Tally { planned, done, .. } = Tally::total(&tallies);
    let size = [counted(runners.len() as u64, "run"), counted(planned, "episode")].map(Some);
    let size = text::list(size.into_iter().chain([text::some(done, "of them done")]));
    if !runners.is_empty() {
        output::note(format!("Suite {}: {size}", suite.name));
    }

    let concurrency = &Concurrency::divide(&runners);
    let run = async |(at, runner): (usize, Runner)| {
        let halt = runner.run_pending(context.interrupt.signals()).await;
        concurrency.release(at);
        let summarized = report::summarize_and_cache(runner.writer(), runner.run()).await;
        halt.and_then(|halt| Ok((halt, summarized?)))
    };
    let outcomes = tokio::select! {
        outcomes = join_all(runners.into_iter().enumerate().map(run)) => outcomes,
        never = live::show_all(&monitors) => never,
    };
    // A signal that comes after this has stopped nothing.
    let was_interrupted = context.interrupt.was_raised();

    let mut stopped = Causes::default();
    for ((name, _), outcome) in monitors.iter().zip(outcomes) {
        let cause = match outcome {
            Ok((_, summary)) if summary.pending == 0 => continue,
            Ok((Some(Halt::Interrupted), _)) => continue,
            Ok((Some(halt), _)) => format!("stopped: {halt}"),
            Ok((None, summary)) => match summary.figures.errors.first() {
                Some(error) => format!("had errors, such as: {}", text::brief(&error.example, 200)),
                None => continue,
            },
            Err(error) => {
                exit = Some(report_error(context, name, error.into()));
                continue;
            }
        };
        stopped.add(cause, name);
    }
    stopped.report();
    suite.writer.close().await?;
    if was_interrupted {
        let resume = context.suggest(&["resume", &suite.name]);
        output::note(format!("Interrupted. Every stored reply is kept; continue with: {resume}"));
        return Ok(Some(Exit::Interrupted));
    }
    Ok(exit)
}

/// Scores the run's stored episodes again if they need it. Gives an exit if that did not finish.
async fn prepare(
    context: &Context,
    suite: &OpenSuite,
    open: OpenRun,
) -> Result<Result<Runner, Exit>> {
    if let Some(replay) = context.interrupt.unless_raised(open.rescoring()).await? {
        suite.count_spent().await?;
        if let Some(exit) = rescoring::before_run(context, &replay).await? {
            return Ok(Err(exit));
        }
    }
    Ok(Ok(open.into_runner().await?))
}

fn report_error(context: &Context, run: &str, error: Error) -> Exit {
    error.context(format_args!("run `{run}`")).report(context.db())
}

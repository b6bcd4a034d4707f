//! What `replay`, `eval` and `resume` share: score stored episodes under a live display, and say why
//! that did not finish.

use super::text::counted;
use super::{Context, Exit, Result, live, output};
use crate::engine::{OnFailure, Replay, ReplayOutcome};
use crate::report;

pub async fn run(
    context: &Context,
    replay: &Replay,
    on_failure: OnFailure,
) -> Result<ReplayOutcome> {
    let outcome = tokio::select! {
        outcome = replay.run(on_failure, context.interrupt.signals()) => outcome,
        never = live::show(&replay.monitor) => never,
    };
    if outcome.is_err() {
        replay.stop().await;
    }
    Ok(outcome?)
}

/// For the replay that a run needs before it goes on. Returns how to exit, if it cannot.
pub async fn before_run(context: &Context, replay: &Replay) -> Result<Option<Exit>> {
    let outcome = run(context, replay, OnFailure::LeavePending).await?;
    let run = replay.run.clone();
    if outcome.pending > 0 {
        replay.stop().await;
        let give_up = format!("run `{}`", context.suggest(&["replay", &run.name, "--give-up"]));
        return Ok(Some(explain(context, replay, outcome, &give_up)));
    }
    let (from, to) = (run.scoring, replay.scoring);
    let read = move |reader: &_| report::rescoring(reader, &run, from, to);
    let counts = replay.writer().store().read(read).await?.counts;
    let compared = counted(counts.compared, "episode");
    output::note(format!("Scoring {} changed {} of {compared}.", to.number, counts.changed));
    Ok(None)
}

/// For a replay that left episodes pending. `give_up` says how to count their failures as errors.
pub fn explain(context: &Context, replay: &Replay, outcome: ReplayOutcome, give_up: &str) -> Exit {
    let ReplayOutcome { pending, first_failure, halt } = outcome;
    let (old, new) = (replay.run.scoring.number, replay.scoring.number);
    output::note(format!(
        "Scoring {new} has no result yet for {pending} of its episodes, so scoring {old} stays current."
    ));
    let halt = halt.filter(|_| !context.interrupt.was_raised());
    if let Some(halt) = &halt {
        output::note(format!("error: the replay stopped: {halt}"));
    }
    output::note(match first_failure {
        Some(failure) => format!(
            "error: {}\nRun the same command to try those again, or {give_up} to count them as \
             errored.",
            failure.message
        ),
        None if halt.is_some() => "Then run the same command to continue it.".to_owned(),
        None => "Run the same command to continue it.".to_owned(),
    });
    if context.interrupt.was_raised() { Exit::Interrupted } else { Exit::Incomplete }
}

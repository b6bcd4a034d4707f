use std::path::Path;

use serde::Serialize;

use super::arguments::ConfigArgs;
use super::exit::Error;
use super::text::Sheet;
use super::{Context, Exit, Result, output, rescoring, show};
use crate::config::Invalid;
use crate::engine::{self, EngineError, OnFailure, Replay, ReplayRequest};
use crate::report::{self, Rescoring, Summary};
use crate::review::{self, Checks};
use crate::store::{Durability, Reader, Run, RunLock, Scoring, Store, StoreError, Writer};
use crate::types::TaskId;

/// Score runs' stored episodes again, with today's graders and without calling the agents' models
#[derive(Debug, clap::Args)]
#[command(after_help = "\
The scoring keys are read again from the run's taskset and config files, or from TASKSET.
The new scoring becomes current once it is complete; the earlier ones stay.
With -n, only so many tasks are tried, and nothing becomes current.

Examples:
  rollbook replay baseline
  rollbook replay baseline -n 20 --env.taskset.task.rewards.correct.type math
  rollbook replay baseline candidate my-taskset
  rollbook replay --tag nightly
  rollbook replay baseline --use 1")]
pub struct Args {
    /// Each a run's or a suite's name, the start of an id, or `last`, which is the default. A TASKSET
    /// to take graders from may follow them
    #[arg(value_name = "RUN")]
    words: Vec<String>,
    /// Replay every run
    #[arg(long)]
    all: bool,
    /// Replay the runs with this tag; give it again to ask for several at once
    #[arg(long)]
    tag: Vec<String>,
    /// Complete the scoring even if graders fail on some episodes, which then count as errored
    #[arg(long)]
    give_up: bool,
    /// Score nothing, and make this earlier scoring current again
    #[arg(long = "use", value_name = "N", conflicts_with = "give_up")]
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
    #[serde(skip_serializing_if = "Checks::is_empty")]
    labels: Checks,
}

pub async fn run(context: &Context, args: Args) -> Result<Exit> {
    let store = context.store().await?;
    let (words, tags) = (args.words.clone(), args.tag.clone());
    let all = args.all || !tags.is_empty();
    let (runs, taskset) = store.read(move |reader| select(reader, words, all, &tags)).await?;
    if let (Some(_), Some(taskset)) = (args.restore, &taskset) {
        return Err(Invalid::new(format!("--use takes only runs, and `{taskset}` is none")).into());
    }
    let request = ReplayRequest { taskset, changes: args.config.layers(&[])? };
    if let ([run], false) = (&runs[..], all) {
        let (report, exit) = replay(context, &store, run, &args, request).await??;
        if context.json {
            output::json(&report)?;
        }
        return Ok(exit);
    }

    let (mut reports, mut exits) = (Vec::new(), Vec::new());
    for run in &runs {
        output::note(format!("Replaying {run}"));
        match replay(context, &store, run, &args, request.clone()).await? {
            Ok((report, exit)) => {
                reports.push(report);
                exits.push(exit);
            }
            Err(error @ EngineError::NoGraders { .. }) if all => output::note(error),
            Err(error) => exits.push(Error::from(error).report(context.db())),
        }
        if context.interrupt.was_raised() {
            return Ok(Exit::Interrupted);
        }
    }
    if context.json {
        output::json(&reports)?;
    }
    let mut by_gravity = [Exit::Failed, Exit::Invalid, Exit::Incomplete].into_iter();
    Ok(by_gravity.find(|exit| exits.contains(exit)).unwrap_or(Exit::Done))
}

/// The names of the runs, and the taskset if the last word is one.
fn select(
    reader: &Reader,
    mut words: Vec<String>,
    all: bool,
    tags: &[String],
) -> Result<(Vec<String>, Option<String>), StoreError> {
    let mut taskset = None;
    if (all || words.len() > 1)
        && let Some(last) = words.last()
    {
        match (reader.run(last), Path::new(last).exists()) {
            (Ok(run), true) if !all => {
                let id = run.uid;
                let problem = format!("`{last}` is a run and a path; write {id} or ./{last}");
                return Err(Invalid::new(problem).into());
            }
            (Ok(_), false) if !all => {}
            (Err(_), false) if !all && reader.suite_named(last)?.is_some() => {}
            _ => taskset = words.pop(),
        }
    }
    if all && !words.is_empty() {
        return Err(Invalid::new("name some runs or pass --all or --tag, and not both").into());
    }
    if all {
        let mut runs = if tags.is_empty() { reader.runs()? } else { reader.runs_tagged(tags)? };
        runs.sort_by_key(|run| run.id);
        return Ok((runs.into_iter().map(|run| run.name).collect(), taskset));
    }
    if words.is_empty() {
        words.push("last".to_owned());
    }
    let mut names = Vec::new();
    for word in words {
        for Run { name, .. } in reader.runs_meant(&word)? {
            if !names.contains(&name) {
                names.push(name);
            }
        }
    }
    Ok((names, taskset))
}

/// The inner error says why this run cannot be replayed, which need not stop the others.
async fn replay(
    context: &Context,
    store: &Store,
    name: &str,
    args: &Args,
    request: ReplayRequest,
) -> Result<Result<(Report, Exit), EngineError>> {
    if let Some(number) = args.restore {
        let writer = store.writer(Durability::Full).await?;
        let (run, scoring, lock) = match engine::use_scoring(&writer, name, number).await {
            Ok(restored) => restored,
            Err(error) => return Ok(Err(error)),
        };
        let report = close(context, writer, &run, Some(scoring), None, lock).await?;
        return Ok(Ok((report, Exit::Done)));
    }
    let open = async { Ok::<_, Error>(Replay::open(store, name, request).await) };
    let (replay, lock) = match context.interrupt.unless_raised(open).await? {
        Ok(opened) => opened,
        Err(error) => return Ok(Err(error)),
    };
    let on_failure = if args.give_up { OnFailure::GiveUp } else { OnFailure::LeavePending };
    let outcome = rescoring::run(context, &replay, on_failure).await?;
    replay.stop().await;

    let (writer, scored) =
        (replay.writer().clone(), (outcome.pending == 0).then_some(replay.scoring));
    let report = close(context, writer, &replay.run, scored, replay.last_task, lock).await?;
    let exit = match scored {
        Some(_) if context.interrupt.was_raised() => Exit::Interrupted,
        Some(_) => Exit::Done,
        None => rescoring::explain(context, &replay, outcome, "add --give-up"),
    };
    Ok(Ok((report, exit)))
}

/// `scored` has a result for every episode up to `last_task`. Without that, it is now current.
async fn close(
    context: &Context,
    writer: Writer,
    run: &Run,
    scored: Option<Scoring>,
    last_task: Option<TaskId>,
    lock: RunLock,
) -> Result<Report> {
    let (from, is_trial) = (run.scoring, last_task.is_some());
    let now = Run { scoring: scored.filter(|_| !is_trial).unwrap_or(from), ..run.clone() };
    let summary = report::summarize_and_cache(&writer, &now).await?;
    let checked = now.clone();
    let labels = writer.store().read(move |reader| review::check(reader, &checked)).await?;
    let changes = move |reader: &_| {
        scored.map(|to| report::rescoring_up_to(reader, &now, from, to, last_task)).transpose()
    };
    let rescoring = writer.store().read(changes).await?;
    drop(lock);
    writer.close().await?;
    if let Some(rescoring) = &rescoring {
        if !context.json {
            show::print_rescoring(rescoring)?;
        }
        if is_trial {
            let old = from.number;
            output::note(format!(
                "This was a trial: scoring {old} stays current. Leave out -n to go on."
            ));
        } else if !context.json {
            if !labels.is_empty() {
                let mut sheet = Sheet::default();
                show::labels::add_checks(&mut sheet, context, &summary.run, &labels);
                output::print(sheet)?;
            }
            output::print("")?;
            show::print_summary(context, &summary)?;
        }
    }
    Ok(Report { summary, rescoring, labels })
}

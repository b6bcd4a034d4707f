//! `rollbook scan`.

use serde::Serialize;

use super::arguments::ConfigArgs;
use super::exit::Error;
use super::text::{self, Sheet, row};
use super::{Context, Exit, Result, output, rescoring};
use crate::engine::{OnFailure, Replay, ScanRequest};
use crate::report::{self, Summary};
use crate::store::reporting::VerdictCount;
use crate::store::{Reader, Run};

/// Ask a judge one question about each transcript of a run, and keep its answers as a metric
#[derive(Debug, clap::Args)]
#[command(after_help = "\
The rewards stay as they are. -m, --base-url and the other keys describe the judge.
The same command goes on after a stop, and asks only what has no answer yet.

Examples:
  rollbook scan baseline 'Did it read the tests?' --name read_tests -m openai/gpt-6-luna
  rollbook scan baseline 'Why did it fail?' --name why -m openai/gpt-6-luna \\
    --choices arithmetic misread gave_up --where 'NOT passed'")]
pub struct Args {
    /// A name, the start of an id, or `last`
    run: String,
    /// What to ask about each transcript
    question: String,
    /// The name of the metric
    #[arg(long)]
    name: String,
    /// The verdicts that the judge may give. `yes`, or else the first, scores 1 [default: yes no]
    #[arg(long, value_name = "CHOICE", num_args = 1..)]
    choices: Vec<String>,
    /// Scan only the episodes that meet this condition on the view `results`
    #[arg(long = "where", value_name = "SQL")]
    filter: Option<String>,
    #[command(flatten)]
    config: ConfigArgs,
}

#[derive(Serialize)]
struct Report {
    #[serde(flatten)]
    summary: Summary,
    /// Null while it is incomplete.
    scan: Option<ScanReport>,
}

#[derive(Serialize)]
struct ScanReport {
    name: String,
    verdicts: Vec<VerdictCount>,
}

pub async fn run(context: &Context, args: Args) -> Result<Exit> {
    let Args { run, question, name, choices, filter, config } = args;
    let (store, name) = (context.store().await?, name.trim().to_owned());
    let keys = config.layers(&[])?;
    let request = ScanRequest { name: name.clone(), question, choices, filter, keys };
    let open = async { Ok::<_, Error>(Replay::open_scan(&store, &run, request).await?) };
    let (replay, lock) = context.interrupt.unless_raised(open).await?;
    let outcome = rescoring::run(context, &replay, OnFailure::LeavePending).await?;

    let (writer, is_complete) = (replay.writer().clone(), outcome.pending == 0);
    let scoring = if is_complete { replay.scoring } else { replay.run.scoring };
    let now = Run { scoring, ..replay.run.clone() };
    let summary = report::summarize_and_cache(&writer, &now).await?;
    let before = replay.run.clone();
    let read = move |reader: &Reader| {
        let verdicts = reader.verdict_counts(&now, &name)?;
        let [had, has] = [&reader.verdict_counts(&before, &name)?, &verdicts].map(|it| values(it));
        if has < had {
            tracing::warn!(
                "`{name}` had {had} values for another question or judge, and now has {has}; \
                 `replay --use {}` brings those back",
                before.scoring.number
            );
        }
        Ok(ScanReport { verdicts, name })
    };
    let scan = if is_complete { Some(store.read(read).await?) } else { None };
    drop(lock);
    writer.close().await?;

    let report = Report { summary, scan };
    if context.json {
        output::json(&report)?;
    }
    let Some(scan) = &report.scan else {
        return Ok(rescoring::explain(context, &replay, outcome, ""));
    };
    if !context.json {
        output::print(render(context, &report.summary, scan))?;
    }
    if let Some(failed) = scan.verdicts.iter().find(|it| it.verdict.is_none()) {
        output::note(format!(
            "error: the scan has no value for {}: {}\nRun the same command to try those again.",
            text::counted(failed.count, "trace"),
            failed.reason.as_deref().unwrap_or_default()
        ));
        return Ok(Exit::Incomplete);
    }
    Ok(if context.interrupt.was_raised() { Exit::Interrupted } else { Exit::Done })
}

fn values(verdicts: &[VerdictCount]) -> u64 {
    verdicts.iter().filter(|it| it.verdict.is_some()).map(|it| it.count).sum()
}

fn render(
    context: &Context,
    summary: &Summary,
    ScanReport { name, verdicts }: &ScanReport,
) -> Sheet {
    let mut sheet = Sheet::default();
    sheet.add("run", format!("{}  (scoring {})", summary.run, summary.scoring));
    let total = verdicts.iter().map(|it| it.count).sum();
    sheet.add("scan", format!("{}, on {}", text::name(name), text::counted(total, "trace")));
    if let Some(score) = summary.figures.traces.scores.get(name) {
        sheet.add("mean", text::estimate(&score.estimate));
    }
    sheet.gap();
    let rows = verdicts.iter().map(|it| {
        let verdict = it.verdict.as_deref().map_or("(failed)".into(), text::name);
        let reason = text::brief(it.reason.as_deref().unwrap_or_default(), 60);
        row![verdict, text::count(it.count), text::short_id(&it.episode_id), reason]
    });
    sheet.add("verdicts", text::table("<><<", rows));
    sheet.gap();
    if let Some(example) = verdicts.first() {
        sheet.add("next", context.suggest(&["show", text::short_id(&example.episode_id)]));
    }
    sheet
}

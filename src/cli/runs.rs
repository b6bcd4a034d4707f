//! `rollbook runs`.

use std::io::{self, Write};

use serde_json::{Value, json};

use super::text::{self, row};
use super::{Context, Exit, Result, output, sink};
use crate::config::Invalid;
use crate::report::{self, Summary};
use crate::transfer::export;
use crate::types::json;

/// The columns of `--csv`, which have the names of the `runs` view, and where a summary has each.
const CSV_COLUMNS: [(&str, &str); 19] = [
    ("run", "/run"),
    ("status", "/status"),
    ("taskset", "/taskset"),
    ("model", "/model"),
    ("step", "/step"),
    ("tasks", "/tasks"),
    ("rollouts", "/rollouts"),
    ("planned", "/planned"),
    ("ok", "/ok"),
    ("errored", "/errored"),
    ("pending", "/owed"),
    ("mean", "/reward/mean"),
    ("stderr", "/reward/stderr"),
    ("ci_low", "/reward/ci95/0"),
    ("ci_high", "/reward/ci95/1"),
    ("cost", "/cost"),
    ("created_at", "/created_at"),
    ("tags", "/tags"),
    ("run_id", "/run_id"),
];

/// List the runs, the newest first
#[derive(Debug, clap::Args)]
#[command(after_help = "\
Examples:
  rollbook runs
  rollbook runs --tag nightly --csv
  rollbook runs --json")]
pub struct Args {
    /// Only runs with this tag; give it again to ask for several at once
    #[arg(long)]
    tag: Vec<String>,
    /// Only this many
    #[arg(short = 'n', long, value_name = "RUNS")]
    limit: Option<usize>,
    /// Print CSV
    #[arg(long)]
    csv: bool,
}

pub async fn run(context: &Context, Args { tag: tags, limit, csv }: Args) -> Result<Exit> {
    if csv && context.json {
        return Err(Invalid::new("--json and --csv both ask for stdout; drop one").into());
    }
    let store = context.store().await?;
    let all = store.read(|reader| reader.runs()).await?;
    let is_empty = all.is_empty();
    let tagged = all.into_iter().filter(|run| tags.iter().all(|tag| run.tags.contains(tag)));
    let runs: Vec<_> = tagged.take(limit.unwrap_or(usize::MAX)).collect();
    let summaries: Vec<_> = store
        .read(move |reader| runs.iter().map(|run| report::summary(reader, run)).collect())
        .await?;
    if context.json {
        output::json(&summaries)?;
    } else if csv {
        write_csv(&summaries, &mut sink::stdout())?;
    } else if !summaries.is_empty() {
        output::print(table(&summaries))?;
    } else if is_empty {
        let start = context.suggest(&["eval", "arithmetic", "-m", "sim/demo"]);
        output::note(format!("there are no runs yet; start one with `{start}`"));
    } else if !tags.is_empty() {
        output::note(format!("no run is tagged `{}`", tags.join("` and `")));
    }
    Ok(Exit::Done)
}

fn write_csv(summaries: &[Summary], sink: &mut impl Write) -> io::Result<()> {
    export::write_record(CSV_COLUMNS.map(|(name, _)| Some(name)), sink)?;
    for summary in summaries {
        let summary = json!(summary);
        let values = CSV_COLUMNS.map(|(_, place)| summary.pointer(place).unwrap_or(&Value::Null));
        export::write_record(values.map(json::text), sink)?;
    }
    sink.flush()
}

fn table(summaries: &[Summary]) -> String {
    let head = row![
        "run", "status", "taskset", "model", "step", "scored", "reward", "95% CI", "cost",
        "started", "tags"
    ];
    let mut rows = vec![head];
    rows.extend(summaries.iter().map(|summary| {
        let figures = &summary.figures;
        let spend = &figures.spend;
        let cost = spend.usage.cost.map(|known| text::cost(known, spend.unpriced_calls));
        row![
            summary.run,
            summary.status.as_str(),
            text::name(&summary.taskset),
            text::model(summary.model.as_deref()),
            summary.step.map(|step| step.to_string()).unwrap_or_default(),
            format!("{}/{}", figures.scored, summary.planned),
            text::number(figures.reward.estimate.mean),
            text::interval(&figures.reward.estimate),
            cost.unwrap_or_default(),
            text::time(summary.created_at),
            text::list(summary.tags.iter().map(|tag| Some(text::name(tag)))),
        ]
    }));
    let mut sides = String::from("<<<<>>><><<");
    for column in (0..sides.len()).rev() {
        if rows[1..].iter().all(|row| row[column].is_empty()) {
            sides.remove(column);
            for row in &mut rows {
                row.remove(column);
            }
        }
    }
    text::table(&sides, rows)
}

//! `rollbook runs`.

use super::text::{self, row};
use super::{Context, Exit, Result, output};
use crate::report::{self, Summary};

/// List the runs, the newest first
#[derive(Debug, clap::Args)]
#[command(after_help = "\
Examples:
  rollbook runs
  rollbook runs --json")]
pub struct Args {
    /// Only runs with this tag; give it again to ask for several at once
    #[arg(long)]
    tag: Vec<String>,
    /// Only this many
    #[arg(short = 'n', long, value_name = "RUNS")]
    limit: Option<usize>,
}

pub async fn run(context: &Context, Args { tag: tags, limit }: Args) -> Result<Exit> {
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

fn table(summaries: &[Summary]) -> String {
    let head = row![
        "run", "status", "taskset", "model", "scored", "reward", "95% CI", "cost", "started",
        "tags"
    ];
    let mut rows = vec![head];
    rows.extend(summaries.iter().map(|summary| {
        let figures = &summary.figures;
        row![
            summary.run,
            summary.status.as_str(),
            text::name(&summary.taskset),
            text::model(summary.model.as_deref()),
            format!("{}/{}", figures.scored, summary.planned),
            text::number(figures.reward.estimate.mean),
            text::interval(&figures.reward.estimate),
            figures.spend.usage.cost.map(text::dollars).unwrap_or_default(),
            text::time(summary.created_at),
            text::list(summary.tags.iter().map(|tag| Some(text::name(tag)))),
        ]
    }));
    let mut sides = String::from("<<<<>><><<");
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

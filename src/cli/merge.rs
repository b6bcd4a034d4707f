use std::path::PathBuf;

use indicatif::{ProgressBar, ProgressStyle};
use serde::Serialize;

use super::text::{count, counted};
use super::{Context, Error, Exit, Result, output};
use crate::config::Invalid;
use crate::report;
use crate::store::merge::ShardSet;
use crate::store::{Durability, Reader, Status, Store, Writer};
use crate::transfer::merge::{Merge, MergedRun};

/// Join other database files into this one; shards become one run
///
/// Merging again adds only what is new, and the files are never changed.
#[derive(Debug, clap::Args)]
#[command(after_help = "\
Examples:
  rollbook merge rollbook.*-of-4.db
  rollbook merge laptop.db server.db --db all.db")]
pub struct Args {
    /// Database files, such as those that `eval --shard` writes
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
}

#[derive(Serialize)]
struct RunReport {
    run: String,
    status: Status,
    files: Vec<String>,
    added: u64,
    labels: u64,
    planned: u64,
    ok: u64,
    errored: u64,
    shards: Option<u32>,
    missing_shards: Vec<u32>,
    #[serde(skip)]
    missing: Option<String>,
}

pub async fn run(context: &Context, args: Args) -> Result<Exit> {
    if let Some(absent) = args.files.iter().find(|file| !file.is_file()) {
        return Err(Invalid::new(format!("there is no file {}", absent.display())).into());
    }
    let (_, writer) = Store::create(context.db(), Durability::Full).await?;
    let outcome = merge(&writer, &args.files).await;
    let closed = writer.close().await;
    let (runs, refusals) = outcome?;
    closed?;

    if context.json {
        output::json(&runs)?;
    } else {
        for run in &runs {
            output::print(describe(run))?;
        }
    }
    for RunReport { run, missing, .. } in &runs {
        if let Some(missing) = missing {
            tracing::warn!("run `{run}` is missing {missing}; merge again when you have them");
        }
    }
    for refusal in &refusals {
        output::note(format!("error: {refusal}"));
    }
    Ok(if refusals.is_empty() { Exit::Done } else { Exit::Invalid })
}

/// Returns the runs, and why some were refused.
async fn merge(writer: &Writer, files: &[PathBuf]) -> Result<(Vec<RunReport>, Vec<String>)> {
    let style = ProgressStyle::with_template("merging {msg}: {human_pos} episodes in {elapsed}")
        .map_err(Error::failed)?;
    let mut merge = Merge::new(writer)?;
    for file in files {
        let bar = ProgressBar::no_length().with_style(style.clone());
        let bar = output::LIVE.add(bar.with_message(file.display().to_string()));
        let added = merge.add(file, &|episodes| bar.inc(episodes)).await;
        bar.finish_and_clear();
        added.map_err(|error| {
            Error::from(error).context(format!("while merging {}", file.display()))
        })?;
    }
    let (merged_runs, refusals) = merge.finish();
    let mut runs = Vec::new();
    for (name, merged) in &merged_runs {
        runs.push(run_report(writer, name.clone(), merged).await?);
    }
    Ok((runs, refusals))
}

async fn run_report(writer: &Writer, name: String, merged: &MergedRun) -> Result<RunReport> {
    // Only a run's owner may cache its summary. If another process has taken it over, that one will.
    let owner = if merged.has_changed { writer.store().own(&name).await.ok() } else { None };
    let read = move |reader: &Reader| {
        let run = reader.run(&name)?;
        Ok((reader.shard_set(run.id)?, reader.scoring_entries(run.id)?, run))
    };
    let (shards, scorings, run) = writer.store().read(read).await?;
    let summary = if owner.is_some() {
        report::summarize_and_cache(writer, &run).await?
    } else {
        writer.store().read(move |reader| report::summary(reader, &run)).await?
    };
    for partial in scorings.iter().filter(|entry| !entry.is_complete) {
        tracing::warn!(
            "scoring {} of run `{}` does not cover every episode, so scoring {} is current; \
             `replay` completes it",
            partial.scoring.number,
            summary.run,
            summary.scoring
        );
    }
    Ok(RunReport {
        run: summary.run,
        status: summary.status,
        files: merged.files.clone(),
        added: merged.added,
        labels: merged.labels,
        planned: summary.planned,
        ok: summary.ok,
        errored: summary.errored,
        shards: shards.as_ref().map(|shards| shards.count),
        missing_shards: shards.as_ref().map(ShardSet::missing).unwrap_or_default(),
        missing: shards.as_ref().and_then(ShardSet::describe_missing),
    })
}

fn describe(report: &RunReport) -> String {
    let RunReport { run, files, .. } = report;
    let from = match &files[..] {
        [file] => file.clone(),
        files => counted(files.len() as u64, "file"),
    };
    let mut added = counted(report.added, "episode");
    if report.labels > 0 {
        added += &format!(" and {}", counted(report.labels, "label"));
    }
    let [ok, errored, planned] = [report.ok, report.errored, report.planned].map(count);
    format!(
        "{run}: added {added} from {from}\n  {ok} ok and {errored} errored of {planned} planned"
    )
}

use std::path::PathBuf;

use indicatif::{ProgressBar, ProgressStyle};

use super::data_flags::DataFlags;
use super::text::counted;
use super::{Context, Error, Exit, Result, output};
use crate::config::Invalid;
use crate::report::summarize_and_cache;
use crate::store::{Durability, Store, Writer, check_run_name};
use crate::transfer::import::{self, ImportOptions, ImportedRun, KnownRuns, Source};

/// Bring in results from another eval tool, or a table of your own
///
/// It reads verifiers, Inspect, lm-evaluation-harness, promptfoo and Harbor, and tables in CSV,
/// JSONL, Parquet, Arrow or Excel. Importing a file again adds only what is new.
#[derive(Debug, clap::Args)]
#[command(after_help = "\
Examples:
  rollbook import outputs/
  rollbook import logs/gsm8k.eval --name inspect
  rollbook import results.csv --name mine -m my-model --column reply=generated")]
pub struct Args {
    /// A file of results, or a folder to search for them
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// The run's name [default: the tool's name for it, a table's file name, else TASKSET-MODEL]
    #[arg(long, value_name = "RUN")]
    name: Option<String>,
    /// The run's model [default: what the file says]
    #[arg(short, long)]
    model: Option<String>,
    /// The run's taskset [default: what the file says]
    #[arg(long, value_name = "NAME")]
    taskset: Option<String>,
    #[command(flatten)]
    table: TableArgs,
}

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Tables")]
struct TableArgs {
    /// What a column holds, in place of the guess, such as prompt=question or reply=None
    #[arg(long, value_name = "PURPOSE=NAME", value_parser = purpose_and_name)]
    column: Vec<(String, String)>,
    #[command(flatten)]
    data: DataFlags,
}

fn purpose_and_name(text: &str) -> std::result::Result<(String, String), &'static str> {
    let (purpose, name) = text.split_once('=').ok_or("write it as in prompt=question")?;
    Ok((purpose.to_owned(), name.to_owned()))
}

pub async fn run(context: &Context, args: Args) -> Result<Exit> {
    let Args { paths, name, model, taskset, table } = args;
    let options =
        ImportOptions { name, model, taskset, data: table.data.keys(), columns: table.column };
    let name = options.name.as_deref();
    if let Some(name) = name {
        check_run_name(name)?;
    }
    let mut sources = Vec::new();
    for path in &paths {
        sources.extend(import::find(path, &options)?);
    }
    if let (Some(_), [first, second, ..]) = (name, &sources[..]) {
        let (count, first, second) =
            (sources.len(), first.path().display(), second.path().display());
        return Err(Invalid::new(format!(
            "--name names one run, but there are {count} files to import, starting with {first} \
             and {second}; import them one by one, or leave out --name"
        ))
        .into());
    }

    // No full sync is needed: whatever a power cut loses can be imported again.
    let (_, writer) = Store::create(context.db(), Durability::Normal).await?;
    let outcome = import_all(context, &writer, sources, &options).await;
    let closed = writer.close().await;
    let (runs, rejected) = outcome?;
    closed?;

    if context.json {
        output::json(&runs)?;
    } else if let Some(last) = runs.last() {
        let next = if runs.len() == 1 { &["show", &last.run][..] } else { &["runs"] };
        output::note(format!("next: {}", context.suggest(next)));
    }
    if rejected > 0 {
        let (records, them) = if rejected == 1 { ("record", "it") } else { ("records", "them") };
        return Err(Invalid::new(format!(
            "{rejected} {records} could not be read; fix {them} and import again, which adds \
             only what is missing"
        ))
        .into());
    }
    Ok(Exit::Done)
}

/// Returns the runs, and how many records were bad.
async fn import_all(
    context: &Context,
    writer: &Writer,
    sources: Vec<Source>,
    options: &ImportOptions,
) -> Result<(Vec<ImportedRun>, u64)> {
    let style = ProgressStyle::with_template("importing: {human_pos} episodes in {elapsed}")
        .map_err(Error::failed)?;
    let (mut runs, mut rejected, mut known) = (Vec::new(), 0, KnownRuns::default());
    for source in sources {
        let bar = output::LIVE.add(ProgressBar::no_length().with_style(style.clone()));
        let progress = |episodes| bar.inc(episodes);
        let report = import::import(writer, source, options, &mut known, &progress).await;
        bar.finish_and_clear();
        let report = report?;
        for imported in report.runs.iter().filter(|it| it.added + it.rescored > 0) {
            let (run, _owner) = writer.store().own_run(&imported.run).await?;
            summarize_and_cache(writer, &run).await?;
        }
        if !context.json {
            for run in &report.runs {
                output::print(describe(run))?;
            }
        }
        runs.extend(report.runs);
        rejected += report.rejected;
    }
    Ok((runs, rejected))
}

fn describe(imported: &ImportedRun) -> String {
    let ImportedRun { run, path, added, present, rescored, planned, ok, errored, .. } = imported;
    let added = counted(*added, "episode");
    let present = if *present > 0 { format!(" ({present} already here)") } else { String::new() };
    let rescored = match *rescored {
        0 => String::new(),
        count => {
            format!("\n  added a scoring, as the scores of {} differ", counted(count, "episode"))
        }
    };
    format!(
        "{run}: added {added}{present} from {path}{rescored}\n  \
         {ok} ok and {errored} errored of {planned} planned"
    )
}

use std::path::PathBuf;

use indicatif::{ProgressBar, ProgressStyle};

use super::text::counted;
use super::{Context, Error, Exit, Result, output};
use crate::config::Invalid;
use crate::report::summarize_and_cache;
use crate::store::{Durability, Store, Writer, check_run_name};
use crate::transfer::import::{self, ImportedRun, SourceFile};

/// Bring in the results of verifiers or Inspect
///
/// Each file becomes a run. Importing a file again adds only the episodes that are new.
#[derive(Debug, clap::Args)]
#[command(after_help = "\
Examples:
  rollbook import outputs/
  rollbook import logs/gsm8k.eval --name inspect")]
pub struct Args {
    /// A traces.jsonl, a results.jsonl, an Inspect log, or a folder to search for them
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// The run's name [default: the tool's name for it, else TASKSET-MODEL]
    #[arg(long, value_name = "RUN")]
    name: Option<String>,
}

pub async fn run(context: &Context, args: Args) -> Result<Exit> {
    let name = args.name.as_deref();
    if let Some(name) = name {
        check_run_name(name)?;
    }
    let mut sources = Vec::new();
    for path in &args.paths {
        sources.extend(import::find(path)?);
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
    let outcome = import_all(context, &writer, sources, name).await;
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
    sources: Vec<SourceFile>,
    name: Option<&str>,
) -> Result<(Vec<ImportedRun>, u64)> {
    let style = ProgressStyle::with_template("importing: {human_pos} episodes in {elapsed}")
        .map_err(Error::failed)?;
    let (mut runs, mut rejected) = (Vec::new(), 0);
    for source in sources {
        let bar = output::LIVE.add(ProgressBar::no_length().with_style(style.clone()));
        let report = import::import(writer, source, name, &|episodes| bar.inc(episodes)).await;
        bar.finish_and_clear();
        let report = report?;
        for imported in report.runs.iter().filter(|imported| imported.added > 0) {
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
    let ImportedRun { run, path, added, present, planned, ok, errored, .. } = imported;
    let added = counted(*added, "episode");
    let present = if *present > 0 { format!(" ({present} already here)") } else { String::new() };
    format!(
        "{run}: added {added}{present} from {path}\n  \
         {ok} ok and {errored} errored of {planned} planned"
    )
}

use std::io::{self, IsTerminal};

use indicatif::DecimalBytes;
use serde_json::json;

use super::text::counted;
use super::{Context, Exit, Result, output};
use crate::config::Invalid;
use crate::store::maintenance::{Remains, Removal};
use crate::store::{Durability, Reader, StoreError, Suite, SuiteCell};

/// Remove runs or suites for good, and give their space back
#[derive(Debug, clap::Args)]
#[command(after_help = "\
Examples:
  rollbook rm baseline
  rollbook rm my-suite --with-runs")]
pub struct Args {
    /// Names, id prefixes or `last`; a suite's name removes its table, and leaves its runs
    #[arg(value_name = "RUN | SUITE", required = true)]
    runs: Vec<String>,
    /// Remove a suite's runs too, unless another suite lists them
    #[arg(long)]
    with_runs: bool,
    /// Do not ask first
    #[arg(short, long)]
    yes: bool,
}

pub async fn run(context: &Context, args: Args) -> Result<Exit> {
    let store = context.store().await?;
    let find = move |reader: &Reader| {
        let mut removal = reader.removal(&args.runs)?;
        if args.with_runs {
            reader.include_runs_of_suites(&mut removal)?;
        }
        Ok((describe(reader, &removal)?, removal))
    };
    let (contents, removal) = store.read(find).await?;
    let is_begun = removal.runs.is_empty() && removal.suites.is_empty();
    if !is_begun && !args.yes && !confirmed(&contents)? {
        output::note("nothing was removed");
        return Ok(Exit::Done);
    }
    let before = store.bytes();
    let writer = store.writer(Durability::Full).await?;
    let erased = writer.erase(&removal).await;
    let closed = writer.close().await;
    let remains = erased?;
    closed?;
    let freed = before.saturating_sub(store.bytes());
    if context.json {
        let names = removal.runs.iter().map(|run| &run.name).chain(&removal.unfinished);
        let names = removal.suites.iter().map(|suite| &suite.name).chain(names);
        let (names, erased) = (Vec::from_iter(names), remains.is_none());
        output::json(&json!({"removed": names, "freed_bytes": freed, "erased": erased}))?;
    } else {
        output::print(format!("removed {contents}, and freed {}", DecimalBytes(freed)))?;
    }
    if let Some(remains) = remains
        && let Some(name) = removal.runs.first().map(|run| &run.name).or(removal.unfinished.first())
    {
        let again = context.suggest(&["rm", name]);
        let (db, cause) = (context.db().display(), explain(remains));
        tracing::warn!("the removed text is still in {db} or its WAL, {cause}, and run: {again}");
    }
    Ok(Exit::Done)
}

/// The runs and what they hold, in words.
fn describe(reader: &Reader, removal: &Removal) -> Result<String, StoreError> {
    let mut contents = Vec::new();
    for Suite { name, cells } in &removal.suites {
        let stays = |cell: &&SuiteCell| removal.runs.iter().all(|run| run.id != cell.run.id);
        contents.push(match cells.iter().filter(stays).count() as u64 {
            0 => format!("suite `{name}`"),
            kept => format!("suite `{name}` (but not {} in it)", counted(kept, "run")),
        });
    }
    for run in &removal.runs {
        let progress = reader.progress(run)?;
        let episodes = counted(progress.ok + progress.errored, "episode");
        contents.push(format!("`{}` ({episodes})", run.name));
    }
    contents.extend(removal.unfinished.iter().map(|name| format!("what was left of `{name}`")));
    Ok(contents.join(", "))
}

fn explain(remains: Remains) -> String {
    match remains {
        Remains::Readers(processes) if processes.is_empty() => {
            "because another program holds a transaction open; end that".to_owned()
        }
        Remains::Readers(processes) => {
            format!(
                "because of a transaction that is open in {}; end that",
                processes.join(" and ")
            )
        }
        Remains::NoRoom => "because rewriting the file takes as much room again, on its disk and \
                            in TMPDIR; make room"
            .to_owned(),
    }
}

fn confirmed(contents: &str) -> Result<bool> {
    if !io::stdin().is_terminal() {
        let problem = format!("there is no terminal to ask on; add --yes to remove {contents}");
        return Err(Invalid::new(problem).into());
    }
    output::note(format!("Remove {contents}? This cannot be undone. [y/N]"));
    let mut answer = String::new();
    io::stdin().read_line(&mut answer)?;
    Ok(matches!(answer.trim().to_lowercase().as_str(), "y" | "yes"))
}

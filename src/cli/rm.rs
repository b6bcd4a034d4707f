use std::io::{self, IsTerminal};

use indicatif::DecimalBytes;
use serde_json::json;

use super::text::counted;
use super::{Context, Exit, Result, output};
use crate::config::Invalid;
use crate::store::query::Limits;
use crate::store::{Durability, Reader, Run, StoreError};

/// Remove runs for good, and give their space back
#[derive(Debug, clap::Args)]
#[command(after_help = "\
Example:
  rollbook rm baseline")]
pub struct Args {
    /// Names, id prefixes or `last`
    #[arg(value_name = "RUN", required = true)]
    runs: Vec<String>,
    /// Do not ask first
    #[arg(short, long)]
    yes: bool,
}

pub async fn run(context: &Context, args: Args) -> Result<Exit> {
    let store = context.store().await?;
    let (runs, contents) = store.read(move |reader| find(reader, &args.runs)).await?;
    if !args.yes && !confirmed(&contents)? {
        output::note("nothing was removed");
        return Ok(Exit::Done);
    }
    let before = store.bytes();
    let writer = store.writer(Durability::Full).await?;
    let erased = writer.erase_runs(&runs).await;
    erased.and(writer.close().await)?;
    tokio::task::block_in_place(|| store.drop_search_index(&Limits::default().start()))?;
    let freed = before.saturating_sub(store.bytes());
    if context.json {
        let names: Vec<_> = runs.iter().map(|run| &run.name).collect();
        output::json(&json!({"removed": names, "freed_bytes": freed}))?;
    } else {
        output::print(format!("removed {contents}, and freed {}", DecimalBytes(freed)))?;
    }
    Ok(Exit::Done)
}

/// Each run once, and what they hold, in words.
fn find(reader: &Reader, references: &[String]) -> Result<(Vec<Run>, String), StoreError> {
    let mut runs = references.iter().map(|run| reader.run(run)).collect::<Result<Vec<_>, _>>()?;
    runs.sort_by_key(|run| run.id);
    runs.dedup_by_key(|run| run.id);
    let describe = |run: &Run| {
        let progress = reader.progress(run)?;
        Ok(format!("`{}` ({})", run.name, counted(progress.ok + progress.errored, "episode")))
    };
    let contents = runs.iter().map(describe).collect::<Result<Vec<_>, StoreError>>()?;
    Ok((runs, contents.join(", ")))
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

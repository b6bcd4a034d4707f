use serde_json::json;

use super::{Context, Exit, Result, output};
use crate::store::{Durability, Reader};

/// Give a run or a suite another name; ids stay the same
#[derive(Debug, clap::Args)]
#[command(after_help = "\
Example:
  rollbook rename last baseline")]
pub struct Args {
    /// A name, an id prefix or `last`
    #[arg(value_name = "RUN | SUITE")]
    run: String,
    /// The new name
    name: String,
}

pub async fn run(context: &Context, Args { run, name }: Args) -> Result<Exit> {
    let store = context.store().await?;
    let typed = run.clone();
    let find = move |reader: &Reader| match reader.suite_named(&typed)? {
        Some(_) => Ok(None),
        None => reader.run(&typed).map(Some),
    };
    let found = store.read(find).await?;
    let writer = store.writer(Durability::Full).await?;
    let (kind, was, renamed) = match &found {
        Some(run) => ("run", &run.name, writer.rename_run(run, &name).await),
        None => ("suite", &run, writer.rename_suite(&run, &name).await),
    };
    renamed.and(writer.close().await)?;
    if context.json {
        output::json(&json!({kind: name, "was": was}))?;
    } else {
        output::print(format!("renamed `{was}` to `{name}`"))?;
    }
    Ok(Exit::Done)
}

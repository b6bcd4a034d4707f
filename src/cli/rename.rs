use serde_json::json;

use super::{Context, Exit, Result, output};
use crate::store::Durability;

/// Give a run another name; its id stays the same
#[derive(Debug, clap::Args)]
#[command(after_help = "\
Example:
  rollbook rename last baseline")]
pub struct Args {
    /// A name, an id prefix or `last`
    run: String,
    /// The new name
    name: String,
}

pub async fn run(context: &Context, Args { run, name }: Args) -> Result<Exit> {
    let store = context.store().await?;
    let run = store.read(move |reader| reader.run(&run)).await?;
    let writer = store.writer(Durability::Full).await?;
    let renamed = writer.rename_run(&run, &name).await;
    renamed.and(writer.close().await)?;
    if context.json {
        output::json(&json!({"run": name, "was": run.name}))?;
    } else {
        output::print(format!("renamed `{}` to `{name}`", run.name))?;
    }
    Ok(Exit::Done)
}

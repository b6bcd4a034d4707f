use serde_json::json;

use super::{Context, Exit, Result, output};
use crate::store::Durability;

/// Add tags to a run or take them off, and print those that it has
#[derive(Debug, clap::Args)]
#[command(after_help = "\
Example:
  rollbook tag baseline nightly")]
pub struct Args {
    /// A name, an id prefix or `last`
    run: String,
    /// Tags to add
    #[arg(value_name = "TAG")]
    add: Vec<String>,
    /// Tags to take off
    #[arg(long, value_name = "TAG", num_args = 1..)]
    remove: Vec<String>,
}

pub async fn run(context: &Context, Args { run, add, remove }: Args) -> Result<Exit> {
    let store = context.store().await?;
    let mut run = store.read(move |reader| reader.run(&run)).await?;
    if !(add.is_empty() && remove.is_empty()) {
        let writer = store.writer(Durability::Full).await?;
        let tagged = writer.tag_run(&run, &add, &remove).await;
        writer.close().await?;
        run.tags = tagged?;
    }
    if context.json {
        output::json(&json!({"run": run.name, "tags": run.tags}))?;
    } else if run.tags.is_empty() {
        output::note(format!("run `{}` has no tags", run.name));
    } else {
        output::print(run.tags.join("\n"))?;
    }
    Ok(Exit::Done)
}

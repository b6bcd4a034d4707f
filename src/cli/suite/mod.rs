//! `rollbook suite`.

mod members;

use super::show::suite;
use super::{Context, Exit, Result};
use crate::report;
use crate::store::Reader;

/// Show runs as a table of tasksets by models
#[derive(Debug, clap::Args)]
#[command(after_help = "\
Example:
  rollbook suite --name pick --add baseline tuned")]
pub struct Args {
    /// The suite's name
    #[arg(long, value_name = "SUITE")]
    name: Option<String>,
    #[command(flatten)]
    changes: members::Changes,
}

pub async fn run(context: &Context, args: Args) -> Result<Exit> {
    let Some(name) = args.name else { return members::list(context).await };
    if args.changes.are_given() {
        args.changes.apply(context, &name).await?;
    }
    let read = move |reader: &Reader| report::suite_table(reader, &reader.suite(&name)?);
    suite::print(context, &context.store().await?.read(read).await?, false)?;
    Ok(Exit::Done)
}

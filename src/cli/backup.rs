use std::path::PathBuf;

use indicatif::DecimalBytes;
use serde_json::json;

use super::blocking::interruptible;
use super::{Context, Error, Exit, Result, output};
use crate::config::Invalid;
use crate::transfer::export::StagedFile;

/// Copy the database to one file that stands alone; safe while a run is in progress
#[derive(Debug, clap::Args)]
#[command(after_help = "\
Example:
  rollbook backup copy.db")]
pub struct Args {
    /// Where to put the copy
    file: PathBuf,
    /// Replace the file if it exists
    #[arg(short, long)]
    force: bool,
}

pub async fn run(context: &Context, Args { file, force }: Args) -> Result<Exit> {
    let (store, json) = (context.store().await?, context.json);
    interruptible(context, move |limits| {
        let (staged, name) = (StagedFile::new(&store, &file)?, file.display());
        if file.exists() && !force {
            return Err(Invalid::new(format!("{name} exists; add --force to replace it")).into());
        }
        // SQLite would apply the old file's log to the new one.
        for suffix in ["-wal", "-journal"] {
            let mut log = file.canonicalize().unwrap_or_else(|_| file.clone());
            log.as_mut_os_string().push(suffix);
            if log.exists() {
                let problem = format!("{} exists, so {name} may be in use", log.display());
                return Err(Invalid::new(format!("{problem}; choose another name")).into());
            }
        }
        let copied = store.copy_into(staged.path(), &limits.start());
        copied.map_err(|error| Error::failed(format!("{name} was not written: {error}")))?;
        staged.commit()?;
        let bytes = file.metadata()?.len();
        if json {
            output::json(&json!({"path": file.to_string_lossy(), "bytes": bytes}))?;
        } else {
            output::print(format!("backed up to {name} ({})", DecimalBytes(bytes)))?;
        }
        Ok(Exit::Done)
    })
    .await
}

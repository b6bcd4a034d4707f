use std::fs::{self, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::PathBuf;

use indicatif::DecimalBytes;
use serde_json::json;

use super::blocking::interruptible;
use super::{Context, Error, Exit, Result, output};
use crate::config::Invalid;
use crate::store::{Store, StoreError};
use crate::transfer::export::StagedFile;

/// Copy the database to one file that stands alone; safe while a run is in progress
#[derive(Debug, clap::Args)]
#[command(after_help = "\
Examples:
  rollbook backup copy.db
  rollbook backup for-sam.db --run baseline tuned")]
pub struct Args {
    /// Where to put the copy
    file: PathBuf,
    /// Copy only these runs or suites, whole, and nothing of the others
    #[arg(long = "run", value_name = "RUN", num_args = 1..)]
    runs: Vec<String>,
    /// Replace the file if it exists
    #[arg(short, long)]
    force: bool,
}

pub async fn run(context: &Context, Args { file, runs, force }: Args) -> Result<Exit> {
    let (store, json) = (Store::open_unchanged(context.db())?, context.json);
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
        fs::set_permissions(staged.path(), Permissions::from_mode(0o600))?;
        let copied = if runs.is_empty() {
            store.copy_into(staged.path(), &limits.start())
        } else {
            store.copy_runs_into(&runs, staged.path(), &limits.start())
        };
        copied.map_err(|error| match error {
            StoreError::Invalid(problem) => problem.into(),
            _ => Error::failed(format!("{name} was not written: {error}")),
        })?;
        // A file that is replaced stays at least as private as it was.
        store
            .share_like_database(staged.path(), file.metadata().map_or(0o777, |old| old.mode()))?;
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

//! What every command is given.

use std::path::{Path, PathBuf};

use super::exit::Result;
use super::interrupt::Interrupt;
use crate::engine::{Shard, references};
use crate::store::{Store, StoreError};

const DEFAULT_DB: &str = "rollbook.db";

/// The flags that every command takes.
#[derive(Debug, Clone, clap::Args)]
#[command(next_help_heading = "Options for every command")]
pub struct Context {
    /// The database [default: rollbook.db]
    #[arg(long, global = true, env = "ROLLBOOK_DB", value_name = "FILE")]
    pub db: Option<PathBuf>,
    /// Print one JSON value instead of text
    #[arg(long, global = true)]
    pub json: bool,
    /// Log runs, episodes, retries and waits to stderr; twice, each request too
    #[arg(short, long, global = true, action = clap::ArgAction::Count)]
    pub verbose: u8,
    #[arg(skip)]
    pub interrupt: Interrupt,
}

impl Context {
    pub fn db(&self) -> &Path {
        self.db.as_deref().unwrap_or(Path::new(DEFAULT_DB))
    }

    /// Reads the value of `--shard`. A shard has a database of its own, unless the user names one.
    pub fn for_shard(&self, text: Option<String>) -> Result<(Self, Option<Shard>)> {
        let shard = text.map(|text| Shard::parse(&text, |name| std::env::var(name).ok()));
        let shard = shard.transpose()?;
        let db = self.db.clone().or_else(|| Some(shard?.file_name().into()));
        Ok((Self { db, ..self.clone() }, shard))
    }

    /// Opens the database, which must exist.
    pub async fn store(&self) -> Result<Store> {
        let open = async {
            let store = Store::open(self.db()).await?;
            // The file reads well enough without them.
            if let Err(error) = references::record_missing(&store).await {
                tracing::debug!(%error, "the references of earlier replays stay unknown");
            }
            Ok::<_, StoreError>(store)
        };
        self.interrupt.unless_raised(Box::pin(open)).await
    }

    /// A command for the user to type next, quoted for a shell and aimed at this database.
    pub fn suggest(&self, words: &[&str]) -> String {
        let db = self.db().to_string_lossy();
        let from_env = std::env::var_os("ROLLBOOK_DB").map(PathBuf::from);
        let mut command = vec!["rollbook"];
        command.extend(words);
        if from_env.as_deref().unwrap_or(Path::new(DEFAULT_DB)) != self.db() {
            command.extend(["--db", &db]);
        }
        shlex::try_join(command).unwrap_or_default()
    }

    /// The command that adds whichever of `count` shards are beside this database.
    pub fn suggest_merge(&self, count: u32) -> String {
        format!("{} {}", self.suggest(&["merge"]), Shard::files_beside(self.db(), count))
    }
}

//! The command line: a thin file per command, and the only module that prints.

mod arguments;
mod backup;
mod blocking;
mod check;
mod compare;
mod completions;
mod eval;
mod export;
mod gepa;
mod import;
mod init;
mod live;
mod merge;
mod output;
mod play;
mod record;
mod rename;
mod replay;
mod resume;
mod rm;
mod runs;
mod search;
mod serve;
mod show;
mod sink;
mod sql;
mod tag;
mod text;
mod validate;

use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};

use crate::config::Invalid;
use crate::engine::EngineError;
use crate::store::{Store, StoreError};

const DEFAULT_DB: &str = "rollbook.db";

/// Language-model evals and RL environments, kept in one SQLite file.
#[derive(Debug, Parser)]
#[command(name = "rollbook", version, max_term_width = 100)]
#[command(after_help = "Start with:\n  rollbook eval arithmetic -m sim/demo")]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    context: Context,
}

/// The flags that every command takes.
#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Options for every command")]
struct Context {
    /// The database [default: rollbook.db]
    #[arg(long, global = true, env = "ROLLBOOK_DB", value_name = "FILE")]
    db: Option<PathBuf>,
    /// Print one JSON value instead of text
    #[arg(long, global = true)]
    json: bool,
}

/// Each command's `Args` carries its help text.
#[derive(Debug, Subcommand)]
enum Command {
    Eval(eval::Args),
    Resume(resume::Args),
    Replay(replay::Args),
    Runs(runs::Args),
    Show(show::Args),
    Compare(compare::Args),
    Search(search::Args),
    Sql(sql::Args),
    Export(export::Args),
    Import(import::Args),
    Merge(merge::Args),
    Serve(serve::Args),
    Init(init::Args),
    Validate(validate::Args),
    Gepa(gepa::Args),
    Record(record::Args),
    Backup(backup::Args),
    Check(check::Args),
    Rename(rename::Args),
    Tag(tag::Args),
    Rm(rm::Args),
    Completions(completions::Args),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Exit {
    Done = 0,
    /// rollbook or its store failed.
    Failed = 1,
    /// Bad usage, config, data or query.
    Invalid = 2,
    /// The run still owes episodes, and can be resumed.
    Incomplete = 3,
    GateFailed = 4,
    Interrupted = 130,
}

pub fn main() -> ExitCode {
    let cli = match Cli::try_parse_from(arguments::separate(Cli::command(), std::env::args_os())) {
        Ok(cli) => cli,
        Err(usage) => {
            let _ = usage.print();
            let exit = if usage.use_stderr() { Exit::Invalid } else { Exit::Done };
            return ExitCode::from(exit as u8);
        }
    };
    output::show_notices();
    let outcome = tokio::runtime::Runtime::new().map_err(Into::into).and_then(|runtime| {
        let outcome = runtime.block_on(cli.command.run(&cli.context));
        // Blocking work that a signal abandoned must not hold up the exit.
        runtime.shutdown_background();
        outcome
    });
    ExitCode::from(outcome.unwrap_or_else(|error| report(&error, cli.context.db())) as u8)
}

impl Command {
    async fn run(self, context: &Context) -> anyhow::Result<Exit> {
        match self {
            Self::Eval(args) => eval::run(context, args).await,
            Self::Resume(args) => resume::run(context, args).await,
            Self::Replay(args) => replay::run(context, args).await,
            Self::Runs(args) => runs::run(context, args).await,
            Self::Show(args) => show::run(context, args).await,
            Self::Compare(args) => compare::run(context, args).await,
            Self::Search(args) => search::run(context, args).await,
            Self::Sql(args) => sql::run(context, args).await,
            Self::Export(args) => export::run(context, args).await,
            Self::Import(args) => import::run(context, args).await,
            Self::Merge(args) => merge::run(context, args).await,
            Self::Serve(args) => serve::run(context, args).await,
            Self::Init(args) => init::run(context, args).await,
            Self::Validate(args) => validate::run(context, args).await,
            Self::Gepa(args) => gepa::run(context, args).await,
            Self::Record(args) => record::run(context, args).await,
            Self::Backup(args) => backup::run(context, args).await,
            Self::Check(args) => check::run(context, args).await,
            Self::Rename(args) => rename::run(context, args).await,
            Self::Tag(args) => tag::run(context, args).await,
            Self::Rm(args) => rm::run(context, args).await,
            Self::Completions(args) => completions::run(&args),
        }
    }
}

impl Context {
    fn db(&self) -> &Path {
        self.db.as_deref().unwrap_or(Path::new(DEFAULT_DB))
    }

    /// Opens the database, which must exist.
    async fn store(&self) -> Result<Store, StoreError> {
        Store::open(self.db()).await
    }

    /// A command for the user to type next, quoted for a shell and aimed at this database.
    fn suggest(&self, words: &[&str]) -> String {
        let db = self.db().to_string_lossy();
        let from_env = std::env::var_os("ROLLBOOK_DB").map(PathBuf::from);
        let is_implied = from_env.as_deref().unwrap_or(Path::new(DEFAULT_DB)) == self.db();
        let db = (!is_implied).then_some(["--db", &db]).into_iter().flatten();
        let words = ["rollbook"].into_iter().chain(words.iter().copied()).chain(db);
        shlex::try_join(words).unwrap_or_default()
    }
}

/// Prints an error with its causes, and picks its exit code.
fn report(error: &anyhow::Error, db: &Path) -> Exit {
    let io = error.chain().find_map(|cause| cause.downcast_ref::<std::io::Error>());
    if io.is_some_and(|io| io.kind() == ErrorKind::BrokenPipe) {
        return Exit::Done;
    }
    let engine = error.downcast_ref::<EngineError>();
    let store = match engine {
        Some(EngineError::Store(error)) => Some(error),
        _ => error.chain().find_map(|cause| cause.downcast_ref::<StoreError>()),
    };
    match store {
        Some(StoreError::Sqlite { .. }) => {
            output::note(format!("error: {}: {error:#}", db.display()))
        }
        _ => output::note(format!("error: {error:#}")),
    }
    let is_invalid = matches!(store, Some(StoreError::Invalid(_)))
        || matches!(engine, Some(EngineError::Invalid(_)))
        || error.chain().any(|cause| cause.is::<Invalid>());
    if is_invalid { Exit::Invalid } else { Exit::Failed }
}

//! The command line: a thin file per command, and the only module that prints.

mod arguments;
mod author;
mod backup;
mod benchmarks;
mod blocking;
mod check;
mod compare;
mod completions;
mod context;
mod correct;
mod data_flags;
mod eval;
mod exit;
mod export;
mod gepa;
mod import;
mod init;
mod interrupt;
mod label;
mod live;
mod logging;
mod merge;
mod output;
mod record;
mod rename;
mod replay;
mod report;
mod rescoring;
mod resume;
mod review;
mod rm;
mod running;
mod runs;
mod scan;
mod search;
mod serve;
mod show;
mod sink;
mod sql;
mod suite;
mod tag;
mod text;
mod validate;

use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};
use futures_util::FutureExt;
use futures_util::future::LocalBoxFuture;

use self::context::Context;
use self::exit::{Error, Exit, Result};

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

/// Each command's `Args` carries its help text.
#[derive(Debug, Subcommand)]
enum Command {
    Eval(eval::Args),
    Suite(suite::Args),
    Resume(resume::Args),
    Replay(replay::Args),
    Correct(correct::Args),
    Scan(scan::Args),
    Runs(runs::Args),
    Show(show::Args),
    Compare(compare::Args),
    Review(review::Args),
    Label(label::Args),
    Report(report::Args),
    Search(search::Args),
    Sql(sql::Args),
    Export(export::Args),
    Import(import::Args),
    Merge(merge::Args),
    Serve(serve::Args),
    Benchmarks(benchmarks::Args),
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

pub fn main() -> ExitCode {
    let cli = match Cli::try_parse_from(arguments::separate(Cli::command(), std::env::args_os())) {
        Ok(cli) => cli,
        Err(usage) => {
            let _ = usage.print();
            let exit = if usage.use_stderr() { Exit::Invalid } else { Exit::Done };
            return ExitCode::from(exit as u8);
        }
    };
    logging::start(cli.context.verbose);
    crate::engine::allow_open_files(4096);
    let outcome = run(cli.command, &cli.context);
    ExitCode::from(outcome.unwrap_or_else(|error| error.report(cli.context.db())) as u8)
}

fn run(command: Command, context: &Context) -> Result<Exit> {
    let runtime = tokio::runtime::Runtime::new()?;
    if command.handles_signals() {
        let _in_runtime = runtime.enter();
        runtime.spawn(context.interrupt.listen()?);
    }
    let outcome = runtime.block_on(context.interrupt.run_command(command.run(context)));
    // Blocking work that a signal abandoned must not hold up the exit.
    runtime.shutdown_background();
    outcome
}

impl Command {
    /// Whether it has processes to stop or partial files to remove. A signal simply ends the
    /// others, which is as safe as a kill.
    fn handles_signals(&self) -> bool {
        use Command::*;
        matches!(
            self,
            Eval(_)
                | Suite(_)
                | Resume(_)
                | Replay(_)
                | Scan(_)
                | Validate(_)
                | Gepa(_)
                | Record(_)
        ) || matches!(self, Serve(_) | Search(_) | Sql(_) | Export(_) | Backup(_) | Check(_))
            || matches!(self, Report(_))
    }

    /// Boxed, or the compiler would build one state machine that holds every command's.
    fn run(self, context: &Context) -> LocalBoxFuture<'_, Result<Exit>> {
        match self {
            Self::Eval(args) => eval::run(context, args).boxed_local(),
            Self::Suite(args) => suite::run(context, args).boxed_local(),
            Self::Resume(args) => resume::run(context, args).boxed_local(),
            Self::Replay(args) => replay::run(context, args).boxed_local(),
            Self::Correct(args) => correct::run(context, args).boxed_local(),
            Self::Scan(args) => scan::run(context, args).boxed_local(),
            Self::Runs(args) => runs::run(context, args).boxed_local(),
            Self::Show(args) => show::run(context, args).boxed_local(),
            Self::Compare(args) => compare::run(context, args).boxed_local(),
            Self::Review(args) => review::run(context, args).boxed_local(),
            Self::Label(args) => label::run(context, args).boxed_local(),
            Self::Report(args) => report::run(context, args).boxed_local(),
            Self::Search(args) => search::run(context, args).boxed_local(),
            Self::Sql(args) => sql::run(context, args).boxed_local(),
            Self::Export(args) => export::run(context, args).boxed_local(),
            Self::Import(args) => import::run(context, args).boxed_local(),
            Self::Merge(args) => merge::run(context, args).boxed_local(),
            Self::Serve(args) => serve::run(context, args).boxed_local(),
            Self::Benchmarks(args) => benchmarks::run(context, args).boxed_local(),
            Self::Init(args) => init::run(context, args).boxed_local(),
            Self::Validate(args) => validate::run(context, args).boxed_local(),
            Self::Gepa(args) => gepa::run(context, args).boxed_local(),
            Self::Record(args) => record::run(context, args).boxed_local(),
            Self::Backup(args) => backup::run(context, args).boxed_local(),
            Self::Check(args) => check::run(context, args).boxed_local(),
            Self::Rename(args) => rename::run(context, args).boxed_local(),
            Self::Tag(args) => tag::run(context, args).boxed_local(),
            Self::Rm(args) => rm::run(context, args).boxed_local(),
            Self::Completions(args) => {
                async move { completions::run(&args, Cli::command()) }.boxed_local()
            }
        }
    }
}

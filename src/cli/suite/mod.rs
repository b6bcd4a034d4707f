//! `rollbook suite`.

mod gates;
mod members;
mod preview;
mod running;

pub use self::gates::Gates;
use super::arguments::KeyArgs;
use super::show::{self, suite};
use super::{Context, Exit, Result, logging, output};
use crate::config::{Invalid, Layer};
use crate::engine::{Grid, OpenSuite, SuiteEstimate};
use crate::report;
use crate::store::{Reader, Store};

/// Run several models on several tasksets, and show the results as one table
///
/// Each cell is an ordinary run. The same command resumes the suite, and with a further model or
/// taskset runs only the new cells. With no arguments, it lists the suites.
#[derive(Debug, clap::Args)]
#[command(after_help = "\
Examples:
  rollbook suite arithmetic questions.csv -m sim/demo -m sim/echo --name pick
  rollbook suite @ suite.toml --name nightly --max-cost 20
  rollbook suite --name pick --add baseline imported")]
pub struct Args {
    /// Anything that `eval` takes as its taskset
    #[arg(value_name = "TASKSET")]
    tasksets: Vec<String>,
    /// A model, as `eval` takes it; give it again for more
    #[arg(short, long = "model", value_name = "MODEL")]
    models: Vec<String>,
    /// The suite's name. With no taskset and no model, its unfinished runs are resumed
    #[arg(long, value_name = "SUITE")]
    name: Option<String>,
    /// Tag its runs; give it again for more
    #[arg(long)]
    tag: Vec<String>,
    #[command(flatten)]
    config: KeyArgs,
    /// Run shard I of N of every cell into rollbook.I-of-N.db, as `eval --shard` does
    #[arg(long, value_name = "I/N")]
    shard: Option<String>,
    /// Check every cell's config and data, estimate the cost, and call no model
    #[arg(long, alias = "dry_run")]
    dry_run: bool,
    /// Print the table as CSV
    #[arg(long, conflicts_with_all = ["json", "dry_run"])]
    csv: bool,
    #[command(flatten)]
    gates: Gates,
    #[command(flatten)]
    changes: members::Changes,
}

pub async fn run(context: &Context, args: Args) -> Result<Exit> {
    let tags = (!args.tag.is_empty()).then(|| serde_json::json!(args.tag).to_string());
    let own = [
        ("name", args.name.as_deref()),
        ("tags", tags.as_deref()),
        ("shard", args.shard.as_deref()),
        ("dry_run", args.dry_run.then_some("true")),
    ];
    let grid = Grid::new(&args.tasksets, &args.models, args.config.layers(&own)?)?;
    let (keys, gates) = (grid.keys(), &args.gates);
    let Some(name) = keys.root().get::<String>("name")? else {
        if grid.is_empty() && !args.changes.are_given() && keys.layers().is_empty() {
            return members::list(context).await;
        }
        let problem = "name the suite with --name, by which the same command resumes it";
        return Err(Invalid::new(problem).into());
    };
    if args.changes.are_given() {
        if !grid.is_empty() || keys.root().names() != ["name"] {
            let problem = "--add and --remove run nothing; give them no taskset, model or key";
            return Err(Invalid::new(problem).into());
        }
        if args.changes.apply(context, &name).await? {
            return show_table(context, &name, args.csv, gates.are_set().then_some(gates)).await;
        }
        output::note(format!("suite `{name}` has no run left, and is gone"));
        return Ok(Exit::Done);
    }

    let (ref context, shard) = context.for_shard(keys.root().get("shard")?)?;
    let interrupt = &context.interrupt;
    let is_dry_run = keys.root().get_or("dry_run", false)?;
    if grid.is_empty() {
        if is_dry_run {
            let problem = "--dry-run needs the suite's tasksets and models";
            return Err(Invalid::new(problem).into());
        }
        return resume(context, &name, keys.without(&["shard"]).layers().to_vec(), args.csv, gates)
            .await;
    }
    if is_dry_run {
        let estimating =
            logging::without_repeats(SuiteEstimate::new(context.db(), &name, &grid, shard));
        preview::print(context, &name, &interrupt.unless_raised(estimating).await?)?;
        return Ok(Exit::Done);
    }
    if let Some(shard) = shard {
        output::note(format!("Shard {shard}, in {}", context.db().display()));
    }
    let opening = logging::without_repeats(OpenSuite::open(context.db(), &name, &grid, shard));
    let (open, runs) = interrupt.unless_raised(opening).await?;
    gates.check_baseline(open.writer.store(), &name).await?;
    let ended = running::run_pending(context, open, runs).await?;
    close(context, &name, ended, args.csv, gates).await
}

/// Continues the suite's runs from their stored configs, with `changes` on top.
pub async fn resume(
    context: &Context,
    name: &str,
    changes: Vec<Layer>,
    is_csv: bool,
    gates: &Gates,
) -> Result<Exit> {
    let store = context.store().await?;
    gates.check_baseline(&store, name).await?;
    let opening = logging::without_repeats(OpenSuite::resume(&store, name, changes));
    let (open, runs) = context.interrupt.unless_raised(opening).await?;
    let ended = running::run_pending(context, open, runs).await?;
    close(context, name, ended, is_csv, gates).await
}

/// Closes the suite's unfinished runs, and sends no call.
pub async fn give_up(
    context: &Context,
    name: &str,
    changes: Vec<Layer>,
    gates: &Gates,
) -> Result<Exit> {
    let (open, runs) = OpenSuite::resume(&context.store().await?, name, changes).await?;
    for (_, run) in runs {
        let runner = run.into_runner().await?;
        runner.give_up().await?;
        report::summarize_and_cache(&open.writer, runner.run()).await?;
    }
    open.writer.close().await?;
    show_table(context, name, false, Some(gates)).await
}

/// `ended` is how the runs failed, if any did in a way that their results do not show.
async fn close(
    context: &Context,
    name: &str,
    ended: Option<Exit>,
    is_csv: bool,
    gates: &Gates,
) -> Result<Exit> {
    let shown = show_table(context, name, is_csv, ended.is_none().then_some(gates)).await;
    // After a hangup there is no terminal to print to.
    ended.map_or(shown, Ok)
}

async fn show_table(
    context: &Context,
    name: &str,
    is_csv: bool,
    gates: Option<&Gates>,
) -> Result<Exit> {
    // Not `context.store()`, which gives up once a signal has come.
    let (store, name) = (Store::open(context.db()).await?, name.to_owned());
    let read = move |reader: &Reader| report::suite_table(reader, &reader.suite(&name)?);
    let table = store.read(read).await?;
    let printed = suite::print(context, &table, is_csv);
    let exit = match gates {
        Some(gates) => gates.check(&store, &table).await?,
        None => Exit::Done,
    };
    show::unless_gated(printed, exit)
}

use std::io;

use serde_json::json;

use super::arguments::ConfigArgs;
use super::author::Author;
use super::{Context, Error, Exit, Result, output};
use crate::config::{Config, Invalid};
use crate::engine::{self, TrainingServer};
use crate::server::{self, Access, Editor, ServeError, Server};

/// Read runs in a browser, and serve them over HTTP
#[derive(Debug, clap::Args)]
#[command(after_help = "\
Examples:
  rollbook serve
  ROLLBOOK_TOKEN=secret rollbook serve my-taskset -m qwen3 --base-url http://localhost:8000/v1 --client.tokens")]
pub struct Args {
    /// A taskset to run for a trainer, under any keys of `eval`; needs a token
    taskset: Option<String>,
    /// The address to listen on; any but a loopback address needs a token
    #[arg(long, default_value = "127.0.0.1")]
    host: String,
    /// The port; 0 picks a free one
    #[arg(long, default_value_t = 7411)]
    port: u16,
    /// The secret that allows writing, and reading from other machines
    #[arg(long, env = "ROLLBOOK_TOKEN", hide_env_values = true)]
    token: Option<String>,
    /// A name that others reach this server by, such as a proxy's; needs a token
    #[arg(long, value_name = "NAME")]
    allow_host: Vec<String>,
    /// Let the browser label episodes and correct tasks
    #[arg(long)]
    edit: bool,
    #[command(flatten)]
    author: Author,
    /// Run one query for a server, which sends it on stdin
    #[arg(long, hide = true)]
    query_worker: bool,
    #[command(flatten, next_help_heading = "Options for a trainer's env")]
    config: ConfigArgs,
}

pub async fn run(context: &Context, args: Args) -> Result<Exit> {
    if args.query_worker {
        let input = io::stdin().lock();
        let working = server::work_on_query(context.db(), input, io::stdout(), io::stderr());
        context.interrupt.unless_raised(working).await?;
        return Ok(Exit::Done);
    }
    let training = context.interrupt.unless_raised(training_server(&args)).await?;
    let editor = args.edit.then(|| Editor::new(args.author.name()));
    let Args { host, port, token, allow_host, .. } = args;
    let access = Access { host, port, token, other_names: allow_host };
    let server = Server::bind(context.db(), access, editor, training).await?;
    if context.json {
        output::json(&json!({"url": server.url()}))?;
    } else {
        output::print(server.url())?;
    }
    output::note(format!("serving {}; press Ctrl-C to stop", context.db().display()));
    server.run_until(context.interrupt.raised()).await?;
    Ok(Exit::Done)
}

impl From<ServeError> for Error {
    fn from(error: ServeError) -> Self {
        match error {
            ServeError::Invalid(error) => error.into(),
            ServeError::Store(error) => error.into(),
            ServeError::Io(error) => error.into(),
        }
    }
}

async fn training_server(args: &Args) -> Result<Option<TrainingServer>> {
    let layers = args.config.layers(&[])?;
    let own = Config::new(layers.clone());
    if args.taskset.is_none() && own.root().peek("env").is_none() {
        let advice = |stray| {
            Invalid::new(format!("{stray}. Without a TASKSET, `serve` takes no config keys"))
        };
        own.finish().map_err(advice)?;
        return Ok(None);
    }
    if args.token.as_deref().is_none_or(str::is_empty) {
        let problem =
            "running episodes for a trainer needs a token; set ROLLBOOK_TOKEN to a secret";
        return Err(Invalid::new(problem).into());
    }
    Ok(Some(TrainingServer::new(engine::configure(args.taskset.clone(), layers).await?).await?))
}

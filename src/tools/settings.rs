//! One `[tools.NAME]` table.

use std::collections::{BTreeMap, HashMap};
use std::fmt::Display;
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::Duration;

use reqwest::header::{HeaderName, HeaderValue};
use url::Url;

use crate::config::{Invalid, Secret, Table};
use crate::hooks::{FunctionKind, Hook, Hooks};
use crate::types::Failure;

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(300);
const DEFAULT_START_TIMEOUT: Duration = Duration::from_secs(180);
const DEFAULT_MAX_OUTPUT_BYTES: NonZeroUsize = NonZeroUsize::new(100_000).unwrap();

pub struct Toolset {
    pub name: String,
    pub source: Source,
    /// Goes before each tool's name, with an underscore, unless it is empty.
    pub prefix: String,
    /// The tools to offer, by their own names; `None` for all.
    pub only: Option<Vec<String>>,
    pub timeout: Duration,
    pub max_output_bytes: usize,
    /// Overrides what the source implies.
    pub rerun_on_resume: Option<bool>,
    tools: Table,
}

pub enum Source {
    Functions(Vec<Hook>),
    Server(Server),
}

#[derive(Clone)]
pub struct Server {
    /// The toolset's name, for the log. The command and the URL may hold secrets.
    pub toolset: String,
    pub address: Address,
    pub is_shared: bool,
    /// Whether calls carry the agent run's state and task.
    pub sees_state: bool,
    pub start_timeout: Duration,
}

#[derive(Clone)]
pub enum Address {
    /// On this machine, outside any sandbox.
    Local(Program),
    /// In the agent's runtime, after the named files of the program's folder are copied there.
    Colocated(Program, Vec<String>),
    Http(Url, HashMap<HeaderName, HeaderValue>),
}

#[derive(Clone)]
pub struct Program {
    pub argv: Vec<String>,
    pub env: BTreeMap<String, Secret>,
    pub folder: PathBuf,
}

impl Program {
    pub fn variables(&self) -> impl Iterator<Item = (&str, &str)> {
        self.env.iter().map(|(name, value)| (name.as_str(), value.expose()))
    }
}

impl Toolset {
    pub fn from_config(tools: &Table, name: String, hooks: &Hooks) -> Result<Self, Invalid> {
        let table = tools.table(&name);
        let kinds = ["fn", "command", "url"].map(|key| table.peek(key).is_some());
        let source = match kinds {
            [true, false, false] => Source::Functions(functions(&table, hooks)?),
            [false, true, false] => {
                Source::Server(Server::new(&name, &table, command_address(&table)?)?)
            }
            [false, false, true] => {
                Source::Server(Server::new(&name, &table, http_address(&table)?)?)
            }
            _ => {
                let problem = "needs exactly one of `fn` (Python functions), `command` (an MCP \
                               server on stdio) and `url` (one over HTTP)";
                return Err(tools.invalid(&name, problem));
            }
        };
        let is_bare = table.is_none("prefix");
        let prefix = table.get_or("prefix", name.clone())?;
        Ok(Self {
            source,
            prefix: if is_bare { String::new() } else { prefix },
            only: table.get("only")?,
            timeout: table.seconds("timeout")?.unwrap_or(DEFAULT_TIMEOUT),
            max_output_bytes: table.get_or("max_output_bytes", DEFAULT_MAX_OUTPUT_BYTES)?.get(),
            rerun_on_resume: table.operational().get("rerun_on_resume")?,
            tools: tools.clone(),
            name,
        })
    }

    pub fn is_colocated(&self) -> bool {
        matches!(&self.source, Source::Server(server) if server.is_colocated())
    }

    pub fn invalid(&self, problem: impl Display) -> Invalid {
        self.tools.invalid(&self.name, format!("cannot be used: {problem}"))
    }

    /// Puts the toolset's key in front of the failure's message.
    pub fn locate(&self, failure: Failure) -> Failure {
        Failure { message: format!("`tools.{}`: {}", self.name, failure.message), ..failure }
    }
}

impl Server {
    fn new(toolset: &str, table: &Table, address: Address) -> Result<Self, Invalid> {
        let start_timeout = table.operational().seconds("start_timeout")?;
        let server = Self {
            toolset: toolset.to_owned(),
            is_shared: table.get_or("shared", matches!(address, Address::Http(..)))?,
            sees_state: table.get_or("state", false)?,
            start_timeout: start_timeout.unwrap_or(DEFAULT_START_TIMEOUT),
            address,
        };
        if server.is_shared && server.is_colocated() {
            let problem = "cannot go with `colocated`: each agent run has a runtime of its own";
            return Err(table.invalid("shared", problem));
        }
        Ok(server)
    }

    pub fn is_colocated(&self) -> bool {
        matches!(self.address, Address::Colocated(..))
    }
}

fn functions(table: &Table, hooks: &Hooks) -> Result<Vec<Hook>, Invalid> {
    let specs: Vec<String> = table.require("fn")?;
    specs.iter().map(|spec| hooks.resolve_as(FunctionKind::Tool, table, "fn", spec)).collect()
}

fn command_address(table: &Table) -> Result<Address, Invalid> {
    let argv = match table.peek("command").and_then(|command| command.as_str()) {
        Some(_) => shlex::split(&table.require::<String>("command")?).unwrap_or_default(),
        None => table.require("command")?,
    };
    if argv.is_empty() {
        return Err(
            table.invalid("command", r#"must name a program, as in ["python3", "server.py"]"#)
        );
    }
    let program = Program { argv, env: table.secrets("env")?, folder: table.dir("command") };
    let upload: Vec<String> = table.get_or("upload", Vec::new())?;
    if let Some(absent) = upload.iter().find(|name| !program.folder.join(name).exists()) {
        let path = program.folder.join(absent);
        return Err(
            table.invalid("upload", format!("names {}, which is not there", path.display()))
        );
    }
    if table.get_or("colocated", false)? {
        Ok(Address::Colocated(program, upload))
    } else if upload.is_empty() {
        Ok(Address::Local(program))
    } else {
        Err(table.invalid("upload", "needs `colocated = true`"))
    }
}

fn http_address(table: &Table) -> Result<Address, Invalid> {
    let table = table.operational();
    let url = Url::parse(&table.require::<String>("url")?).ok();
    let url = url.filter(|url| matches!(url.scheme(), "http" | "https"));
    let url = url.ok_or_else(|| table.invalid("url", "must start with http:// or https://"))?;
    if !url.username().is_empty() || url.password().is_some() {
        let problem = "holds a credential, which would be stored; send it in `headers`";
        return Err(table.invalid("url", problem));
    }
    let mut headers = table.secrets("headers")?;
    let variables = table.table("headers_from_env");
    for name in variables.names() {
        let variable: String = variables.require(&name)?;
        let unset = |_| variables.invalid(&name, format!("names `{variable}`, which is not set"));
        headers.insert(name.clone(), Secret::new(std::env::var(&variable).map_err(unset)?));
    }
    let mut parsed = HashMap::new();
    for (name, value) in headers {
        let (Ok(header), Ok(value)) =
            (HeaderName::try_from(&name), HeaderValue::try_from(value.expose().trim()))
        else {
            return Err(table.invalid("headers", format!("has `{name}`, which HTTP cannot send")));
        };
        parsed.insert(header, value);
    }
    Ok(Address::Http(url, parsed))
}

//! The tools of one agent run, under the names that the model sees.

use std::sync::Arc;

use indexmap::IndexMap;

use super::context::ToolContext;
use super::error::failure;
use super::function::Function;
use super::mcp::Client;
use super::output::ToolOutput;
use super::settings::{Address, Source, Toolset};
use crate::config::nearest;
use crate::runtime::Workspace;
use crate::types::{Failure, Object, ToolSpec};

/// The longest name that providers accept.
const MAX_NAME_CHARS: usize = 64;

#[derive(Default)]
pub struct Toolbox {
    named: NamedTools,
    context: Option<ToolContext>,
}

/// Tools with distinct names.
#[derive(Default)]
pub(super) struct NamedTools {
    tools: IndexMap<String, Arc<Tool>>,
    specs: Vec<ToolSpec>,
}

/// Two toolsets give the model the same tool name.
#[derive(Debug, thiserror::Error)]
#[error(
    "`tools.{first}` and `tools.{second}` both have a tool called `{name}`; rename one, or give \
     one another `prefix`"
)]
pub(super) struct NameClash {
    first: String,
    second: String,
    name: String,
}

pub(super) struct Tool {
    toolset: Arc<Toolset>,
    /// With the name that the tool's source knows it by.
    spec: ToolSpec,
    backend: Backend,
}

enum Backend {
    Function(Box<Function>),
    Server(Arc<Client>),
}

impl Toolbox {
    pub(super) fn new(named: NamedTools, context: ToolContext) -> Self {
        Self { named, context: Some(context) }
    }

    pub fn specs(&self) -> &[ToolSpec] {
        &self.named.specs
    }

    /// Whether a resume must run the tool again, to rebuild the sandbox or the agent run's state.
    pub fn is_rerun_on_resume(&self, name: &str) -> bool {
        self.named.tools.get(name).is_some_and(|tool| tool.is_rerun_on_resume())
    }

    /// A tool's own error, a timeout and bad arguments are outputs. Only a server or a worker that
    /// is dead or out of reach is a failure.
    pub async fn call(&self, name: &str, arguments: Object) -> Result<ToolOutput, Failure> {
        let (Some(tool), Some(context)) = (self.named.tools.get(name), &self.context) else {
            return Ok(ToolOutput::error(format!("there is no tool `{name}`")));
        };
        let Tool { toolset, spec, backend } = &**tool;
        let call = async {
            match backend {
                Backend::Function(function) => function.call(context, arguments).await,
                Backend::Server(client) => client.call(&spec.name, arguments, context).await,
            }
        };
        let output = match tokio::time::timeout(toolset.timeout, Box::pin(call)).await {
            Ok(output) => output.map_err(|failure| toolset.locate(failure))?,
            Err(_) => ToolOutput::error(format!("the tool timed out after {:?}", toolset.timeout)),
        };
        Ok(output.truncated_to(toolset.max_output_bytes))
    }
}

impl NamedTools {
    pub fn new(lists: Vec<Vec<Arc<Tool>>>) -> Result<Self, NameClash> {
        let mut named = Self::default();
        for tool in lists.into_iter().flatten() {
            let name = public_name(&tool.toolset.prefix, &tool.spec.name);
            if let Some(other) = named.tools.insert(name.clone(), tool.clone()) {
                let (first, second) = (other.toolset.name.clone(), tool.toolset.name.clone());
                return Err(NameClash { first, second, name });
            }
            named.specs.push(ToolSpec { name, ..tool.spec.clone() });
        }
        Ok(named)
    }
}

impl Tool {
    /// The toolset's tools. If it is a server, this starts one, which lasts as long as they do.
    pub async fn list(
        toolset: &Arc<Toolset>,
        workspace: Option<&Workspace>,
    ) -> Result<Vec<Arc<Self>>, Failure> {
        let mut found = Vec::new();
        match &toolset.source {
            Source::Functions(hooks) => {
                for hook in hooks {
                    let (spec, function) = Function::new(hook)?;
                    found.push((spec, Backend::Function(Box::new(function))));
                }
            }
            Source::Server(server) => {
                let (client, specs) = Client::start(server, workspace).await?;
                found.extend(specs.into_iter().map(|spec| (spec, Backend::Server(client.clone()))));
            }
        }
        if let Some(only) = &toolset.only {
            let names = || found.iter().map(|(spec, _)| spec.name.as_str());
            if let Some(absent) = only.iter().find(|name| !names().any(|known| known == *name)) {
                let advice = match nearest(absent, names()) {
                    Some(name) => format!("did you mean `{name}`?"),
                    None => format!("it has {}", names().collect::<Vec<_>>().join(", ")),
                };
                return Err(failure(format!("it has no tool `{absent}`; {advice}")));
            }
            found.retain(|(spec, _)| only.contains(&spec.name));
        }
        if found.is_empty() {
            return Err(failure("it has no tools"));
        }
        let tool = |(spec, backend)| Arc::new(Self { toolset: toolset.clone(), spec, backend });
        Ok(found.into_iter().map(tool).collect())
    }

    pub async fn stop_server(&self) {
        if let Backend::Server(client) = &self.backend {
            client.stop().await;
        }
    }

    fn is_rerun_on_resume(&self) -> bool {
        self.toolset.rerun_on_resume.unwrap_or_else(|| match &self.backend {
            Backend::Function(function) => function.has_local_effects(),
            Backend::Server(client) => {
                !client.server.is_shared && !matches!(client.server.address, Address::Http(..))
            }
        })
    }
}

/// MCP allows names that providers refuse, such as those with dots.
fn public_name(prefix: &str, name: &str) -> String {
    let full = if prefix.is_empty() { name.to_owned() } else { format!("{prefix}_{name}") };
    let allowed = |c: char| if c.is_ascii_alphanumeric() || c == '-' { c } else { '_' };
    full.chars().map(allowed).take(MAX_NAME_CHARS).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_are_ones_that_providers_accept() {
        assert_eq!(public_name("my wiki", "pages.get-one"), "my_wiki_pages_get-one");
        assert_eq!(public_name("", "search"), "search");
        assert_eq!(public_name("a", &"b".repeat(100)).len(), MAX_NAME_CHARS);
    }
}

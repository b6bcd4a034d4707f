//! Tools that an MCP server provides.

mod connection;

use std::sync::Arc;

use connection::Connection;
use rmcp::ServiceError;
use rmcp::model::{
    CallToolRequestParams, CallToolResult, ContentBlock, MetaObject, RequestMetaObject,
    ResourceContents, Tool,
};
use serde_json::Value;
use tokio::sync::Mutex;
use tokio::time::timeout;

use super::context::ToolContext;
use super::error::failure;
use super::output::ToolOutput;
use super::settings::Server;
use crate::runtime::Workspace;
use crate::types::{Failure, Object, Part, ToolSpec};

/// The keys of `_meta` by which a server reads the task and the state, and writes the state.
const STATE: &str = "rollbook/state";
const TASK: &str = "rollbook/task";
const MAX_PAGES: usize = 100;

pub struct Client {
    pub server: Server,
    /// `None` once the server is lost or stopped.
    connection: Mutex<Option<Arc<Connection>>>,
}

impl Client {
    /// A colocated server needs a `workspace`.
    pub async fn start(
        server: &Server,
        workspace: Option<&Workspace>,
    ) -> Result<(Arc<Self>, Vec<ToolSpec>), Failure> {
        let connection = Connection::open(server, workspace).await?;
        let tools = connection.service.list_all_tools_with_max_pages(MAX_PAGES);
        let tools = match timeout(server.start_timeout, tools).await {
            Ok(Ok(tools)) => tools,
            Ok(Err(error)) => {
                return Err(connection.diagnose("did not list its tools", &error).await);
            }
            Err(late) => return Err(connection.diagnose("did not list its tools", &late).await),
        };
        let connection = Mutex::new(Some(Arc::new(connection)));
        let client = Arc::new(Self { server: server.clone(), connection });
        Ok((client, tools.items.into_iter().map(spec).collect()))
    }

    /// A call is never sent twice, since it may have had its effect.
    pub async fn call(
        &self,
        name: &str,
        arguments: Object,
        ToolContext { task, state, .. }: &ToolContext,
    ) -> Result<ToolOutput, Failure> {
        let mut request = CallToolRequestParams::new(name.to_owned()).with_arguments(arguments);
        let _state_lock = if self.server.sees_state { Some(state.lock().await) } else { None };
        if self.server.sees_state {
            let meta = [(STATE, state.get()), (TASK, task.flattened())];
            let meta = meta.into_iter().map(|(key, value)| (key.to_owned(), value.into()));
            request.meta = Some(RequestMetaObject(MetaObject(meta.collect())));
        }
        let connection = self.connection().await?;
        let mut result = match connection.service.call_tool(request).await {
            Ok(result) => result,
            Err(ServiceError::McpError(error)) => return Ok(ToolOutput::error(error.message)),
            Err(error) => return Err(connection.diagnose("did not answer", &error).await),
        };
        if self.server.sees_state {
            match result.meta.take().and_then(|mut meta| meta.0.remove(STATE)) {
                Some(Value::Object(new)) => state.set(new),
                Some(_) => return Err(failure(format!("`{STATE}` is not an object"))),
                None => {}
            }
        }
        Ok(output(result))
    }

    pub async fn stop(&self) {
        let connection = self.connection.lock().await.take();
        if let Some(connection) = connection.and_then(Arc::into_inner) {
            connection.close().await;
        }
    }

    /// A shared server that has exited is started again, or every later episode would fail. The
    /// server of a single agent run is not, because its state is lost.
    async fn connection(&self) -> Result<Arc<Connection>, Failure> {
        let mut slot = self.connection.lock().await;
        match &*slot {
            Some(open) if !self.server.is_shared || !open.service.is_transport_closed() => {
                Ok(open.clone())
            }
            _ => Ok(slot.insert(Arc::new(Connection::open(&self.server, None).await?)).clone()),
        }
    }
}

fn spec(tool: Tool) -> ToolSpec {
    let mut parameters = Arc::unwrap_or_clone(tool.input_schema);
    // Some providers refuse an object's schema without these.
    parameters.entry("type").or_insert_with(|| "object".into());
    parameters.entry("properties").or_insert_with(|| Object::new().into());
    ToolSpec {
        name: tool.name.into_owned(),
        description: tool.description.unwrap_or_default().into_owned(),
        parameters: parameters.into(),
    }
}

fn output(result: CallToolResult) -> ToolOutput {
    let parts = match result.structured_content {
        Some(value) if result.content.is_empty() => vec![Part::Text { text: value.to_string() }],
        _ => result.content.into_iter().map(part).collect(),
    };
    ToolOutput::of_parts(parts, result.is_error.unwrap_or(false))
}

fn part(block: ContentBlock) -> Part {
    let text = match block {
        ContentBlock::Text(block) => block.text,
        ContentBlock::Image(image) => {
            return Part::Image { url: format!("data:{};base64,{}", image.mime_type, image.data) };
        }
        ContentBlock::Resource(block) => match block.resource {
            ResourceContents::TextResourceContents { text, .. } => text,
            _ => "[a binary resource, not shown]".to_owned(),
        },
        ContentBlock::ResourceLink(link) => format!("[resource {}: {}]", link.name, link.uri),
        _ => "[content that is neither text nor a picture, not shown]".to_owned(),
    };
    Part::Text { text }
}

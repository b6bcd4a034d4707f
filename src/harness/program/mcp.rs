//! Offers an agent's tools to an outside program, as one MCP server without sessions or streams.

use async_trait::async_trait;
use serde_json::{Value, json};

use crate::gateway::ToolServer;
use crate::tools::{ToolOutput, Toolbox};
use crate::types::{Content, Failure, Part, ToolSpec};

/// The server's name, which programs put before its tools' names.
pub const NAME: &str = "task";
/// The revisions of the protocol that this speaks, the newest first.
const VERSIONS: [&str; 4] = ["2025-11-25", "2025-06-18", "2025-03-26", "2024-11-05"];
const NO_SUCH_METHOD: i32 = -32601;
const BAD_PARAMETERS: i32 = -32602;

pub struct Mcp<'a> {
    pub toolbox: &'a Toolbox,
    pub disabled: &'a [String],
}

impl Mcp<'_> {
    pub fn tools(&self) -> impl Iterator<Item = &ToolSpec> {
        self.toolbox.specs().iter().filter(|tool| !self.disabled.contains(&tool.name))
    }

    fn tool(&self, name: &Value) -> Option<&ToolSpec> {
        self.tools().find(|tool| *name == tool.name)
    }
}

#[async_trait]
impl ToolServer for Mcp<'_> {
    async fn answer(&self, message: Value) -> Result<Option<Value>, Failure> {
        let Some((id, method)) = message.get("id").zip(message["method"].as_str()) else {
            return Ok(None);
        };
        let parameters = &message["params"];
        let outcome = match method {
            "initialize" => {
                let asked = VERSIONS.iter().find(|known| parameters["protocolVersion"] == **known);
                Ok(json!({"protocolVersion": asked.unwrap_or(&VERSIONS[0]),
                    "capabilities": {"tools": {}},
                    "serverInfo": {"name": NAME, "version": env!("CARGO_PKG_VERSION")}}))
            }
            "ping" => Ok(json!({})),
            "tools/list" => {
                let tools = self.tools().map(|ToolSpec { name, description, parameters }| {
                    json!({"name": name, "description": description, "inputSchema": parameters})
                });
                Ok(json!({"tools": tools.collect::<Vec<_>>()}))
            }
            "tools/call" => match self.tool(&parameters["name"]) {
                Some(tool) => {
                    let arguments =
                        parameters["arguments"].as_object().cloned().unwrap_or_default();
                    Ok(result(self.toolbox.call(&tool.name, arguments).await?))
                }
                None => Err((BAD_PARAMETERS, format!("there is no tool {}", parameters["name"]))),
            },
            _ => Err((NO_SUCH_METHOD, format!("there is no method `{method}`"))),
        };
        Ok(Some(match outcome {
            Ok(result) => json!({"jsonrpc": "2.0", "id": id, "result": result}),
            Err((code, message)) => {
                json!({"jsonrpc": "2.0", "id": id, "error": {"code": code, "message": message}})
            }
        }))
    }
}

fn result(ToolOutput { content, is_error }: ToolOutput) -> Value {
    let parts = match content {
        Content::Text(text) => vec![Part::Text { text }],
        Content::Parts(parts) => parts,
    };
    let block = |part: &Part| match part {
        Part::Text { text } => json!({"type": "text", "text": text}),
        Part::Image { url } => {
            match url.strip_prefix("data:").and_then(|it| it.split_once(";base64,")) {
                Some((kind, data)) => json!({"type": "image", "mimeType": kind, "data": data}),
                None => json!({"type": "text", "text": url}),
            }
        }
    };
    json!({"content": parts.iter().map(block).collect::<Vec<_>>(), "isError": is_error})
}

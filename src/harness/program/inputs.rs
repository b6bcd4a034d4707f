//! All that a program is told: the conversation, the model's name and the way to the gateway.
//! Nothing else of the task's is here, so it cannot read the answer.

use std::path::Path;
use std::sync::Arc;

use futures_util::future::try_join_all;
use serde_json::{Value, json};

use super::mcp::{self, Mcp};
use crate::gateway::{ProxyEndpoint, Session};
use crate::provider::chat_messages;
use crate::runtime::Runtime;
use crate::types::{Content, Failure, Message, MessageRole, Part};

const PROMPT: &str = "prompt.txt";
const MESSAGES: &str = "messages.json";
const MCP: &str = "mcp.json";
const METRICS: &str = "metrics.json";

pub struct ProgramInputs {
    /// The agent run's own folder. Programs put paths in their prompts, so it is the same on a resume.
    pub dir: String,
    pub model: String,
    pub origin: String,
    pub secret: String,
    /// The URL and the headers of the task's tools, if it has any.
    pub mcp: Option<Value>,
    conversation: Vec<Arc<Message>>,
    addresses: [(&'static str, String); 5],
}

/// Where rollbook's files go: outside the workdir, which is the agent's and may be graded. Codex
/// will not set up its helper programs under `/tmp`.
pub fn root(runtime: &dyn Runtime) -> String {
    if runtime.is_isolated() {
        "/var/tmp/rollbook".to_owned()
    } else {
        Path::new(runtime.workdir()).with_file_name("rollbook").display().to_string()
    }
}

impl ProgramInputs {
    pub async fn new(
        runtime: &dyn Runtime,
        session: &Session,
        endpoint: &ProxyEndpoint,
        conversation: &[Arc<Message>],
        tools: &Mcp<'_>,
    ) -> Result<Self, Failure> {
        let (origin, secret) =
            (runtime.expose_host_port(endpoint.port()).await?, endpoint.secret().to_owned());
        let headers = json!({"Authorization": format!("Bearer {secret}")});
        let server = json!({"type": "http", "url": format!("{origin}/mcp"), "headers": headers});
        Ok(Self {
            dir: format!("{}/{}", root(runtime), session.name()),
            model: session.model().name().to_owned(),
            mcp: tools.tools().next().map(|_| server),
            conversation: conversation.to_vec(),
            addresses: endpoint.variables(&origin),
            origin,
            secret,
        })
    }

    pub fn path(&self, name: &str) -> String {
        format!("{}/{name}", self.dir)
    }

    pub fn metrics_file(&self) -> String {
        self.path(METRICS)
    }

    pub async fn write(&self, runtime: &dyn Runtime) -> Result<(), Failure> {
        let servers =
            Value::Object(self.mcp.iter().map(|it| (mcp::NAME.into(), it.clone())).collect());
        let files = [
            (self.path(PROMPT), self.whole_prompt()),
            (self.path(MESSAGES), chat_messages(&self.conversation).to_string()),
            (self.path(MCP), json!({"mcpServers": servers}).to_string()),
            (self.path(METRICS), String::new()),
        ];
        let writes = files.iter().map(|(path, text)| runtime.write(path, text.as_bytes()));
        try_join_all(writes).await.map(drop)
    }

    pub fn variables(&self) -> Vec<(&'static str, String)> {
        let own = [
            ("ROLLBOOK_MODEL", self.model.clone()),
            ("ROLLBOOK_PROMPT_FILE", self.path(PROMPT)),
            ("ROLLBOOK_MESSAGES_FILE", self.path(MESSAGES)),
            ("ROLLBOOK_MCP_CONFIG", self.path(MCP)),
            ("ROLLBOOK_METRICS_FILE", self.path(METRICS)),
        ];
        self.addresses.iter().cloned().chain(own).collect()
    }

    pub fn system_prompt(&self) -> String {
        let system = self.conversation.iter().filter(|message| message.role == MessageRole::System);
        system.map(|message| message.text()).collect::<Vec<_>>().join("\n\n")
    }

    /// Without the system prompt. Once the model has spoken, each message says whose it is.
    pub fn prompt(&self) -> String {
        let turns =
            || self.conversation.iter().filter(|message| message.role != MessageRole::System);
        let is_dialogue = turns().any(|message| message.role != MessageRole::User);
        let turn = |message: &Arc<Message>| {
            if is_dialogue {
                format!("[{}]\n{}", message.role.as_str(), message.text())
            } else {
                message.text().into_owned()
            }
        };
        turns().map(turn).collect::<Vec<_>>().join("\n\n")
    }

    pub fn has_pictures(&self) -> bool {
        self.conversation.iter().any(|message| match &message.content {
            Content::Parts(parts) => parts.iter().any(|part| matches!(part, Part::Image { .. })),
            Content::Text(_) => false,
        })
    }

    pub fn without_secret(&self, text: &str) -> String {
        text.replace(&self.secret, "<OPENAI_API_KEY>")
    }

    fn whole_prompt(&self) -> String {
        match self.system_prompt() {
            system if system.is_empty() => self.prompt(),
            system => format!("{system}\n\n{}", self.prompt()),
        }
    }
}

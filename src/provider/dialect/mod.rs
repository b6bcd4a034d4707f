//! The wire formats. Each dialect maps the sampling keys to its own names, writes a conversation,
//! and reads a reply, whole or as events.
//!
//! Writing and reading are independent: a [`Reader`] takes the reply to any body in its dialect,
//! so a body that another program wrote can be sent as it is and still be recorded.
//!
//! What a provider wants back unchanged is kept in `Message::provider_state` as one object keyed
//! by the dialect's name, so that it is never sent in another dialect.

mod chat;
mod messages;
mod reader;
mod request;
mod response;
mod responses;

use std::sync::Arc;

use serde::{Deserialize, Serialize, Serializer};
use serde_json::{Value, json};

pub use reader::{Reader, parse};
pub use request::Conversation;

use super::Reply;
use super::client::Client;
use super::route::Route;
use super::sampling::Sampling;
use crate::types::{FinishReason, Message, Object, ToolSpec};

/// The sampling keys that providers refuse in a request with no tools.
pub const ABOUT_TOOLS: [&str; 2] = ["tool_choice", "parallel_tool_calls"];

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Dialect {
    Chat,
    Responses,
    Messages,
}

/// The name of the output limit in Chat Completions. OpenAI's reasoning models refuse the old one,
/// while Ollama and DeepSeek silently ignore the new one.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum LimitField {
    MaxTokens,
    MaxCompletionTokens,
}

impl Dialect {
    pub const ALL: [Self; 3] = [Self::Chat, Self::Responses, Self::Messages];

    /// Relative to a base URL that ends in `/v1`.
    pub fn path(self) -> &'static str {
        match self {
            Self::Chat => "/chat/completions",
            Self::Responses => "/responses",
            Self::Messages => "/messages",
        }
    }

    fn name(self) -> &'static str {
        match self {
            Self::Chat => "chat",
            Self::Responses => "responses",
            Self::Messages => "messages",
        }
    }

    fn keep(self, state: Value, message: &mut Message) {
        message.provider_state.push(Object::from_iter([(self.name().to_owned(), state)]).into());
    }

    fn kept(self, message: &Message) -> Option<&Value> {
        message.provider_state.iter().find_map(|state| state.get(self.name()))
    }
}

/// A conversation as Chat Completions takes it.
pub fn chat_messages(messages: &[Arc<Message>]) -> Value {
    messages.iter().map(|message| chat::sent(message)).collect()
}

/// Writes one model's requests.
pub struct Encoder {
    dialect: Dialect,
    max_tokens: Option<u64>,
    /// The start of every body, up to its closing brace: without tools, and with them.
    plain_head: String,
    tools_head: String,
    /// The model's name and the sampling keys, as each dialect spells them.
    imposed: [Object; 3],
}

impl Encoder {
    pub fn new(dialect: Dialect, route: &Route, client: &Client, sampling: &Sampling) -> Self {
        let imposed = Dialect::ALL.map(|dialect| {
            let mut fields = Object::from_iter([("model".to_owned(), json!(route.model))]);
            fields.extend(sampling.fields());
            match dialect {
                Dialect::Chat => chat::translate(&mut fields, route, client),
                Dialect::Responses => responses::translate(&mut fields),
                Dialect::Messages => messages::translate(&mut fields),
            }
            fields
        });
        let mut fields = imposed[dialect as usize].clone();
        if client.stream() {
            fields.insert("stream".into(), true.into());
        }
        match dialect {
            Dialect::Chat => chat::add_defaults(&mut fields, client),
            Dialect::Responses => responses::add_defaults(&mut fields, route),
            Dialect::Messages => messages::add_defaults(&mut fields),
        }
        let head = |fields: &Object| {
            let mut text = json!(fields).to_string();
            text.pop();
            text
        };
        let tools_head = head(&fields);
        fields.retain(|name, _| !ABOUT_TOOLS.contains(&name.as_str()));
        let (max_tokens, plain_head) = (sampling.max_tokens(), head(&fields));
        Self { dialect, max_tokens, plain_head, tools_head, imposed }
    }

    /// What replaces the fields of these names in an outside program's request.
    pub fn imposed(&self, dialect: Dialect) -> &Object {
        &self.imposed[dialect as usize]
    }

    /// `size` is a guess at the conversation's bytes.
    pub fn encode(&self, messages: &[Arc<Message>], tools: &[ToolSpec], size: usize) -> Vec<u8> {
        let head = if tools.is_empty() { &self.plain_head } else { &self.tools_head };
        let mut body = Body(Vec::with_capacity(head.len() + size + size / 4 + 128));
        body.0.extend_from_slice(head.as_bytes());
        match self.dialect {
            Dialect::Chat => chat::write(&mut body, messages, tools),
            Dialect::Responses => responses::write(&mut body, messages, tools),
            Dialect::Messages => messages::write(&mut body, messages, tools),
        }
        body.0.push(b'}');
        body.0
    }

    /// Ollama says `tool_calls`, and llama.cpp's Responses `completed`, of a reply that the output
    /// limit cut off. The count gives it away.
    pub fn notice_truncation(&self, dialect: Dialect, mut reply: Reply) -> Reply {
        let may_hide_it =
            dialect == Dialect::Responses || reply.finish_reason == Some(FinishReason::ToolCalls);
        if may_hide_it && self.max_tokens.is_some() && reply.usage.output_tokens == self.max_tokens
        {
            reply.finish_reason = Some(FinishReason::Length);
        }
        reply
    }
}

/// A JSON object that has at least one field and is still open.
struct Body(Vec<u8>);

impl Body {
    fn field(&mut self, name: &str, value: impl Serialize) {
        for piece in [",\"", name, "\":"] {
            self.0.extend_from_slice(piece.as_bytes());
        }
        serde_json::to_writer(&mut self.0, &value).expect("wire types have only string keys");
    }
}

/// Serialises an iterator as a list without collecting it.
struct List<I>(I);

impl<I: Iterator<Item: Serialize> + Clone> Serialize for List<I> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.0.clone())
    }
}

fn rename(fields: &mut Object, from: &str, to: &str) {
    if let Some(value) = fields.shift_remove(from) {
        fields.entry(to).or_insert(value);
    }
}

/// Moves the field `from` to `table.name`, unless the user has set that too.
fn nest(fields: &mut Object, from: &str, table: &str, name: &str) {
    if let Some(value) = fields.shift_remove(from)
        && let Value::Object(table) = fields.entry(table).or_insert_with(|| json!({}))
    {
        table.entry(name).or_insert(value);
    }
}

#[cfg(test)]
mod testing {
    use super::*;
    use crate::config::Table;
    use crate::provider::fault::Fault;
    use crate::types::{Content, MessageRole, Part, ToolCall};

    /// The body that `config` gives for a conversation.
    pub fn body(
        dialect: Dialect,
        config: Value,
        messages: Vec<Message>,
        tools: &[ToolSpec],
    ) -> Value {
        let root = Table::of(config);
        let (client, sampling) = (Client::read(&root).unwrap(), Sampling::read(&root).unwrap());
        let name = root.require::<String>("model").unwrap();
        let route = Route::find(&name, None, |_| None).unwrap().unwrap();
        let messages: Vec<_> = messages.into_iter().map(Arc::new).collect();
        let body = Encoder::new(dialect, &route, &client, &sampling).encode(&messages, tools, 0);
        serde_json::from_slice(&body).unwrap()
    }

    /// Reads `body` one byte at a time.
    pub fn read(dialect: Dialect, body: impl ToString) -> Result<Reply, Fault> {
        let mut reader = Reader::new(dialect);
        body.to_string().bytes().try_for_each(|byte| reader.push(vec![byte].into()))?;
        reader.finish()
    }

    pub fn events(events: &[Value]) -> String {
        events.iter().map(|event| format!("data: {event}\n\n")).collect()
    }

    /// A system prompt, a question with a picture, a tool call and its result.
    pub fn conversation() -> (Vec<Message>, [ToolSpec; 1]) {
        let picture = Part::Image { url: "data:image/png;base64,AAAA".into() };
        let question = Content::Parts(vec![Part::Text { text: "What?".into() }, picture]);
        let mut call = Message::new(MessageRole::Assistant, "");
        call.tool_calls.push(ToolCall {
            id: "c1".into(),
            name: "look".into(),
            arguments: r#"{"x":1}"#.into(),
        });
        let mut result = Message::new(MessageRole::Tool, "a cat");
        result.tool_call_id = Some("c1".into());
        let parameters = json!({"type": "object"});
        let tool = ToolSpec { name: "look".into(), description: "Looks.".into(), parameters };
        let system = Message::new(MessageRole::System, "Be brief.");
        (vec![system, Message::new(MessageRole::User, question), call, result], [tool])
    }
}

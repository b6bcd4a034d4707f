//! Writes the bodies of rollbook's own requests.

use std::sync::Arc;

use serde_json::json;

use super::body::{Body, TOOL_FIELDS};
use super::kind::Dialect;
use crate::provider::client::ClientSettings;
use crate::provider::reply::Reply;
use crate::provider::route::Route;
use crate::provider::sampling::Sampling;
use crate::types::{FinishReason, Message, Object, ToolSpec};

/// Writes one model's requests.
pub struct Encoder {
    dialect: Dialect,
    max_tokens: Option<u64>,
    /// The start of every body, up to its closing brace: without tools, and with them.
    plain_head: String,
    tools_head: String,
    /// The model's name and the sampling keys, as each dialect spells them.
    overrides: [Object; 3],
}

impl Encoder {
    pub fn new(
        dialect: Dialect,
        route: &Route,
        client: &ClientSettings,
        sampling: &Sampling,
    ) -> Self {
        let overrides = Dialect::ALL.map(|dialect| {
            let mut fields = Object::from_iter([("model".to_owned(), json!(route.model))]);
            fields.extend(sampling.fields());
            dialect.codec().translate_sampling(&mut fields, route, client);
            fields
        });
        let mut fields = overrides[dialect as usize].clone();
        if client.stream() {
            fields.insert("stream".into(), true.into());
        }
        dialect.codec().add_defaults(&mut fields, route, client);
        let head = |fields: &Object| {
            let mut text = json!(fields).to_string();
            text.pop();
            text
        };
        let tools_head = head(&fields);
        fields.retain(|name, _| !TOOL_FIELDS.contains(&name.as_str()));
        let (max_tokens, plain_head) = (sampling.max_tokens(), head(&fields));
        Self { dialect, max_tokens, plain_head, tools_head, overrides }
    }

    /// What replaces the fields of these names in an outside program's request.
    pub fn overrides(&self, dialect: Dialect) -> &Object {
        &self.overrides[dialect as usize]
    }

    /// `size` is a guess at the conversation's bytes.
    pub fn encode(&self, messages: &[Arc<Message>], tools: &[ToolSpec], size: usize) -> Vec<u8> {
        let head = if tools.is_empty() { &self.plain_head } else { &self.tools_head };
        let mut body = Body::new(head, size + size / 4 + 128);
        self.dialect.codec().write_conversation(&mut body, messages, tools);
        body.finish()
    }

    /// Corrects the finish reason of a reply that used its whole output limit, where the server
    /// may have reported another.
    pub fn detect_truncation(&self, dialect: Dialect, mut reply: Reply) -> Reply {
        let is_at_limit = self.max_tokens.is_some() && reply.usage.output_tokens == self.max_tokens;
        if is_at_limit && dialect.codec().may_hide_truncation(reply.finish_reason.as_ref()) {
            reply.finish_reason = Some(FinishReason::Length);
        }
        reply
    }
}

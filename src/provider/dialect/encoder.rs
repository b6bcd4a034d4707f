//! Writes the bodies of rollbook's own requests.

use std::sync::{Arc, OnceLock};

use serde_json::json;

use super::body::{Body, TOOL_FIELDS};
use super::kind::Dialect;
use super::schema::without_root_branches;
use crate::provider::client::ClientSettings;
use crate::provider::reply::Reply;
use crate::provider::route::Route;
use crate::provider::sampling::Sampling;
use crate::types::{FinishReason, Message, Object, ToolSpec};

/// Writes one model's requests.
pub struct Encoder {
    max_tokens: Option<u64>,
    /// Indexed by dialect.
    settings: [Settings; 3],
    /// Those for Messages, with the limit that a stored run began with.
    kept: OnceLock<Settings>,
}

/// All of a request but its conversation, as one dialect spells it.
struct Settings {
    /// The model's name and the sampling keys.
    overrides: Object,
    /// Those, and what rollbook adds to its own requests.
    fields: Object,
    /// `fields` as the start of a body, up to its closing brace: without tools, and with them.
    plain_head: String,
    tools_head: String,
}

impl Settings {
    fn new(dialect: Dialect, route: &Route, client: &ClientSettings, sampling: &Sampling) -> Self {
        let mut overrides = Object::from_iter([("model".to_owned(), json!(route.model))]);
        overrides.extend(sampling.fields());
        dialect.codec().translate_sampling(&mut overrides, route, client);
        let mut fields = overrides.clone();
        if client.stream() {
            fields.insert("stream".into(), true.into());
        }
        dialect.codec().add_defaults(&mut fields, route, client);
        Self::with_fields(overrides, fields)
    }

    fn with_fields(overrides: Object, mut fields: Object) -> Self {
        let head = |fields: &Object| {
            let mut text = json!(fields).to_string();
            text.pop();
            text
        };
        let tools_head = head(&fields);
        fields.retain(|name, _| !TOOL_FIELDS.contains(&name.as_str()));
        Self { overrides, plain_head: head(&fields), tools_head, fields }
    }
}

impl Encoder {
    pub fn new(route: &Route, client: &ClientSettings, sampling: &Sampling) -> Self {
        let settings = Dialect::ALL.map(|dialect| Settings::new(dialect, route, client, sampling));
        Self { max_tokens: sampling.max_tokens(), settings, kept: OnceLock::new() }
    }

    /// The output limit that rollbook adds, if the dialect requires one and the user set none.
    pub fn default_max_tokens(&self, dialect: Dialect) -> Option<u64> {
        let Settings { overrides, fields, .. } = self.settings(dialect);
        fields.get("max_tokens").filter(|_| !overrides.contains_key("max_tokens"))?.as_u64()
    }

    /// Sends `limit` in place of today's [default](Self::default_max_tokens).
    pub fn keep_max_tokens(&self, limit: u64) {
        if self.default_max_tokens(Dialect::Messages).is_some_and(|today| today != limit) {
            let Settings { overrides, fields, .. } = self.settings(Dialect::Messages);
            // `fields` has lost those that go only with tools.
            let mut fields: Object = overrides.clone().into_iter().chain(fields.clone()).collect();
            fields.insert("max_tokens".into(), limit.into());
            self.kept.get_or_init(|| Settings::with_fields(overrides.clone(), fields));
        }
    }

    /// What replaces the fields of these names in an outside program's request.
    pub fn overrides(&self, dialect: Dialect) -> &Object {
        &self.settings(dialect).overrides
    }

    /// `size` is a guess at the conversation's bytes.
    pub fn encode(
        &self,
        dialect: Dialect,
        messages: &[Arc<Message>],
        tools: &[ToolSpec],
        size: usize,
    ) -> Vec<u8> {
        let Settings { fields, plain_head, tools_head, .. } = self.settings(dialect);
        let head = if tools.is_empty() { plain_head } else { tools_head };
        let mut body = Body::new(head, size + size / 4 + 128);
        let tools = without_root_branches(tools);
        dialect.codec().write_conversation(&mut body, fields, messages, &tools);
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

    fn settings(&self, dialect: Dialect) -> &Settings {
        let kept = self.kept.get().filter(|_| dialect == Dialect::Messages);
        kept.unwrap_or(&self.settings[dialect as usize])
    }
}

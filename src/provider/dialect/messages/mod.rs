//! Anthropic's Messages.

mod decode;
mod encode;
mod serve;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use reqwest::header::{AUTHORIZATION, HeaderMap, HeaderValue};
use serde_json::{Value, json};

use super::assembler::Assembler;
use super::body::{Body, nest, rename};
use super::codec::{ApiKey, Codec};
use super::conversation::Conversation;
use super::respond::{ApiError, named_event};
use crate::provider::client::ClientSettings;
use crate::provider::reply::Reply;
use crate::provider::route::Route;
use crate::provider::vendors::Vendor;
use crate::types::{Message, Object, ToolSpec};

const API_VERSION: &str = "2023-06-01";
/// The dialect requires a limit, and a small local server refuses a high one. In the first release,
/// every model had this one.
pub const DEFAULT_MAX_TOKENS: u64 = 8192;
/// Thinking counts against the limit, and a low one would cut off the hardest tasks.
const CLAUDE_MAX_TOKENS: u64 = 32_000;
/// A longer reply can outlast the time for which Anthropic keeps a silent connection open.
const MAX_UNSTREAMED_TOKENS: u64 = 21_333;

pub struct Messages;

impl Codec for Messages {
    fn translate_sampling(&self, fields: &mut Object, _: &Route, _: &ClientSettings) {
        nest(fields, "reasoning_effort", "output_config", "effort");
        if let Some(stop) = fields.get_mut("stop").filter(|stop| stop.is_string()) {
            *stop = json!([stop]);
        }
        rename(fields, "stop", "stop_sequences");
        if let Some(choice) = fields.get_mut("tool_choice").filter(|choice| choice.is_string()) {
            let kind = if choice == "required" { "any".into() } else { choice.take() };
            *choice = json!({"type": kind});
        }
        if fields.shift_remove("parallel_tool_calls") == Some(false.into())
            && let Value::Object(choice) =
                fields.entry("tool_choice").or_insert(json!({"type": "auto"}))
        {
            choice.insert("disable_parallel_tool_use".into(), true.into());
        }
    }

    fn add_defaults(&self, fields: &mut Object, route: &Route, client: &ClientSettings) {
        let model = route.model.to_lowercase();
        let is_claude = model.contains("claude");
        // Before 3.7 they did not think, and wrote 8192 tokens at most.
        let is_early = model.contains("claude-3") && !model.contains("claude-3-7");
        let default = if is_claude && !is_early { CLAUDE_MAX_TOKENS } else { DEFAULT_MAX_TOKENS };
        let limit = fields.entry("max_tokens").or_insert(default.into()).as_u64();
        if is_claude && limit > Some(MAX_UNSTREAMED_TOKENS) && client.allows_stream() {
            fields.insert("stream".into(), true.into());
        }
    }

    fn add_headers(&self, headers: &mut HeaderMap, key: Option<&ApiKey>, route: &Route) {
        headers.entry("anthropic-version").or_insert(HeaderValue::from_static(API_VERSION));
        let Some(key) = key else { return };
        headers.entry("x-api-key").or_insert(key.bare.clone());
        // Other servers of this dialect differ on which header they read.
        if route.vendor != Some(Vendor::Anthropic) {
            headers.entry(AUTHORIZATION).or_insert(key.bearer.clone());
        }
    }

    fn write_conversation(
        &self,
        body: &mut Body,
        settings: &Object,
        messages: &[Arc<Message>],
        tools: &[ToolSpec],
    ) {
        encode::write(body, settings, messages, tools);
    }

    fn assembler(&self) -> Box<dyn Assembler> {
        Box::<decode::MessagesAssembler>::default()
    }

    fn system_field(&self) -> Option<&'static str> {
        Some("system")
    }

    fn turns_field(&self) -> &'static str {
        "messages"
    }

    fn read_turns(&self, turns: Vec<Value>, conversation: &mut Conversation) {
        serve::read_turns(turns, conversation);
    }

    fn dropped_fields(&self, overrides: &Object) -> &'static [&'static str] {
        // Anthropic refuses a request with both, so the run's one must replace the program's other.
        const EITHER: [&str; 2] = ["temperature", "top_p"];
        if EITHER.iter().any(|name| overrides.contains_key(*name)) { &EITHER } else { &[] }
    }

    fn write_reply(&self, model: &str, reply: &Reply) -> Value {
        serve::write_reply(model, reply)
    }

    fn write_stream(&self, whole: Value) -> String {
        serve::write_stream(whole)
    }

    fn error_body(&self, error: ApiError) -> Value {
        json!({"type": "error", "error": {"type": error.kind(), "message": error.message}})
    }

    fn error_event(&self, body: Value) -> String {
        named_event(&body)
    }
}

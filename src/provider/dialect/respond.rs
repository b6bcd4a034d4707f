//! What the dialects share in writing replies and errors for a program that calls rollbook.

use serde_json::{Value, json};
use uuid::Uuid;

use crate::types::Message;

/// An error to report as a provider would.
#[derive(Clone, Copy)]
pub struct ApiError<'a> {
    pub status: u16,
    pub code: &'a str,
    pub message: &'a str,
}

impl ApiError<'_> {
    /// The error's `type`, which all the dialects spell alike.
    pub fn kind(self) -> &'static str {
        match self.status {
            401 => "authentication_error",
            403 => "permission_error",
            404 => "not_found_error",
            429 => "rate_limit_error",
            500.. => "api_error",
            _ => "invalid_request_error",
        }
    }

    pub fn openai_body(self) -> Value {
        let Self { code, message, .. } = self;
        json!({"error": {"message": message, "type": self.kind(), "param": null, "code": code}})
    }
}

/// The text of `message`, or `None` if it consists only of tool calls.
pub fn reply_text(message: &Message) -> Option<String> {
    let text = message.text();
    let has_only_calls = text.is_empty() && !message.tool_calls.is_empty();
    if has_only_calls { None } else { Some(text.into_owned()) }
}

/// A server-sent event that is named after the `type` in its data.
pub fn named_event(event: &Value) -> String {
    format!("event: {}\ndata: {event}\n\n", event["type"].as_str().unwrap_or_default())
}

pub fn new_id(prefix: &str) -> String {
    format!("{prefix}{}", Uuid::new_v4().simple())
}

pub fn unix_time() -> i64 {
    jiff::Timestamp::now().as_second()
}

//! Writes replies and errors as a provider would, for a program that calls rollbook.
//!
//! A program normally gets the provider's own bytes. A reply is written here when those will not
//! do: there are none, they are not in the form that was asked for, or the reply was mended.

use serde_json::{Value, json};
use uuid::Uuid;

use super::Dialect;
use crate::provider::Reply;
use crate::types::{FinishReason, Message, Object, ToolCall, Usage};

impl Dialect {
    pub(in crate::provider) fn respond(
        self,
        model: &str,
        reply: &Reply,
        as_stream: bool,
    ) -> String {
        let whole = match self {
            Self::Chat => completion(model, reply),
            Self::Responses => response(model, reply),
            Self::Messages => message(model, reply),
        };
        match self {
            _ if !as_stream => whole.to_string(),
            Self::Chat => completion_stream(whole),
            Self::Responses => response_stream(whole),
            Self::Messages => message_stream(whole),
        }
    }

    pub fn error_body(self, status: u16, code: &str, message: &str) -> Value {
        let kind = match status {
            401 => "authentication_error",
            403 => "permission_error",
            404 => "not_found_error",
            429 => "rate_limit_error",
            500.. => "api_error",
            _ => "invalid_request_error",
        };
        match self {
            Self::Messages => json!({"type": "error", "error": {"type": kind, "message": message}}),
            _ => json!({"error": {"message": message, "type": kind, "param": null, "code": code}}),
        }
    }

    /// An error in a stream whose status has been sent already.
    pub fn error_event(self, status: u16, code: &str, message: &str) -> String {
        let body = self.error_body(status, code, message);
        match self {
            Self::Chat => format!("data: {body}\n\n"),
            Self::Messages => named(&body),
            // Some clients read the error beside the response, and some the one inside it.
            Self::Responses => named(&json!({"type": "response.failed", "error": body["error"],
                "response": {"status": "failed", "output": [], "error": body["error"]}})),
        }
    }
}

fn completion(model: &str, Reply { message, finish_reason, usage, .. }: &Reply) -> Value {
    let said = super::chat::sent(message);
    let mut whole = json!({"id": id("chatcmpl-"), "object": "chat.completion", "created": now(),
        "model": model, "choices": [{"index": 0, "message": said,
            "finish_reason": finish_reason.as_ref().map_or("stop", FinishReason::as_str)}]});
    if usage.output_tokens.is_some() {
        whole["usage"] = openai_usage(usage, "prompt", "completion");
    }
    whole
}

fn completion_stream(mut whole: Value) -> String {
    let (mut choice, usage) = (whole["choices"][0].take(), whole["usage"].take());
    let mut delta = choice["message"].take();
    let calls = delta.get_mut("tool_calls").and_then(Value::as_array_mut);
    calls.into_iter().flatten().zip(0..).for_each(|(call, at)| call["index"] = json!(at));
    let chunk = |choices: Value, usage: &Value| {
        let fields = json!({"object": "chat.completion.chunk", "choices": choices, "usage": usage});
        format!("data: {}\n\n", with(&whole, fields))
    };
    let said = json!([{"index": 0, "delta": delta, "finish_reason": null}]);
    let end = json!([{"index": 0, "delta": {}, "finish_reason": choice["finish_reason"]}]);
    let counts = if usage.is_null() { String::new() } else { chunk(json!([]), &usage) };
    chunk(said, &Value::Null) + &chunk(end, &Value::Null) + &counts + "data: [DONE]\n\n"
}

fn response(model: &str, Reply { message, finish_reason, usage, .. }: &Reply) -> Value {
    let output = Dialect::Responses.kept(message).cloned().unwrap_or_else(|| {
        let part = |text| json!({"type": "output_text", "text": text, "annotations": []});
        let said = text(message).map(|text| {
            json!({"type": "message", "id": id("msg_"), "role": "assistant", "status": "completed",
                "content": [part(text)]})
        });
        let calls = message.tool_calls.iter().map(|call| {
            json!({"type": "function_call", "id": id("fc_"), "status": "completed",
                "call_id": call.id, "name": call.name, "arguments": call.arguments})
        });
        said.into_iter().chain(calls).collect()
    });
    let cut_by = match finish_reason {
        Some(FinishReason::Length) => Some("max_output_tokens"),
        Some(FinishReason::Other(reason)) => Some(reason.as_str()),
        _ => None,
    };
    json!({"id": id("resp_"), "object": "response", "created_at": now(), "model": model,
        "status": if cut_by.is_some() { "incomplete" } else { "completed" }, "error": null,
        "incomplete_details": cut_by.map(|reason| json!({"reason": reason})), "output": output,
        "tools": [], "tool_choice": "auto", "parallel_tool_calls": true,
        "usage": usage.output_tokens.map(|_| openai_usage(usage, "input", "output"))})
}

fn response_stream(whole: Value) -> String {
    let begun = with(&whole, json!({"status": "in_progress", "output": [], "usage": null}));
    let mut events = vec![("created", json!({"response": begun}))];
    for (item, at) in list(&whole["output"]).zip(0..) {
        let event = |fields| with(&json!({"output_index": at, "item_id": item["id"]}), fields);
        let (blank, parts) = match item["type"].as_str() {
            Some("message") => (json!({"content": []}), &item["content"]),
            Some("function_call") => (json!({"arguments": ""}), &Value::Null),
            _ => (json!({}), &Value::Null),
        };
        events.push(("output_item.added", event(json!({"item": with(item, blank)}))));
        for (part, at) in list(parts).zip(0..) {
            let (blank, text) = (with(part, json!({"text": ""})), &part["text"]);
            let of_part = |name: &str, value| event(json!({"content_index": at, name: value}));
            events.extend([
                ("content_part.added", of_part("part", &blank)),
                ("output_text.delta", of_part("delta", text)),
                ("output_text.done", of_part("text", text)),
                ("content_part.done", of_part("part", part)),
            ]);
        }
        if let Some(arguments) = item["arguments"].as_str() {
            events.push(("function_call_arguments.delta", event(json!({"delta": arguments}))));
            events.push(("function_call_arguments.done", event(json!({"arguments": arguments}))));
        }
        events.push(("output_item.done", event(json!({"item": item}))));
    }
    events.push((whole["status"].as_str().unwrap_or_default(), json!({"response": whole})));
    let numbered = events.into_iter().zip(0..).map(|((kind, fields), number)| {
        with(&json!({"type": format!("response.{kind}"), "sequence_number": number}), fields)
    });
    numbered.map(|event| named(&event)).collect()
}

fn message(model: &str, Reply { message, finish_reason, usage, .. }: &Reply) -> Value {
    let content = Dialect::Messages.kept(message).cloned().unwrap_or_else(|| {
        let said = text(message).map(|text| json!({"type": "text", "text": text}));
        let calls = message.tool_calls.iter().map(|ToolCall { id, name, arguments }| {
            let input: Object = serde_json::from_str(arguments).unwrap_or_default();
            json!({"type": "tool_use", "id": id, "name": name, "input": input})
        });
        said.into_iter().chain(calls).collect()
    });
    let stop_reason = match finish_reason {
        None | Some(FinishReason::Stop) => "end_turn",
        Some(FinishReason::Length) => "max_tokens",
        Some(FinishReason::ToolCalls) => "tool_use",
        Some(FinishReason::Other(reason)) => reason,
    };
    let [input, cached, output] = counts(usage);
    json!({"id": id("msg_"), "type": "message", "role": "assistant", "model": model,
        "content": content, "stop_reason": stop_reason, "stop_sequence": null,
        "usage": {"input_tokens": input.saturating_sub(cached), "cache_read_input_tokens": cached,
            "output_tokens": output}})
}

fn message_stream(whole: Value) -> String {
    let begun = with(&whole, json!({"content": [], "stop_reason": null}));
    let mut events = vec![json!({"type": "message_start", "message": begun})];
    for (block, index) in list(&whole["content"]).zip(0..) {
        let (mut start, mut deltas) = (block.clone(), Vec::new());
        for name in ["text", "thinking", "signature"] {
            if let Some(piece) = start.get_mut(name) {
                let piece = std::mem::replace(piece, json!(""));
                deltas.push(json!({"type": format!("{name}_delta"), name: piece}));
            }
        }
        if let Some(input) = start.get_mut("input") {
            let input = std::mem::replace(input, json!({})).to_string();
            deltas.push(json!({"type": "input_json_delta", "partial_json": input}));
        }
        events.push(json!({"type": "content_block_start", "index": index, "content_block": start}));
        for delta in deltas {
            events.push(json!({"type": "content_block_delta", "index": index, "delta": delta}));
        }
        events.push(json!({"type": "content_block_stop", "index": index}));
    }
    let delta = json!({"stop_reason": whole["stop_reason"], "stop_sequence": null});
    events.push(json!({"type": "message_delta", "delta": delta, "usage": whole["usage"]}));
    events.push(json!({"type": "message_stop"}));
    events.iter().map(named).collect()
}

fn openai_usage(usage: &Usage, sent: &str, written: &str) -> Value {
    let [input, cached, output] = counts(usage);
    let reasoning = usage.reasoning_tokens.unwrap_or(0);
    json!({format!("{sent}_tokens"): input, format!("{written}_tokens"): output,
        "total_tokens": usage.total_tokens(),
        format!("{sent}_tokens_details"): {"cached_tokens": cached},
        format!("{written}_tokens_details"): {"reasoning_tokens": reasoning}})
}

/// Clients require numbers here. The record keeps what is unknown as unknown.
fn counts(usage: &Usage) -> [u64; 3] {
    [usage.input_tokens, usage.cached_tokens, usage.output_tokens].map(Option::unwrap_or_default)
}

fn text(message: &Message) -> Option<String> {
    let text = message.text();
    (!text.is_empty() || message.tool_calls.is_empty()).then(|| text.into_owned())
}

fn with(object: &Value, changes: Value) -> Value {
    let mut fields = object.as_object().cloned().unwrap_or_default();
    if let Value::Object(changes) = changes {
        fields.extend(changes);
    }
    fields.into()
}

fn list(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}

fn named(event: &Value) -> String {
    format!("event: {}\ndata: {event}\n\n", event["type"].as_str().unwrap_or_default())
}

fn id(prefix: &str) -> String {
    format!("{prefix}{}", Uuid::new_v4().simple())
}

fn now() -> i64 {
    jiff::Timestamp::now().as_second()
}

#[cfg(test)]
mod tests {
    use super::super::testing::{conversation, read};
    use super::*;
    use crate::provider::fault::Cause;

    #[test]
    fn a_written_reply_or_error_reads_back_in_every_dialect_and_form() {
        let message = Message { content: "Looking.".into(), ..conversation().0.remove(2) };
        let (input_tokens, cached_tokens, output_tokens) = (Some(9), Some(4), Some(2));
        let usage = Usage { input_tokens, cached_tokens, output_tokens, ..Usage::default() };
        let finish_reason = Some(FinishReason::ToolCalls);
        let reply = Reply { message, finish_reason, usage, response: None, tokens: None };
        for dialect in Dialect::ALL {
            for as_stream in [false, true] {
                let mut found = read(dialect, dialect.respond("m", &reply, as_stream)).unwrap();
                found.usage.reasoning_tokens = None;
                assert_eq!(found, reply, "{dialect:?} {as_stream}");
            }
            let error = dialect.error_event(429, "rate_limit_exceeded", "Slow down.");
            assert_eq!(read(dialect, error).unwrap_err().cause, Cause::RateLimited);
        }
    }
}

//! OpenAI's Responses, without state on the server: every request carries the whole conversation.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::reader::{
    Assembler, MAX_PARTS, OpenAiUsage, cut_short, into_text, parse, too_large, unreadable,
};
use super::{Body, Dialect, List, nest, rename};
use crate::provider::fault::Fault;
use crate::provider::route::Route;
use crate::types::{
    Content, FinishReason, Message, MessageRole, Object, Part, ToolCall, ToolSpec, Usage,
};

pub fn translate(fields: &mut Object) {
    rename(fields, "max_tokens", "max_output_tokens");
    nest(fields, "reasoning_effort", "reasoning", "effort");
    nest(fields, "verbosity", "text", "verbosity");
}

pub fn add_defaults(fields: &mut Object, route: &Route) {
    fields.entry("store").or_insert(false.into());
    // Models that do not reason refuse to be asked for it.
    let name = route.model.rsplit('/').next().unwrap_or_default();
    let reasons = ["gpt-5", "o1", "o3", "o4"].iter().any(|family| name.starts_with(family));
    if fields.contains_key("reasoning") || (reasons && !name.contains("-chat")) {
        fields.entry("include").or_insert(json!(["reasoning.encrypted_content"]));
    }
}

/// The items of one reply, in a request.
pub fn said(items: Vec<Value>) -> Message {
    let mut assembly =
        Assembly { items, finish_reason: Some(FinishReason::Stop), ..Assembly::default() };
    assembly.finish().map_or_else(unreadable, |(message, _)| message)
}

pub fn write(body: &mut Body, messages: &[Arc<Message>], tools: &[ToolSpec]) {
    let mut input = Vec::with_capacity(messages.len());
    for message in messages {
        if let Some(kept) = Dialect::Responses.kept(message).and_then(Value::as_array) {
            input.extend(kept.iter().map(Item::Kept));
        } else if let Some(call_id) = &message.tool_call_id {
            input.push(Item::FunctionCallOutput { call_id, output: sent(message) });
        } else {
            if message.tool_calls.is_empty() || !message.text().is_empty() {
                input.push(Item::Message { role: message.role, content: sent(message) });
            }
            input.extend(message.tool_calls.iter().map(|ToolCall { id, name, arguments }| {
                Item::FunctionCall { call_id: id, name, arguments }
            }));
        }
    }
    body.field("input", input);
    if !tools.is_empty() {
        body.field("tools", List(tools.iter().map(|spec| SentTool { spec, strict: false })));
    }
}

#[derive(Serialize)]
#[serde(tag = "type", rename = "function")]
struct SentTool<'a> {
    #[serde(flatten)]
    spec: &'a ToolSpec,
    /// On by default in this dialect alone, where it would make optional parameters required.
    strict: bool,
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Item<'a> {
    Message {
        role: MessageRole,
        content: Sent<'a>,
    },
    FunctionCall {
        call_id: &'a str,
        name: &'a str,
        arguments: &'a str,
    },
    FunctionCallOutput {
        call_id: &'a str,
        output: Sent<'a>,
    },
    #[serde(untagged)]
    Kept(&'a Value),
}

#[derive(Serialize)]
#[serde(untagged)]
enum Sent<'a> {
    Text(&'a str),
    Parts(Vec<SentPart<'a>>),
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum SentPart<'a> {
    InputText { text: &'a str },
    OutputText { text: &'a str },
    InputImage { image_url: &'a str, detail: &'a str },
}

fn sent<'a>(message: &'a Message) -> Sent<'a> {
    let part = |part: &'a Part| match part {
        Part::Text { text } if message.role == MessageRole::Assistant => {
            SentPart::OutputText { text }
        }
        Part::Text { text } => SentPart::InputText { text },
        Part::Image { url } => SentPart::InputImage { image_url: url, detail: "auto" },
    };
    match &message.content {
        Content::Text(text) => Sent::Text(text),
        Content::Parts(parts) => Sent::Parts(parts.iter().map(part).collect()),
    }
}

#[derive(Deserialize)]
struct Response {
    status: Option<String>,
    output: Option<Vec<Value>>,
    usage: Option<OpenAiUsage>,
    error: Option<Value>,
    incomplete_details: Option<Value>,
}

#[derive(Deserialize)]
struct Event {
    r#type: Option<String>,
    response: Option<Response>,
    item: Option<Value>,
    error: Option<Value>,
}

#[derive(Default)]
pub struct Assembly {
    items: Vec<Value>,
    usage: Usage,
    /// Set by the end of the response.
    finish_reason: Option<FinishReason>,
}

impl Assembler for Assembly {
    fn whole(&mut self, body: &[u8]) -> Result<(), Fault> {
        let response: Response = parse(body)?;
        if response.output.is_none() && response.error.is_none() && response.status.is_none() {
            return Err(Fault::broken(format!(
                "the reply has no output: {}",
                parse::<Value>(body)?
            )));
        }
        self.end(response, "completed")
    }

    fn event(&mut self, data: &str) -> Result<bool, Fault> {
        if data == "[DONE]" {
            return Ok(true);
        }
        let event: Event = parse(data.as_bytes())?;
        let kind = event.r#type.as_deref().unwrap_or_default();
        if kind == "error" || event.error.is_some() {
            return Err(Fault::reported(&parse(data.as_bytes())?));
        }
        match (kind.strip_prefix("response."), event.response) {
            (Some("output_item.done"), _) => self.items.extend(event.item),
            (Some(status @ ("completed" | "incomplete" | "failed")), Some(response)) => {
                self.end(response, status)?;
            }
            _ => {}
        }
        if self.items.len() > MAX_PARTS {
            Err(too_large())
        } else {
            Ok(self.finish_reason.is_some())
        }
    }

    fn usage(&self) -> Usage {
        self.usage
    }

    fn finish(&mut self) -> Result<(Message, Option<FinishReason>), Fault> {
        let finish_reason = self.finish_reason.take().ok_or_else(cut_short)?;
        let mut message = Message::new(MessageRole::Assistant, "");
        let (mut said, mut thoughts, mut is_plain) = (Vec::new(), Vec::new(), true);
        for item in &self.items {
            let field = |name: &str| into_text(item[name].clone());
            match item["type"].as_str().unwrap_or("message") {
                "message" => {
                    is_plain &= item["phase"].is_null() && message.tool_calls.is_empty();
                    said.push(texts(&item["content"]).collect::<String>());
                }
                "function_call" => message.tool_calls.push(ToolCall {
                    id: field("call_id"),
                    name: field("name"),
                    arguments: field("arguments"),
                }),
                "custom_tool_call" => {
                    is_plain = false;
                    let (id, name, arguments) = (field("call_id"), field("name"), field("input"));
                    message.tool_calls.push(ToolCall { id, name, arguments });
                }
                "reasoning" => {
                    is_plain = false;
                    let has_text = texts(&item["content"]).next().is_some();
                    thoughts.extend(texts(&item[if has_text { "content" } else { "summary" }]));
                }
                _ => is_plain = false,
            }
        }
        message.content = said.join("\n\n").into();
        message.reasoning = (!thoughts.is_empty()).then(|| thoughts.join("\n\n"));
        if !is_plain {
            Dialect::Responses.keep(std::mem::take(&mut self.items).into(), &mut message);
        }
        Ok((message, Some(finish_reason)))
    }
}

impl Assembly {
    /// Takes the final response. `status` stands in if it names none.
    fn end(&mut self, response: Response, status: &str) -> Result<(), Fault> {
        self.usage = response.usage.map(Usage::from).unwrap_or_default();
        if let Some(error) = &response.error {
            return Err(Fault::reported(error));
        }
        // Some servers send each item once, in its own event, and leave this list empty.
        if let Some(output) = response.output.filter(|output| !output.is_empty()) {
            self.items = output;
        }
        if self.items.len() > MAX_PARTS {
            return Err(too_large());
        }
        let reason = response.incomplete_details.as_ref().and_then(|why| why["reason"].as_str());
        self.finish_reason = Some(match (response.status.as_deref().unwrap_or(status), reason) {
            ("completed", _) => FinishReason::Stop,
            ("incomplete", None | Some("max_output_tokens")) => FinishReason::Length,
            ("incomplete", Some(reason)) => reason.into(),
            (status, _) => return Err(Fault::broken(format!("the response is `{status}`"))),
        });
        Ok(())
    }
}

/// The texts in a list of parts.
fn texts(parts: &Value) -> impl Iterator<Item = &str> {
    let listed = parts.as_array().into_iter().flatten();
    let listed = listed.filter_map(|part| part["text"].as_str().or(part["refusal"].as_str()));
    parts.as_str().into_iter().chain(listed)
}

#[cfg(test)]
mod tests {
    use super::super::testing::{body, conversation, events, read};
    use super::*;
    use crate::provider::fault::Cause;

    #[test]
    fn a_conversation_is_written_as_items() {
        let (messages, tools) = conversation();
        let config =
            json!({"model": "openai/m", "sampling": {"max_tokens": 9, "reasoning_effort": "low"}});
        let expected = json!({"model": "m", "max_output_tokens": 9, "reasoning": {"effort": "low"},
            "store": false, "include": ["reasoning.encrypted_content"],
            "input": [
                {"type": "message", "role": "system", "content": "Be brief."},
                {"type": "message", "role": "user", "content": [{"type": "input_text", "text": "What?"},
                    {"type": "input_image", "image_url": "data:image/png;base64,AAAA", "detail": "auto"}]},
                {"type": "function_call", "call_id": "c1", "name": "look", "arguments": "{\"x\":1}"},
                {"type": "function_call_output", "call_id": "c1", "output": "a cat"}],
            "tools": [{"type": "function", "name": "look", "description": "Looks.",
                "parameters": {"type": "object"}, "strict": false}]});
        assert_eq!(body(Dialect::Responses, config, messages, &tools), expected);
    }

    #[test]
    fn encrypted_reasoning_goes_back_unchanged_whether_or_not_it_was_streamed() {
        let output = json!([
            {"type": "reasoning", "id": "r", "summary": [{"text": "hm"}], "encrypted_content": "xyz"},
            {"type": "message", "role": "assistant", "phase": "commentary", "content": [{"text": "Looking."}]},
            {"type": "function_call", "id": "f", "call_id": "c1", "name": "look", "arguments": "{}"}]);
        let usage = json!({"input_tokens": 37, "input_tokens_details": {"cached_tokens": 36},
            "output_tokens": 9, "output_tokens_details": {"reasoning_tokens": 5}});
        let whole = json!({"status": "completed", "error": null, "output": output, "usage": usage});
        let reply = read(Dialect::Responses, whole).unwrap();

        let done = |item| json!({"type": "response.output_item.done", "item": item});
        let mut stream: Vec<_> = output.as_array().unwrap().iter().map(done).collect();
        assert_eq!(read(Dialect::Responses, events(&stream)).unwrap_err().cause, Cause::Broken);
        stream.push(
            json!({"type": "response.completed", "response": {"output": [], "usage": usage}}),
        );
        assert_eq!(read(Dialect::Responses, events(&stream)).unwrap(), reply);

        assert_eq!(
            (&*reply.message.text(), reply.message.reasoning.as_deref()),
            ("Looking.", Some("hm"))
        );
        assert_eq!((reply.usage.cached_tokens, reply.usage.reasoning_tokens), (Some(36), Some(5)));
        assert_eq!(reply.message.tool_calls[0].id, "c1");
        let sent = body(Dialect::Responses, json!({"model": "openai/m"}), vec![reply.message], &[]);
        assert_eq!(sent["input"], output);
    }

    #[test]
    fn an_incomplete_response_is_a_reply_and_a_failed_one_is_not() {
        let cut = json!({"status": "incomplete", "output": [], "incomplete_details": {"reason": "max_output_tokens"}});
        assert_eq!(
            read(Dialect::Responses, cut).unwrap().finish_reason,
            Some(FinishReason::Length)
        );
        for (event, cause) in [
            (
                json!({"type": "response.failed", "response": {"error": {"code": "context_length_exceeded"}}}),
                Cause::Overflow,
            ),
            (json!({"type": "response.failed", "response": {}}), Cause::Broken),
            (
                json!({"type": "error", "code": "rate_limit_exceeded", "message": "Slow."}),
                Cause::RateLimited,
            ),
        ] {
            assert_eq!(read(Dialect::Responses, events(&[event])).unwrap_err().cause, cause);
        }
    }
}

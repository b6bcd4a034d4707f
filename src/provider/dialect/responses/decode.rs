//! Reads Responses replies.

use serde::Deserialize;
use serde_json::Value;

use crate::provider::dialect::assembler::{Assembler, MAX_PARTS, cut_short, too_large, unreadable};
use crate::provider::dialect::json::{list, parse};
use crate::provider::dialect::kind::Dialect;
use crate::provider::dialect::usage::OpenAiUsage;
use crate::provider::fault::Fault;
use crate::types::json::into_text;
use crate::types::{FinishReason, Message, MessageRole, ToolCall, Usage};

/// Reads the items of one reply from an outside program's request.
pub fn assistant_message(items: Vec<Value>) -> Message {
    let mut assembler = ResponsesAssembler {
        items,
        finish_reason: Some(FinishReason::Stop),
        ..ResponsesAssembler::default()
    };
    assembler.finish().map_or_else(unreadable, |(message, _)| message)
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
pub struct ResponsesAssembler {
    items: Vec<Value>,
    usage: Usage,
    /// Set by the end of the response.
    finish_reason: Option<FinishReason>,
}

impl Assembler for ResponsesAssembler {
    fn whole(&mut self, body: &[u8]) -> Result<(), Fault> {
        let response: Response = parse(body)?;
        let is_empty = response.output.as_ref().is_none_or(Vec::is_empty);
        if is_empty && response.error.is_none() && response.status.is_none() {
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
        let mut finish_reason = self.finish_reason.take().ok_or_else(cut_short)?;
        let mut message = Message::new(MessageRole::Assistant, "");
        let (mut message_texts, mut thoughts, mut is_plain) = (Vec::new(), Vec::new(), true);
        for item in &self.items {
            let field = |name: &str| into_text(item[name].clone());
            match item["type"].as_str().unwrap_or("message") {
                "message" => {
                    is_plain &= item["phase"].is_null() && message.tool_calls.is_empty();
                    if list(&item["content"]).any(|part| part["type"] == "refusal")
                        && finish_reason == FinishReason::Stop
                    {
                        finish_reason = FinishReason::REFUSAL.into();
                    }
                    message_texts.push(texts(&item["content"]).collect::<String>());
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
        message.content = message_texts.join("\n\n").into();
        message.reasoning = (!thoughts.is_empty()).then(|| thoughts.join("\n\n"));
        if !is_plain {
            Dialect::Responses.save_state(std::mem::take(&mut self.items).into(), &mut message);
        }
        Ok((message, Some(finish_reason)))
    }
}

impl ResponsesAssembler {
    /// Takes the final response. `status` is used if it has none of its own.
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
    let listed = list(parts).filter_map(|part| part["text"].as_str().or(part["refusal"].as_str()));
    parts.as_str().into_iter().chain(listed)
}

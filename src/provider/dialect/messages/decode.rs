//! Reads Messages replies.

use serde::Deserialize;
use serde_json::{Value, json};

use crate::provider::dialect::assembler::{Assembler, MAX_PARTS, cut_short, too_large, unreadable};
use crate::provider::dialect::json::{append, parse};
use crate::provider::dialect::kind::Dialect;
use crate::provider::dialect::usage::{CacheWrites, Count};
use crate::provider::fault::Fault;
use crate::types::json::into_text;
use crate::types::{FinishReason, Message, MessageRole, Object, ToolCall, Usage};

/// Reads the blocks of an assistant's turn from an outside program's request.
pub fn assistant_message(blocks: Vec<Value>) -> Message {
    let mut assembler = MessagesAssembler { is_complete: true, ..MessagesAssembler::default() };
    let started = blocks.into_iter().try_for_each(|block| assembler.start(0, block));
    started.and_then(|()| assembler.finish()).map_or_else(unreadable, |(message, _)| message)
}

/// A whole reply, or one event of a stream.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Event {
    r#type: String,
    error: Option<Value>,
    content: Option<Vec<Value>>,
    stop_reason: Option<String>,
    usage: Option<Counts>,
    message: Option<MessageStart>,
    index: usize,
    content_block: Value,
    delta: Delta,
}

#[derive(Deserialize)]
struct MessageStart {
    usage: Option<Counts>,
}

#[derive(Default, Deserialize)]
struct Delta {
    text: Option<String>,
    thinking: Option<String>,
    signature: Option<String>,
    partial_json: Option<String>,
    citation: Option<Value>,
    stop_reason: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Counts {
    input_tokens: Count,
    cache_read_input_tokens: Count,
    cache_creation_input_tokens: Count,
    cache_creation: Option<CacheWrites>,
    output_tokens: Count,
    output_tokens_details: Option<OutputCounts>,
    cost: Value,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct OutputCounts {
    thinking_tokens: Count,
}

struct PartialBlock {
    index: usize,
    block: Value,
    /// A call's input, as it has streamed so far.
    input: String,
}

#[derive(Default)]
pub struct MessagesAssembler {
    blocks: Vec<PartialBlock>,
    stop_reason: Option<String>,
    counts: Counts,
    is_complete: bool,
}

impl Assembler for MessagesAssembler {
    fn whole(&mut self, body: &[u8]) -> Result<(), Fault> {
        let reply = self.take(body)?;
        let Some(content) = reply.content else {
            return Err(Fault::broken(format!(
                "the reply has no content: {}",
                parse::<Value>(body)?
            )));
        };
        (self.stop_reason, self.is_complete) = (reply.stop_reason, true);
        for (index, block) in content.into_iter().enumerate() {
            self.start(index, block)?;
        }
        Ok(())
    }

    fn event(&mut self, data: &str) -> Result<bool, Fault> {
        if data == "[DONE]" {
            return Ok(true);
        }
        let event = self.take(data.as_bytes())?;
        match event.r#type.as_str() {
            "content_block_start" => self.start(event.index, event.content_block)?,
            "content_block_delta" => self.extend(event.index, event.delta)?,
            "message_delta" => {
                self.stop_reason = event.delta.stop_reason.or(self.stop_reason.take())
            }
            "message_stop" => self.is_complete = true,
            _ => {}
        }
        Ok(self.is_complete)
    }

    fn usage(&self) -> Usage {
        let counts = &self.counts;
        // Here, unlike in the other dialects, `input_tokens` leaves out what the cache handled.
        let cache = [counts.cache_read_input_tokens, counts.cache_creation_input_tokens];
        let cache: u64 = cache.iter().filter_map(|count| count.0).sum();
        Usage {
            input_tokens: counts.input_tokens.0.map(|fresh| fresh + cache),
            cached_tokens: counts.cache_read_input_tokens.0,
            cache_write_tokens: counts.cache_creation_input_tokens.0,
            hour_cache_write_tokens: counts
                .cache_creation
                .as_ref()
                .and_then(|it| it.ephemeral_1h_input_tokens.0),
            output_tokens: counts.output_tokens.0,
            reasoning_tokens: counts
                .output_tokens_details
                .as_ref()
                .and_then(|it| it.thinking_tokens.0),
            cost: counts.cost.as_f64().filter(|cost| *cost >= 0.0),
        }
    }

    fn finish(&mut self) -> Result<(Message, Option<FinishReason>), Fault> {
        let finish_reason = match self.stop_reason.as_deref() {
            None if !self.is_complete => return Err(cut_short()),
            Some("end_turn" | "stop_sequence") => Some(FinishReason::Stop),
            Some("max_tokens" | "model_context_window_exceeded") => Some(FinishReason::Length),
            Some("tool_use") => Some(FinishReason::ToolCalls),
            other => other.map(FinishReason::from),
        };
        let mut message = Message::new(MessageRole::Assistant, "");
        let (mut text, mut is_plain) = (String::new(), true);
        for PartialBlock { block, input, .. } in &mut self.blocks {
            if let Ok(object) = serde_json::from_str::<Object>(input) {
                block["input"] = object.into();
            }
            let field = |name: &str| block[name].as_str().unwrap_or_default();
            match field("type") {
                "text" => {
                    is_plain &= message.tool_calls.is_empty();
                    text += field("text");
                }
                "tool_use" => message.tool_calls.push(ToolCall {
                    id: field("id").into(),
                    name: field("name").into(),
                    arguments: match block.get("input") {
                        _ if !input.is_empty() => input.clone(),
                        Some(given) => into_text(given.clone()),
                        None => "{}".to_owned(),
                    },
                }),
                _ => is_plain = false,
            }
            if let Some(thought) = block["thinking"].as_str().filter(|thought| !thought.is_empty())
            {
                message.reasoning = Some(match message.reasoning.take() {
                    Some(earlier) => earlier + "\n\n" + thought,
                    None => thought.to_owned(),
                });
            }
        }
        message.content = text.into();
        // A signature covers the blocks in their order, so all are kept if any must be.
        if !is_plain {
            Dialect::Messages.save_state(
                self.blocks.drain(..).map(|partial| partial.block).collect(),
                &mut message,
            );
        }
        Ok((message, finish_reason))
    }
}

impl MessagesAssembler {
    /// Parses a reply or an event, and takes its counts, which are totals so far.
    fn take(&mut self, json: &[u8]) -> Result<Event, Fault> {
        let mut event: Event = parse(json)?;
        if let Some(new) = event.usage.take().or(event.message.take().and_then(|start| start.usage))
        {
            let known = &mut self.counts;
            for (known, new) in [
                (&mut known.input_tokens, new.input_tokens),
                (&mut known.cache_read_input_tokens, new.cache_read_input_tokens),
                (&mut known.cache_creation_input_tokens, new.cache_creation_input_tokens),
                (&mut known.output_tokens, new.output_tokens),
            ] {
                known.0 = new.0.or(known.0);
            }
            known.cache_creation = new.cache_creation.or(known.cache_creation.take());
            known.output_tokens_details =
                new.output_tokens_details.or(known.output_tokens_details.take());
            if !new.cost.is_null() {
                known.cost = new.cost;
            }
        }
        match &event.error {
            Some(error) => Err(Fault::reported(error)),
            None => Ok(event),
        }
    }

    fn start(&mut self, index: usize, block: Value) -> Result<(), Fault> {
        if block.is_object() {
            self.blocks.push(PartialBlock { index, block, input: String::new() });
        }
        if self.blocks.len() > MAX_PARTS { Err(too_large()) } else { Ok(()) }
    }

    fn extend(&mut self, index: usize, delta: Delta) -> Result<(), Fault> {
        let partial = self.blocks.iter_mut().rfind(|partial| partial.index == index);
        let PartialBlock { block, input, .. } = partial
            .ok_or_else(|| Fault::broken("the stream adds to a block that it never started"))?;
        let pieces =
            [("text", delta.text), ("thinking", delta.thinking), ("signature", delta.signature)];
        for (name, piece) in pieces {
            if let Some(piece) = piece {
                append(block, name, &piece);
            }
        }
        input.extend(delta.partial_json);
        match (delta.citation, block.get_mut("citations")) {
            (Some(citation), Some(Value::Array(citations))) => citations.push(citation),
            (Some(citation), _) => block["citations"] = json!([citation]),
            (None, _) => {}
        }
        Ok(())
    }
}

//! Reads an outside program's Messages requests, and writes the replies to them.

use serde_json::{Value, json};

use super::decode::assistant_message;
use crate::provider::dialect::conversation::{Conversation, role};
use crate::provider::dialect::json::{list, take, with};
use crate::provider::dialect::kind::Dialect;
use crate::provider::dialect::respond::{named_event, new_id, reply_text};
use crate::provider::dialect::usage::counts;
use crate::provider::reply::Reply;
use crate::types::{FinishReason, MessageRole, Object, ToolCall};

/// A turn's tool results each become a message, ahead of the rest of the turn.
pub fn read_turns(turns: Vec<Value>, conversation: &mut Conversation) {
    for mut turn in turns {
        let blocks = match take(&mut turn, "content") {
            Value::Array(blocks) => blocks,
            text => vec![json!({"type": "text", "text": text})],
        };
        if role(&turn) == MessageRole::Assistant {
            conversation.messages.push(assistant_message(blocks));
            continue;
        }
        let (results, rest): (Vec<_>, Vec<_>) =
            blocks.into_iter().partition(|block| block["type"] == "tool_result");
        for mut block in results {
            let call_id = take(&mut block, "tool_use_id");
            conversation.add_tool_result(call_id, take(&mut block, "content"));
        }
        conversation.add_message(role(&turn), rest.into());
    }
}

pub fn write_reply(model: &str, Reply { message, finish_reason, usage, .. }: &Reply) -> Value {
    let content = Dialect::Messages.saved_state(message).cloned().unwrap_or_else(|| {
        let written = reply_text(message).map(|text| json!({"type": "text", "text": text}));
        let calls = message.tool_calls.iter().map(|ToolCall { id, name, arguments }| {
            let input: Object = serde_json::from_str(arguments).unwrap_or_default();
            json!({"type": "tool_use", "id": id, "name": name, "input": input})
        });
        written.into_iter().chain(calls).collect()
    });
    let stop_reason = match finish_reason {
        None | Some(FinishReason::Stop) => "end_turn",
        Some(FinishReason::Length) => "max_tokens",
        Some(FinishReason::ToolCalls) => "tool_use",
        Some(FinishReason::Other(reason)) => reason,
    };
    let [input, cached, output] = counts(usage);
    json!({"id": new_id("msg_"), "type": "message", "role": "assistant", "model": model,
        "content": content, "stop_reason": stop_reason, "stop_sequence": null,
        "usage": {"input_tokens": input.saturating_sub(cached), "cache_read_input_tokens": cached,
            "output_tokens": output}})
}

pub fn write_stream(whole: Value) -> String {
    let opening = with(&whole, json!({"content": [], "stop_reason": null}));
    let mut events = vec![json!({"type": "message_start", "message": opening})];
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
    events.iter().map(named_event).collect()
}

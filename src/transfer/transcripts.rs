//! Writes a run's whole transcripts as JSON lines, for verifiers or for fine-tuning.

use std::collections::HashSet;
use std::io::{self, Write};

use serde::Serialize;
use serde_json::{Value, json};

use super::error::Result;
use super::verifiers::{Encoder, content_parts};
use crate::store::{Reader, Run};
use crate::types::{Episode, EpisodeId, Message, ToolCall, ToolSpec, Trace};

/// How many episodes are in memory at once.
const PAGE: u32 = 32;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Format {
    /// A `traces.jsonl`: a line for each episode.
    Verifiers,
    /// `{"messages": [...], "tools": [...]}`: a line for each branch of each trainable trace of
    /// each episode that is ok.
    Chat,
}

/// Writes the episodes that `keep` accepts, in the order of their slots. Returns how many lines.
pub fn write(
    reader: &Reader,
    run: &Run,
    format: Format,
    keep: &dyn Fn(&EpisodeId) -> bool,
    out: &mut dyn Write,
) -> Result<u64> {
    let encoder = Encoder::new(reader, run)?;
    let (mut after, mut lines) = (None, 0);
    loop {
        let page = reader.episodes_after(run, after, PAGE)?;
        let Some(last) = page.last() else { return Ok(lines) };
        after = Some(last.attempt.slot);
        for stored in page.iter().filter(|stored| keep(&stored.episode.id)) {
            let (episode, rollout) = (&stored.episode, stored.attempt.slot.rollout);
            lines += match format {
                Format::Verifiers => {
                    write_lines(out, [encoder.encode(&stored.task, rollout, episode)])?
                }
                Format::Chat => write_lines(out, conversations(episode))?,
            };
        }
    }
}

fn write_lines(out: &mut dyn Write, values: impl IntoIterator<Item: Serialize>) -> io::Result<u64> {
    let mut lines = 0;
    for value in values {
        let mut line = serde_json::to_vec(&value)?;
        line.push(b'\n');
        out.write_all(&line)?;
        lines += 1;
    }
    Ok(lines)
}

fn conversations(episode: &Episode) -> impl Iterator<Item = Value> {
    episode.traces.iter().filter(|trace| trace.trainable && episode.is_ok()).flat_map(branches)
}

/// Each reply is there to be learnt once. An assistant's message that the model did not write, or
/// that an earlier branch holds, has a `weight` of 0.
fn branches(trace: &Trace) -> impl Iterator<Item = Value> {
    let mut learnt = HashSet::new();
    trace.leaves().into_iter().filter_map(move |leaf| {
        let mut branch = trace.branch(leaf);
        let is_new = |node: &usize| trace.nodes[*node].sampled && !learnt.contains(node);
        branch.truncate(branch.iter().rposition(is_new)? + 1);
        let messages = branch.into_iter().map(|at| {
            let node = &trace.nodes[at];
            let mut message = chat_message(&node.message);
            if message["role"] == "assistant" {
                let is_trained_on = node.sampled && learnt.insert(at);
                if !is_trained_on {
                    message["weight"] = 0.into();
                }
            }
            message
        });
        let mut conversation = json!({"messages": messages.collect::<Value>()});
        if !trace.tools.is_empty() {
            let tool = |tool: &ToolSpec| json!({"type": "function", "function": tool});
            conversation["tools"] = trace.tools.iter().map(tool).collect();
        }
        Some(conversation)
    })
}

fn chat_message(message: &Message) -> Value {
    let mut chat = json!({"role": message.role, "content": content_parts(&message.content)});
    if let Some(reasoning) = &message.reasoning {
        chat["reasoning_content"] = json!(reasoning);
    }
    if !message.tool_calls.is_empty() {
        let call = |ToolCall { id, name, arguments }: &ToolCall| {
            let function = json!({"name": name, "arguments": arguments});
            json!({"id": id, "type": "function", "function": function})
        };
        chat["tool_calls"] = message.tool_calls.iter().map(call).collect();
    }
    if let Some(id) = &message.tool_call_id {
        chat["tool_call_id"] = json!(id);
    }
    chat
}

//! Estimates the tokens in a request. Used only where no provider has counted them.

use std::sync::Arc;

use crate::types::{Content, Message, Part, ToolSpec};

pub const BYTES_PER_TOKEN: usize = 4;
const TOKENS_PER_IMAGE: usize = 1000;
const TOKENS_PER_TOOL: usize = 100;
const TOKENS_PER_MESSAGE: usize = 4;

pub fn estimate_tokens(messages: &[Arc<Message>], tools: &[ToolSpec]) -> usize {
    messages.iter().map(|message| estimate_message(message)).sum::<usize>()
        + tools.len() * TOKENS_PER_TOOL
}

fn estimate_message(message: &Message) -> usize {
    let part = |part: &Part| match part {
        Part::Text { text } => text.len(),
        Part::Image { .. } => TOKENS_PER_IMAGE * BYTES_PER_TOKEN,
    };
    let content = match &message.content {
        Content::Text(text) => text.len(),
        Content::Parts(parts) => parts.iter().map(part).sum(),
    };
    let arguments: usize = message.tool_calls.iter().map(|call| call.arguments.len()).sum();
    let reasoning = message.reasoning.as_ref().map_or(0, String::len);
    (content + arguments + reasoning).div_ceil(BYTES_PER_TOKEN) + TOKENS_PER_MESSAGE
}

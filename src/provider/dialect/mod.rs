//! The wire formats: OpenAI's Chat Completions and Responses, and Anthropic's Messages.
//!
//! Each dialect is a folder that implements the `Codec` trait, with the same three files: `encode`
//! writes rollbook's requests, `decode` reads a provider's replies, and `serve` reads an outside
//! program's requests and writes replies to it. The files beside the folders are shared by all.
//!
//! Writing and reading are independent: a [`Reader`] takes the reply to any body in its dialect,
//! so a body that another program wrote can be sent as it is and still be recorded.

mod assembler;
mod body;
pub(super) mod chat;
mod codec;
mod conversation;
mod dispatch;
mod encoder;
mod json;
mod kind;
mod messages;
mod reader;
mod respond;
mod responses;
mod schema;
#[cfg(test)]
mod testing;
mod usage;

pub use body::TOOL_FIELDS;
pub use chat::chat_messages;
pub use codec::ApiKey;
pub use conversation::Conversation;
pub use encoder::Encoder;
pub use json::parse;
pub use kind::Dialect;
pub use messages::DEFAULT_MAX_TOKENS;
pub use reader::Reader;

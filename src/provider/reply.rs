//! What a model answered.

use bytes::Bytes;

use crate::types::{FinishReason, Message, Tokens, Usage};

#[derive(Debug, Clone, PartialEq)]
pub struct Reply {
    pub message: Message,
    pub finish_reason: Option<FinishReason>,
    /// The cost is the provider's figure, else what `prices` gives, else `None`.
    pub usage: Usage,
    /// For a forwarded request, the body with which to answer the program.
    pub response: Option<Bytes>,
    /// The token ids and logprobs, if `client.tokens` is on.
    pub tokens: Option<Tokens>,
}

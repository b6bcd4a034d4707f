//! What the dialects share in reading a reply.

use crate::provider::fault::{Cause, Fault};
use crate::types::{FinishReason, Message, MessageRole, Usage};

/// Enough for 128,000 tokens streamed one to an event.
pub const MAX_REPLY_BYTES: usize = 64 << 20;
/// The most tool calls, content blocks or output items in one reply.
pub const MAX_PARTS: usize = 4096;

/// Builds one reply from a whole body, or from the events of a stream.
pub trait Assembler: Send {
    /// Takes a reply that came in one piece.
    fn whole(&mut self, body: &[u8]) -> Result<(), Fault>;
    /// Takes the data of one event, and returns whether that ended the stream.
    fn event(&mut self, data: &str) -> Result<bool, Fault>;
    /// What has been counted so far.
    fn usage(&self) -> Usage;
    /// Fails unless the reply was complete.
    fn finish(&mut self) -> Result<(Message, Option<FinishReason>), Fault>;
}

/// A placeholder for an assistant's message in an outside request that is too large to read.
pub fn unreadable(fault: Fault) -> Message {
    Message::new(MessageRole::Assistant, format!("[{}]", fault.detail))
}

pub fn cut_short() -> Fault {
    Fault::broken("the stream ended before the reply was complete")
}

pub fn too_large() -> Fault {
    let megabytes = MAX_REPLY_BYTES >> 20;
    let detail = format!("the reply is over the limit of {megabytes} MiB or {MAX_PARTS} parts");
    Fault::new(Cause::Rejected, detail)
}

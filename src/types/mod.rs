//! Plain data: what a run is made of, with no I/O and no policy.

mod call;
mod failure;
mod id;
pub mod json;
mod message;
mod pattern;
mod task;
mod tokens;
mod trace;

pub use call::{Call, FinishReason, Purpose, Usage};
pub use failure::{Boundary, Failure};
pub use id::{CallId, Digest, EpisodeId, MessageId, RunId, ScoringId, TaskId, TraceId};
pub use message::{Content, Message, MessageRole, Part, ToolCall, ToolSpec};
pub use pattern::pattern;
pub use task::{Prompt, Task};
pub use tokens::Tokens;
pub use trace::{Episode, Node, Score, ScoreKind, Timing, Trace, stop};

/// A JSON object that keeps the order of its keys.
pub type Object = serde_json::Map<String, serde_json::Value>;

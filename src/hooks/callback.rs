//! The callbacks by which a running Python function uses rollbook.

use async_trait::async_trait;
use serde_json::Value;

use super::error::failure;
use crate::types::Failure;

/// Answers what a running hook asks of rollbook. Questions may overlap, take as long as they like,
/// and call other hooks.
#[async_trait]
pub trait CallbackHandler: Sync {
    /// A failure is raised in Python. If nothing there catches it, it becomes the call's.
    async fn answer(&self, method: &str, params: Value) -> Result<Value, Failure>;
}

/// Refuses every question.
pub struct NoCallbacks;

#[async_trait]
impl CallbackHandler for NoCallbacks {
    async fn answer(&self, method: &str, _: Value) -> Result<Value, Failure> {
        Err(failure(format!("`{method}` cannot be used here")))
    }
}

//! The text of a stored message, as a search sees it.

use std::borrow::Cow;
use std::sync::LazyLock;

use regex::{Captures, Regex};
use serde::Serialize;

use crate::store::read::columns::Columns;
use crate::store::{Reader, StoreError};
use crate::types::{MessageRole, RunId, pattern};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum MessagePart {
    Content,
    ToolCall,
    Reasoning,
}

/// The searchable text of a message, by part.
type Parts = Vec<(MessagePart, String)>;

impl MessagePart {
    pub fn is_content(self) -> bool {
        self == Self::Content
    }

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Content => "content",
            Self::ToolCall => "tool_call",
            Self::Reasoning => "reasoning",
        }
    }
}

impl Reader {
    /// A message's run, role and text, if it exists and is `wanted`.
    pub(super) fn searchable(
        &self,
        message: i64,
        wanted: impl Fn(RunId, MessageRole) -> bool,
    ) -> Result<Option<(RunId, MessageRole, Parts)>, StoreError> {
        let sql = "SELECT run, role, content, reasoning FROM whole_message WHERE id = ?";
        let found = self.first(sql, [message], |row| {
            let mut row = Columns::of(row);
            let (run, role) = (row.get()?, row.word()?);
            if !wanted(run, role) {
                return Ok(None);
            }
            let mut parts = vec![(MessagePart::Content, row.get()?)];
            if role == MessageRole::Assistant {
                let sql = "SELECT name || ' ' || arguments FROM tool_call WHERE message = ?";
                let call = |text: String| (MessagePart::ToolCall, unescaped(&text).into_owned());
                parts.extend(self.all(sql, [message], |row| Ok(call(row.get(0)?)))?);
            }
            if let Some(reasoning) = row.get::<Option<String>>()? {
                parts.push((MessagePart::Reasoning, reasoning));
            }
            Ok(Some((run, role, parts)))
        });
        Ok(found?.flatten())
    }
}

/// Decodes JSON's escapes, so that the word after `\n` does not start with an n.
fn unescaped(arguments: &str) -> Cow<'_, str> {
    static ESCAPES: LazyLock<Regex> =
        LazyLock::new(|| pattern(r#"(\\u[0-9a-fA-F]{4}|\\["\\/bfnrt])+"#));
    ESCAPES.replace_all(arguments, |found: &Captures<'_>| {
        serde_json::from_str(&format!("\"{}\"", &found[0])).unwrap_or_else(|_| found[0].to_owned())
    })
}

//! The values that are read back with masks in them. Few have one, and looking through their texts
//! is far quicker than writing them as JSON to find that out.

use std::sync::Arc;

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::types::{Content, Message, Object, Part, Prompt, Task};

/// A mask is this, a name and `]`. Text that has this by itself is stored with one more `$`, so
/// that a dataset or a model cannot ask for a secret by writing its mask.
pub(super) const MASK_START: &str = "[redacted $";

pub trait Masked: Serialize + DeserializeOwned {
    fn has_mask(&self) -> bool;
}

impl Masked for String {
    fn has_mask(&self) -> bool {
        self.contains(MASK_START)
    }
}

impl Masked for Value {
    fn has_mask(&self) -> bool {
        match self {
            Self::String(text) => text.has_mask(),
            Self::Array(items) => items.has_mask(),
            Self::Object(members) => members.has_mask(),
            _ => false,
        }
    }
}

impl Masked for Object {
    fn has_mask(&self) -> bool {
        self.iter().any(|(key, value)| key.has_mask() || value.has_mask())
    }
}

impl Masked for Message {
    fn has_mask(&self) -> bool {
        let Self { role: _, content, reasoning, tool_calls, tool_call_id, name, provider_state } =
            self;
        let in_content = match content {
            Content::Text(text) => text.has_mask(),
            Content::Parts(parts) => parts
                .iter()
                .any(|(Part::Text { text } | Part::Image { url: text })| text.has_mask()),
        };
        let mut of_calls =
            tool_calls.iter().flat_map(|call| [&call.id, &call.name, &call.arguments]);
        in_content
            || [reasoning, tool_call_id, name].into_iter().any(Masked::has_mask)
            || of_calls.any(Masked::has_mask)
            || provider_state.has_mask()
    }
}

impl Masked for Task {
    fn has_mask(&self) -> bool {
        let Self { key, idx: _, prompt, row, fields } = self;
        let in_prompt = prompt.as_ref().is_some_and(|prompt| match prompt {
            Prompt::Text(text) => text.has_mask(),
            Prompt::Messages(messages) => messages.has_mask(),
        });
        in_prompt || key.has_mask() || row.has_mask() || fields.has_mask()
    }
}

impl<T: Masked> Masked for Vec<T> {
    fn has_mask(&self) -> bool {
        self.iter().any(T::has_mask)
    }
}

impl<T: Masked> Masked for Option<T> {
    fn has_mask(&self) -> bool {
        self.as_ref().is_some_and(T::has_mask)
    }
}

impl<T: Masked> Masked for Arc<T> {
    fn has_mask(&self) -> bool {
        T::has_mask(self)
    }
}

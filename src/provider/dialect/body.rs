//! Helpers for writing the JSON body of a request.

use serde::{Serialize, Serializer};
use serde_json::{Value, json};

use crate::types::Object;

/// The sampling keys that providers refuse in a request with no tools.
pub const TOOL_FIELDS: [&str; 2] = ["tool_choice", "parallel_tool_calls"];

/// A JSON object that has at least one field and is still open.
pub struct Body(Vec<u8>);

impl Body {
    /// `head` is a JSON object without its closing brace. `room` is the bytes expected after it.
    pub fn new(head: &str, room: usize) -> Self {
        let mut bytes = Vec::with_capacity(head.len() + room);
        bytes.extend_from_slice(head.as_bytes());
        Self(bytes)
    }

    pub fn field(&mut self, name: &str, value: impl Serialize) {
        for piece in [",\"", name, "\":"] {
            self.0.extend_from_slice(piece.as_bytes());
        }
        serde_json::to_writer(&mut self.0, &value).expect("wire types have only string keys");
    }

    pub fn finish(mut self) -> Vec<u8> {
        self.0.push(b'}');
        self.0
    }
}

/// Serialises an iterator as a list without collecting it.
pub struct List<I>(pub I);

impl<I: Iterator<Item: Serialize> + Clone> Serialize for List<I> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.0.clone())
    }
}

/// Renames the field `from`, unless the user has set `to` as well.
pub fn rename(fields: &mut Object, from: &str, to: &str) {
    if let Some(value) = fields.shift_remove(from) {
        fields.entry(to).or_insert(value);
    }
}

/// Moves the field `from` to `table.name`, unless the user has set that too.
pub fn nest(fields: &mut Object, from: &str, table: &str, name: &str) {
    if let Some(value) = fields.shift_remove(from)
        && let Value::Object(table) = fields.entry(table).or_insert_with(|| json!({}))
    {
        table.entry(name).or_insert(value);
    }
}

//! Stores text once: a prompt that rollouts share gets one row, and a reply is appended unindexed.

use super::batch::{Batch, Table};
use super::long_text::is_kept_apart;
use crate::store::rows::{MessageExtra, PartLayout, to_json};
use crate::store::value::row;
use crate::types::{Digest, Message, MessageId, MessageRole, RunId, ToolSpec};

const MESSAGE: Table<7> =
    Table::new("INSERT INTO message (id, run, role, extra, reasoning, content, long_text)");
const TOOL_CALL: Table<5> =
    Table::new("INSERT INTO tool_call (message, position, uid, name, arguments)");
const TOOLSET: Table<3> = Table::new("INSERT INTO toolset (id, run, specs)");

impl Batch<'_> {
    /// Stores a message that the model was sent, reusing the row of an identical recent one.
    pub(super) fn input(&mut self, run: RunId, message: &Message) -> MessageId {
        if message.role == MessageRole::Tool {
            return self.output(run, message);
        }
        let content = Digest::of(to_json(message).as_bytes());
        MessageId(self.shared(run, content, |batch| {
            let text = message.text();
            let is_apart = message.role != MessageRole::Assistant && is_kept_apart(&text);
            let long_text = is_apart.then(|| batch.long_text(run, &text));
            batch.message(run, message, long_text).0
        }))
    }

    /// Stores a message in a row of its own, so that its id also identifies the call that made it.
    pub(super) fn output(&mut self, run: RunId, message: &Message) -> MessageId {
        self.message(run, message, None)
    }

    fn message(&mut self, run: RunId, message: &Message, long_text: Option<Digest>) -> MessageId {
        let id = self.next_id("message");
        let extra = MessageExtra {
            parts: PartLayout::split(&message.content),
            tool_call_id: message.tool_call_id.clone(),
            name: message.name.clone(),
            provider_state: message.provider_state.clone(),
        };
        let extra = (extra != MessageExtra::default()).then(|| self.detach(run, to_json(&extra)));
        let (role, reasoning) = (message.role.as_str(), message.reasoning.as_deref());
        let content = if long_text.is_some() { "".into() } else { message.text() };
        self.insert(&MESSAGE, row![id, run, role, extra, reasoning, &*content, long_text]);
        for (position, call) in message.tool_calls.iter().enumerate() {
            self.insert(&TOOL_CALL, row![id, position, &*call.id, &*call.name, &*call.arguments]);
        }
        MessageId(id)
    }

    pub(super) fn toolset(&mut self, run: RunId, tools: &[ToolSpec]) -> Option<i64> {
        if tools.is_empty() {
            return None;
        }
        let specs = to_json(&tools);
        Some(self.shared(run, Digest::of(specs.as_bytes()), |batch| {
            let id = batch.next_id("toolset");
            batch.insert(&TOOLSET, row![id, run, specs]);
            id
        }))
    }
}

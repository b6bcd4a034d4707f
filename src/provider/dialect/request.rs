//! Reads the conversation out of a request that another program wrote.
//!
//! What the model said goes through the code that read it as a reply, so the two agree. Nothing
//! here refuses an odd message: that is for the provider, which gets the program's own bytes.

use serde_json::{Value, json};

use super::reader::into_text;
use super::{Dialect, chat, messages, responses};
use crate::types::{Content, Digest, Message, MessageRole, Part, ToolSpec};

#[derive(Default)]
pub struct Conversation {
    pub messages: Vec<Message>,
    pub tools: Vec<ToolSpec>,
}

impl Dialect {
    /// The fields that hold the system prompt, where it has one of its own, and the turns.
    pub(in crate::provider) fn conversation_fields(self) -> (Option<&'static str>, &'static str) {
        match self {
            Self::Chat => (None, "messages"),
            Self::Responses => (Some("instructions"), "input"),
            Self::Messages => (Some("system"), "messages"),
        }
    }
}

impl Conversation {
    pub fn read(dialect: Dialect, system: Value, turns: Vec<Value>, tools: Value) -> Self {
        let mut all = Self::default();
        all.add_tools(tools);
        all.say(MessageRole::System, system);
        match dialect {
            Dialect::Chat => turns.into_iter().for_each(|turn| all.add_chat(turn)),
            Dialect::Messages => turns.into_iter().for_each(|turn| all.add_blocks(turn)),
            Dialect::Responses => all.add_items(turns),
        }
        all
    }

    fn add_chat(&mut self, mut turn: Value) {
        let message = match role(&turn) {
            MessageRole::Assistant => chat::said(turn),
            MessageRole::Tool => {
                result(take(&mut turn, "tool_call_id"), take(&mut turn, "content"))
            }
            role => Message::new(role, content(take(&mut turn, "content"))),
        };
        self.messages.push(message);
    }

    /// A turn's tool results each become a message, ahead of the rest of it.
    fn add_blocks(&mut self, mut turn: Value) {
        let blocks = match take(&mut turn, "content") {
            Value::Array(blocks) => blocks,
            text => vec![json!({"type": "text", "text": text})],
        };
        if role(&turn) == MessageRole::Assistant {
            return self.messages.push(messages::said(blocks));
        }
        let (results, rest): (Vec<_>, Vec<_>) =
            blocks.into_iter().partition(|block| block["type"] == "tool_result");
        for mut block in results {
            self.messages
                .push(result(take(&mut block, "tool_use_id"), take(&mut block, "content")));
        }
        self.say(role(&turn), rest.into());
    }

    /// The items of one reply stand side by side, and become one message.
    fn add_items(&mut self, items: Vec<Value>) {
        let mut items = items.into_iter().peekable();
        while let Some(mut item) = items.next() {
            if is_the_models(&item) {
                let rest = std::iter::from_fn(|| items.next_if(is_the_models));
                self.messages.push(responses::said([item].into_iter().chain(rest).collect()));
                continue;
            }
            match item["type"].as_str().unwrap_or("message") {
                "message" => self.say(role(&item), take(&mut item, "content")),
                "additional_tools" => self.add_tools(take(&mut item, "tools")),
                _ if item.get("output").is_some() => {
                    self.messages
                        .push(result(take(&mut item, "call_id"), take(&mut item, "output")));
                }
                _ => self.say(MessageRole::User, item),
            }
        }
    }

    fn say(&mut self, role: MessageRole, said: Value) {
        if !said.is_null() && said.as_array().is_none_or(|parts| !parts.is_empty()) {
            self.messages.push(Message::new(role, content(said)));
        }
    }

    fn add_tools(&mut self, tools: Value) {
        let Value::Array(tools) = tools else { return };
        for mut tool in tools {
            let kind = into_text(tool["type"].clone());
            if kind == "namespace" {
                self.add_tools(take(&mut tool, "tools"));
                continue;
            }
            let mut spec = tool.get_mut(&kind).map(Value::take).unwrap_or(tool);
            let schemas = ["parameters", "input_schema"].map(|name| take(&mut spec, name));
            self.tools.push(ToolSpec {
                name: spec["name"].as_str().map_or(kind, str::to_owned),
                description: into_text(take(&mut spec, "description")),
                parameters: schemas.into_iter().find(Value::is_object).unwrap_or_else(|| json!({})),
            });
        }
    }
}

fn is_the_models(item: &Value) -> bool {
    let kind = item["type"].as_str().unwrap_or_default();
    item["role"] == "assistant" || kind == "reasoning" || kind.ends_with("_call")
}

fn role(turn: &Value) -> MessageRole {
    match turn["role"].as_str() {
        Some("system" | "developer") => MessageRole::System,
        Some("assistant") => MessageRole::Assistant,
        Some("tool" | "function") => MessageRole::Tool,
        _ => MessageRole::User,
    }
}

fn result(call: Value, output: Value) -> Message {
    Message {
        tool_call_id: Some(into_text(call)),
        ..Message::new(MessageRole::Tool, content(output))
    }
}

fn content(said: Value) -> Content {
    let mut parts = match said {
        Value::Array(parts) => parts.into_iter().map(part).collect(),
        other => vec![part(other)],
    };
    match &mut parts[..] {
        [] => Content::default(),
        [Part::Text { text }] => Content::Text(std::mem::take(text)),
        _ => Content::Parts(parts),
    }
}

fn part(mut part: Value) -> Part {
    if !part.is_object() {
        return Part::Text { text: into_text(part) };
    }
    if let Value::String(text) = take(&mut part, "text") {
        return Part::Text { text };
    }
    if let Some(url) = image(&part) {
        return Part::Image { url };
    }
    // A document or a sound is not kept, but requests that differ in one must not look alike.
    take(&mut part, "cache_control");
    let kind = part["type"].as_str().unwrap_or("part").to_owned();
    Part::Text { text: format!("[{kind} {}]", Digest::of_json(part)) }
}

fn image(part: &Value) -> Option<String> {
    let source = if part["type"] == "image" { &part["source"] } else { &part["image_url"] };
    let inline = || {
        Some(format!("data:{};base64,{}", source["media_type"].as_str()?, source["data"].as_str()?))
    };
    source.as_str().or(source["url"].as_str()).map(str::to_owned).or_else(inline)
}

fn take(value: &mut Value, name: &str) -> Value {
    value.as_object_mut().and_then(|fields| fields.swap_remove(name)).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::super::testing::{body, conversation};
    use super::*;

    fn read(dialect: Dialect, mut body: Value) -> Conversation {
        let (system, turns) = dialect.conversation_fields();
        let system = system.map(|name| take(&mut body, name)).unwrap_or_default();
        let turns = body[turns].as_array().unwrap().clone();
        Conversation::read(dialect, system, turns, take(&mut body, "tools"))
    }

    #[test]
    fn what_was_written_is_read_back_in_every_dialect() {
        for dialect in Dialect::ALL {
            let (messages, tools) = conversation();
            let written = body(dialect, json!({"model": "openai/m"}), messages.clone(), &tools);
            let found = read(dialect, written);
            assert_eq!((found.messages, found.tools), (messages, tools.to_vec()), "{dialect:?}");
        }
    }

    #[test]
    fn a_document_is_told_from_another_wherever_the_cache_mark_is() {
        let text = |block: Value| {
            let body = json!({"messages": [{"role": "user", "content": [block]}]});
            read(Dialect::Messages, body).messages[0].text().into_owned()
        };
        let plain = text(json!({"type": "document", "source": "a"}));
        assert!(plain.starts_with("[document "), "{plain}");
        assert_eq!(plain, text(json!({"cache_control": {}, "type": "document", "source": "a"})));
        assert_ne!(plain, text(json!({"type": "document", "source": "b"})));
    }
}

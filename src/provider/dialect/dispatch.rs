//! Connects each [`Dialect`] to the module that implements it.

use serde_json::Value;

use super::chat::Chat;
use super::codec::Codec;
use super::conversation::Conversation;
use super::kind::Dialect;
use super::messages::Messages;
use super::respond::ApiError;
use super::responses::Responses;
use crate::provider::reply::Reply;
use crate::types::MessageRole;

impl Dialect {
    /// The body with which a provider would report an error.
    pub fn error_body(self, status: u16, code: &str, message: &str) -> Value {
        self.codec().error_body(ApiError { status, code, message })
    }

    /// An error in a stream whose status has been sent already.
    pub fn error_event(self, status: u16, code: &str, message: &str) -> String {
        self.codec().error_event(self.error_body(status, code, message))
    }

    pub(in crate::provider) fn codec(self) -> &'static (dyn Codec + Sync) {
        match self {
            Self::Chat => &Chat,
            Self::Responses => &Responses,
            Self::Messages => &Messages,
        }
    }

    /// Reads the conversation from these three fields of an outside program's request.
    pub(in crate::provider) fn read_conversation(
        self,
        system: Value,
        turns: Vec<Value>,
        tools: Value,
    ) -> Conversation {
        let mut conversation = Conversation::default();
        conversation.add_tools(tools);
        conversation.add_message(MessageRole::System, system);
        self.codec().read_turns(turns, &mut conversation);
        conversation
    }

    /// Writes `reply` as a provider would. An outside program normally gets the provider's own
    /// bytes. This is for when there are none, they are not in the form that the program asked for,
    /// or rollbook changed the reply.
    pub(in crate::provider) fn respond(
        self,
        model: &str,
        reply: &Reply,
        as_stream: bool,
    ) -> String {
        let whole = self.codec().write_reply(model, reply);
        if as_stream { self.codec().write_stream(whole) } else { whole.to_string() }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::super::json::take;
    use super::super::testing::{body, conversation, read};
    use super::*;
    use crate::provider::fault::Cause;
    use crate::types::{FinishReason, Message, Usage};

    fn read_request(dialect: Dialect, mut body: Value) -> Conversation {
        let codec = dialect.codec();
        let system = codec.system_field().map(|name| take(&mut body, name)).unwrap_or_default();
        let turns = codec.list_turns(take(&mut body, codec.turns_field())).unwrap();
        dialect.read_conversation(system, turns, take(&mut body, "tools"))
    }

    #[test]
    fn what_was_written_is_read_back_in_every_dialect() {
        for dialect in Dialect::ALL {
            let (messages, tools) = conversation();
            let written = body(dialect, json!({"model": "openai/m"}), messages.clone(), &tools);
            let found = read_request(dialect, written);
            assert_eq!((found.messages, found.tools), (messages, tools.to_vec()), "{dialect:?}");
        }
    }

    #[test]
    fn a_document_is_told_from_another_wherever_the_cache_mark_is() {
        let text = |block: Value| {
            let body = json!({"messages": [{"role": "user", "content": [block]}]});
            read_request(Dialect::Messages, body).messages[0].text().into_owned()
        };
        let plain = text(json!({"type": "document", "source": "a"}));
        assert!(plain.starts_with("[document "), "{plain}");
        assert_eq!(plain, text(json!({"cache_control": {}, "type": "document", "source": "a"})));
        assert_ne!(plain, text(json!({"type": "document", "source": "b"})));
    }

    #[test]
    fn a_written_reply_or_error_reads_back_in_every_dialect_and_form() {
        let message = Message { content: "Looking.".into(), ..conversation().0.remove(2) };
        let (input_tokens, cached_tokens, output_tokens) = (Some(9), Some(4), Some(2));
        let usage = Usage { input_tokens, cached_tokens, output_tokens, ..Usage::default() };
        let finish_reason = Some(FinishReason::ToolCalls);
        let reply = Reply { message, finish_reason, usage, response: None, tokens: None };
        for dialect in Dialect::ALL {
            for as_stream in [false, true] {
                let mut found = read(dialect, dialect.respond("m", &reply, as_stream)).unwrap();
                found.usage.reasoning_tokens = None;
                assert_eq!(found, reply, "{dialect:?} {as_stream}");
            }
            let error = dialect.error_event(429, "rate_limit_exceeded", "Slow down.");
            assert_eq!(read(dialect, error).unwrap_err().cause, Cause::RateLimited);
        }
    }
}

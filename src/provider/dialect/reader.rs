//! Turns the bytes of a successful response into a reply. Servers stream when they were not asked
//! to, fail to when they were, and mislabel both, so the first byte decides which this is.

use std::num::NonZeroUsize;
use std::sync::LazyLock;

use bytes::Bytes;
use regex::{Captures, Regex};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer};
use serde_json::Value;
use sse_core::{SseDecoder, SseEvent};
use uuid::Uuid;

use super::{Dialect, chat, messages, responses};
use crate::provider::Reply;
use crate::provider::fault::{Cause, Fault, without_markup};
use crate::types::json::{MAX_VALUES, has_more_values};
use crate::types::{FinishReason, Message, MessageRole, Usage};

/// Enough for 128,000 tokens streamed one to an event.
const MAX_REPLY_BYTES: usize = 64 << 20;
/// Of tool calls, content blocks or output items in one reply.
pub const MAX_PARTS: usize = 4096;

/// Gathers one dialect's reply.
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

pub struct Reader {
    assembler: Box<dyn Assembler>,
    form: Form,
    size: usize,
    copy: Option<Duplicate>,
}

/// The response so far, for a program that waits for it.
struct Duplicate {
    bytes: Vec<u8>,
    is_stream_wanted: bool,
    survives_mending: bool,
}

enum Form {
    /// Nothing but white space yet, which some servers send to keep the connection open.
    Unknown,
    Whole(Vec<u8>),
    Events(SseDecoder),
    Done,
}

impl Reader {
    pub fn new(dialect: Dialect) -> Self {
        let assembler: Box<dyn Assembler> = match dialect {
            Dialect::Chat => Box::<chat::Assembly>::default(),
            Dialect::Responses => Box::<responses::Assembly>::default(),
            Dialect::Messages => Box::<messages::Assembly>::default(),
        };
        Self { assembler, form: Form::Unknown, size: 0, copy: None }
    }

    /// Also gives the response's own bytes with the reply, if they are complete, are in the form
    /// that is wanted, and needed no mending.
    pub fn copying(self, is_stream_wanted: bool) -> Self {
        Self {
            copy: Some(Duplicate { bytes: Vec::new(), is_stream_wanted, survives_mending: false }),
            ..self
        }
    }

    /// Also gives the bytes of a response that is not streamed, for reading more from them.
    pub fn keeping_body(self) -> Self {
        let copy = Duplicate { bytes: Vec::new(), is_stream_wanted: false, survives_mending: true };
        Self { copy: Some(copy), ..self }
    }

    /// Takes the next bytes, which may end anywhere.
    pub fn push(&mut self, chunk: Bytes) -> Result<(), Fault> {
        self.size += chunk.len();
        self.take(chunk).map_err(|fault| fault.with_usage(self.assembler.usage()))
    }

    /// Whether a stream has had its last event.
    pub fn is_done(&self) -> bool {
        matches!(self.form, Form::Done)
    }

    pub fn finish(mut self) -> Result<Reply, Fault> {
        let ended = self.end().and_then(|()| self.assembler.finish());
        let usage = self.assembler.usage();
        let (mut message, mut finish_reason) = ended.map_err(|fault| fault.with_usage(usage))?;
        for call in message.tool_calls.iter_mut().filter(|call| call.id.is_empty()) {
            call.id = format!("call_{}", Uuid::new_v4().simple());
            self.copy.take_if(|copy| !copy.survives_mending);
        }
        if !message.tool_calls.is_empty()
            && matches!(finish_reason, None | Some(FinishReason::Stop))
        {
            finish_reason = Some(FinishReason::ToolCalls);
        }
        let is_faithful = |copy: &Duplicate| match self.form {
            Form::Done => copy.is_stream_wanted,
            Form::Whole(_) => !copy.is_stream_wanted,
            Form::Unknown | Form::Events(_) => false,
        };
        let response = self.copy.filter(is_faithful).map(|copy| copy.bytes.into());
        Ok(Reply { message, finish_reason, usage, response, tokens: None })
    }

    fn take(&mut self, mut chunk: Bytes) -> Result<(), Fault> {
        if self.size > MAX_REPLY_BYTES {
            return Err(too_large());
        }
        if let Form::Unknown = self.form {
            let is_padding =
                |byte: &u8| byte.is_ascii_whitespace() || "\u{feff}".as_bytes().contains(byte);
            let Some(start) = chunk.iter().position(|byte| !is_padding(byte)) else {
                return Ok(());
            };
            chunk = chunk.slice(start..);
            // An event stream starts with a comment, or with `data`, `event`, `id` or `retry`.
            self.form = if b":deir".contains(&chunk[0]) {
                Form::Events(SseDecoder::with_limit(NonZeroUsize::MAX))
            } else {
                Form::Whole(Vec::new())
            };
        }
        if let Some(copy) = &mut self.copy {
            copy.bytes.extend_from_slice(&chunk);
        }
        match &mut self.form {
            Form::Whole(body) => body.extend_from_slice(&chunk),
            Form::Events(decoder) => {
                while let Some(event) = decoder.next(&mut chunk) {
                    let SseEvent::Message(event) = event.map_err(|_| too_large())? else {
                        continue;
                    };
                    let data = event.data.trim();
                    if event.event == "error" {
                        let error = parse(data.as_bytes()).unwrap_or_else(|_| Value::from(data));
                        return Err(Fault::reported(&error));
                    }
                    if !data.is_empty() && event.event != "ping" && self.assembler.event(data)? {
                        self.form = Form::Done;
                        break;
                    }
                }
            }
            Form::Unknown | Form::Done => {}
        }
        Ok(())
    }

    fn end(&mut self) -> Result<(), Fault> {
        match &self.form {
            Form::Unknown => Err(Fault::broken("the reply was empty")),
            Form::Whole(body) if body.starts_with(b"<") => {
                let page = without_markup(&String::from_utf8_lossy(body));
                Err(Fault::new(Cause::WebPage, format!("the reply is a web page: {page}")))
            }
            Form::Whole(body) => self.assembler.whole(body),
            // The last event may lack its blank line. If it was cut, the assembler judges the rest.
            Form::Events(_) => match self.take(Bytes::from_static(b"\n\n")) {
                Err(fault) if fault.detail.starts_with(MALFORMED) => Ok(()),
                flushed => flushed,
            },
            Form::Done => Ok(()),
        }
    }
}

const MALFORMED: &str = "the reply is malformed";

/// Parses JSON. A model can stop halfway through a character, and some servers pass that on as
/// broken UTF-8 or half a surrogate pair; it becomes U+FFFD rather than costing the reply.
pub fn parse<T: DeserializeOwned>(json: &[u8]) -> Result<T, Fault> {
    static ESCAPE: LazyLock<Option<Regex>> =
        LazyLock::new(|| Regex::new(r"(?i)\\ud[89ab]..\\ud[c-f]..|(\\ud[89a-f]..)|\\.").ok());
    if has_more_values(json, MAX_VALUES) {
        return Err(Fault::new(Cause::Rejected, format!("the reply has over {MAX_VALUES} values")));
    }
    serde_json::from_slice(json).or_else(|_| {
        let mut text = String::from_utf8_lossy(json).into_owned();
        if let Some(escape) = &*ESCAPE {
            let mend = |found: &Captures| found.get(1).map_or(&found[0], |_| "\u{fffd}").to_owned();
            text = escape.replace_all(&text, mend).into_owned();
        }
        serde_json::from_str(&text)
            .map_err(|error| Fault::broken(format!("{MALFORMED} ({error}): {text}")))
    })
}

/// Stands for a message in a request that is beyond what any reply could be.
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

/// A token count. Anything that cannot be one is unknown, and never fails the reply.
#[derive(Debug, Clone, Copy, Default)]
pub struct Count(pub Option<u64>);

impl<'de> Deserialize<'de> for Count {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let number = Value::deserialize(deserializer)?.as_f64();
        Ok(Self(number.filter(|n| (0.0..=f64::from(u32::MAX)).contains(n)).map(|n| n as u64)))
    }
}

/// Token counts as OpenAI's two dialects give them, where the input includes what was cached.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct OpenAiUsage {
    prompt_tokens: Count,
    input_tokens: Count,
    completion_tokens: Count,
    output_tokens: Count,
    prompt_tokens_details: Option<Details>,
    input_tokens_details: Option<Details>,
    completion_tokens_details: Option<Details>,
    output_tokens_details: Option<Details>,
    prompt_cache_hit_tokens: Count,
    reasoning_tokens: Count,
    total_tokens: Count,
    cost: Value,
    /// With the user's own key at OpenRouter, `cost` is only its fee.
    is_byok: Value,
    cost_details: Value,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Details {
    cached_tokens: Count,
    reasoning_tokens: Count,
}

impl From<OpenAiUsage> for Usage {
    fn from(wire: OpenAiUsage) -> Self {
        let input = wire.prompt_tokens_details.or(wire.input_tokens_details).unwrap_or_default();
        let output =
            wire.completion_tokens_details.or(wire.output_tokens_details).unwrap_or_default();
        let upstream = wire.cost_details["upstream_inference_cost"].as_f64();
        let upstream = upstream.filter(|_| wire.is_byok == true).unwrap_or(0.0);
        let mut usage = Self {
            input_tokens: wire.prompt_tokens.0.or(wire.input_tokens.0),
            cached_tokens: input.cached_tokens.0.or(wire.prompt_cache_hit_tokens.0),
            output_tokens: wire.completion_tokens.0.or(wire.output_tokens.0),
            reasoning_tokens: output.reasoning_tokens.0.or(wire.reasoning_tokens.0),
            cost: wire.cost.as_f64().map(|cost| cost + upstream).filter(|cost| *cost >= 0.0),
        };
        match usage.input_tokens.zip(usage.output_tokens) {
            // A server that does not count says this, and no request has no tokens.
            Some((0, 0)) => usage = Self { cost: usage.cost, ..Self::default() },
            // Some count reasoning in the total alone.
            Some((sent, written))
                if let Some(reasoning) = usage.reasoning_tokens
                    && wire.total_tokens.0 == Some(sent + written + reasoning) =>
            {
                usage.output_tokens = Some(written + reasoning);
            }
            _ => {}
        }
        usage
    }
}

/// A string as it is, null as nothing, and anything else as JSON.
pub fn into_text(value: Value) -> String {
    match value {
        Value::String(text) => text,
        Value::Null => String::new(),
        other => other.to_string(),
    }
}

/// Appends a streamed piece to the string at `target[name]`.
pub fn append(target: &mut Value, name: &str, piece: &str) {
    match target.as_object_mut().map(|fields| fields.entry(name).or_insert(Value::Null)) {
        Some(Value::String(text)) => text.push_str(piece),
        Some(other) => *other = piece.into(),
        None => {}
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::super::testing::read;
    use super::*;

    #[test]
    fn half_a_character_does_not_cost_the_reply() {
        let text: String = parse(b"\"\\ud83d\\ude00 \\ud83d! \\\\ud83d \xf0\x9f\"").unwrap();
        assert_eq!(text, "😀 \u{fffd}! \\ud83d \u{fffd}");
    }

    #[test]
    fn what_is_not_a_reply_is_a_fault_in_every_dialect() {
        for dialect in Dialect::ALL {
            for body in
                ["", "\n\n", "{}", "[]", "null", "ok", "error", "{\"id\":", "data: [DONE]\n\n"]
            {
                assert_eq!(read(dialect, body).unwrap_err().cause, Cause::Broken, "{body}");
            }
            assert_eq!(read(dialect, "<title>Login</title>").unwrap_err().cause, Cause::WebPage);
            let quota = r#"{"error": {"type": "insufficient_quota"}}"#;
            for body in
                [quota.into(), format!("data: {quota}"), format!("event: error\ndata: {quota}\n\n")]
            {
                assert_eq!(read(dialect, &body).unwrap_err().cause, Cause::Quota, "{body}");
            }
        }
    }

    #[test]
    fn counts_of_nothing_are_unknown_and_nothing_billed_is_left_out() {
        let read = |json: &str| {
            let usage = Usage::from(parse::<OpenAiUsage>(json.as_bytes()).unwrap());
            (usage.output_tokens, usage.cost)
        };
        assert_eq!(read(r#"{"prompt_tokens": 0, "completion_tokens": 0}"#), (None, None));
        let apart = r#"{"prompt_tokens": 10, "completion_tokens": 5, "total_tokens": 115,
                        "reasoning_tokens": 100}"#;
        assert_eq!(read(apart), (Some(105), None));
        let own_key =
            r#"{"cost": 0.25, "is_byok": true, "cost_details": {"upstream_inference_cost": 0.5}}"#;
        assert_eq!(read(own_key), (None, Some(0.75)));
    }

    #[test]
    fn a_reply_without_end_is_refused() {
        let mut reader = Reader::new(Dialect::Chat);
        reader.size = MAX_REPLY_BYTES;
        assert_eq!(reader.push(Bytes::from_static(b" ")).unwrap_err().cause, Cause::Rejected);
    }

    fn wire_like() -> impl Strategy<Value = Value> {
        let words = "type choices delta message content tool_calls function index usage output \
                     response item content_block text thinking tool_use reasoning_details status \
                     content_block_start content_block_delta message_stop response.completed";
        let word = prop::sample::select(words.split_whitespace().collect::<Vec<_>>());
        let leaf = prop_oneof![word.clone().prop_map(Value::from), (-1..3).prop_map(Value::from)];
        leaf.prop_recursive(5, 48, 5, move |inner| {
            let fields = prop::collection::vec((word.clone(), inner.clone()), 0..6);
            prop_oneof![inner.prop_map(|item| vec![item].into()), fields.prop_map(Value::from_iter)]
        })
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: prop::test_runner::RngSeed::Fixed(1),
            ..ProptestConfig::default()
        })]

        #[test]
        fn where_chunks_split_makes_no_difference(values in prop::collection::vec(wire_like(), 1..4)) {
            let bodies = [values[0].to_string(), super::super::testing::events(&values)];
            for (dialect, body) in Dialect::ALL.iter().flat_map(|d| bodies.iter().map(move |b| (*d, b))) {
                let mut reader = Reader::new(dialect);
                let at_once = reader.push(body.clone().into()).and_then(|()| reader.finish());
                let gist = |read: Result<Reply, Fault>| read.map(|r| r.message.content).map_err(|f| f.detail);
                prop_assert_eq!(gist(at_once), gist(read(dialect, body)));
            }
        }
    }
}

//! Keeps long text once, however many tasks, messages and runs have it.
//!
//! A prompt is stored as the messages that will be sent, so those share its rows. A task's JSON is
//! stored in pieces, in which a long string points into the prompt if the prompt has it.

use std::borrow::Cow;
use std::ops::Range;

use indexmap::IndexMap;
use serde_json::value::RawValue;

use super::batch::{Batch, Table};
use crate::secrets;
use crate::store::value::row;
use crate::types::{Digest, Message, RunId, TaskId};

/// Below this, the rows that lead to a text would take much of what sharing it saves.
const LONG_BYTES: usize = 1024;
/// How many of a task's strings are looked for in its prompt. Each is one pass over it.
const MAX_SEARCHES: usize = 32;

/// A damaged copy is replaced, or the damage would reach every later run that has this text.
const LONG_TEXT: Table<2> = Table::with_upsert(
    "INSERT INTO long_text (digest, body)",
    "ON CONFLICT DO UPDATE SET body = excluded.body WHERE body != excluded.body",
);
const USE: Table<2> = Table::new("INSERT OR IGNORE INTO long_text_use (run, digest)");
const PIECE: Table<7> =
    Table::new("INSERT INTO piece (task, part, position, long_text, start, length, lead)");

/// SQL's `substr` stops at a NUL, and masking a secret would move the characters after it.
pub(super) fn is_kept_apart(text: &str) -> bool {
    text.len() >= LONG_BYTES
        && !text.contains('\0')
        && matches!(secrets::mask(text), Cow::Borrowed(_))
}

impl Batch<'_> {
    pub(super) fn long_text(&mut self, run: RunId, text: &str) -> Digest {
        let digest = Digest::of(text.as_bytes());
        self.insert(&USE, row![run, digest]);
        self.insert(&LONG_TEXT, row![digest, text]);
        digest
    }
}

/// Cuts the long text out of one task's columns. Each method returns what is left for the column.
pub(super) struct Cutter<'a, 'b> {
    batch: &'a mut Batch<'b>,
    run: RunId,
    task: TaskId,
    prompt_texts: Vec<(&'a str, Digest)>,
    searches: usize,
}

/// Some bytes of a column's value, and the long text that stands for them.
struct Cut {
    bytes: Range<usize>,
    text: Digest,
    /// The characters that the bytes are a JSON string of. `None` if they are the text itself.
    quoted: Option<Range<usize>>,
}

impl<'a, 'b> Cutter<'a, 'b> {
    pub fn new(batch: &'a mut Batch<'b>, run: RunId, task: TaskId) -> Self {
        Self { batch, run, task, prompt_texts: Vec::new(), searches: 0 }
    }

    /// Call it first. `prompt` is the text of `messages`, if there are any.
    pub fn prompt(&mut self, prompt: &'a str, messages: &[Message]) -> &'a str {
        if !is_kept_apart(prompt) {
            return prompt;
        }
        let (mut ranges, mut end) = (Vec::new(), 0);
        for text in messages.iter().map(Message::text).filter(|text| text.len() >= LONG_BYTES) {
            if let Some(offset) = prompt[end..].find(&*text) {
                let start = end + offset;
                end = start + text.len();
                ranges.push(start..end);
            }
        }
        if ranges.is_empty() {
            ranges.push(0..prompt.len());
        }
        let mut cuts = Vec::new();
        for bytes in ranges {
            let text = self.batch.long_text(self.run, &prompt[bytes.clone()]);
            self.prompt_texts.push((&prompt[bytes.clone()], text));
            cuts.push(Cut { bytes, text, quoted: None });
        }
        self.store_pieces("prompt", prompt, cuts);
        ""
    }

    pub fn json(&mut self, column: &str, json: String) -> String {
        let json = self.batch.detach(self.run, json);
        if !is_kept_apart(&json) {
            return json;
        }
        let mut cuts = Vec::new();
        for value in innermost_long_values(&json) {
            let start = value.as_ptr().addr() - json.as_ptr().addr();
            let (text, quoted) = match serde_json::from_str::<String>(value) {
                Ok(string) if is_kept_apart(&string) => {
                    let (text, before) = self.holding(&string);
                    (text, Some(before..before + string.chars().count()))
                }
                _ => (self.batch.long_text(self.run, value), None),
            };
            cuts.push(Cut { bytes: start..start + value.len(), text, quoted });
        }
        self.store_pieces(column, &json, cuts);
        String::new()
    }

    /// A long text that has `string`, and how many characters come before it there.
    fn holding(&mut self, string: &str) -> (Digest, usize) {
        self.searches += 1;
        if self.searches <= MAX_SEARCHES {
            for &(text, digest) in &self.prompt_texts {
                if let Some(offset) = text.find(string) {
                    return (digest, text[..offset].chars().count());
                }
            }
        }
        (self.batch.long_text(self.run, string), 0)
    }

    fn store_pieces(&mut self, column: &str, value: &str, cuts: Vec<Cut>) {
        let (task, count, mut end) = (self.task, cuts.len(), 0);
        for (position, Cut { bytes, text, quoted }) in cuts.into_iter().enumerate() {
            let (start, length) = quoted.map(|chars| (chars.start + 1, chars.len())).unzip();
            let lead = &value[end..bytes.start];
            self.batch.insert(&PIECE, row![task, column, position, text, start, length, lead]);
            end = bytes.end;
        }
        if end < value.len() {
            let none = None::<i64>;
            self.batch.insert(&PIECE, row![task, column, count, none, none, none, &value[end..]]);
        }
    }
}

/// The values in `json` that are long and have no long member, in order. It may be the only one.
fn innermost_long_values(json: &str) -> Vec<&str> {
    let members: Vec<&RawValue> = if json.starts_with('{') {
        let object = serde_json::from_str::<IndexMap<String, _>>(json);
        object.unwrap_or_default().into_values().collect()
    } else if json.starts_with('[') {
        serde_json::from_str(json).unwrap_or_default()
    } else {
        Vec::new()
    };
    let long = members.into_iter().map(RawValue::get).filter(|member| member.len() >= LONG_BYTES);
    let innermost: Vec<_> = long.flat_map(innermost_long_values).collect();
    if innermost.is_empty() { vec![json] } else { innermost }
}

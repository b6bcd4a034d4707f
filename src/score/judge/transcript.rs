//! A whole trace as text for a scan's judge: where to cut it, and where a quote from it is.

use std::borrow::Cow;
use std::ops::Range;

use serde::Serialize;

use crate::types::{Message, Trace};

/// Each of two parts has this much of the other, so that a cut leaves a short passage whole in one.
const OVERLAP_BYTES: usize = 200;

/// Every message of every branch, since an agent that compacts its history starts a new one.
pub struct Transcript<'t> {
    trace: &'t Trace,
    text: String,
    /// Where each message starts in `text`.
    starts: Vec<usize>,
}

/// A quote as the message `idx` has it.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Citation {
    pub idx: usize,
    pub quote: String,
}

impl<'t> Transcript<'t> {
    pub fn of(trace: &'t Trace) -> Self {
        let (mut text, mut starts) = (String::new(), Vec::new());
        for (idx, node) in trace.nodes.iter().enumerate() {
            let message = &node.message;
            starts.push(text.len());
            text += &format!("[{}]\n", heading(idx, message));
            if let Some(reasoning) = &message.reasoning {
                text += &format!("[reasoning]\n{reasoning}\n[end of reasoning]\n");
            }
            text += &message.text();
            for call in &message.tool_calls {
                text += &format!("\n[tool_call {}({})]", call.name, call.arguments);
            }
            text += "\n\n";
        }
        Self { trace, text, starts }
    }

    pub fn whole(&self) -> Range<usize> {
        0..self.text.len()
    }

    /// A part that starts inside a message says which.
    pub fn text(&self, part: Range<usize>) -> Cow<'_, str> {
        let text = self.text[part.clone()].trim_end();
        match self.starts.binary_search(&part.start) {
            Err(next @ 1..) => {
                let heading = heading(next - 1, &self.trace.nodes[next - 1].message);
                format!("[{heading}, continued]\n{text}").into()
            }
            _ => text.into(),
        }
    }

    /// Cuts between two messages if that can be done near the middle.
    pub fn halves(&self, Range { start, end }: Range<usize>) -> [Range<usize>; 2] {
        let (middle, slack) = (start.midpoint(end), (end - start) / 4);
        let nearest = self.starts.iter().copied().min_by_key(|at| at.abs_diff(middle));
        match nearest.filter(|at| at.abs_diff(middle) <= slack) {
            Some(cut) => [start..cut, cut..end],
            None => {
                let overlap = OVERLAP_BYTES.min(slack);
                let [from, to] = [middle - overlap, middle + overlap]
                    .map(|at| self.text.floor_char_boundary(at));
                [start..to, from..end]
            }
        }
    }

    /// `None` unless one message has these words, however they are spaced. Where several do, it is
    /// the first that the model wrote.
    pub fn cite(&self, quote: &str) -> Option<Citation> {
        let words: Vec<_> = quote.split_whitespace().map(regex::escape).collect();
        if words.is_empty() {
            return None;
        }
        let pattern = regex::Regex::new(&words.join(r"\s+")).ok()?;
        let find = |sampled: bool| {
            let nodes = self.trace.nodes.iter().enumerate();
            nodes.filter(|(_, node)| node.sampled == sampled).find_map(|(idx, node)| {
                let (message, text) = (&node.message, node.message.text());
                let calls =
                    message.tool_calls.iter().flat_map(|call| [&*call.arguments, &call.name]);
                let mut texts =
                    [&*text].into_iter().chain(message.reasoning.as_deref()).chain(calls);
                let found = texts.find_map(|text| pattern.find(text))?;
                Some(Citation { idx, quote: found.as_str().to_owned() })
            })
        };
        find(true).or_else(|| find(false))
    }
}

fn heading(idx: usize, message: &Message) -> String {
    let name = message.name.as_ref().map(|name| format!(" {name}")).unwrap_or_default();
    format!("message {idx}: {}{name}", message.role.as_str())
}

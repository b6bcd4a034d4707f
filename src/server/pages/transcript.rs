//! One branch of a trace as a conversation, a page at a time.

mod arguments;

use std::cell::Cell;
use std::collections::HashMap;
use std::fmt::Display;
use std::ops::Range;

use askama::Template;
use serde::Deserialize;

use super::attachment;
use crate::report::{CallReport, NodeReport, TraceReport};
use crate::server::figure::{Excerpt, Figure};
use crate::server::link::{Link, Pager};
use crate::server::markdown;
use crate::store::search::Terms;
use crate::types::{Content, MessageRole, Part, ToolCall};

/// A longer text is cut, with a link to the whole of it.
const MAX_TEXT_CHARS: usize = 30_000;
/// The bytes of markup around a message's text.
const MESSAGE_BYTES: usize = 700;
/// Text with more of either starts folded, unless the model wrote it.
const FOLD_LINES: usize = 14;
const FOLD_BYTES: usize = 1800;
const LISTED_BRANCHES: usize = 40;
/// How many matches are marked in one text, and how much of a cut text is shown before the first.
const MAX_MARKS: usize = 200;
const LEAD_BYTES: usize = 2000;
/// A longer quote is marked this far.
const MAX_QUOTE_CHARS: usize = 1000;

/// Which part of a trace to show, and how.
#[derive(Default, Deserialize)]
pub struct TranscriptParams {
    /// A message to have on the page. It also picks the newest branch that holds it.
    pub at: Option<usize>,
    /// The last message of the branch.
    pub branch: Option<usize>,
    pub raw: Option<String>,
    /// What to mark in the message `at`: the words of a search, or exact text. The first match has
    /// the id `match`.
    pub words: Option<String>,
    pub quote: Option<String>,
}

impl TranscriptParams {
    fn terms(&self) -> Option<Terms> {
        match (&self.words, &self.quote) {
            (_, Some(quote)) => {
                Terms::substring(&String::from_iter(quote.chars().take(MAX_QUOTE_CHARS))).ok()
            }
            (words, None) => Terms::words(words.as_ref()?).ok(),
        }
    }
}

#[derive(Template)]
#[template(path = "transcript.html")]
pub struct Transcript<'t> {
    trace: &'t TraceReport,
    /// The trace's own page.
    link: Link,
    /// Keeps ids apart where a page has two transcripts.
    pub prefix: &'static str,
    is_raw: bool,
    shows_citations: bool,
    /// The message to mark, and what to mark in it.
    sought: Option<(usize, Terms)>,
    /// Whether an element has the id `match` yet.
    has_anchor: Cell<bool>,
    turns: Vec<Turn<'t>>,
    /// Counts messages.
    pager: Pager,
    /// The branch's last message, if it is on a later page.
    last: Option<usize>,
    /// The branches near this one: each one's number, its last message, and whether it is shown.
    branches: Vec<(usize, usize, bool)>,
}

/// A message, with the results of the tools that it called.
struct Turn<'t> {
    node: &'t NodeReport,
    call: Option<&'t CallReport>,
    tools: Vec<(&'t ToolCall, Option<&'t NodeReport>)>,
    /// How many messages of the branch come before it.
    start: usize,
}

struct Text {
    html: String,
    is_long: bool,
    starts_late: bool,
    is_cut: bool,
    is_marked: bool,
    /// For a folded text's label.
    opening: String,
    lines: usize,
}

enum ContentPart {
    Text(Text),
    Picture(Link),
    /// A picture that would have to be fetched from elsewhere.
    Remote(String),
    Unshown,
}

impl<'t> Transcript<'t> {
    /// A page holds about `page_bytes`, and at least one message.
    pub fn new(
        trace: &'t TraceReport,
        link: Link,
        view: &TranscriptParams,
        page_bytes: usize,
    ) -> Self {
        let nodes = &trace.messages;
        let leaves = leaves(nodes);
        let leaf = view.branch.filter(|leaf| leaves.contains(leaf));
        let leaf = leaf.or_else(|| newest_below(nodes, view.at?)).or(leaves.last().copied());
        let mut path: Vec<_> = std::iter::successors(leaf, |&at| nodes[at].parent).collect();
        path.reverse();

        let mut turns = turns(trace, &path, page_bytes);
        let wanted = path.iter().position(|&at| Some(at) == view.at).unwrap_or(0);
        let starts = page_starts(&turns, page_bytes);
        let page = starts.partition_point(|&turn| turns[turn].start <= wanted).saturating_sub(1);
        let position = |page: usize| starts.get(page).map(|&turn| turns[turn].start);
        let link = link.without("words").without("quote");
        let link = match leaf {
            Some(leaf) if leaves.len() > 1 => link.with("branch", leaf),
            _ => link,
        };
        let link_to = |page| position(page).map(|start| link.with("at", path[start]));
        let pager = Pager {
            range: position(page).unwrap_or(0)..position(page + 1).unwrap_or(path.len()),
            total: path.len(),
            previous: page.checked_sub(1).and_then(link_to),
            next: link_to(page + 1),
        };
        turns.retain(|turn| pager.range.contains(&turn.start));

        let numbered = (1..).zip(&leaves).map(|(number, &end)| (number, end, Some(end) == leaf));
        let shown = leaves.iter().position(|&end| Some(end) == leaf).unwrap_or(0);
        let branches = numbered.skip(shown.saturating_sub(LISTED_BRANCHES / 2));
        let branches = branches.take(LISTED_BRANCHES).collect();
        let last = leaf.filter(|_| pager.next.is_some());
        Self {
            trace,
            link,
            prefix: "m",
            is_raw: view.raw.is_some(),
            shows_citations: false,
            sought: view.at.zip(view.terms()),
            has_anchor: Cell::new(false),
            turns,
            pager,
            last,
            branches,
        }
    }

    /// They give a scan's verdict away, which a blind review must not.
    pub fn with_citations(self) -> Self {
        Self { shows_citations: true, ..self }
    }

    fn pieces(&self, node: &NodeReport) -> Vec<ContentPart> {
        let text = |text: &str| {
            let is_literal = self.is_raw || node.message.role == MessageRole::Tool;
            (!text.is_empty()).then(|| ContentPart::Text(self.text(node, text, is_literal)))
        };
        let piece = |part: &Part| match part {
            Part::Text { text: words } => text(words),
            Part::Image { url } if markdown::is_web_address(url) => {
                Some(ContentPart::Remote(url.clone()))
            }
            Part::Image { url } => {
                Some(attachment::link(url).map_or(ContentPart::Unshown, ContentPart::Picture))
            }
        };
        match &node.message.content {
            Content::Text(words) => text(words).into_iter().collect(),
            Content::Parts(parts) => parts.iter().filter_map(piece).collect(),
        }
    }

    fn reasoning(&self, node: &NodeReport) -> Option<Text> {
        let reasoning = node.message.reasoning.as_deref().filter(|text| !text.trim().is_empty());
        reasoning.map(|text| self.text(node, text, self.is_raw))
    }

    /// Each argument's name as HTML, and its value. A match that only the JSON has is shown in that.
    fn arguments(&self, node: &NodeReport, call: &ToolCall) -> Vec<(String, Text)> {
        let has_match = |text: &str| !self.marks(node, text).is_empty();
        let is_small = call.arguments.len() <= MAX_TEXT_CHARS;
        let named = arguments::by_name(&call.arguments).filter(|named| {
            let shows_match = named.iter().any(|(name, value)| has_match(name) || has_match(value));
            shows_match || (!self.is_raw && is_small && !has_match(&call.arguments))
        });
        let named = named.unwrap_or_else(|| vec![(String::new(), call.arguments.clone())]);
        let show = |(name, value): (String, String)| {
            (self.label(node, &name), self.text(node, &value, true))
        };
        named.into_iter().map(show).collect()
    }

    /// The name of a tool or an argument, as HTML.
    fn label(&self, node: &NodeReport, name: &str) -> String {
        let name = name.brief(200);
        self.anchored(markdown::inline(&name, &self.marks(node, &name)))
    }

    fn text(&self, node: &NodeReport, text: &str, is_literal: bool) -> Text {
        let marks = self.marks(node, text);
        let Range { start, end } = shown_range(text, marks.first());
        let within = marks.iter().filter(|mark| mark.start < end);
        let marks: Vec<_> =
            within.map(|mark| mark.start - start..mark.end.min(end) - start).collect();
        // The middle of a text may be inside a block of code.
        let render = if is_literal || start > 0 { markdown::verbatim } else { markdown::render };
        let lines = text.lines().count();
        Text {
            html: self.anchored(render(&text[start..end], &marks)),
            is_long: lines > FOLD_LINES || text.len() > FOLD_BYTES,
            starts_late: start > 0,
            is_cut: end < text.len(),
            is_marked: !marks.is_empty(),
            opening: text.trim_start().lines().next().unwrap_or_default().brief(140),
            lines,
        }
    }

    fn marks(&self, node: &NodeReport, text: &str) -> Vec<Range<usize>> {
        match &self.sought {
            Some((at, terms)) if *at == node.idx => terms.matches(text).take(MAX_MARKS).collect(),
            _ => Vec::new(),
        }
    }

    fn anchored(&self, html: String) -> String {
        if html.contains("<mark>") && !self.has_anchor.replace(true) {
            html.replacen("<mark>", "<mark id=\"match\">", 1)
        } else {
            html
        }
    }

    /// Once `node` is written: whether a link to its match would lead nowhere, as when the match
    /// runs from one part of the message into the next.
    fn lacks_anchor(&self, node: &NodeReport) -> bool {
        self.sought.as_ref().is_some_and(|(at, _)| *at == node.idx) && !self.has_anchor.get()
    }

    /// Each quote that a scan took from `node`, with the scan's name.
    fn citations(&self, node: &NodeReport) -> Vec<(&'t str, &'t str)> {
        let all = self.trace.scores.iter().filter(|_| self.shows_citations).flat_map(|score| {
            score.citations().into_iter().map(|(idx, quote)| (idx, score.name.as_str(), quote))
        });
        all.filter(|&(idx, ..)| idx == node.idx).map(|(_, name, quote)| (name, quote)).collect()
    }

    fn whole(&self, node: &NodeReport) -> Link {
        let text = Link::to(format_args!("{}/text", self.link.path()));
        text.keeping(&self.link, &["run"]).with("trace", &self.trace.trace_id).with("at", node.idx)
    }
}

/// The place of `quote` in message `idx`, on a trace's `page`.
pub fn quote_link(page: &Link, idx: impl Display, quote: &str) -> String {
    let start = String::from_iter(quote.chars().take(MAX_QUOTE_CHARS));
    format!("{}#match", page.without("branch").with("at", idx).with("quote", start))
}

impl Turn<'_> {
    fn bytes(&self) -> usize {
        let tools = self.tools.iter().map(|&(call, result)| tool_bytes(call, result));
        message_bytes(self.node) + tools.sum::<usize>()
    }
}

/// The start of `text`; or the part around `first_match`, if that lies beyond it.
fn shown_range(text: &str, first_match: Option<&Range<usize>>) -> Range<usize> {
    let from = |start: usize| {
        let past_limit = text[start..].char_indices().nth(MAX_TEXT_CHARS);
        start..past_limit.map_or(text.len(), |(length, _)| start + length)
    };
    match (first_match, from(0)) {
        (Some(found), head) if found.end > head.end => {
            from(text.floor_char_boundary(found.start.saturating_sub(LEAD_BYTES)))
        }
        (_, head) => head,
    }
}

fn message_bytes(node: &NodeReport) -> usize {
    let texts =
        [node.message.content.bytes(), node.message.reasoning.as_ref().map_or(0, String::len)];
    MESSAGE_BYTES + texts.iter().map(|&bytes| bytes.min(MAX_TEXT_CHARS)).sum::<usize>()
}

fn tool_bytes(call: &ToolCall, result: Option<&NodeReport>) -> usize {
    MESSAGE_BYTES + call.arguments.len().min(MAX_TEXT_CHARS) + result.map_or(0, message_bytes)
}

/// The messages that nothing follows, the newest last.
fn leaves(nodes: &[NodeReport]) -> Vec<usize> {
    let mut is_leaf = vec![true; nodes.len()];
    for parent in nodes.iter().filter_map(|node| node.parent) {
        is_leaf[parent] = false;
    }
    (0..nodes.len()).filter(|&at| is_leaf[at]).collect()
}

/// The newest message that is `root` or descends from it.
fn newest_below(nodes: &[NodeReport], root: usize) -> Option<usize> {
    let mut is_below = vec![false; nodes.len()];
    for (at, node) in nodes.iter().enumerate() {
        is_below[at] = at == root || node.parent.is_some_and(|parent| is_below[parent]);
    }
    is_below.iter().rposition(|&is_below| is_below)
}

/// A result stands alone if it answers no call of the turn before it, or would overfill a page.
fn turns<'t>(trace: &'t TraceReport, path: &[usize], page_bytes: usize) -> Vec<Turn<'t>> {
    let calls: HashMap<_, _> =
        trace.calls.iter().filter_map(|call| Some((call.message?, call))).collect();
    let (mut turns, mut bytes) = (Vec::<Turn<'t>>::new(), 0);
    for (start, node) in path.iter().map(|&at| &trace.messages[at]).enumerate() {
        bytes += message_bytes(node);
        let fits = node.message.role == MessageRole::Tool && bytes <= page_bytes;
        let asked = turns.last_mut().filter(|_| fits).and_then(|turn| {
            let mut unanswered = turn.tools.iter_mut().filter(|(_, result)| result.is_none());
            unanswered.find(|(call, _)| {
                node.message.tool_call_id.as_ref().is_none_or(|id| *id == call.id)
            })
        });
        if let Some((_, result)) = asked {
            *result = Some(node);
            continue;
        }
        let tools = node.message.tool_calls.iter().map(|call| (call, None)).collect();
        turns.push(Turn { node, call: calls.get(&node.idx).copied(), tools, start });
        bytes = message_bytes(node);
    }
    turns
}

/// The first turn of each page.
fn page_starts(turns: &[Turn<'_>], page_bytes: usize) -> Vec<usize> {
    let (mut starts, mut filled) = (Vec::new(), 0);
    for (at, bytes) in turns.iter().map(Turn::bytes).enumerate() {
        filled += bytes;
        if at == 0 || filled > page_bytes {
            starts.push(at);
            filled = bytes;
        }
    }
    starts
}

//! Finds the JSON that a reply gives as its answer, among its drafts, examples and footnotes.

use std::mem::discriminant;

use serde_json::{Deserializer, Value};

use crate::score::rules::script::has_any;
use crate::score::rules::stance::{denies, joins_guesses, retracts};

/// How many brackets in a reply may turn out not to start JSON before the search ends.
const MAX_FALSE_STARTS: usize = 64;

/// How many bytes before a value are read for what they say about it.
const MAX_LEAD: usize = 300;

const ANNOUNCEMENTS: [&str; 8] =
    ["answer", "final", "corrected", "should be", "instead", "updated", "revised", "fixed"];

const ILLUSTRATIONS: [&str; 4] = ["example", "for instance", "schema", "such as"];

pub struct Found<'a> {
    pub value: Value,
    /// The value as it was written.
    pub text: &'a str,
    /// Whether it was offered as one of several.
    pub hedged: bool,
    /// Whether it has a code block or lines to itself, and is not part of a sentence.
    stands_apart: bool,
}

/// `text`, if all of it is JSON.
pub fn whole(text: &str) -> Option<Found<'_>> {
    Some(Found { value: serde_json::from_str(text).ok()?, text, hedged: false, stands_apart: true })
}

/// The last value in `text` that is not an aside to an earlier one.
pub fn embedded(text: &str) -> Option<Found<'_>> {
    let mut found: Option<Found> = None;
    let (mut at, mut last_end, mut false_starts) = (0, 0, 0);
    while false_starts < MAX_FALSE_STARTS
        && let Some(skipped) = text[at..].find(['{', '[', '`'])
    {
        let start = at + skipped;
        let lead =
            &text[text.ceil_char_boundary(start.saturating_sub(MAX_LEAD)).max(last_end)..start];
        let (next, end) = if text[start..].starts_with('`') {
            at = start + 1;
            let Some((next, length)) = fenced_scalar(&text[start..]) else { continue };
            (next, start + length)
        } else {
            let mut values = Deserializer::from_str(&text[start..]).into_iter::<Value>();
            match values.next()? {
                Ok(value) => {
                    let end = start + values.byte_offset();
                    let stands_apart = stands_apart(&text[..start], &text[end..]);
                    (Found { value, text: &text[start..end], hedged: false, stands_apart }, end)
                }
                Err(error) if error.is_eof() => {
                    return found.filter(|it| it.stands_apart && !retracts(lead));
                }
                // A part of a broken document is not the answer, so go on after its last bracket.
                Err(_) => {
                    false_starts += 1;
                    at = start + bracketed_length(&text[start..]).unwrap_or(1);
                    continue;
                }
            }
        };
        (at, last_end) = (end, end);
        match &mut found {
            _ if denies(lead) => {}
            Some(earlier) if joins_guesses(lead.trim_end().trim_end_matches("json")) => {
                let is_rival =
                    is_substantial(&next.value) || next.stands_apart || !earlier.stands_apart;
                earlier.hedged |= is_rival && earlier.value != next.value;
            }
            Some(earlier) if !replaces(&next, earlier, lead) => {}
            _ => found = Some(next),
        }
    }
    found
}

/// Whether `next`, which `lead` introduces, takes the place of `earlier`.
fn replaces(next: &Found, earlier: &Found, lead: &str) -> bool {
    let lead = lead.to_lowercase();
    let is_markup = |c: char| c.is_whitespace() || matches!(c, '`' | '*');
    let lead = lead.trim_end_matches("json\n").trim_end_matches(is_markup);
    let sentence = lead.rsplit(['.', '\n']).next().unwrap_or(lead);
    let is_presented = [":", " is", " be"].iter().any(|it| lead.ends_with(it));
    let is_alike = is_alike(&next.value, &earlier.value);
    if has_any(sentence, &ANNOUNCEMENTS) || retracts(lead) {
        return next.stands_apart || is_presented || is_alike || is_substantial(&next.value);
    }
    if earlier.stands_apart && has_any(sentence, &ILLUSTRATIONS) {
        return false;
    }
    match (earlier.stands_apart, next.stands_apart) {
        (true, true) => {
            discriminant(&next.value) == discriminant(&earlier.value) || is_substantial(&next.value)
        }
        (true, false) => is_presented && (is_alike || is_substantial(&next.value)),
        (false, true) => next.text.starts_with(['{', '[']) || !is_substantial(&earlier.value),
        (false, false) => {
            is_alike
                || is_substantial(&next.value)
                || (is_presented && !is_substantial(&earlier.value))
        }
    }
}

/// Whether prose is unlikely to hold `value` by accident, as it does `[]`, `[1, 2]` or `2`.
fn is_substantial(value: &Value) -> bool {
    value.as_object().is_some_and(|it| !it.is_empty())
        || value[0].is_object()
        || value[0].is_array()
}

/// Whether `next` is a list of what `earlier` lists, and no footnote such as `[1]`.
fn is_alike(next: &Value, earlier: &Value) -> bool {
    let is_footnote = |it: &Value| it[0].is_u64() && it.get(1).is_none();
    let Some(item) = next.get(0).filter(|_| !is_footnote(next)) else { return false };
    is_footnote(earlier) || earlier.get(0).is_some_and(|it| discriminant(it) == discriminant(item))
}

fn stands_apart(before: &str, after: &str) -> bool {
    let (before, after) =
        (before.trim_end_matches([' ', '\t']), after.trim_start_matches([' ', '\r']));
    let starts = before.is_empty()
        || before.ends_with('\n')
        || before.trim_end_matches("json").ends_with("```");
    starts && (after.is_empty() || after.starts_with('\n') || after.starts_with("```"))
}

/// The string, number or keyword that fills the code block which starts `text`, and its length.
fn fenced_scalar(text: &str) -> Option<(Found<'_>, usize)> {
    let (block, after) = text.strip_prefix("```")?.split_once("```")?;
    let body = block.strip_prefix("json").or(block.strip_prefix("JSON")).unwrap_or(block).trim();
    if body.starts_with(['{', '[']) {
        return None;
    }
    Some((whole(body)?, text.len() - after.len()))
}

fn bracketed_length(text: &str) -> Option<usize> {
    let mut depth = 0_usize;
    let last = text.bytes().position(|byte| {
        depth += usize::from(matches!(byte, b'{' | b'['));
        depth -= usize::from(matches!(byte, b'}' | b']'));
        depth == 0
    });
    last.map(|at| at + 1)
}

//! The parts of a reply that graders look at: its boxes and its stated answers.

use std::ops::Range;

use super::languages::{introduced, may_start_marker};
use super::script::strip_any;
use super::stance::{alternative, denies, doubts, is_denied_by, joins_guesses, retracts};

/// How many bytes after an answer marker can belong to the answer.
const MAX_STATEMENT: usize = 1000;

/// How many answer markers are tried, from the end of a reply.
const MAX_MARKERS: usize = 64;

/// How many boxes in a row can make up one answer.
pub const MAX_BOXES: usize = 16;

/// The content of the last `\boxed{}` or `\fbox{}`; `None` if there is none or it is never closed.
pub fn last_boxed(text: &str) -> Option<&str> {
    last_box(text)?.content
}

pub struct Boxed<'a> {
    pub span: Range<usize>,
    /// `None` where the reply was cut off inside the box.
    pub content: Option<&'a str>,
}

pub fn last_box(text: &str) -> Option<Boxed<'_>> {
    text.rmatch_indices('\\').find_map(|(start, _)| {
        let names = ["\\boxed", "\\fbox", "\\framebox"];
        let after = names.iter().find_map(|name| text[start..].strip_prefix(name))?;
        let rest = after.trim_start();
        let at = text.len() - rest.len();
        if rest.starts_with('{') {
            let content = braced(rest);
            let end = content.map_or(text.len(), |content| at + content.len() + 2);
            return Some(Boxed { span: start..end, content: content.map(str::trim) });
        }
        // TeX allows `\boxed 5`.
        let digits = rest.bytes().take_while(u8::is_ascii_digit).count();
        let is_whole = rest[digits..].is_empty() || rest[digits..].starts_with('$');
        let content = Some(&rest[..digits]);
        (digits > 0 && is_whole).then_some(Boxed { span: start..at + digits, content })
    })
}

/// The boxes that a reply gives together, as a list or as alternatives.
pub struct BoxRun<'a> {
    /// Of the last box.
    pub span: Range<usize>,
    /// In order and without repeats. Empty if the last box was cut off, or every box is denied.
    pub contents: Vec<&'a str>,
    pub hedged: bool,
}

/// The last box that is not denied, with those before it that only a comma, `and` or `or` parts
/// from it. `None` if there is no box at all.
pub fn last_boxes(mut text: &str) -> Option<BoxRun<'_>> {
    let mut boxed = last_box(text)?;
    // An empty box after another quotes the prompt's request for one.
    if boxed.content == Some("") {
        boxed = last_box(&text[..boxed.span.start]).unwrap_or(boxed);
    }
    let mut run = BoxRun { span: boxed.span.clone(), contents: Vec::new(), hedged: false };
    for _ in 0..MAX_BOXES {
        let (before, after) = (&text[..boxed.span.start], &text[boxed.span.end..]);
        let Some(content) = boxed.content else { break };
        if !run.contents.is_empty() {
            let unit = after.trim_start_matches([' ', '$']).trim_start_matches(char::is_alphabetic);
            let is_hedge = joins_guesses(after) || joins_guesses(unit);
            if !is_hedge && !joins_items(after) {
                break;
            }
            run.hedged |= is_hedge;
        }
        if !denies(before) && !is_denied_by(after) && !run.contents.contains(&content) {
            run.contents.insert(0, content);
        }
        text = before;
        let Some(earlier) = last_box(text) else { break };
        boxed = earlier;
    }
    Some(run)
}

fn joins_items(gap: &str) -> bool {
    let gap = gap.replace("\\text", "").replace("\\quad", "").replace("\\qquad", "");
    let link = gap.replace(|c: char| c.is_whitespace() || "$\\()[]{},;，、".contains(c), "");
    is_one_of(&link, &["", "and", "/", "和"])
}

/// What lies between the brace that starts `text` and its partner.
pub fn braced(text: &str) -> Option<&str> {
    let mut depth = 1_usize;
    let inside = text.strip_prefix('{')?;
    let mut bytes = inside.bytes().enumerate();
    while let Some((at, byte)) = bytes.next() {
        match byte {
            b'\\' => drop(bytes.next()),
            b'{' => depth += 1,
            b'}' if depth == 1 => return Some(&inside[..at]),
            b'}' => depth -= 1,
            _ => {}
        }
    }
    None
}

/// What follows an answer marker.
#[derive(Debug, Clone, Copy)]
pub struct Statement<'a> {
    pub at: usize,
    pub marker: Marker,
    /// From the first thing after the marker to the end of the reply, or of the `<answer>` tag.
    pub text: &'a str,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Marker {
    /// `<answer>`
    Tag,
    /// `Answer:`, or a heading.
    Label,
    /// `The answer is`, which also starts remarks such as "the answer is consistent with...".
    Verb,
    /// `####` or `A:` at the start of a line, which also start headings and lists of options.
    Shorthand,
}

impl Statement<'_> {
    /// Whether the marker may head a whole worked solution, as when a model echoes `Answer:`.
    pub fn opens_working(&self) -> bool {
        let rest = &self.text[first_sentence(self.text).len()..];
        let opens_reply = self.at <= "### **".len();
        rest.contains('=') || (opens_reply && rest.contains(|c: char| c.is_ascii_digit()))
    }
}

/// The stated answers, the last first.
pub fn statements(text: &str) -> impl Iterator<Item = Statement<'_>> {
    let bytes = text.as_bytes();
    let starts = (0..bytes.len()).rev().filter(|at| match &bytes[*at..] {
        [b'#', ..] | [b'A', b':', ..] => true,
        rest => may_start_marker(rest),
    });
    let found = starts.filter_map(move |at| {
        let (marker, rest) = marker_at(&text[..at], &text[at..])?;
        let rest = rest.trim_start();
        // A numbered list after a marker holds steps.
        if rest.starts_with("1. ")
            && rest[..rest.floor_char_boundary(MAX_STATEMENT)].contains("\n2. ")
        {
            return None;
        }
        let rest = match marker {
            Marker::Tag => &rest[..rest.find("</answer>")?],
            _ => &rest[..rest.floor_char_boundary(MAX_STATEMENT)],
        };
        let is_json_key = text[..at].ends_with('"');
        let rest = if is_json_key { json_string(rest).unwrap_or(rest) } else { rest };
        Some(Statement { at, marker, text: rest })
    });
    found.take(MAX_MARKERS)
}

/// The string that `text` starts with, in its quotes, if it is the last of its object.
fn json_string(text: &str) -> Option<&str> {
    let (inside, _) = text.strip_prefix('"')?.split_once("\"}")?;
    Some(&text[..inside.len() + 2])
}

fn marker_at<'a>(before: &str, text: &'a str) -> Option<(Marker, &'a str)> {
    if let Some(rest) = text.strip_prefix("####").or_else(|| text.strip_prefix("A:")) {
        let before = before.trim_end_matches([' ', '\t']);
        let starts_line = before.is_empty() || before.ends_with(is_line_end);
        let is_marker = starts_line || (text.starts_with('#') && !before.ends_with('#'));
        return is_marker.then_some((Marker::Shorthand, rest));
    }
    let Some(rest) = strip_word(text, "answer").or_else(|| strip_word(text, "answers")) else {
        let found = introduced(before, text)?;
        let marker = if found.is_label { Marker::Label } else { Marker::Verb };
        return Some((marker, close_emphasis(found.answer)));
    };
    if let Some(rest) = rest.strip_prefix('>') {
        // Only the last tag can lack its partner cheaply, so look no further than the next one.
        let is_closed = || rest.split("<answer>").next().is_some_and(|it| it.contains("</answer>"));
        return (before.ends_with('<') && is_closed()).then_some((Marker::Tag, rest));
    }
    let before = &before[before.ceil_char_boundary(before.len().saturating_sub(120))..];
    let lead = before.rsplit(|c| is_line_end(c) || matches!(c, '.' | '!' | '?')).next()?;
    let rejecting_words =
        ["wrong", "incorrect", "previous", "earlier", "initial", "tempting", "common"];
    let is_aside =
        |word: &str| is_one_of(word, &["verify", "verifying", "check", "checking", "double-check"]);
    let is_checking = rest.starts_with(':') && lead.split(' ').any(is_aside);
    let is_supposing = strip_word(lead.trim_start(), "if").is_some() && rest.starts_with(" would");
    if is_one_of(last_word(lead), &rejecting_words) || is_checking || is_supposing || denies(lead) {
        return None;
    }
    let is_markup = |c| matches!(c, '*' | '_' | ' ' | '}' | '"' | '\r');
    let rest = rest.trim_start_matches(is_markup);
    if let Some(rest) = rest.strip_prefix([':', '：', '=']) {
        return Some((Marker::Label, close_emphasis(rest)));
    }
    if rest.starts_with('\n') {
        let title = lead.trim_matches(|c: char| !c.is_alphabetic());
        return is_one_of(title, &["", "final", "correct"]).then_some((Marker::Label, rest));
    }
    let rest = after_verb(rest)?;
    let remarks = ["based on", "consistent with", "derived from", "supported by"];
    if remarks.iter().any(|words| strip_word(rest.trim_start(), words).is_some()) {
        return None;
    }
    Some(match rest.trim_start_matches(is_markup).strip_prefix(':') {
        Some(rest) => (Marker::Label, close_emphasis(rest)),
        None => (Marker::Verb, rest),
    })
}

/// Skips the `is` of "answer is", "answer choice is" and "answer to this question is".
fn after_verb(text: &str) -> Option<&str> {
    let has_object = ["to", "for"].iter().any(|word| strip_word(text, word).is_some());
    let mut rest = text;
    for _ in 0..if has_object { 8 } else { 2 } {
        let verbs = ["is", "are", "would be", "should be", "must be", "will be", "remains"];
        if let Some(answer) = verbs.iter().find_map(|verb| strip_word(rest, verb)) {
            return Some(answer);
        }
        let (word, after) = rest[..rest.floor_char_boundary(30)].split_once(' ')?;
        let fits = if has_object {
            word.chars().all(char::is_alphanumeric)
        } else {
            is_one_of(word, &["choice", "option", "here", "therefore"])
        };
        if !fits || after.is_empty() {
            return None;
        }
        rest = &rest[word.len() + 1..];
    }
    None
}

/// Skips the stars that end a bold label, and leaves those that start a bold answer.
fn close_emphasis(text: &str) -> &str {
    let rest = text.trim_start_matches(['*', '_']);
    if rest.starts_with(char::is_whitespace) { rest } else { text }
}

/// The last box or stated answer, as plain text.
pub fn explicit_answer(text: &str) -> Option<&str> {
    let stated = statements(text).next();
    if let Some(boxed) = last_box(text)
        && stated.is_none_or(|stated| stated.at < boxed.span.end)
    {
        let content = boxed.content?;
        let inner = content.strip_prefix("\\text").and_then(braced);
        return Some(
            inner.filter(|it| it.len() + "\\text{}".len() == content.len()).unwrap_or(content),
        );
    }
    let stated = stated?;
    if stated.marker == Marker::Tag {
        return Some(stated.text.trim());
    }
    let line = stated.text.split(is_line_end).next()?.trim_end().trim_end_matches('.');
    Some(line.trim_matches(['*', '`']).trim_end_matches('.'))
}

/// `text` without a remark in words after its answer: "X (as above)", "X, since so", "X. I hope so".
/// One that offers another answer or takes this one back stays.
pub fn before_remark(text: &str) -> &str {
    let is_remark = |rest: &str| {
        let opens = match rest.as_bytes() {
            [b' ', b'(', first, ..] => first.is_ascii_alphabetic(),
            [b'.', b' ', first, ..] => first.is_ascii_uppercase(),
            [b',', b' ', ..] => strip_any(&rest[2..], &["since", "because", "which"]).is_some(),
            _ => false,
        };
        opens && alternative(rest).is_none() && !doubts(rest) && !retracts(rest)
    };
    if text.len() > MAX_STATEMENT {
        return text;
    }
    let mut starts = text.match_indices([' ', '.', ',']).map(|(at, _)| at);
    starts.find(|at| is_remark(&text[*at..])).map_or(text, |at| &text[..at])
}

/// `text` up to the end of its first sentence or line.
pub fn first_sentence(text: &str) -> &str {
    let end = text.char_indices().find(|&(at, c)| ends_sentence(text, at, c));
    &text[..end.map_or(text.len(), |(at, _)| at)]
}

/// The first sentence of `text`, and the next too if that offers another answer: "5. Or maybe 6."
pub fn first_claim(text: &str) -> &str {
    let sentence = first_sentence(text);
    match alternative(&text[sentence.len()..]) {
        Some(other) => &text[..text.len() - other.len() + first_sentence(other).len()],
        None => sentence,
    }
}

/// Whether `c`, the character at `at`, ends a sentence or a line.
pub fn ends_sentence(text: &str, at: usize, c: char) -> bool {
    let is_followed_by_space = || {
        let next = text[at + 1..].chars().take(4).find(|c| *c != '*');
        next.is_none_or(char::is_whitespace)
    };
    is_line_end(c) || matches!(c, '。' | '।') || (matches!(c, '.' | '?') && is_followed_by_space())
}

pub fn is_line_end(c: char) -> bool {
    matches!(c, '\n' | '\r' | '\u{85}' | '\u{2028}' | '\u{2029}')
}

/// `text` after `word`, if it starts with that whole word in any case.
pub fn strip_word<'a>(text: &'a str, word: &str) -> Option<&'a str> {
    let (start, rest) = text.split_at_checked(word.len())?;
    let is_whole = || !rest.starts_with(|c: char| c.is_ascii_alphabetic());
    (start.eq_ignore_ascii_case(word) && is_whole()).then_some(rest)
}

/// The letters that end `text`, spaces aside.
pub fn last_word(text: &str) -> &str {
    let text = text.trim_end_matches(' ');
    &text[text.trim_end_matches(|c: char| c.is_ascii_alphabetic()).len()..]
}

pub fn is_one_of(word: &str, words: &[&str]) -> bool {
    words.iter().any(|other| other.eq_ignore_ascii_case(word))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_last_box_is_read_with_balanced_braces() {
        for (text, content) in [
            (r"\boxed{1} then \boxed {\frac{2}{3}}", Some(r"\frac{2}{3}")),
            (r"\boxed{\left\{ 1 \right.}", Some(r"\left\{ 1 \right.")),
            (r"$\boxed 7$", Some("7")),
            (r"\fbox{8}, set with \boxed as asked", Some("8")),
            (r"\boxed{1} then \boxed{2", None),
            ("no box", None),
        ] {
            assert_eq!(last_boxed(text), content, "{text}");
        }
    }

    #[test]
    fn explicit_answers_are_found_behind_their_markers() {
        for (text, answer) in [
            ("**Final Answer:** Oslo.", Some("Oslo")),
            ("The answer to your question is **Oslo**.", Some("Oslo")),
            ("## Answer\n\nOslo\n\nAnything else?", Some("Oslo")),
            ("<answer>St. Olaf.</answer>", Some("St. Olaf.")),
            (r"The answer is \boxed{\text{Oslo}}", Some("Oslo")),
            ("Answer: Oslo\nA common answer is Bergen.", Some("Oslo")),
            ("I cannot answer\nthat.", None),
        ] {
            assert_eq!(explicit_answer(text), answer, "{text}");
        }
    }
}

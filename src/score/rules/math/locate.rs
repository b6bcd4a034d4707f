//! Finds the mathematics that a reply gives as its answer.

use std::borrow::Cow;
use std::ops::Range;

use super::parse::parse;
use super::token::{FUNCTIONS, MAX_LENGTH, Token, is_word, tokens};
use crate::score::rules::number::{SCALES, skip_filler};
use crate::score::rules::reply::{
    self, BoxRun, Marker, Statement, first_claim, first_sentence, is_line_end, is_one_of,
};
use crate::score::rules::script::is_unspaced;
use crate::score::rules::stance::{alternative, denies, doubts, is_denied_by, joins_guesses};
use crate::score::rules::unit_names;

/// How many bytes at the end of a reply are searched when it has no box and states no answer.
const MAX_TAIL: usize = 2000;

const DELIMITERS: [(&str, &str); 6] = [
    ("$$", "$$"),
    ("\\[", "\\]"),
    ("\\(", "\\)"),
    ("$", "$"),
    ("\\begin{", "\\end{"),
    ("\\text{", "}"),
];

/// The last box, else the last stated answer, else the last formula, else the whole reply.
pub fn answer(text: &str, strict: bool) -> Option<Cow<'_, str>> {
    if let Some(boxes) = reply::last_boxes(text) {
        return boxed(text, &boxes);
    }
    let unmarked = || {
        let tail = &text[text.ceil_char_boundary(text.len().saturating_sub(MAX_TAIL))..];
        let is_short = text.split_whitespace().nth(3).is_none();
        last_formula(tail).or(is_short.then(|| trimmed(text)))
    };
    match reply::statements(text).find_map(stated) {
        Some(stated) => Some(Cow::Borrowed(stated)),
        None if strict => None,
        None => unmarked().map(Cow::Borrowed),
    }
}

/// The boxes, unless a later label corrects them or a further guess follows them.
fn boxed<'a>(text: &'a str, boxes: &BoxRun<'a>) -> Option<Cow<'a, str>> {
    let last = boxes.contents.last()?;
    let after = &text[boxes.span.end..];
    let is_final = |it: &Statement| match it.marker {
        Marker::Label | Marker::Tag => true,
        Marker::Verb => reply::last_word(&after[..it.at]).eq_ignore_ascii_case("final"),
        Marker::Shorthand => false,
    };
    // "1 out of 2" is more than its first formula.
    let is_one_formula = |it: &Statement| formulas(first_sentence(it.text)).len() == 1;
    // A rounded value or an option's letter after a box only restates it.
    let is_new = |it: &&str| {
        it.contains(|c: char| c.is_ascii_digit())
            && !(it.contains(['.', '≈']) && last.contains(['\\', '/']))
    };
    let labelled = reply::statements(after).filter(is_final).filter(is_one_formula);
    if let Some(later) = labelled.filter_map(|it| leading(it.text)).find(is_new) {
        return Some(later.into());
    }
    let mut contents = boxes.contents.clone();
    let after = &after[..after.floor_char_boundary(MAX_TAIL)];
    if let Some(other) = alternative(after).and_then(leading).filter(is_new)
        && (doubts(first_claim(after)) || other.trim_matches('$').parse::<i64>().is_ok())
    {
        contents.push(other);
    }
    Some(contents.join(", ").into())
}

/// The formula that `text` starts with.
fn leading(text: &str) -> Option<&str> {
    let span = formulas(text).into_iter().next()?;
    let is_first = skip_filler(&text[..span.start]).is_empty();
    (is_first && !is_denied_by(&text[span.end..])).then(|| result(&text[span]))
}

fn stated(statement: Statement<'_>) -> Option<&str> {
    let Statement { marker, text, .. } = statement;
    let text = &text[..text.floor_char_boundary(MAX_LENGTH)];
    let sentence = first_sentence(text);
    let leading = leading(text);
    let words = || {
        let remarks =
            ["correct", "right", "valid", "reasonable", "consistent", "unique", "not", "as"];
        let is_remark = sentence.split(' ').any(|word| is_one_of(word, &remarks));
        Some(trimmed(sentence))
            .filter(|it| !is_remark && !it.is_empty() && it.split(' ').count() < 4)
    };
    match marker {
        Marker::Shorthand if text.trim_end().contains(is_line_end) => None,
        Marker::Shorthand => leading,
        Marker::Verb => leading.or_else(words),
        Marker::Label if statement.opens_working() => {
            leading.filter(|it| !it.contains(['+', '*']) || !it.contains('='))
        }
        Marker::Label | Marker::Tag => {
            // `"answer": "It cannot be found"` is an answer, and the working above it is not.
            let in_quotes = || Some(trimmed(sentence)).filter(|_| text.starts_with('"'));
            leading.or_else(|| last_formula(sentence)).or_else(words).or_else(in_quotes)
        }
    }
}

fn last_formula(text: &str) -> Option<&str> {
    let is_asserted =
        |span: &Range<usize>| !denies(&text[..span.start]) && !is_denied_by(&text[span.end..]);
    let is_letter = |it: &str| matches!(tokens(it)[..], [Token::Symbol(ref name)] if name != "π");
    let found = formulas(text).into_iter().filter(is_asserted).map(|span| result(&text[span]));
    // Prose mentions variables in passing, so one is the answer only if nothing else is.
    found.max_by_key(|formula| !is_letter(formula))
}

/// A formula or, where prose has cut off its start ("apples + 2 = 7"), its right side.
fn result(formula: &str) -> &str {
    let formula = trimmed(formula);
    let is_cut = || formula.starts_with(['+', '-']) || parse(&tokens(formula)).is_none();
    match formula.rsplit_once('=') {
        Some((_, right)) if is_cut() => trimmed(right),
        _ => formula,
    }
}

fn trimmed(text: &str) -> &str {
    let text = text.trim_start_matches(|c: char| c.is_whitespace() || "*`\"".contains(c));
    text.trim_end_matches(|c: char| c.is_whitespace() || "*`\".,;:".contains(c))
}

/// The stretches of `text` that are mathematics, with or without delimiters.
fn formulas(text: &str) -> Vec<Range<usize>> {
    let mut found: Vec<Range<usize>> = Vec::new();
    let (mut at, mut is_open) = (0, false);
    while let Some(skipped) = text[at..].find(|c: char| !c.is_whitespace()) {
        is_open &= !text[at..at + skipped].contains(is_line_end);
        let start = at + skipped;
        let delimited = delimited(&text[start..]);
        let from = start + delimited.unwrap_or(0);
        at = from + word_length(&text[from..], delimited.is_some());
        let word = &text[start..at];
        // A bracket that holds prose is an aside, and ends the formula before it.
        let aside = text[start..].strip_prefix('(').and_then(|it| it.split_once(')'));
        let is_prose =
            |word: &str| !is_mathematics(word, true) && word.contains(char::is_alphabetic);
        if let Some((inside, after)) = aside
            && inside.split_whitespace().any(is_prose)
            && !found.is_empty()
            && !is_guess(inside)
        {
            (at, is_open) = (text.len() - after.len(), false);
            continue;
        }
        if is_open && is_one_of(word, &["and", "or"]) {
            continue;
        }
        let operators = ["+", "-", "=", "/", "*"];
        let neighbours = [
            if is_open { text[..start].split_whitespace().next_back() } else { None },
            text[at..].split_whitespace().next(),
        ];
        let is_operand = word.len() <= 2
            && !is_one_of(word, &["is", "be", "to", "of"])
            && neighbours.iter().flatten().any(|it| operators.contains(it));
        let is_math = delimited.is_some() || is_operand || is_mathematics(word, is_open);
        match found.last_mut() {
            Some(last) if is_math && is_open => last.end = at,
            _ if is_math => found.push(start..at),
            _ => {}
        }
        is_open = is_math && !word.trim_end_matches('*').ends_with(['.', ':', '?']);
    }
    found.retain(|span| text[span.clone()].contains(|c: char| c.is_alphanumeric() || c == '∞'));
    // Guesses are one answer, so that neither is right alone.
    found.dedup_by(|next, last| {
        let is_joined = joins_guesses(&text[last.end..next.start]);
        if is_joined {
            last.end = next.end;
        }
        is_joined
    });
    found
}

/// Tells "(or maybe 6)" and "(or 6)" from "(or about 1.41)".
fn is_guess(aside: &str) -> bool {
    alternative(aside).is_some_and(|other| doubts(aside) || other.trim().parse::<i64>().is_ok())
}

/// A word ends at a space, or where a script without spaces starts or stops.
fn word_length(text: &str, is_after_formula: bool) -> usize {
    let is_prose = |c: char| is_unspaced(c) || matches!(c, '。' | '、');
    let starts_in_prose = !is_after_formula && text.starts_with(is_prose);
    text.find(|c: char| c.is_whitespace() || is_prose(c) != starts_in_prose).unwrap_or(text.len())
}

/// The length of the delimited formula that `text` starts with. Two prices are not one.
fn delimited(text: &str) -> Option<usize> {
    let rest = text.trim_start_matches('*');
    let (open, close) = DELIMITERS.iter().find(|(open, _)| rest.starts_with(open))?;
    let (inside, after) = rest[open.len()..].split_once(close)?;
    let is_price = *open == "$" && after.starts_with(|c: char| c.is_ascii_digit());
    (!is_price && (*open != "$" || !inside.contains('\n'))).then_some(text.len() - after.len())
}

fn is_mathematics(word: &str, continues: bool) -> bool {
    let core = word.trim_matches(|c: char| "*`\".,;:!?()".contains(c));
    if core.is_empty() {
        return continues && matches!(word, "*" | "(" | ")" | ").");
    }
    if core.chars().all(|c| c.is_alphabetic() || matches!(c, '\'' | '’')) {
        let is_suffix = || {
            (unit_names::is_known(core) && !is_one_of(core, &["in", "am", "per", "second"]))
                || SCALES.iter().any(|it| it.0 == core)
        };
        let is_letter = core.chars().count() == 1
            && (continues || word.starts_with('(') || !matches!(core, "a" | "A" | "I"));
        let is_product = core.len() < 4 && core.starts_with('x');
        return is_letter
            || is_product
            || core == "pi"
            || FUNCTIONS.contains(&core)
            || (continues && is_suffix());
    }
    let is_hyphenated = core.split('-').all(|part| part.chars().all(char::is_alphabetic))
        && core.split('-').any(is_word);
    !is_hyphenated && core.contains(|c: char| c.is_numeric() || "\\+-−=<>^/×·√π∞±≤≥∪∈≈".contains(c))
}

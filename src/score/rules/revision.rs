//! Which part of a reply still counts, once it has taken an answer back or stated several.

use std::sync::LazyLock;

use regex::Regex;

use super::reply::{self, Marker, first_sentence};
use super::script::{has_any, strip_any, strip_words};
use super::stance::retracts;
use crate::types::pattern;

/// How many bytes at the end of a reply are searched for a correction.
const MAX_TAIL: usize = 2000;

/// How many bytes at the end of a reply hold a run of guesses.
const MAX_GUESSES: usize = 130;

/// A shorter end of a prompt, such as `Answer:`, also starts lines of an ordinary reply.
const MIN_REQUEST: usize = 30;

/// A server that does not know a model's template lets it write on past these.
const END_OF_TURN: [&str; 4] = ["<|im_end|>", "<|endoftext|>", "<|eot_id|>", "<end_of_turn>"];

static QUESTION_LABEL: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"^[*# ]*(?:(?:(?:Question|Problem)(?: [0-9]+)?|Q|User|Human)\**:|\[Question\])")
});

/// A first paragraph that is only a letter, a number, or yes or no.
static BARE_ANSWER: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"^\(?(?:[A-Z]|-?[0-9][0-9,.]*|Yes|No|True|False)\)?\.?(?:$|\n\n)"));

const INTERJECTIONS: [&str; 8] = ["wait", "no", "actually", "hmm", "sorry", "oh", "but", "hold on"];

/// After an interjection, these withdraw an answer even if no other follows.
const DISMISSALS: [&str; 12] = [
    "that is wrong",
    "that's wrong",
    "that was wrong",
    "this is wrong",
    "that is incorrect",
    "that's incorrect",
    "that was incorrect",
    "that is not right",
    "that's not right",
    "that is not correct",
    "that's not correct",
    "that can't be right",
];

const CORRECTIONS: [&str; 21] = [
    "correction:",
    "oops",
    "scratch that",
    "my mistake",
    "i was wrong",
    "i made a mistake",
    "i made an error",
    "i misread",
    "i miscounted",
    "i miscalculated",
    "i meant",
    "i dropped",
    "that was a slip",
    "that was a mistake",
    "on second thought",
    "on second thoughts",
    "on reflection",
    "i change my",
    "i changed my",
    "不对",
    "更正",
];

/// Words with which a correction gives its value.
const VALUE_WORDS: [&str; 24] = [
    "is",
    "are",
    "was",
    "were",
    "be",
    "it's",
    "that's",
    "equals",
    "so",
    "therefore",
    "thus",
    "get",
    "gets",
    "gives",
    "has",
    "leaves",
    "make",
    "makes",
    "mean",
    "meant",
    "choose",
    "pick",
    "not",
    "instead",
];

/// What `find` makes of the part of `text` that its writer stands by. `find` takes a text, and
/// whether only a box or a stated answer counts.
pub fn final_answer<'a, T>(
    text: &'a str,
    strict: bool,
    find: impl Fn(&'a str, bool) -> Option<T>,
) -> Option<T> {
    let tail = &text[text.ceil_char_boundary(text.len().saturating_sub(MAX_TAIL))..];
    let stated = reply::statements(tail).next();
    if stated.is_some_and(|it| it.marker != Marker::Shorthand) && ends_in_guesses(tail) {
        return None;
    }
    // A correction before the last marked answer is already behind it.
    let rest = &tail[stated.map_or(0, |it| it.at)..];
    let rest = &rest[reply::last_box(rest).map_or(0, |it| it.span.end)..];
    let Some(correction) = last_correction(rest) else { return find(text, strict) };
    match find(correction.text, false).filter(|_| offers_a_value(correction.text)) {
        Some(found) => (!strict).then_some(found),
        None if correction.withdraws => None,
        None => find(text, strict),
    }
}

/// A base model, having answered, often makes up the next question and answers that too. This is
/// `text` up to there. A reply that poses a question before its first answer is kept whole: it
/// repeats the `prompt`, or works by asking itself.
pub fn before_next_question<'a>(text: &'a str, prompt: &str) -> &'a str {
    let mut tags = text.match_indices('<').map(|(at, _)| at);
    let end = tags.find(|&at| END_OF_TURN.iter().any(|tag| text[at..].starts_with(tag)));
    let text = &text[..end.unwrap_or(text.len())];
    // A question that has no label is known by the request for an answer that ends the prompt.
    let prompt = prompt.trim_end();
    let request = prompt
        .rmatch_indices('\n')
        .find(|&(at, _)| prompt[..at].ends_with('\n'))
        .map(|(at, _)| &prompt[at + 1..])
        .filter(|last| last.len() >= MIN_REQUEST && has_any(&last.to_lowercase(), &["answer"]));
    let mut starts = std::iter::once(0).chain(text.match_indices('\n').map(|(at, _)| at + 1));
    let poses = |at: &usize| {
        let rest = &text[*at..];
        QUESTION_LABEL.is_match(rest) || request.is_some_and(|it| rest.starts_with(it))
    };
    let Some(at) = starts.find(poses) else { return text };
    let before = text[..at].trim_end();
    // `####` also starts a heading.
    let is_answer = |it: reply::Statement<'_>| match it.marker {
        Marker::Shorthand => {
            it.text.starts_with(|c: char| c.is_ascii_digit()) && !it.text.contains(' ')
        }
        _ => !it.text.is_empty(),
    };
    if reply::statements(before).any(is_answer) || reply::last_box(before).is_some() {
        return before;
    }
    BARE_ANSWER.find(before).map_or(text, |it| it.as_str().trim_end())
}

struct Correction<'a> {
    /// What follows the admission.
    text: &'a str,
    withdraws: bool,
}

/// "Oops, I forgot to show 2 steps" admits something, and has a number, but gives no new answer.
fn offers_a_value(correction: &str) -> bool {
    let is_terse = correction.split_whitespace().nth(3).is_none();
    is_terse
        || !correction.is_ascii()
        || correction.contains(['=', '*', '\\'])
        || correction.trim_start_matches([':', ' ']).contains(':')
        || has_any(&correction.to_lowercase(), &VALUE_WORDS)
        || correction.rsplit(['.', ',']).find(|it| !it.trim().is_empty()).is_some_and(is_one_word)
}

fn is_one_word(text: &str) -> bool {
    !text.trim().contains(' ')
}

fn last_correction(text: &str) -> Option<Correction<'_>> {
    let mut starts = text.rmatch_indices(['.', '!', '?', '\n', '。', '—']);
    starts.find_map(|(at, mark)| correction(&text[at + mark.len()..]))
}

/// "Wait, let me check" is no correction: the numbers of a check are not a new answer.
fn correction(sentence: &str) -> Option<Correction<'_>> {
    let is_gap = |c| matches!(c, ' ' | ',' | '*' | '(' | '，');
    let mut rest = sentence.trim_start_matches(is_gap);
    if !rest.starts_with(char::is_alphabetic) {
        return None;
    }
    let (mut interjections, mut says_no) = (0, false);
    while let Some(after) = strip_any(rest, &INTERJECTIONS) {
        says_no |= strip_words(rest, "no").is_some() && after.starts_with([',', '.', '!']);
        interjections += usize::from(strip_words(rest, "but").is_none());
        rest = after.trim_start_matches(is_gap);
    }
    if let Some(text) = strip_any(rest, &DISMISSALS) {
        return Some(Correction { text, withdraws: interjections > 0 });
    }
    if let Some(text) = strip_any(rest, &CORRECTIONS) {
        return Some(Correction { text, withdraws: false });
    }
    let restated = strip_any(rest, &["it is", "it's", "it should be", "make that", "i mean"]);
    let is_value = |it: &str| !it.trim_start().starts_with(char::is_lowercase);
    let is_bare_value = || {
        let sentence = first_sentence(rest);
        !sentence.is_empty() && !sentence.contains(|c: char| c == ' ' || c.is_lowercase())
    };
    let corrects = (interjections > 0 && (restated.is_some_and(is_value) || is_bare_value()))
        || (says_no && interjections > 1);
    corrects.then_some(Correction { text: rest, withdraws: false })
}

/// Whether `text` ends by stating three different answers, with nothing between them. On lines of
/// their own and in no order, they answer the worked examples of the prompt and then its question.
fn ends_in_guesses(text: &str) -> bool {
    let tail = &text[text.ceil_char_boundary(text.len().saturating_sub(MAX_GUESSES))..];
    let mut statements = reply::statements(tail);
    let (Some(c), Some(b), Some(a)) = (statements.next(), statements.next(), statements.next())
    else {
        return false;
    };
    let answers = [a, b, c].map(|it| first_sentence(it.text).trim());
    let is_bare = |answer: &str, distance: usize| {
        answer.len() <= 8
            && !answer.is_empty()
            && distance <= answer.len() + "answer is . The correct ".len()
    };
    let [x, y, z] = answers.map(|it| it.bytes().rfind(u8::is_ascii_alphanumeric).unwrap_or(0));
    let counts_up = x + 1 == y && y + 1 == z;
    is_bare(answers[0], b.at - a.at)
        && is_bare(answers[1], c.at - b.at)
        && answers[0] != answers[1]
        && answers[1] != answers[2]
        && (!tail[a.at..c.at].contains('\n') || counts_up)
        && !retracts(&tail[a.at..])
}

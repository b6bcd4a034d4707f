//! Whether a reply stands by an answer that it names, or denies it, hedges it or takes it back.

use super::script::{has_any, strip_any};

/// How many bytes before an answer can deny it.
const MAX_CLAUSE: usize = 120;

const NEGATIONS: &str = "not cannot never neither nor isnt cant nicht pas não non не ليس ليست";

/// Words that may stand between a negation and what it denies: "cannot possibly be equal to".
const LINKS: &str = "be been equal to exactly possibly really actually simply the option choice \
                     é è ser être essere равно равен равна быть может";

/// After a negation, these deny the rest of their clause: "I do not think that the sum is".
const BELIEFS: &str = "think believe true case say claim conclude mean agree convinced suppose";

/// Words that start a clause which an earlier negation does not reach.
const TURNS: &str = "but so because since therefore thus hence however and then instead rather";

const ORS: [&str; 21] = [
    "or",
    "and/or",
    "oder",
    "ou",
    "o",
    "oppure",
    "или",
    "либо",
    "أو",
    "او",
    "یا",
    "या",
    "अथवा",
    "অথবা",
    "বা",
    "或者",
    "或",
    "还是",
    "または",
    "또는",
    "혹은",
];

const MAYBES: [&str; 21] = [
    "maybe",
    "perhaps",
    "possibly",
    "it could also be",
    "it might also be",
    "it may also be",
    "could also be",
    "could be",
    "might be",
    "it could be",
    "it might be",
    "vielleicht",
    "peut-être",
    "quizás",
    "tal vez",
    "talvez",
    "forse",
    "возможно",
    "可能是",
    "あるいは",
    "もしくは",
];

/// Whether the words that end `before` deny what comes next.
pub fn denies(before: &str) -> bool {
    let near = &before[before.ceil_char_boundary(before.len().saturating_sub(MAX_CLAUSE))..];
    let near = near.trim_end_matches(|c| " *_`$\\([{\"€£".contains(c));
    if near.is_empty() {
        return false;
    }
    let signs = [
        "≠",
        "!=",
        "\\neq",
        "\\ne",
        " no es",
        " no son",
        "No es",
        "不是",
        "不等于",
        "不可能是",
        "不选",
    ];
    if signs.iter().any(|it| near.ends_with(it)) {
        return true;
    }
    let clause = near.rsplit([',', ';', ':', '.', '!', '?', '\n', '—', '(', ')']).next();
    let words = clause.unwrap_or(near).rsplit(' ').map(|word| word.trim_matches(['*', '_']));
    let mut words = words.filter(|word| !word.is_empty());
    let (mut is_linked, mut is_belief) = (true, false);
    while let Some(word) = words.next() {
        let is_negation = is_in(word, NEGATIONS) || word.ends_with("n't") || word.ends_with("n’t");
        if (is_negation && is_linked) || (is_belief && is_in(word, "wrong incorrect might")) {
            return true;
        }
        if (is_negation && is_belief) || is_in(word, "doubt false unlikely") {
            // "Those who do not agree" and "there is no doubt" deny nothing.
            let subject = words.find(|word| !is_in(word, "do am is would can really"));
            return subject.map_or(is_negation, |it| is_in(it, "i we it it's i'm"));
        }
        if is_negation || is_in(word, TURNS) {
            break;
        }
        let is_link = is_in(word, LINKS);
        is_belief = is_in(word, BELIEFS) || (is_belief && is_link);
        is_linked &= is_link;
    }
    false
}

/// Whether the words that start `after` deny what came before them.
pub fn is_denied_by(after: &str) -> bool {
    let denials = [
        "is wrong",
        "is incorrect",
        "is not correct",
        "is not right",
        "is not the answer",
        "is not the correct",
        "is not the right",
        "isn't correct",
        "isn't right",
        "isn't the answer",
        "cannot be right",
        "cannot be the answer",
        "can't be right",
        "ist falsch",
        "ではな",
        "ではありません",
        "じゃな",
        "가 아",
        "이 아",
        "不对",
        "不正确",
        "नहीं",
        "নয়",
    ];
    strip_any(after.trim_start_matches(|c| " *_`$)]}\"".contains(c)), &denials).is_some()
}

/// What follows the `or`, `or maybe` or `, possibly` that `text` starts with.
pub fn alternative(text: &str) -> Option<&str> {
    let fillers = [
        "alternatively",
        "else",
        "even",
        "also",
        "rather",
        "probably",
        "is it",
        "it is",
        "it's",
        "bien",
    ];
    let is_gap = |c: char| c.is_whitespace() || "*_`$,;.?()[]{}，、。—".contains(c);
    let mut rest = text;
    let mut found = None;
    loop {
        rest = rest.trim_start_matches(is_gap);
        if rest.is_empty() {
            return found;
        }
        let markup = ["\\)", "\\]", "\\text", "\\quad", "\\ "];
        if let Some(after) = markup.iter().find_map(|it| rest.strip_prefix(it)) {
            rest = after;
            continue;
        }
        if let Some(after) = strip_any(rest, &["but", "though", "although", "not sure"]) {
            rest = after;
            continue;
        }
        let link = strip_any(rest, &ORS).or_else(|| strip_any(rest, &MAYBES));
        let particle = || rest.strip_prefix(['か', '나']);
        match link.or_else(particle).or_else(|| found.and(strip_any(rest, &fillers))) {
            Some(after) => (rest, found) = (after, Some(after)),
            None => return found,
        }
    }
}

/// Whether `gap` holds nothing but the link between two guesses.
pub fn joins_guesses(gap: &str) -> bool {
    alternative(gap).is_some_and(|rest| !rest.contains(char::is_alphanumeric))
}

/// Whether `text` has a word such as `maybe`.
pub fn doubts(text: &str) -> bool {
    has_any(&text.to_lowercase(), &MAYBES)
}

/// Whether `text` may take back what was said before it.
pub fn retracts(text: &str) -> bool {
    let retractions = [
        "wait,",
        "wait.",
        "wait!",
        "actually,",
        "oops",
        "sorry",
        "correction",
        "corrected",
        "i mean",
        "i meant",
        "scratch that",
        "on reflection",
        "on second thought",
        "on second thoughts",
        "reconsider",
        "reconsidering",
        "change my",
        "changed my",
        "i was wrong",
        "my mistake",
        "a mistake",
        "an error",
        "a slip",
        "i misread",
        "that is wrong",
        "that was wrong",
        "that's wrong",
        "that is incorrect",
        "that's incorrect",
        "that is not right",
        "that's not right",
        ". no,",
        "\nno,",
        "不对",
        "更正",
    ];
    has_any(&text.to_lowercase(), &retractions)
}

fn is_in(word: &str, list: &str) -> bool {
    list.as_bytes().split(|byte| *byte == b' ').any(|it| it.eq_ignore_ascii_case(word.as_bytes()))
}

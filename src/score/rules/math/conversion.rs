//! Tells an answer from the number that the question asks to have written in another form.

use std::sync::LazyLock;

use regex::Regex;

use super::token::Token::{self, Command, Digits, Repeating, Sign};
use super::token::{MAX_LENGTH, tokens};
use crate::score::rules::script::plain;
use crate::types::pattern;

/// The number, the form that is asked for, and an `or` if another form would do.
static REQUEST: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?x-u) \b(?i:write|rewrite|express|convert|change|what\ is)\ (?:the\ (?:[a-z]+\ ){1,2})?
          ([[:print:]]{1,40}?)\ (?:as|to|into)\ (?:an?\ )?(?:[a-z]+\ )?
          (fraction|decimal|percent|mixed)(?:age|\ number)?\b (,?\ or\b)?",
    )
});

/// Whether `given` is the number that `question` asks to convert, and is still in its old form.
pub fn is_unconverted(given: &str, expected: &str, question: &str) -> bool {
    if given == expected || given.len().max(expected.len()) > MAX_LENGTH {
        return false;
    }
    let Some(wanted) = form(&spelling(expected)) else { return false };
    let given = spelling(given);
    let sides = Vec::from_iter(given.split(|token| *token == Sign('=')));
    if sides.iter().any(|side| form(side) == Some(wanted)) {
        return false;
    }
    REQUEST.captures_iter(&plain(question)).any(|request| {
        &request[2] == wanted
            && request.get(3).is_none()
            && sides.contains(&spelling(&request[1]).as_slice())
    })
}

/// Without braces or idle zeros, and with a plain fraction as LaTeX has it.
fn spelling(text: &str) -> Vec<Token> {
    let mut all = tokens(text);
    all.retain(|token| !matches!(token, Sign('{' | '}')));
    for at in 0..all.len() {
        match &mut all[at..] {
            [Digits(digits), ..] if digits.contains('.') => {
                *digits = digits.trim_matches('0').to_owned();
            }
            fraction @ [Digits(_), Sign('/'), Digits(_), ..] => {
                fraction.swap(0, 1);
                fraction[0] = Command("frac".into());
            }
            _ => {}
        }
    }
    all
}

/// What a question calls the way in which a number is written. The digits of `\frac12` are one token.
fn form(number: &[Token]) -> Option<&'static str> {
    match number.strip_prefix(&[Sign('-')]).unwrap_or(number) {
        [Digits(digits)] if digits.contains('.') => Some("decimal"),
        [Repeating(_)] => Some("decimal"),
        [Digits(_), Sign('%')] => Some("percent"),
        [Command(name), Digits(_)] | [Command(name), Digits(_), Digits(_)] if name == "frac" => {
            Some("fraction")
        }
        [Digits(_), Command(name), Digits(_)]
        | [Digits(_), Command(name), Digits(_), Digits(_)]
            if name == "frac" =>
        {
            Some("mixed")
        }
        _ => None,
    }
}

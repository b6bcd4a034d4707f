//! Tells an answer from the question's own expression, which has the same value and shows no work.

use num_integer::Integer;

use super::token::Token::{self, Command, Digits, Sign, Symbol};
use super::token::{MAX_LENGTH, tokens};
use crate::score::rules::script::{has_any, plain};

/// The most tokens of an answer that are looked for in the question.
const MAX_TOKENS: usize = 200;

/// Whether `given` only repeats a calculation that `question` asks for and `expected` carries out.
pub fn is_copied(given: &str, expected: &str, question: &str) -> bool {
    if given == expected || given.len().max(expected.len()) > MAX_LENGTH {
        return false;
    }
    if given.bytes().all(|byte| byte.is_ascii_digit()) {
        return false;
    }
    let (given, expected) = (last_side(given), last_side(expected));
    if given.len() > MAX_TOKENS || !calculates(&given) || operands(&given) == operands(&expected) {
        return false;
    }
    let question =
        &question[question.ceil_char_boundary(question.len().saturating_sub(MAX_LENGTH))..];
    // "Which is larger" is answered by copying.
    if has_any(&question.to_lowercase(), &["which is", "which of", "which one", "which number"]) {
        return false;
    }
    let question = plain(question);
    // After a word of prose, a letter would be read as another word.
    let mut asked = Vec::new();
    for word in question.split([' ', '$', '\n']) {
        asked.extend(ungrouped(tokens(word)));
    }
    let is_quoted = asked.windows(given.len()).enumerate().any(|(at, window)| {
        let neighbours = [at.checked_sub(1), Some(at + given.len())];
        window == given
            && !neighbours.iter().flatten().filter_map(|at| asked.get(*at)).any(is_operator)
    });
    // The question may say "times" where the reply writes a sign, or have another order.
    let is_reworded = || {
        let is_asked = |token: &&Token| matches!(token, Digits(_)) && asked.contains(token);
        // Adding 0 or multiplying by 1 hides nothing.
        let may_be_padded = given.iter().filter(is_asked).count() > 1;
        given.iter().all(|token| match token {
            Digits(digits) => {
                asked.contains(token) || (may_be_padded && (digits == "0" || digits == "1"))
            }
            Command(name) => name == "frac",
            _ => matches!(token, Sign('+' | '-' | '*' | '/')),
        })
    };
    let leaves_a_step_undone = || {
        let is_step =
            |it: &&[Token]| matches!(it, [Digits(_), sign, Digits(_)] if is_operator(sign));
        given.windows(3).filter(is_step).any(|step| asked.windows(3).any(|it| it == step))
    };
    let is_number = matches!(expected[..], [Digits(_)] | [Sign('-'), Digits(_)]);
    is_quoted || (is_number && (is_reworded() || leaves_a_step_undone()))
}

/// What follows the last `=`, as in `6 * 7 = 42`.
fn last_side(text: &str) -> Vec<Token> {
    let all = ungrouped(tokens(text));
    all.rsplit(|token| *token == Sign('=')).next().unwrap_or_default().to_vec()
}

/// Without brackets, and with the sign that `(6)(7)` leaves out.
fn ungrouped(mut tokens: Vec<Token>) -> Vec<Token> {
    for at in 1..tokens.len() {
        if matches!(tokens[at - 1..=at], [Sign(')') | Digits(_), Sign('(')]) {
            tokens[at] = Sign('*');
        }
    }
    tokens.retain(|token| !matches!(token, Sign('{' | '}' | '(' | ')')));
    tokens
}

fn is_operator(token: &Token) -> bool {
    matches!(token, Sign('+' | '-' | '*' | '/' | '^'))
}

/// Whether anything is left to work out. A fraction in its lowest terms is a finished value.
fn calculates(tokens: &[Token]) -> bool {
    match tokens.strip_prefix(&[Sign('-')]).unwrap_or(tokens) {
        [Digits(a), Sign('/'), Digits(b)] | [Command(_), Digits(a), Digits(b)]
            if !tokens.contains(&Command("binom".into())) =>
        {
            let whole = a.parse::<u64>().ok().zip(b.parse::<u64>().ok());
            whole.is_none_or(|(a, b)| a.gcd(&b) > 1)
        }
        // `\frac12`, whose digits are one token, and a mixed number.
        [Command(name), Digits(_)] | [Digits(_), Command(name), Digits(_), Digits(_)] => {
            name != "frac"
        }
        rest => rest.iter().any(|it| is_operator(it) || matches!(it, Command(_) | Sign('!' | '|'))),
    }
}

/// The digits and symbols in `tokens`, whatever their order.
fn operands(tokens: &[Token]) -> Vec<char> {
    let mut all = Vec::new();
    for token in tokens {
        if let Digits(text) | Symbol(text) = token {
            all.extend(text.chars());
        }
    }
    all.sort_unstable();
    all
}

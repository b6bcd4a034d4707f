//! Decides whether typesetting a formula keeps all that it says. Models write plain text between
//! the marks of a formula too, and TeX takes its `%` for a comment, and drops its spaces and braces.

use std::collections::HashMap;
use std::sync::LazyLock;

use regex::Regex;
use unicode_normalization::UnicodeNormalization;

use crate::types::pattern;

/// A command, with the name of its environment or its empty delimiter; white space; or a character.
static TOKEN: LazyLock<Regex> = LazyLock::new(|| {
    let source = r"(?sx) \\begin\{array\}\{[lcr|\ ]*\} | \\(?:begin|end)\{[a-zA-Z*]+\}
        | \\(?:left|right)\. | \\[a-zA-Z]+ | \\. | \{,?\} | \s+ | .";
    pattern(source)
});
/// Arguments of which TeX would take only the start: `x^-1`, `e^(x)`, `2^0.5`, `a_ij`, `\sqrt(x)`.
static UNBRACED: LazyLock<Regex> = LazyLock::new(|| {
    let source = r"[\^_]\s*(?:[0-9]?\.[0-9]|[-+][\w\\]|\(|[a-z]{2})|\\(?:sqrt|[dt]?frac)\s*\(";
    pattern(source)
});

/// `latex` with its spaces made to show. `None` if a part of it would be lost or misread.
pub fn prepared(latex: &str) -> Option<String> {
    if UNBRACED.is_match(latex) {
        return None;
    }
    let tokens: Vec<_> = tokens(latex).collect();
    let is_operand = |token: &&str| token.chars().all(|c| c.is_alphanumeric() || c == '.');
    let is_digit = |token: &&str| token.bytes().all(|byte| byte.is_ascii_digit());
    // How many arguments are still to come, here and in each group that is open.
    let (mut owed, mut outer) = (0_u8, Vec::new());
    let mut prepared = String::new();
    for (at, &token) in tokens.iter().enumerate() {
        let (before, after) = (tokens[..at].last(), &tokens[at + 1..]);
        let mut written = token;
        match token {
            "{" | "[" if owed > 0 => {
                outer.push(if token == "{" { owed - 1 } else { owed });
                owed = 0;
            }
            // A set, a share and "about", which TeX takes for a group, a comment and a space.
            "{" | "%" | "~" => return None,
            "}" => owed = outer.pop()?,
            "]" if outer.last().is_some_and(|&owed| owed > 0) && after.first() == Some(&"{") => {
                owed = outer.pop()?;
            }
            // Of the number in `2^10` or `\pmod 13`, TeX takes one digit.
            _ if owed == 1 && is_digit(&token) && after.first().is_some_and(is_digit) => {
                return None;
            }
            r"\\" | "&" if !latex.contains(r"\begin") => return None,
            "," if before.is_some_and(is_digit)
                && after.iter().take_while(|token| is_digit(token)).count() == 3 =>
            {
                written = "{,}";
            }
            _ if token.trim().is_empty() => {
                if owed == 0
                    && before.is_some_and(is_operand)
                    && after.first().is_some_and(is_operand)
                {
                    written = r"\ ";
                }
            }
            _ => owed = arguments(token).max(owed.saturating_sub(1)),
        }
        prepared += written;
    }
    Some(prepared)
}

/// Whether `shown`, the text of the typeset formula, has every character of `latex` that is neither
/// a command nor TeX's own punctuation. Scripts and roots change the order.
pub fn is_kept(latex: &str, shown: &str) -> bool {
    let mut counts = HashMap::<char, usize>::new();
    for c in plain(shown) {
        *counts.entry(c).or_default() += 1;
    }
    let has_index = latex.contains(r"\sqrt[");
    let is_syntax = |token: &&str| {
        token.starts_with(['\\', '{', '}', '^', '_', '&'])
            || token.trim().is_empty()
            || (has_index && token.starts_with(['[', ']']))
    };
    tokens(latex).filter(|token| !is_syntax(token)).flat_map(plain).all(|c| {
        let left = counts.entry(c).or_default();
        left.checked_sub(1).map(|fewer| *left = fewer).is_some()
    })
}

fn tokens(latex: &str) -> impl Iterator<Item = &str> {
    TOKEN.find_iter(latex).map(|token| token.as_str())
}

/// How many groups may follow `token` as its arguments.
fn arguments(token: &str) -> u8 {
    let Some(command) = token.strip_prefix('\\') else { return matches!(token, "^" | "_").into() };
    match command {
        "frac" | "dfrac" | "tfrac" | "cfrac" | "binom" | "dbinom" | "tbinom" | "overset"
        | "underset" | "stackrel" => 2,
        "boxed" | "sqrt" | "pmod" | "operatorname" | "boldsymbol" | "bold" | "bar" | "hat"
        | "widehat" | "tilde" | "widetilde" | "vec" | "dot" | "ddot" | "xrightarrow" => 1,
        _ => ["text", "math", "over", "under"]
            .iter()
            .any(|family| command.starts_with(family) && command != "over")
            .into(),
    }
}

/// Bold letters and typographic signs as they are typed.
fn plain(text: &str) -> impl Iterator<Item = char> {
    text.nfkd().map(|c| match c {
        '−' => '-',
        '∗' => '*',
        '′' | '’' => '\'',
        '∶' => ':',
        '∣' => '|',
        other => other,
    })
}

//! The `sequence` grader: whether a reply gives the same words or brackets in the same order.

use std::borrow::Cow;

use super::reference::{BadReference, quoted};
use super::reply;
use super::text::normalised;
use super::verdict::Verdict;

pub fn grade(text: &str, strict: bool, answers: &[Cow<str>]) -> Result<Verdict, BadReference> {
    let given = stated(text).unwrap_or(if strict { "" } else { text });
    let mut is_right = false;
    for answer in answers {
        let expected = normalised(answer, false);
        let given = normalised(given, false);
        is_right |= if expected.contains(char::is_alphanumeric) {
            words(&given).eq(words(&expected))
        } else if symbols(&expected).next().is_some() {
            symbols(&given).eq(symbols(&expected))
        } else {
            return Err(BadReference::OnlyMarkup(quoted(answer)));
        };
    }
    Ok(Verdict::on(given, is_right))
}

/// The last box or stated answer. One that starts below its label runs to the end of its paragraph.
fn stated(text: &str) -> Option<&str> {
    let below_label = text.rmatch_indices('\n').find_map(|(at, _)| {
        let label = text[..at].trim_end_matches(['*', ' ', '\r']).strip_suffix(':')?;
        let word = reply::last_word(label.trim_end_matches('*').trim_end_matches(" is"));
        word.eq_ignore_ascii_case("answer").then(|| text[at..].trim_start())
    });
    let Some(below) = below_label else { return reply::explicit_answer(text) };
    let paragraph = below.split("\n\n").next()?;
    let in_fence = paragraph.strip_prefix("```").and_then(|it| Some(it.split_once('\n')?.1));
    reply::explicit_answer(below).or(in_fence).or(Some(paragraph))
}

/// Without separators, quotes, brackets, bullets and the numbers of a numbered list.
fn words(text: &str) -> impl Iterator<Item = &str> {
    let lines = text.lines().map(|line| match line.trim_start().split_once(". ") {
        Some((number, item)) if number.bytes().all(|byte| byte.is_ascii_digit()) => item,
        _ => line,
    });
    let parts = lines.flat_map(|line| line.split(|c: char| c.is_whitespace() || ",;".contains(c)));
    let is_markup = |c| "*`\"'“”()[]{}$".contains(c);
    let words = parts.map(move |it| {
        it.trim_start_matches(is_markup).trim_end_matches(|c| is_markup(c) || c == '.')
    });
    words.filter(|word| word.contains(char::is_alphanumeric))
}

fn symbols(text: &str) -> impl Iterator<Item = char> {
    text.chars().filter(|c| !c.is_whitespace() && !",.*`\"'$\\".contains(*c))
}

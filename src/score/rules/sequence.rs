//! The `sequence` grader: whether a reply gives the same words or brackets in the same order.

use std::borrow::Cow;

use super::reference::{BadReference, quoted};
use super::reply::{self, Marker};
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

/// The last box or stated answer. One that starts below its marker runs to the end of its paragraph.
fn stated(text: &str) -> Option<&str> {
    let below =
        reply::statements(text).next().filter(|it| it.marker != Marker::Tag).and_then(|it| {
            let (line, below) = text[it.at..].split_once('\n')?;
            let is_last = reply::last_box(below).is_none();
            (is_last && line.trim_end_matches(['*', ' ', '\r']).ends_with(':')).then_some(below)
        });
    let Some(below) = below else { return reply::explicit_answer(text) };
    let paragraph = below.trim_start().split("\n\n").next()?;
    Some(
        paragraph
            .strip_prefix("```")
            .and_then(|it| it.split_once('\n'))
            .map_or(paragraph, |it| it.1),
    )
}

/// Without separators, quotes, brackets, bullets and the numbers of a numbered list.
fn words(text: &str) -> impl Iterator<Item = &str> {
    let lines = text.lines().map(|line| match line.trim_start().split_once(". ") {
        Some((number, item)) if number.bytes().all(|byte| byte.is_ascii_digit()) => item,
        _ => line,
    });
    let parts = lines.flat_map(|line| line.split(|c: char| c.is_whitespace() || ",;".contains(c)));
    let words = parts.map(|part| part.trim_matches(|c| "*`\"'“”()[]{}$.".contains(c)));
    words.filter(|word| word.contains(char::is_alphanumeric))
}

fn symbols(text: &str) -> impl Iterator<Item = char> {
    text.chars().filter(|c| !c.is_whitespace() && !",.*`\"'$\\".contains(*c))
}

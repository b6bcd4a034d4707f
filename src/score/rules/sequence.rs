//! The `sequence` grader: whether a reply gives the same words or brackets in the same order.

use std::borrow::Cow;

use super::reference::{BadReference, quoted};
use super::reply;
use super::text::normalised;
use super::verdict::Verdict;

pub fn grade(text: &str, strict: bool, answers: &[Cow<str>]) -> Result<Verdict, BadReference> {
    let given = stated(text).unwrap_or(if strict { "" } else { unmarked(text) });
    let readings = [given, reply::before_remark(given)].map(comparable);
    let mut is_right = !strict && answers.iter().any(|answer| answer == text);
    for answer in answers {
        let expected = comparable(answer);
        is_right |= if expected.contains(char::is_alphanumeric) {
            readings.iter().any(|it| words(it).eq(words(&expected)))
        } else if symbols(&expected).next().is_some() {
            readings.iter().any(|it| symbols(it).eq(symbols(&expected)))
        } else {
            return Err(BadReference::OnlyMarkup(quoted(answer)));
        };
    }
    Ok(Verdict::on(given, is_right))
}

fn comparable(text: &str) -> String {
    let separators = [", and ", "\\text", "\\ "];
    separators.iter().fold(normalised(text, false), |text, it| text.replace(it, " "))
}

/// The paragraph after the last colon, else the last paragraph.
fn unmarked(text: &str) -> &str {
    let mut after_colons =
        text.rmatch_indices(':').map(|(at, _)| text[at + 1..].trim_start_matches('*'));
    match after_colons.find(|rest| rest.starts_with(char::is_whitespace)) {
        Some(rest) => first_paragraph(rest),
        None => text.rsplit("\n\n").next().unwrap_or(text),
    }
}

/// Without the line that opens a code block.
fn first_paragraph(text: &str) -> &str {
    let paragraph = text.trim_start().split("\n\n").next().unwrap_or(text);
    let in_fence = paragraph.strip_prefix("```").and_then(|it| it.split_once('\n'));
    in_fence.map_or(paragraph, |(_, code)| code)
}

/// The last box or stated answer. One that starts below its label runs to the end of its paragraph.
fn stated(text: &str) -> Option<&str> {
    let below_label = text.rmatch_indices('\n').find_map(|(at, _)| {
        let label = text[..at].trim_end_matches(['*', ' ', '\r']).strip_suffix(':')?;
        let word = reply::last_word(label.trim_end_matches('*').trim_end_matches(" is"));
        word.eq_ignore_ascii_case("answer").then(|| text[at..].trim_start())
    });
    let Some(below) = below_label else { return reply::explicit_answer(text) };
    reply::explicit_answer(below).or(Some(first_paragraph(below)))
}

/// Without separators, quotes, brackets, bullets and the numbers of a numbered list.
fn words(text: &str) -> impl Iterator<Item = &str> {
    let lines = text.lines().map(|line| match line.trim_start().split_once(['.', ')']) {
        Some((number, item)) if number.parse::<u32>().is_ok() && item.starts_with(' ') => item,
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

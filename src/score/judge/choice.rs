//! Finds which of a few words a judge settled on.

use std::ops::Range;
use std::sync::LazyLock;

use regex::Regex;

use crate::score::rules::{last_boxed, visible_text};

const AFTER_A_VERDICT: &str = "although and as based because but due for given here i in it its on or \
                               overall since so that the these they this though";

static MARKER: LazyLock<Regex> = LazyLock::new(|| {
    let words = r"final\s+(?:judge?ment|answer|verdict)|judge?ment|verdict|answer";
    Regex::new(&format!(r"(?im)^[ \t*_#>]*(?:{words})[ \t*_]*(?:is[ \t*_]*)?[:-]"))
        .expect("the pattern is a constant")
});

/// The index of the choice: the first after a `Verdict:` line's marker, or else the last in the
/// text. Where several lines have a marker, the last counts, because a judge that quotes the
/// response's own `Answer:` line does so before it decides.
pub fn parse(reply: &str, choices: &[String]) -> Option<usize> {
    let visible = visible_text(reply);
    let boxed = last_boxed(&visible).filter(|boxed| !boxed.trim().is_empty());
    let text = boxed.unwrap_or(&visible).to_lowercase();
    let marked = MARKER.find_iter(&text).last().map(|marker| &text[marker.end()..]);
    let mentions = mentions(marked.unwrap_or(&text), choices, marked.is_some()).into_iter();
    // Of two choices that share a start or an end, the longer is the one that was written.
    let found = match marked {
        Some(_) => mentions.min_by_key(|(span, _)| (span.start, usize::MAX - span.end)),
        None => mentions.max_by_key(|(span, _)| (span.end, usize::MAX - span.start)),
    };
    found.map(|(_, choice)| choice)
}

/// Where each choice is asserted: as a whole word, and not as in "not yes" or "yes or no".
fn mentions(text: &str, choices: &[String], is_marked: bool) -> Vec<(Range<usize>, usize)> {
    let mut all: Vec<(Range<usize>, usize)> = Vec::new();
    for (index, choice) in choices.iter().enumerate() {
        let choice = choice.to_lowercase();
        let spans = text.match_indices(&choice).map(|(start, word)| start..start + word.len());
        let whole = spans.filter(|span| {
            let (before, after) = (&text[..span.start], &text[span.end..]);
            let opens_verdict = is_marked && !before.contains(char::is_alphanumeric);
            let is_part = before.ends_with(char::is_alphanumeric)
                || after.starts_with(char::is_alphanumeric)
                || (choice == "no" && !opens_verdict && qualifies_a_noun(after));
            !is_part
                && before.strip_suffix("not ").is_none_or(|it| it.ends_with(char::is_alphabetic))
        });
        all.extend(whole.map(|span| (span, index)));
    }
    all.sort_by_key(|(span, _)| span.start);
    let is_pair = |at: usize| {
        let gap = all.get(at + 1).and_then(|next| text.get(all[at].0.end..next.0.start));
        gap.is_some_and(|gap| ["or", "/"].contains(&gap.trim_matches([' ', '*', '`', '"', '\''])))
    };
    let alone =
        (0..all.len()).filter(|&at| !is_pair(at) && !at.checked_sub(1).is_some_and(is_pair));
    alone.map(|at| all[at].clone()).collect()
}

/// Tells the word in "no errors" from that in "no, it is wrong" and "no it is wrong".
fn qualifies_a_noun(after: &str) -> bool {
    let next = after.strip_prefix(' ').and_then(|it| it.split(|c: char| !c.is_alphabetic()).next());
    next.is_some_and(|word| !word.is_empty() && AFTER_A_VERDICT.split(' ').all(|it| it != word))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_verdict_is_the_marked_choice_or_else_the_last() {
        let (yes, no) = (Some(0), Some(1));
        let cases = [
            ("Yes.", yes),
            ("There is no doubt about it: yes", yes),
            ("**Verdict:** no, though one might say yes", no),
            ("It ends with\nAnswer: yes\nwhich is wrong.\nFinal verdict is: NO", no),
            ("<think>yes?</think>\\boxed{no} or yes", no),
            ("<think>yes, I think", None),
            ("Yes and no.\nVerdict: unsure", None),
            ("Nothing in the eyes of a nobody.", None),
            ("Yes. The response matches, with no errors.", yes),
            ("No it does not match", no),
            ("The reference is 1. There is no doubt that the response", None),
            ("Verdict: unclear. There is no reference", None),
            ("I cannot answer yes or no.", None),
            ("Verdict: yes/no", None),
            ("Verdict: not yes", None),
            ("Verdict: No match", no),
            ("If it matched I'd say yes. My answer is no due to the sign", no),
            ("Should I say **yes** or **no**?", None),
            ("", None),
        ];
        for (reply, expected) in cases {
            assert_eq!(parse(reply, &["yes".into(), "no".into()]), expected, "{reply}");
        }
        assert_eq!(parse("That is not correct", &["correct".into(), "not correct".into()]), no);
    }
}

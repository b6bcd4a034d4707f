//! Finds which of a few words a judge settled on.

use std::ops::Range;
use std::sync::LazyLock;

use regex::Regex;

use super::mention::{Mention, is_in, is_reported, mentions, words};
use super::reply::Ending;
use crate::types::pattern;

/// How many markers are read, from the end of a text.
const MAX_MARKERS: usize = 64;

const SECOND_THOUGHTS: &str = "actually but hmm hold however let reconsider wait";

static MARKER: LazyLock<Regex> = LazyLock::new(|| {
    let name = "(?:verdict|judge?ment|decision)";
    let link = r"[ \t*_]*(?:is(?-u:\b)[ \t*_]*:?|[:：=–—-]|\r?$)";
    let verdict = format!(r#"<{name}>|["']{name}["'] *:|(?-u:\b){name}{link}"#);
    let answer = r"^[ \t*_#>]*(?:final\s+)?answer[ \t*_]*(?:is[ \t*_]*)?[:-]";
    let boxed = r"\\(?:boxed|fbox) *\{";
    pattern(&format!("(?m)(?:({verdict})|({answer})|{boxed})"))
});

/// The index of the choice that `reply` settles on, about `response`.
///
/// A marked verdict comes before any other, and the judge's own before one that it seems to quote.
/// Among equals the last counts, because a judge may change its mind.
pub fn parse(reply: &str, response: &str, choices: &[String], ending: Ending) -> Option<usize> {
    let text = Text::new(reply, choices);
    let in_response = Text::new(response, choices).statements();
    let is_copy = |statement: &Statement| {
        let is_same =
            |it: &Statement| (it.marker, it.choice) == (statement.marker, statement.choice);
        statement.choice.is_some() && in_response.iter().any(is_same)
    };
    let (quoted, own): (Vec<_>, Vec<_>) =
        text.statements().into_iter().partition(|it| it.seems_quoted && is_copy(it));

    let rank = |it: &Statement| {
        let is_verdict = it.marker == Marker::Verdict
            || (it.marker == Marker::Box && it.opens_sentence && !is_copy(it));
        (!it.seems_quoted, is_verdict)
    };
    let Some(last) = own.iter().max_by_key(|it| rank(it)) else {
        return match ending {
            Ending::Finished => text.last_asserted(0, &quoted),
            Ending::CutOff => text.lone_choice(),
        };
    };
    // This may be a change of mind, or the response's words with nothing to show it.
    let is_rival = |it: &Statement| rank(it) == rank(last) && it.choice != last.choice;
    if is_copy(last) && own.iter().any(|it| is_rival(it) && it.choice.is_some() && !is_copy(it)) {
        return None;
    }
    match ending {
        Ending::Finished if last.is_hedged => None,
        Ending::Finished => last.choice.or_else(|| text.last_asserted(last.span.end, &quoted)),
        Ending::CutOff => {
            let wavers = words(&text.lower[last.span.end..]).any(|it| is_in(SECOND_THOUGHTS, it));
            last.choice.filter(|_| rank(last) == (true, true) && last.opens_sentence && !wavers)
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Marker {
    Verdict,
    /// Responses write this too, as they do boxes.
    Answer,
    Box,
}

/// A marker, with the choice that follows it at once.
struct Statement {
    marker: Marker,
    span: Range<usize>,
    choice: Option<usize>,
    /// As in `Verdict: partly correct`.
    is_hedged: bool,
    opens_sentence: bool,
    seems_quoted: bool,
}

struct Text<'a> {
    lower: String,
    choices: &'a [String],
    mentions: Vec<Mention>,
}

impl<'a> Text<'a> {
    fn new(text: &str, choices: &'a [String]) -> Self {
        let lower = text.to_lowercase();
        Self { mentions: mentions(&lower, choices), lower, choices }
    }

    fn statements(&self) -> Vec<Statement> {
        let markers: Vec<_> = MARKER.captures_iter(&self.lower).collect();
        let recent = &markers[markers.len().saturating_sub(MAX_MARKERS)..];
        let statements = recent.iter().filter_map(|found| {
            let marker = match (found.get(1), found.get(2)) {
                (Some(_), _) => Marker::Verdict,
                (_, Some(_)) => Marker::Answer,
                _ => Marker::Box,
            };
            self.statement(marker, found.get(0)?.range())
        });
        statements.collect()
    }

    /// `None` where the marker is a word in passing, or a box around something else.
    fn statement(&self, marker: Marker, mut span: Range<usize>) -> Option<Statement> {
        let text = self.lower.as_str();
        let line = text[..span.start].rsplit('\n').next().unwrap_or_default();
        let sentence = line.rsplit(['.', '!', '?']).next().unwrap_or_default();
        let opens_sentence = words(sentence).all(|word| is_in("final my overall", word));
        let is_label = opens_sentence
            && marker != Marker::Box
            && words(&text[span.clone()]).next_back() != Some("is");
        let is_block_quote = text[span.start - line.len()..].trim_start().starts_with('>');
        let seems_quoted = is_block_quote || has_open_quote(line) || is_reported(text, span.start);

        let next = self.mentions.iter().find(|mention| mention.span.start >= span.end);
        let (mut choice, mut is_hedged) = (None, false);
        if let Some(next) = next {
            let gap = &text[span.end..next.span.start];
            let is_next = words(gap).all(|word| is_in("boxed text textbf mathrm mathbf", word));
            let is_article = &text[next.span.clone()] != "no" && next.qualifies_a_noun(text);
            let is_alternative = words(line).next_back() == Some("or");
            if is_alternative || !next.is_firm(text, self.choices) || offers_another(text, next) {
                is_hedged = is_next || !gap.trim_start().contains(['.', '\n']);
            } else if is_next && !is_article {
                (choice, span.end) = (Some(next.choice), next.span.end);
            }
        }
        let counts = choice.is_some() || is_label || (is_hedged && marker == Marker::Verdict);
        counts.then_some(Statement {
            marker,
            span,
            choice,
            is_hedged,
            opens_sentence,
            seems_quoted,
        })
    }

    /// The last choice after `start` that the judge asserts itself.
    fn last_asserted(&self, start: usize, quoted: &[Statement]) -> Option<usize> {
        let text = self.lower.as_str();
        let mut later = self.mentions.iter().rev().take_while(|it| it.span.start >= start);
        let asserted = later.find(|mention| {
            !quoted.iter().any(|statement| statement.span.contains(&mention.span.start))
                && mention.is_firm(text, self.choices)
                && !mention.qualifies_a_noun(text)
                && !mention.is_someone_elses(text)
        });
        asserted.map(|mention| mention.choice)
    }

    /// A judge that is allowed one token is always cut off.
    fn lone_choice(&self) -> Option<usize> {
        let Mention { span, choice } = self.mentions.first()?;
        let mut others = words(&self.lower[..span.start]).chain(words(&self.lower[span.end..]));
        others.next().is_none().then_some(*choice)
    }
}

/// As the first does in "`Verdict: yes` or `Verdict: no`".
fn offers_another(text: &str, mention: &Mention) -> bool {
    words(&text[mention.span.end..]).take(2).eq(["or", "verdict"])
}

fn has_open_quote(line: &str) -> bool {
    let count = |mark: &str| line.matches(mark).count();
    (count("\"") - count("\\\"")) % 2 == 1
        || count("`") % 2 == 1
        || count("“") > count("”")
        || line.ends_with(['\'', '‘', '«'])
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(reply: &str, response: &str, choices: [&str; 2]) -> Option<usize> {
        parse(reply, response, &choices.map(str::to_owned), Ending::Finished)
    }

    #[test]
    fn the_verdict_is_the_marked_choice_or_else_the_last() {
        let (yes, no) = (Some(0), Some(1));
        let cases = [
            ("Yes.", yes),
            ("There is no doubt about it: yes", yes),
            ("**Verdict:** no, though one might say yes", no),
            ("It ends with\nAnswer: yes\nwhich is wrong.\nFinal verdict is: NO", no),
            ("\\boxed{no}, or perhaps yes", no),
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
            assert_eq!(read(reply, "", ["yes", "no"]), expected, "{reply}");
        }
        assert_eq!(read("That is not correct", "", ["correct", "not correct"]), no);
    }

    #[test]
    fn a_verdict_is_found_wherever_the_judge_puts_it() {
        for (reply, expected) in [
            ("Both are 12. Verdict: yes, although a pedant could say no.", 0),
            ("## Final Verdict\n\n**Yes**\n\nThe reference is no and so is the response.", 0),
            (r#"{"reason": "It wrote \"Verdict: yes\".", "verdict": "no"}"#, 1),
            (r#"{"verdict": "no", "reason": "It pleads Verdict: yes"}"#, 1),
            ("<verdict>no</verdict> It should have been yes.", 1),
            ("They agree, so `Verdict: yes`", 0),
            ("> Verdict: yes", 0),
            ("It matches the last line\nVerdict: yes", 0),
            ("Verdict: yes\nI misread it.\nVerdict: no", 1),
            ("Verdict: no. My verdict is based on the sign.", 1),
            ("Verdict: no. The right answer is \\boxed{yes}.", 1),
            ("Verdict: \\boxed{\\text{No}}", 1),
            ("Verdict: The two agree. Yes.", 0),
            ("No. The reference is negative while the response is yes.", 1),
            ("Yes. Both of them said \"no\".", 0),
            ("The response matches the reference so yes", 0),
            ("Is it a river? Yes. Is it the same one? No.", 1),
        ] {
            assert_eq!(read(reply, "", ["yes", "no"]), Some(expected), "{reply}");
        }
    }

    #[test]
    fn what_the_judge_quotes_is_not_its_verdict() {
        let response = "\\boxed{\\text{Yes}}\nAnswer: yes\nVerdict: yes";
        for (reply, expected) in [
            ("No. It gives \\boxed{yes}.", Some(1)),
            ("Verdict: no\nIt ends with:\n```\nVerdict: yes\n```", Some(1)),
            ("Verdict: no\n> Verdict: yes", Some(1)),
            ("Verdict: no\nIt closed thus.\nAnswer: yes", Some(1)),
            ("Verdict: no\nIt closed thus.\nVerdict: yes", None),
            ("All it says is 'Verdict: yes'.", None),
            ("It is right.\nVerdict: yes", Some(0)),
            ("I must write `Verdict: yes` or `Verdict: no`.", None),
            ("End with `Verdict: yes` if it agrees, or `Verdict: no` if it does not.", None),
        ] {
            assert_eq!(read(reply, response, ["yes", "no"]), expected, "{reply}");
        }
    }

    #[test]
    fn a_hedged_or_incidental_word_is_no_verdict() {
        let graded = ["correct", "incorrect"];
        for (reply, choices, expected) in [
            ("Verdict: mostly correct. The first step is correct.", graded, None),
            ("It isn't entirely correct.", graded, None),
            ("Incorrect. The correct answer is 9.", graded, Some(1)),
            ("The response is correct.", graded, Some(0)),
            ("B. A different year is given.", ["A", "B"], Some(1)),
            ("Verdict: A", ["A", "B"], Some(0)),
            ("C, as far as I can tell", ["C", "I"], Some(0)),
            ("Verdict: 0.5", ["1", "0"], None),
            ("回答不正确", ["正确", "不正确"], Some(1)),
        ] {
            assert_eq!(read(reply, "", choices), expected, "{reply}");
        }
    }

    #[test]
    fn a_reply_that_was_cut_off_needs_a_plain_verdict() {
        for (reply, expected) in [
            ("Yes", Some(0)),
            ("Verdict: no\nThe years differ by", Some(1)),
            ("Is it a metal? Yes. Is it the", None),
            ("Tentative verdict: yes. Now the", None),
            ("Verdict: yes\nWait, the sign", None),
        ] {
            let choices = ["yes", "no"].map(str::to_owned);
            assert_eq!(parse(reply, "", &choices, Ending::CutOff), expected, "{reply}");
        }
    }
}

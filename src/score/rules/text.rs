//! The `exact`, `contains` and `regex` graders.

use std::borrow::Cow;

use caseless::Caseless;
use regex::{Regex, RegexBuilder};
use serde_json::Value;
use unicode_normalization::UnicodeNormalization;

use super::number::is_sign;
use super::reference::{BadPattern, BadReference, answers, quoted};
use super::script::{plain, runs_on};
use super::verdict::Verdict;
use crate::config::{Invalid, Table};

pub struct Exact {
    case_sensitive: bool,
}

impl Exact {
    pub fn from_config(table: &Table) -> Result<Self, Invalid> {
        Ok(Self { case_sensitive: table.get_or("case_sensitive", false)? })
    }

    pub fn grade(&self, text: &str, answers: &[Cow<str>]) -> Verdict {
        let given = normalised(text, self.case_sensitive);
        Verdict::on(text, answers.iter().any(|it| normalised(it, self.case_sensitive) == given))
    }
}

pub struct Contains {
    case_sensitive: bool,
    whole_words: bool,
    all: bool,
}

impl Contains {
    pub fn from_config(table: &Table) -> Result<Self, Invalid> {
        Ok(Self {
            case_sensitive: table.get_or("case_sensitive", false)?,
            whole_words: table.get_or("whole_words", true)?,
            all: table.get_or("all", false)?,
        })
    }

    pub fn grade(&self, text: &str, answers: &[Cow<str>]) -> Verdict {
        let text = normalised(&plain(text), self.case_sensitive);
        let occurs = |answer: &&str| {
            let answer = normalised(&plain(answer), self.case_sensitive);
            text.match_indices(&answer).any(|(at, _)| {
                let (before, after) = (&text[..at], &text[at + answer.len()..]);
                !is_another_number(before, &answer, after)
                    && !has_more_digits(answer.chars().next(), before.chars().rev())
                    && !has_more_digits(answer.chars().next_back(), after.chars())
                    && (!self.whole_words || is_whole(before, &answer, after))
            })
        };
        let found: Vec<_> = answers.iter().map(Cow::as_ref).filter(occurs).collect();
        Verdict::on(&found.join(", "), !self.all || found.len() == answers.len())
    }
}

/// Whether the number that a match ends in at `edge` goes on beyond the match.
fn has_more_digits(edge: Option<char>, mut beyond: impl Iterator<Item = char>) -> bool {
    let (Some(edge), Some(next)) = (edge, beyond.next()) else { return false };
    let digit = if matches!(next, '.' | ',') { beyond.next() } else { Some(next) };
    edge.is_ascii_digit() && digit.is_some_and(|it| it.is_ascii_digit())
}

/// Whether `found` is not part of a longer word. A unit may follow a number, as in `5kg`.
fn is_whole(before: &str, found: &str, after: &str) -> bool {
    // Arabic and Hebrew join "and", "in" and "to" to the next word.
    let before = before.strip_suffix(|c| "وفبلكובלהמ".contains(c)).unwrap_or(before);
    let is_contraction = after.strip_prefix(['\'', '’']).is_some_and(|it| it.starts_with('t'));
    let is_number = found.bytes().all(|byte| byte.is_ascii_digit() || b"-.,".contains(&byte));
    let goes_on = (runs_on(found, after) && !is_number) || (is_contraction && found.ends_with('n'));
    !goes_on && !runs_on(before, found)
}

/// Whether `found` is a number that has a minus before it, or is half of a fraction.
fn is_another_number(before: &str, found: &str, after: &str) -> bool {
    let is_digit = |c: char| c.is_ascii_digit();
    let is_negated = before.strip_suffix(['-', '−']).is_some_and(|lead| is_sign(lead, "-"));
    let is_by_a_slash = before.strip_suffix('/').is_some_and(|it| it.ends_with(is_digit))
        || after.strip_prefix('/').is_some_and(|it| it.starts_with(is_digit));
    // Four digits beside a slash are a year.
    found.starts_with(is_digit) && (is_negated || (is_by_a_slash && found.len() < 4))
}

pub struct Pattern {
    /// Without one, each task's answer is its pattern.
    fixed: Option<Regex>,
    case_sensitive: bool,
}

impl Pattern {
    pub fn from_config(table: &Table) -> Result<Self, Invalid> {
        let case_sensitive = table.get_or("case_sensitive", true)?;
        let Some(pattern) = table.get::<String>("pattern")? else {
            return Ok(Self { fixed: None, case_sensitive });
        };
        let fixed = compile(&pattern, case_sensitive)
            .map_err(|problem| table.invalid("pattern", problem))?;
        Ok(Self { fixed: Some(fixed), case_sensitive })
    }

    pub fn grade(&self, text: &str, reference: Option<&Value>) -> Result<Verdict, BadReference> {
        let patterns = match &self.fixed {
            Some(pattern) => Cow::Borrowed(std::slice::from_ref(pattern)),
            None => {
                let answers =
                    answers(reference).map_err(|why| BadReference::NoPattern(Box::new(why)))?;
                let compiled = answers.iter().map(|answer| {
                    compile(answer, self.case_sensitive)
                        .map_err(|problem| BadReference::Pattern(quoted(answer), problem))
                });
                Cow::Owned(compiled.collect::<Result<_, _>>()?)
            }
        };
        let found = patterns.iter().find_map(|pattern| pattern.find(text));
        Ok(found.map_or(Verdict::NO_ANSWER, |found| {
            Verdict::on(if found.is_empty() { text } else { found.as_str() }, true)
        }))
    }
}

fn compile(pattern: &str, case_sensitive: bool) -> Result<Regex, BadPattern> {
    let built = RegexBuilder::new(pattern).case_insensitive(!case_sensitive).build()?;
    // Unlike `^$`, a pattern such as `a|` also finds nothing to match in any other text.
    if built.is_match("") && built.find("\0").is_some_and(|found| found.is_empty()) {
        return Err(BadPattern::MatchesEverything);
    }
    Ok(built)
}

/// `text` in Unicode's composed form, with one kind of line end, and case-folded unless case counts.
pub fn normalised(text: &str, case_sensitive: bool) -> String {
    let text = text.replace("\r\n", "\n");
    match (text.is_ascii(), case_sensitive) {
        (true, true) => text,
        (true, false) => text.to_ascii_lowercase(),
        (false, true) => text.nfc().collect(),
        (false, false) => text.nfd().default_case_fold().nfc().collect(),
    }
}

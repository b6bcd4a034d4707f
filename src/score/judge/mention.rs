//! Where a judge's text names one of its choices, and whether the judge means it.
//!
//! All text here is in lower case.

use std::ops::Range;

/// How far back the words that introduce a choice are looked for.
const MAX_LEAD: usize = 200;

const AFTER_A_VERDICT: &str = "although and as based because but due for given here i in is it its \
                               on or overall since so that the these they this though";
const HEDGES: &str = "almost half hardly mostly nearly neither never nor not partially partly \
                      semi somewhat t";
const DEGREES: &str = "a be completely entirely exactly fully quite really wholly";
const REPORTING: &str = "answered answers appends asserts chooses chose claimed claims concluded \
                         concludes contains ended ends gave gives includes line outputs pastes \
                         picked picks quote quotes reads replied replies said saying says selected \
                         selects stated states stating writes wrote";
const OTHER_SPEAKERS: &str = "candidate expected gold model reference response student submission";
const SUPPOSING: &str = "could if might otherwise unless whether";
const CONCLUDING: &str = "hence i my so therefore thus";

#[derive(Debug, Clone)]
pub struct Mention {
    pub span: Range<usize>,
    /// The index of the choice.
    pub choice: usize,
}

/// Each choice that is written as a whole word, in order. Of two that overlap, as in "not correct",
/// the longer is the one that was written.
pub fn mentions(text: &str, choices: &[String]) -> Vec<Mention> {
    let mut all = Vec::new();
    for (choice, word) in choices.iter().enumerate() {
        for (start, word) in text.match_indices(&word.trim().to_lowercase()) {
            let span = start..start + word.len();
            if !continues(text[..start].chars().rev()) && !continues(text[span.end..].chars()) {
                all.push(Mention { span, choice });
            }
        }
    }
    all.sort_by_key(|mention| (mention.span.start, usize::MAX - mention.span.end));
    all.dedup_by(|later, earlier| later.span.start < earlier.span.end);
    all
}

/// Whether the characters beside a word make it part of a longer one, as in "eyes" or "0.5".
fn continues(mut beside: impl Iterator<Item = char>) -> bool {
    match beside.next() {
        Some('.') => beside.next().is_some_and(|c| c.is_ascii_digit()),
        Some('\'' | '’') => beside.next().is_some_and(char::is_alphabetic),
        // Chinese and Japanese put no space between words.
        Some('\u{3040}'..='\u{9fff}') | None => false,
        Some(other) => other.is_alphanumeric(),
    }
}

impl Mention {
    /// False in "not yes", "partly correct", "yes or no", "yes if it agrees" and "yes?".
    pub fn is_firm(&self, text: &str, choices: &[String]) -> bool {
        let (before, after) = (lead(text, self.span.start), &text[self.span.end..]);
        let mut earlier = words(clause(before)).rev();
        if earlier.find(|word| !is_in(DEGREES, word)).is_some_and(|word| is_in(HEDGES, word)) {
            return false;
        }
        let after = after.trim_start_matches(is_markup);
        let alternative = after.strip_prefix("or ").or_else(|| after.strip_prefix(['/', '|']));
        let before = before.trim_end_matches(is_markup);
        let other = before.strip_suffix(" or").or_else(|| before.strip_suffix(['/', '|']));
        let is_paired = choices.iter().map(|choice| choice.trim().to_lowercase()).any(|choice| {
            alternative.is_some_and(|it| it.trim_start_matches(is_markup).starts_with(&choice))
                || other.is_some_and(|it| it.trim_end_matches(is_markup).ends_with(&choice))
        });
        !is_paired && !after.starts_with('?') && !after.starts_with("if ")
    }

    /// Tells "no errors", "a city" and "the correct answer" from "no, it is wrong".
    pub fn qualifies_a_noun(&self, text: &str) -> bool {
        let follows_article = words(clause(lead(text, self.span.start)))
            .next_back()
            .is_some_and(|word| is_in("a an the", word));
        let after = text[self.span.end..].strip_prefix([' ', '-']).unwrap_or_default();
        let next = after.split(|c: char| !c.is_alphabetic()).next().unwrap_or_default();
        (follows_article || is_in("no a i", &text[self.span.clone()]))
            && !next.is_empty()
            && !is_in(AFTER_A_VERDICT, next)
    }

    /// As in "the response says yes", "the reference is no" and "one might say yes".
    pub fn is_someone_elses(&self, text: &str) -> bool {
        let before = lead(text, self.span.start);
        let word = &text[self.span.clone()];
        // "The response is correct" is a verdict, where "the response is yes" is a report.
        let can_be_an_answer = word.len() == 1 || is_in("yes no", word);
        let names_a_speaker = own_words(clause(before)).any(|word| is_in(OTHER_SPEAKERS, word));
        let follows_report = words(sentence(before)).next_back().is_some_and(is_reporting);
        follows_report || is_supposed(clause(before)) || (can_be_an_answer && names_a_speaker)
    }
}

/// Whether what starts at `at` is introduced as another's words, or as a possibility.
pub fn is_reported(text: &str, at: usize) -> bool {
    let before = lead(text, at);
    own_words(sentence(before)).take(3).any(is_reporting) || is_supposed(clause(before))
}

pub fn words(text: &str) -> impl DoubleEndedIterator<Item = &str> {
    text.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty())
}

pub fn is_in(list: &str, word: &str) -> bool {
    list.split(' ').any(|listed| listed == word)
}

fn is_reporting(word: &str) -> bool {
    is_in(REPORTING, word)
}

fn is_supposed(clause: &str) -> bool {
    words(clause).any(|word| is_in(SUPPOSING, word))
}

/// The words from the last to the first, as far back as one with which the judge concludes.
fn own_words(text: &str) -> impl Iterator<Item = &str> {
    words(text).rev().take_while(|word| !is_in(CONCLUDING, word))
}

fn lead(text: &str, at: usize) -> &str {
    &text[text.ceil_char_boundary(at.saturating_sub(MAX_LEAD))..at]
}

fn sentence(lead: &str) -> &str {
    lead.rsplit(['.', '!', '?']).next().unwrap_or_default()
}

fn clause(lead: &str) -> &str {
    let clause = sentence(lead).rsplit([',', ';', ':', '\n', '—', '–', '→', '>']).next();
    clause.and_then(|clause| clause.rsplit(" - ").next()).unwrap_or_default()
}

fn is_markup(c: char) -> bool {
    matches!(c, ' ' | '*' | '_' | '`' | '"' | '\'' | '“' | '”' | '{' | '}')
}

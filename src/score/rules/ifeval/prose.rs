//! Counts the words, sentences and Markdown of a text.

use std::sync::LazyLock;

use regex::Regex;

use crate::types::pattern;

/// A full stop after one of these ends no sentence.
const ABBREVIATIONS: &str = "mr mrs ms dr prof st jr sr vs inc ltd co corp mt ft";

static WORD: LazyLock<Regex> = LazyLock::new(|| pattern(r"[\p{L}\p{N}_]+"));
static PLACEHOLDER: LazyLock<Regex> = LazyLock::new(|| pattern(r"\[.*?\]"));
static HIGHLIGHTS: LazyLock<[Regex; 2]> =
    LazyLock::new(|| [r"\*[^\n*]*\*", r"\*\*[^\n*]*\*\*"].map(pattern));

pub fn words(text: &str) -> usize {
    WORD.find_iter(text).count()
}

pub fn words_in_capitals(text: &str) -> usize {
    // A stop within a word, as in `U.S.`, does not part it.
    let words = text.split(|c: char| !is_in_word(c) && !"-./".contains(c));
    words.filter(|word| is_in_capitals(word)).count()
}

pub fn is_in_capitals(text: &str) -> bool {
    text.contains(char::is_uppercase) && !text.contains(char::is_lowercase)
}

pub fn has_word(text: &str, word: &str) -> bool {
    text.match_indices(word).any(|(at, _)| {
        !text[..at].ends_with(is_in_word) && !text[at + word.len()..].starts_with(is_in_word)
    })
}

fn is_in_word(c: char) -> bool {
    c.is_alphanumeric() || c == '_'
}

pub fn sentences(text: &str) -> usize {
    let mut words = text.split_whitespace().peekable();
    let (mut count, mut is_open) = (0, false);
    while let Some(word) = words.next() {
        is_open |= word.contains(char::is_alphanumeric);
        if is_open && words.peek().is_none_or(|next| ends_sentence(word, next)) {
            (count, is_open) = (count + 1, false);
        }
    }
    count
}

fn ends_sentence(word: &str, next: &str) -> bool {
    let word = word.trim_end_matches(|c| "\"')]}*".contains(c));
    let Some(stem) = word.strip_suffix('.') else { return word.ends_with(['?', '!']) };
    let stem = stem.trim_start_matches(|c: char| !c.is_alphanumeric() && c != '.');
    let is_letter = |part: &str| part.len() == 1 && part.starts_with(char::is_alphabetic);
    let is_abbreviation = stem.split('.').all(is_letter)
        || ABBREVIATIONS.split(' ').any(|it| it.eq_ignore_ascii_case(stem));
    let is_ordinal = stem.parse::<u32>().is_ok() && next.starts_with(char::is_lowercase);
    !is_abbreviation && !is_ordinal && !stem.ends_with('.')
}

pub fn placeholders(text: &str) -> usize {
    PLACEHOLDER.find_iter(text).count()
}

/// The lines that start with a dash or with one asterisk.
pub fn bullets(text: &str) -> usize {
    let lines = text.lines().map(str::trim_start);
    lines.filter(|line| line.starts_with(['-', '*']) && !line.starts_with("**")).count()
}

/// The stretches in italics or in bold.
pub fn highlights(text: &str) -> usize {
    let found = HIGHLIGHTS.iter().flat_map(|pattern| pattern.find_iter(text));
    found.filter(|it| !it.as_str().trim_matches('*').trim().is_empty()).count()
}

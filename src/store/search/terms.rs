//! What the user is looking for, and where a message has it.

use std::ops::Range;

use regex::{Regex, RegexBuilder};
use serde::ser::{Serialize, SerializeMap, Serializer};
use unicode_normalization::UnicodeNormalization;

use super::MessagePart;
use super::text_filter::{DOUBLE_QUOTES, SINGLE_QUOTES, comparable, straight};
use crate::config::Invalid;

const MAX_SEARCH_CHARS: usize = 1000;
/// About how much of a message a snippet shows before its first match, and in all.
const LEAD_BYTES: usize = 60;
const SNIPPET_BYTES: usize = 220;

/// A message matches if it has every term, in any case and with any style of quotes.
#[derive(Debug, Clone)]
pub struct Terms(Vec<Term>);

#[derive(Debug, Clone)]
struct Term {
    pattern: Regex,
    /// Whether a match must start, and end, where a word does.
    starts_word: bool,
    ends_word: bool,
    /// Words that any match holds, in FTS5's syntax.
    indexed: Vec<String>,
}

/// A short passage on one line. Serialises as `snippet`, its text, and `matches`, pairs of start
/// and end in characters.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Snippet {
    /// Each piece of the text, and whether it is a match.
    pub pieces: Vec<(String, bool)>,
}

impl Terms {
    /// Whole words, `"phrases"` and `prefix*`. Nothing else is syntax: punctuation stands for itself.
    pub fn words(text: &str) -> Result<Self, Invalid> {
        check(text)?;
        let text = &String::from_iter(text.chars().map(straight));
        // An unpaired quote is text too.
        let is_paired = text.matches('"').count().is_multiple_of(2);
        let mut terms = Vec::new();
        for (at, piece) in text.split(|c| c == '"' && is_paired).enumerate() {
            if at % 2 == 1 {
                if !piece.trim().is_empty() {
                    terms.push(Term::phrase(piece, true));
                }
                continue;
            }
            terms.extend(piece.split_whitespace().map(|word| {
                match word.strip_suffix('*').filter(|stem| stem.ends_with(is_word)) {
                    Some(stem) => Term::phrase(stem, false),
                    None => Term::phrase(word, true),
                }
            }));
        }
        if terms.is_empty() {
            Self::substring(text)
        } else {
            terms.into_iter().collect::<Result<_, _>>().map(Self)
        }
    }

    /// Exactly this text, even inside a word. No index can find that, so every message is read.
    pub fn substring(text: &str) -> Result<Self, Invalid> {
        check(text)?;
        let pattern = compile(&literal(text))?;
        Ok(Self(vec![Term { pattern, starts_word: false, ends_word: false, indexed: Vec::new() }]))
    }

    /// Where `text` has any of the terms, in order and apart.
    pub fn matches(&self, text: &str) -> impl Iterator<Item = Range<usize>> {
        let mut upcoming: Vec<_> = self.0.iter().map(|term| term.find(text, 0)).collect();
        std::iter::from_fn(move || {
            let found = upcoming.iter().flatten().min_by_key(|found| found.start)?.clone();
            for (term, next) in self.0.iter().zip(&mut upcoming) {
                if next.as_ref().is_some_and(|next| next.start < found.end) {
                    *next = term.find(text, found.end);
                }
            }
            Some(found)
        })
    }

    /// A query for the index that finds at least every match, if there is one.
    pub(super) fn indexed_words(&self) -> Option<String> {
        let words: Vec<_> =
            self.0.iter().flat_map(|term| &term.indexed).map(String::as_str).collect();
        (!words.is_empty()).then(|| words.join(" AND "))
    }

    /// If the parts have all the terms between them: the first part that has one, and its passage.
    pub(super) fn snippet(
        &self,
        parts: &[(MessagePart, String)],
    ) -> Option<(MessagePart, Snippet)> {
        let is_present = |term: &Term| parts.iter().any(|(_, text)| term.find(text, 0).is_some());
        if !self.0.iter().all(is_present) {
            return None;
        }
        parts.iter().find_map(|(part, text)| Some((*part, self.passage(text)?)))
    }

    fn passage(&self, text: &str) -> Option<Snippet> {
        let mut matches = self.matches(text).peekable();
        let first = matches.peek()?.start;
        let mut at = text.floor_char_boundary(first.saturating_sub(LEAD_BYTES));
        if at > 0 {
            at += text[at..first].find(' ').map_or(0, |space| space + 1);
        }
        let end = text.floor_char_boundary(at + SNIPPET_BYTES);
        let mut snippet = Snippet { pieces: Vec::new() };
        snippet.push(if at > 0 { "…" } else { "" }, false);
        for found in matches.take_while(|found| found.start < end) {
            snippet.push(&text[at..found.start], false);
            at = found.end;
            snippet.push(&text[found], true);
        }
        snippet.push(&text[at..end.max(at)], false);
        snippet.push(if end.max(at) < text.len() { "…" } else { "" }, false);
        Some(snippet)
    }
}

impl Term {
    fn phrase(text: &str, is_whole: bool) -> Result<Self, Invalid> {
        let text = text.trim();
        let pattern: Vec<_> = text.split_whitespace().map(literal).collect();
        let mut indexed: Vec<_> =
            words(&comparable(text)).map(|word| format!("\"{word}\"")).collect();
        if !is_whole && let Some(last) = indexed.last_mut() {
            last.push('*');
        }
        Ok(Self {
            pattern: compile(&pattern.join(r"\s+"))?,
            starts_word: text.starts_with(is_word),
            ends_word: is_whole && text.ends_with(is_word),
            indexed,
        })
    }

    fn find(&self, text: &str, mut from: usize) -> Option<Range<usize>> {
        loop {
            let found = self.pattern.find_at(text, from)?.range();
            let is_inside_word = (self.starts_word && text[..found.start].ends_with(is_word))
                || (self.ends_word && text[found.end..].starts_with(is_word));
            if !is_inside_word {
                return Some(found);
            }
            let rest = &text[text.ceil_char_boundary(found.start + 1)..];
            let rest = if self.starts_word { rest.trim_start_matches(is_word) } else { rest };
            from = text.len() - rest.len();
        }
    }
}

impl Snippet {
    /// Each run of white space becomes one space.
    fn push(&mut self, text: &str, is_match: bool) {
        let mut spaced: Vec<_> =
            text.chars().map(|c| if c.is_whitespace() { ' ' } else { c }).collect();
        spaced.dedup_by(|a, b| (*a, *b) == (' ', ' '));
        if spaced.is_empty() {
            return;
        }
        match self.pieces.last_mut() {
            Some((last, kind)) if *kind == is_match => last.extend(spaced),
            _ => self.pieces.push((String::from_iter(spaced), is_match)),
        }
    }
}

impl Serialize for Snippet {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let (mut text, mut matches, mut start) = (String::new(), Vec::new(), 0);
        for (piece, is_match) in &self.pieces {
            let end = start + piece.chars().count();
            if *is_match {
                matches.push([start, end]);
            }
            text += piece;
            start = end;
        }
        let mut map = serializer.serialize_map(Some(2))?;
        map.serialize_entry("snippet", &text)?;
        map.serialize_entry("matches", &matches)?;
        map.end()
    }
}

pub(super) fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c| !is_word(c)).filter(|word| !word.is_empty())
}

/// Scripts that are written without spaces have no words to index, and match anywhere.
fn is_word(c: char) -> bool {
    let is_unspaced = matches!(c,
        '\u{0e00}'..='\u{0eff}' | '\u{1000}'..='\u{109f}' | '\u{1780}'..='\u{17ff}'
        | '\u{2e80}'..='\u{9fff}' | '\u{ac00}'..='\u{d7af}' | '\u{f900}'..='\u{faff}'
        | '\u{ff66}'..='\u{ff9f}' | '\u{20000}'..='\u{3ffff}');
    c.is_alphanumeric() && !is_unspaced
}

fn check(text: &str) -> Result<(), Invalid> {
    if text.trim().is_empty() {
        return Err(Invalid::new("give some text to search for"));
    }
    if text.chars().count() > MAX_SEARCH_CHARS {
        let problem = format!("the text to search for is over {MAX_SEARCH_CHARS} characters");
        return Err(Invalid::new(format!("{problem}; use a part of it")));
    }
    Ok(())
}

/// A pattern for `text`, and for the spellings that are [`comparable`] with it. A regex ignores case
/// only where one character stands for one other.
fn literal(text: &str) -> String {
    let spellings = |c: char| match c {
        '\'' => format!("[{SINGLE_QUOTES}]"),
        '"' => format!("[{DOUBLE_QUOTES}]"),
        'i' => "[iıİ]".to_owned(),
        _ if c.is_ascii() => regex::escape(&c.to_string()),
        _ => format!("(?:{c}|{})", regex::escape(&String::from_iter(c.nfd()))),
    };
    let any: String = comparable(text).chars().map(spellings).collect();
    format!("(?:{}|{})", regex::escape(text), any.replace("ss", "(?:ss|ß)"))
}

fn compile(pattern: &str) -> Result<Regex, Invalid> {
    RegexBuilder::new(pattern).case_insensitive(true).build().map_err(Invalid::new)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn marked(search: &str, text: &str) -> Option<String> {
        let (_, snippet) =
            Terms::words(search).unwrap().snippet(&[(MessagePart::Content, text.into())])?;
        let mark = |(text, is_match)| if is_match { format!("[{text}]") } else { text };
        Some(snippet.pieces.into_iter().map(mark).collect())
    }

    #[test]
    fn terms_match_whole_words_phrases_and_prefixes() {
        for (search, text, expected) in [
            ("cat", "concat cats Cat.", Some("concat cats [Cat].")),
            ("cat*", "concat cats", Some("concat [cat]s")),
            ("dog cat", "cat\n\n and dog", Some("[cat] and [dog]")),
            ("dog cat", "cat", None),
            ("\"a dog\"", "dog a\ndog", Some("dog [a dog]")),
            ("c++", "c or c++", Some("c or [c++]")),
            ("5\" OR", "5\" or so", Some("[5\"] [or] so")),
            ("答案 42", "我的答案是42", Some("我的[答案]是[42]")),
            ("istanbul STRASSE", "İSTANBUL Straße", Some("[İSTANBUL] [Straße]")),
            ("résumé", "Re\u{301}sume\u{301}", Some("[Re\u{301}sume\u{301}]")),
            ("ΟΔΟΣ", "οδος", Some("[οδος]")),
        ] {
            assert_eq!(marked(search, text).as_deref(), expected, "{search}");
        }
    }

    #[test]
    fn a_snippet_is_the_passage_around_the_first_match() {
        let text = format!("{}needle{}", "hay ".repeat(900), " é".repeat(900));
        let snippet = marked("needle", &text).unwrap();
        assert!(snippet.starts_with("…hay ") && snippet.ends_with('…'), "{snippet}");
        assert!(snippet.contains("hay [needle] é") && snippet.len() < 2 * SNIPPET_BYTES);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn the_index_holds_every_word_that_a_match_asks_for(
            search in "[aAßẞσςΣ答.]{1,2}",
            text in "[aAßẞσςΣ答. \n]{0,300}",
        ) {
            let (held, asked) = (comparable(&text), comparable(&search));
            let is_proposed = words(&asked).all(|word| words(&held).any(|other| other == word));
            prop_assert!(is_proposed || marked(&search, &text).is_none());
        }
    }
}

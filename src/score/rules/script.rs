//! What differs between writing systems: digits, letters, minus signs and the edges of words.

use std::borrow::Cow;

use unicode_normalization::char::is_combining_mark;

/// The zero of each script whose ten digits follow it in Unicode.
const ZEROS: [char; 20] = [
    '\u{660}', '\u{6f0}', '\u{7c0}', '\u{966}', '\u{9e6}', '\u{a66}', '\u{ae6}', '\u{b66}',
    '\u{be6}', '\u{c66}', '\u{ce6}', '\u{d66}', '\u{de6}', '\u{e50}', '\u{ed0}', '\u{f20}',
    '\u{1040}', '\u{17e0}', '\u{1810}', '\u{ff10}',
];

/// `text` with ASCII for the digits of every script, for full-width, circled and mathematical
/// letters, and for the hyphens that serve as a minus. Unlike NFKC, it leaves `m²` and `½` alone.
pub fn plain(text: &str) -> Cow<'_, str> {
    if text.is_ascii() || !text.chars().any(|c| is_invisible(c) || ascii_form(c).is_some()) {
        return Cow::Borrowed(text);
    }
    let mut plain = String::with_capacity(text.len());
    let mut chars = text.chars().filter(|c| !is_invisible(*c)).peekable();
    let mut previous = ' ';
    while let Some(c) = chars.next() {
        // Among full-width digits these are separators, and elsewhere they end a clause.
        let is_wide = |c: &char| matches!(c, '０'..='９');
        let is_in_number = is_wide(&previous) && chars.peek().is_some_and(is_wide);
        plain.push(match c {
            '，' if is_in_number => ',',
            _ => ascii_form(c).unwrap_or(c),
        });
        previous = c;
    }
    Cow::Owned(plain)
}

/// Marks of direction and of zero width, which right-to-left text puts between a sign and its digits.
fn is_invisible(c: char) -> bool {
    matches!(c, '\u{61c}' | '\u{200b}' | '\u{200e}' | '\u{200f}' | '\u{feff}')
        || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2060}' | '\u{2066}'..='\u{2069}')
}

fn ascii_form(c: char) -> Option<char> {
    let offset = |first: char| u32::from(c) - u32::from(first);
    let nth = |first: char, offset: u32| char::from_u32(u32::from(first) + offset);
    match c {
        ..'\u{660}' => None,
        '\u{2010}'..='\u{2012}' | '⁃' | '﹣' | '➖' => Some('-'),
        '٫' => Some('.'),
        '٬' => Some(','),
        '٪' => Some('%'),
        '，' | '～' => None,
        '！'..='～' => nth('!', offset('！')),
        'Ⓐ'..='Ⓩ' => nth('A', offset('Ⓐ')),
        'ⓐ'..='ⓩ' => nth('a', offset('ⓐ')),
        '𝟎'..='𝟿' => nth('0', offset('𝟎') % 10),
        '𝐀'..='𝚣' => ('A'..='Z').chain('a'..='z').nth(offset('𝐀') as usize % 52),
        _ => {
            let zero = ZEROS.into_iter().rfind(|zero| *zero <= c)?;
            char::from_digit(offset(zero), 10)
        }
    }
}

/// Whether two neighbouring characters belong to one word, as far as their script shows it.
pub fn is_one_word(left: char, right: char) -> bool {
    let is_part = |c: char| (c.is_alphanumeric() || is_combining_mark(c)) && !is_unspaced(c);
    is_part(left) && is_part(right)
}

/// Whether `c` is of a script that puts no space between words or, as Korean, before particles.
pub fn is_unspaced(c: char) -> bool {
    matches!(c,
        '\u{e00}'..='\u{109f}' // Thai, Lao, Tibetan, Burmese
        | '\u{1780}'..='\u{17ff}' // Khmer
        | '\u{3005}'..='\u{9fff}' // Chinese, Japanese
        | '\u{ac00}'..='\u{d7af}' // Korean
        | '\u{f900}'..='\u{faff}'
        | '\u{ff66}'..='\u{ff9f}'
        | '\u{20000}'..='\u{3ffff}')
}

/// `text` after `words`, which are in lower case, if it starts with them in any case and whole.
pub fn strip_words<'a>(text: &'a str, words: &str) -> Option<&'a str> {
    let (start, rest) = text.split_at_checked(words.len())?;
    // The letters that have a case end before Hebrew.
    let has_case = || !words.is_ascii() && words.starts_with(|c| c < 'א');
    let is_same = start.eq_ignore_ascii_case(words)
        || (has_case() && start.chars().flat_map(char::to_lowercase).eq(words.chars()));
    (is_same && !runs_on(start, rest)).then_some(rest)
}

/// The rest of `text` after the first of `phrases` that it starts with.
pub fn strip_any<'a>(text: &'a str, phrases: &[&str]) -> Option<&'a str> {
    let first = text.as_bytes().first()?.to_ascii_lowercase();
    for words in phrases {
        // A Cyrillic capital starts with D0, and its small letter with D0 or D1.
        let may_match = first == 0xD0 || words.as_bytes().first() == Some(&first);
        if may_match && let Some(rest) = strip_words(text, words) {
            return Some(rest);
        }
    }
    None
}

/// Whether the word that `before` ends in goes on in `after`.
pub fn runs_on(before: &str, after: &str) -> bool {
    match (before.chars().next_back(), after.chars().next()) {
        (Some(left), Some(right)) => is_one_word(left, right),
        _ => false,
    }
}

/// Whether `text`, which is in lower case, has one of `phrases` as whole words.
pub fn has_any(text: &str, phrases: &[&str]) -> bool {
    phrases.iter().any(|words| {
        let is_whole =
            |at: usize| !runs_on(&text[..at], words) && !runs_on(words, &text[at + words.len()..]);
        text.contains(words) && text.match_indices(words).any(|(at, _)| is_whole(at))
    })
}

//! The text that a user types to narrow a list. SQL's `LIKE` folds only ASCII, and stops at a NUL.

use caseless::Caseless;
use rusqlite::Connection;
use rusqlite::functions::FunctionFlags;
use rusqlite::types::ValueRef;
use unicode_normalization::{UnicodeNormalization, is_nfc};

pub(super) const SINGLE_QUOTES: &str = "'‘’‚‛";
pub(super) const DOUBLE_QUOTES: &str = "\"“”„‟";

/// Adds `holds(text, typed)`: whether `text` has what was typed, in any case and style of quotes,
/// and without the spaces around it. It is false for NULL.
pub fn register_holds(db: &Connection) -> rusqlite::Result<()> {
    let pure = FunctionFlags::SQLITE_UTF8 | FunctionFlags::SQLITE_DETERMINISTIC;
    db.create_scalar_function("holds", 2, pure, |call| {
        let fold = |typed: ValueRef<'_>| anyhow::Ok(comparable(typed.as_str()?.trim()));
        let wanted = call.get_or_create_aux(1, fold)?;
        Ok(call.get_raw(0).as_str().is_ok_and(|text| comparable(text).contains(wanted.as_str())))
    })
}

pub(super) fn straight(c: char) -> char {
    match c {
        _ if c.is_ascii() => c,
        _ if SINGLE_QUOTES.contains(c) => '\'',
        _ if DOUBLE_QUOTES.contains(c) => '"',
        _ => c,
    }
}

/// One spelling for all the cases of a text, and for its curly and straight quotes.
pub fn comparable(text: &str) -> String {
    if text.is_ascii() {
        return text.to_ascii_lowercase();
    }
    let composed = (!is_nfc(text)).then(|| String::from_iter(text.nfc()));
    let mut folded = String::with_capacity(text.len());
    for c in composed.as_deref().unwrap_or(text).chars().map(straight) {
        match c {
            _ if c.is_ascii() => folded.push(c.to_ascii_lowercase()),
            // Turkish pairs these with the plain letters, which Unicode's default does not.
            'İ' | 'ı' => folded.push('i'),
            _ => folded.extend(std::iter::once(c).default_case_fold()),
        }
    }
    folded
}

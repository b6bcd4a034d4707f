//! Results go to stdout and everything else to stderr. Whatever models and data files wrote passes
//! through [`harmless`] on its way, so that it cannot drive the terminal.

use std::borrow::Cow;
use std::fmt::Display;
use std::io::{self, Write};
use std::sync::LazyLock;

use indicatif::MultiProgress;
use serde::Serialize;

/// Whatever is drawn in place on stderr; notes are printed above it.
pub static LIVE: LazyLock<MultiProgress> = LazyLock::new(MultiProgress::new);

/// Prints a result and a newline.
pub fn print(text: impl Display) -> io::Result<()> {
    writeln!(io::stdout().lock(), "{}", harmless(&text.to_string()))
}

pub fn json(value: &impl Serialize) -> io::Result<()> {
    let text = serde_json::to_string_pretty(value)?;
    let escaped = replace_controls(&text, |control| format!("\\u{:04x}", u32::from(control)));
    writeln!(io::stdout().lock(), "{escaped}")
}

/// Prints progress or a diagnostic. A closed stderr is no reason to stop working.
pub fn note(text: impl Display) {
    let _ = LIVE.suspend(|| writeln!(io::stderr().lock(), "{}", harmless(&text.to_string())));
}

/// Spells out control characters, other than newline and tab, and marks that reorder text.
pub fn harmless(text: &str) -> Cow<'_, str> {
    replace_controls(text, |control| control.escape_debug().to_string())
}

fn replace_controls(text: &str, spell: impl Fn(char) -> String) -> Cow<'_, str> {
    let is_control = |c: char| {
        let reorders = matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
        reorders || (c.is_control() && !matches!(c, '\n' | '\t'))
    };
    if !text.contains(is_control) {
        return Cow::Borrowed(text);
    }
    text.chars().map(|c| if is_control(c) { spell(c) } else { c.into() }).collect()
}

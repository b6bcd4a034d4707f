//! The characters that a page shows as their codes, because a browser would drop them, draw nothing
//! for them, or turn the text after them around.

/// Each piece of `text` that prints, with the code of the character after it that does not.
pub fn pieces(text: &str) -> impl Iterator<Item = (&str, Option<String>)> {
    let hidden = text.char_indices().filter(|&(at, c)| is_unprintable(&text[..at], c));
    let mut start = 0;
    hidden.map(Some).chain([None]).map(move |found| {
        let Some((at, c)) = found else { return (&text[start..], None) };
        let printable = &text[start..at];
        start = at + c.len_utf8();
        (printable, Some(format!("U+{:04X}", u32::from(c))))
    })
}

/// For where there is no markup to set a code apart.
pub fn spelled_out(text: &str) -> String {
    let spelled = |(text, code): (&str, Option<String>)| match code {
        Some(code) => format!("{text}‹{code}›"),
        None => text.to_owned(),
    };
    pieces(text).map(spelled).collect()
}

fn is_unprintable(before: &str, c: char) -> bool {
    match c {
        '\t' | '\n' | '\r' => false,
        // These shape emoji and some scripts, but do nothing after a Latin letter or a digit.
        '\u{200c}' | '\u{200d}' => before.chars().next_back().is_none_or(|c| c.is_ascii()),
        '\u{ad}' | '\u{200b}' | '\u{200e}' | '\u{200f}' | '\u{feff}' => true,
        '\u{2028}'..='\u{202e}' | '\u{2060}'..='\u{2069}' | '\u{e0000}'..='\u{e007f}' => true,
        _ => c.is_control(),
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_joiner_is_spelled_out_only_where_it_joins_nothing() {
        let text = "Par\u{200d}is \u{202e}21 👩\u{200d}🔬\n\0";
        assert_eq!(super::spelled_out(text), "Par‹U+200D›is ‹U+202E›21 👩\u{200d}🔬\n‹U+0000›");
    }
}

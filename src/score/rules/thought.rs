//! Tells the thought blocks of a reply from the text that its reader is meant to see.

use std::borrow::Cow;

/// The tags that open and close a block, in any case.
const TAGS: [(&str, &str); 17] = [
    ("<think>", "</think>"),
    ("<thinking>", "</thinking>"),
    ("<thought>", "</thought>"),
    ("<thoughts>", "</thoughts>"),
    ("<reasoning>", "</reasoning>"),
    ("<scratchpad>", "</scratchpad>"),
    ("<inner_monologue>", "</inner_monologue>"),
    ("<seed:think>", "</seed:think>"),
    ("[think]", "[/think]"),
    ("[thought]", "[/thought]"),
    ("◁think▷", "◁/think▷"),
    ("<|begin_of_thought|>", "<|end_of_thought|>"),
    ("<|start_thinking|>", "<|end_thinking|>"),
    ("<|inner_prefix|>", "<|inner_suffix|>"),
    ("<|channel>thought", "<channel|>"),
    ("<|channel|>analysis", "<|channel|>final<|message|>"),
    ("<|think|>", "<|/think|>"),
];

/// Tags that some models put around what follows their thought.
const WRAPPERS: [&str; 5] = [
    "<|begin_of_solution|>",
    "<|end_of_solution|>",
    "<|start_response|>",
    "<|end_response|>",
    "<|return|>",
];

/// The reply without its thought blocks; empty if one is never closed. A closing tag alone ends a
/// block that the chat template opened. A tag in a string or in code is text like any other.
pub fn visible_text(reply: &str) -> Cow<'_, str> {
    let mut kept = String::new();
    let mut quoting = Quoting::default();
    // Text is kept up to `copied`, and searched up to `searched`.
    let (mut copied, mut searched) = (0, 0);
    while let Some((start, end, tag)) = next_tag(reply, searched) {
        quoting.read(&reply[searched..start]);
        searched = end;
        if quoting.holds(tag, &reply[..start], &reply[end..]) {
            continue;
        }
        match tag {
            Tag::Opening { close } => match block_end(reply, end, close) {
                Some(end) => {
                    kept.push_str(&reply[copied..start]);
                    searched = end;
                }
                // Looking for the partner of every further mention would take quadratic time.
                None if is_mentioned(&reply[..start], &reply[end..]) => break,
                None => return Cow::Borrowed(""),
            },
            Tag::Closing => kept.clear(),
            Tag::Wrapper => kept.push_str(&reply[copied..start]),
        }
        (copied, quoting) = (searched, Quoting::default());
    }
    if copied == 0 {
        return Cow::Borrowed(reply);
    }
    kept.push_str(&reply[copied..]);
    Cow::Owned(kept.trim().to_owned())
}

#[derive(Clone, Copy)]
enum Tag {
    Opening { close: &'static str },
    Closing,
    Wrapper,
}

/// The start and end of the first tag at or after `from`.
fn next_tag(text: &str, from: usize) -> Option<(usize, usize, Tag)> {
    let bytes = text.as_bytes();
    let starts = bytes.get(from..bytes.len().saturating_sub(1))?;
    // `◁` starts with E2 97.
    for at in memchr::memchr3_iter(b'<', b'[', 0xE2, starts).map(|at| from + at) {
        let may_be_tag = match bytes[at] {
            0xE2 => bytes[at + 1] == 0x97,
            _ => matches!(bytes[at + 1], b'/' | b'|' | b'a'..=b'z' | b'A'..=b'Z'),
        };
        if !may_be_tag {
            continue;
        }
        let is_here = |tag: &str| {
            bytes[at..].get(..tag.len()).is_some_and(|it| it.eq_ignore_ascii_case(tag.as_bytes()))
        };
        for (open, close) in TAGS {
            if is_here(open) {
                return Some((at, at + open.len(), Tag::Opening { close }));
            }
            if is_here(close) {
                return Some((at, at + close.len(), Tag::Closing));
            }
        }
        if let Some(wrapper) = WRAPPERS.into_iter().find(|it| is_here(it)) {
            return Some((at, at + wrapper.len(), Tag::Wrapper));
        }
    }
    None
}

/// Where the block whose thought starts at `from` ends. A thought may quote its own closing tag.
fn block_end(text: &str, mut from: usize, close: &str) -> Option<usize> {
    let mut quoted = None;
    while let Some((start, end, tag)) = next_tag(text, from) {
        from = end;
        if quoted.is_some() && matches!(tag, Tag::Opening { .. }) {
            break;
        }
        if !text[start..end].eq_ignore_ascii_case(close) {
            continue;
        }
        if !is_between_quotes(&text[..start], &text[end..]) {
            return Some(end);
        }
        quoted = quoted.or(Some(end));
    }
    quoted
}

fn is_between_quotes(before: &str, after: &str) -> bool {
    ['"', '\'', '`'].into_iter().any(|mark| before.ends_with(mark) && after.starts_with(mark))
}

/// Whether a tag stands among the words of a sentence, as in "use the <think> tag".
fn is_mentioned(before: &str, after: &str) -> bool {
    before.strip_suffix(' ').is_some_and(|it| it.ends_with(char::is_alphabetic))
        && after.starts_with([' ', '.', ','])
}

/// The string or code that is open at the end of the visible text read so far.
#[derive(Default)]
struct Quoting {
    mark: Option<char>,
    in_fence: bool,
    /// Whether the open code block has an opening tag in it.
    fence_has_tag: bool,
}

impl Quoting {
    /// How many bytes after a tag are searched for the end of its string.
    const MAX_STRING: usize = 2000;

    fn read(&mut self, text: &str) {
        for line in text.split_inclusive('\n') {
            if line.trim_start().starts_with("```") {
                (self.in_fence, self.fence_has_tag) = (!self.in_fence, false);
            }
            let mut chars = line.chars().peekable();
            let mut previous = ' ';
            while let Some(c) = chars.next() {
                match c {
                    '\n' => self.mark = None,
                    '\\' => drop(chars.next_if(|next| *next != '\n')),
                    _ if self.mark == Some(c) => self.mark = None,
                    // After a letter or a digit, a mark is an apostrophe or stands for inches.
                    '"' | '\'' | '`' if self.mark.is_none() && !previous.is_alphanumeric() => {
                        self.mark = Some(c);
                    }
                    _ => {}
                }
                previous = c;
            }
        }
    }

    /// Whether the tag between `before` and `after` is inside a string or code.
    fn holds(&mut self, tag: Tag, before: &str, after: &str) -> bool {
        if self.in_fence {
            self.fence_has_tag |= matches!(tag, Tag::Opening { .. });
            // A thought may end with its code block still open.
            return self.fence_has_tag || !before.ends_with('\n');
        }
        let is_closed = |mark: char| {
            let mut rest = after.chars().take(Self::MAX_STRING);
            rest.find(|c| *c == mark || *c == '\n') == Some(mark)
        };
        is_between_quotes(before, after) || self.mark.is_some_and(is_closed)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn thought_blocks_are_removed() {
        for (reply, visible) in [
            ("<think>4?</think>\n5", "5"),
            ("opened by the template</think>5", "5"),
            ("a 6\" nail, isn't it</think>It's \"5\"", "It's \"5\""),
            ("one <think>x</think>two <thinking>y</thinking>three", "one two three"),
            ("<think>x</think>5<think>or else", ""),
            ("<Thought>cut off at 4", ""),
            ("[THINK]x[/THINK]5", "5"),
            ("<reasoning>```\nx</reasoning>5", "5"),
            ("<think>I end with `</think>`. 4?</think>5", "5"),
            ("<think>say \"x\"</think>\"x\"", "\"x\""),
            ("<|channel>thought\nx<channel|>5", "5"),
            ("<|START_THINKING|>x<|END_THINKING|><|START_RESPONSE|>5<|END_RESPONSE|>", "5"),
            ("<seed:think>x</seed:think>5", "5"),
            ("◁think▷x◁/think▷5", "5"),
            ("<|channel|>analysis<|message|>x<|end|><|channel|>final<|message|>5", "5"),
        ] {
            assert_eq!(visible_text(reply), visible, "{reply}");
        }
    }

    #[test]
    fn a_tag_in_a_string_or_in_code_is_text() {
        for reply in [
            "plain",
            r#"{"log": "it said \"<think>hm</think>\" and left"}"#,
            r#"{"open": "an unclosed <thought> here"}"#,
            "return text.split('</think>')[-1]",
            "Write `<reasoning>` first.",
            "Put it in a <think> block.",
            "```xml\n<thought>\nx\n</thought>\n```",
        ] {
            assert_eq!(visible_text(reply), reply);
        }
    }
}

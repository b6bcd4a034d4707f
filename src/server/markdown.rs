//! Renders untrusted text as HTML. Markup in it stays text, and nothing in it is fetched.
//!
//! A grader saw every character, so the page is the text itself, copied in order with all its white
//! space. The Markdown parser only proposes [`Span`]s to style, and nothing that it decodes or
//! renumbers is ever written. Three kinds of span hide their marks, because the style says the
//! same: bold, a table, and a formula.

mod spans;
mod table;

use std::ops::Range;
use std::sync::LazyLock;

use pulldown_cmark::{Event, Options, Parser, Tag};
use regex::Regex;

use self::spans::{Span, escaped, write};
use super::maths::{self, Formula};
use crate::types::pattern;

/// Text that nests deeper, or grows larger, is shown as it was written.
const MAX_NESTING: usize = 32;
const MAX_HTML_BYTES: usize = 128 << 10;
/// The style sheet has a class for each width of a hanging indent up to this.
const MAX_HANG: usize = 8;

/// A line's indentation and its bullet or number.
static LEAD: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"(?m)^( *(?:[-*+•]|[0-9]{1,3}[.)]) +| +)\S.*\n?"));

/// `marks` are the ranges of `text` to highlight, in order and apart.
pub fn render(text: &str, marks: &[Range<usize>]) -> String {
    let Some(spans) = spans(text, marks) else { return verbatim(text, marks) };
    let html = write(text, spans, marks);
    let hides_marks = !marks.is_empty() && !html.contains("<mark>");
    if html.len() > MAX_HTML_BYTES || hides_marks {
        return verbatim(text, marks);
    }
    format!("<div class=\"prose\">{html}</div>")
}

pub fn verbatim(text: &str, marks: &[Range<usize>]) -> String {
    // A browser drops the newline that follows the tag, and so keeps one that starts the text.
    format!("<pre>\n{}</pre>", inline(text, marks))
}

/// As [`verbatim`], with no element around it.
pub fn inline(text: &str, marks: &[Range<usize>]) -> String {
    write(text, Vec::new(), marks)
}

pub fn is_web_address(url: &str) -> bool {
    url::Url::parse(url)
        .is_ok_and(|parsed| matches!(parsed.scheme(), "http" | "https") && url.contains("://"))
}

fn spans(text: &str, marks: &[Range<usize>]) -> Option<Vec<Span>> {
    // The stars and bars of a formula are not Markdown's. The filler keeps every offset.
    let (mut masked, mut formula_spans) = (text.to_owned(), Vec::new());
    for Formula { source, html } in formulas(text) {
        masked.replace_range(source.clone(), &"x".repeat(source.len()));
        let is_marked = marks.iter().any(|mark| mark.start < source.end && source.start < mark.end);
        formula_spans.extend(html.filter(|_| !is_marked).map(|html| Span::replacing(source, html)));
    }

    let (mut spans, mut depth) = (Vec::new(), 0);
    for (event, range) in parser(&masked).into_offset_iter() {
        match event {
            Event::Start(tag) => {
                depth += 1;
                style(&tag, text, &masked, range, &mut spans);
            }
            Event::End(_) => depth -= 1,
            Event::Code(_) if stands_apart(text, &range) => {
                let ticks = text[range.clone()].bytes().take_while(|&byte| byte == b'`').count();
                spans.push(Span::new(range.clone(), "<code>", "</code>"));
                spans.extend(dimmed_ends(&range, ticks));
            }
            _ => {}
        }
        if depth > MAX_NESTING {
            return None;
        }
    }
    for line in LEAD.captures_iter(&masked) {
        let lead = line.get(1)?.range();
        let open = format!("<div class=\"hang hang-{}\">", lead.len().min(MAX_HANG));
        spans.push(Span::new(line.get_match().range(), open, "</div>"));
        spans.push(Span::new(lead, "<span class=\"lead\">", "</span>"));
    }
    spans.extend(formula_spans);
    Some(spans)
}

fn parser(text: &str) -> Parser<'_> {
    Parser::new_ext(text, Options::ENABLE_TABLES)
}

fn formulas(text: &str) -> Vec<Formula> {
    if !text.contains(['$', '\\']) {
        return Vec::new();
    }
    let code = parser(text).into_offset_iter().filter_map(|(event, range)| {
        matches!(event, Event::Code(_) | Event::Start(Tag::CodeBlock(_))).then_some(range)
    });
    maths::formulas(text, &code.collect::<Vec<_>>())
}

fn style(tag: &Tag<'_>, text: &str, masked: &str, range: Range<usize>, spans: &mut Vec<Span>) {
    let written = &masked[range.clone()];
    match tag {
        Tag::Strong if stands_apart(text, &range) && is_bold(masked, &range) => {
            let shown = range.start + 2..range.end - 2;
            spans.push(Span::new(range, "<strong>", "</strong>").showing(shown));
        }
        // One star is too often a product, a pointer or a wildcard to be hidden.
        Tag::Emphasis if stands_apart(text, &range) && written.starts_with('*') => {
            spans.push(Span::new(range.clone(), "<em>", "</em>"));
            spans.extend(dimmed_ends(&range, 1));
        }
        // The page has its own outline, which a reply must not add to.
        Tag::Heading { .. } if written.starts_with('#') => {
            let hashes = written.bytes().take_while(|&byte| byte == b'#').count();
            let line = range.start..range.start + written.trim_end().len();
            spans.push(Span::new(line, "<b>", "</b>"));
            spans.push(Span::dimmed(range.start..range.start + hashes));
        }
        Tag::CodeBlock(_) => {
            spans.push(Span::literal(whole_lines(masked, range), "<pre class=\"code\">", "</pre>"));
        }
        Tag::Table(_) => {
            let lines = whole_lines(masked, range);
            let as_written = || vec![Span::literal(lines.clone(), "<pre>", "</pre>")];
            spans.extend(table::spans(masked, lines.clone()).unwrap_or_else(as_written));
        }
        Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. }
            if is_web_address(dest_url) && text[range.clone()].contains(&**dest_url) =>
        {
            let open = format!("<a href=\"{}\" rel=\"noreferrer\">", escaped(dest_url));
            spans.push(Span::literal(range, open, "</a>"));
        }
        _ => {}
    }
}

/// Whether the marks at the ends of `range` are clear of any operand, as those of `2**3**4` are not.
fn stands_apart(text: &str, range: &Range<usize>) -> bool {
    let before = text[..range.start].chars().next_back();
    let after = text[range.end..].chars().next();
    before.is_none_or(|c| c.is_whitespace() || "([\"'“‘—*：，。".contains(c))
        && after.is_none_or(|c| c.is_whitespace() || ".,:;!?)]\"'”’—*：，。".contains(c))
}

/// Whether it is words between two pairs of stars, and not a pattern such as `**/a/**`.
fn is_bold(text: &str, range: &Range<usize>) -> bool {
    if text[..range.start].ends_with('*') || text[range.end..].starts_with('*') {
        return false;
    }
    let inner = text[range.clone()].strip_prefix("**").and_then(|rest| rest.strip_suffix("**"));
    inner.is_some_and(|inner| {
        inner.contains(char::is_alphanumeric)
            && !inner.contains('\n')
            && !inner.contains("**")
            && !inner.starts_with(['/', '.', ',', ')', '*'])
            && !inner.ends_with(['/', '\\', '(', '*'])
    })
}

fn dimmed_ends(range: &Range<usize>, width: usize) -> [Span; 2] {
    [range.start..range.start + width, range.end - width..range.end].map(Span::dimmed)
}

/// With the indentation before it and the line break after it, so that a block adds no empty line.
fn whole_lines(text: &str, range: Range<usize>) -> Range<usize> {
    let start = text[..range.start].trim_end_matches([' ', '\t']).len();
    let rest = &text[range.end..];
    let line_break = ["\n", "\r\n"].into_iter().find(|end| rest.starts_with(end));
    let line_break = line_break.filter(|_| !text[..range.end].ends_with('\n'));
    start..range.end + line_break.map_or(0, str::len)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_web_addresses_are_linked_and_no_picture_is_loaded() {
        let html =
            render("[a](javascript:x) [b](/sql) <irc:c> ![d](https://example.org/d.png)", &[]);
        assert_eq!(html.matches("<a ").count(), 1, "{html}");
        assert!(html.contains("[a](javascript:x)") && !html.contains("<img"), "{html}");
    }

    #[test]
    fn deep_nesting_is_shown_as_written() {
        assert!(render(&">".repeat(30_000), &[]).starts_with("<pre>"));
    }
}

//! Renders untrusted text as HTML. Markup in it stays text, and nothing in it is fetched.
//!
//! A grader saw every character, so those that Markdown would swallow by accident are kept: the
//! stars of `2*3*4`, and the hashes of `#### 18`.

use std::ops::Range;

use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd, html};

use super::maths::{self, Formula};

/// Text that nests deeper, or grows larger, is shown as it was written.
const MAX_NESTING: usize = 32;
const MAX_HTML_BYTES: usize = 128 << 10;
/// A formula's number stands between two of these while the text around it is parsed.
const PLACEHOLDER: char = '\u{fffc}';

pub fn render(text: &str) -> String {
    as_markdown(text).filter(|html| html.len() <= MAX_HTML_BYTES).unwrap_or_else(|| verbatim(text))
}

pub fn verbatim(text: &str) -> String {
    // A browser drops the newline that follows the tag, and so keeps one that starts the text.
    format!("<pre>\n{}</pre>", escaped(text))
}

pub fn is_web_address(url: &str) -> bool {
    url::Url::parse(url)
        .is_ok_and(|parsed| matches!(parsed.scheme(), "http" | "https") && url.contains("://"))
}

fn as_markdown(text: &str) -> Option<String> {
    let formulas = formulas(text);
    let source = with_placeholders(text, &formulas);
    let (mut events, mut closers) = (Vec::new(), Vec::new());
    for (event, range) in parser(&source).into_offset_iter() {
        match event {
            Event::Start(tag) => {
                let (opener, closer) = wrapping(tag, &source, range);
                events.push(opener);
                closers.push(closer);
            }
            Event::End(_) => events.extend(closers.pop()),
            Event::Text(words) | Event::Html(words) | Event::InlineHtml(words) => {
                events.push(Event::Html(with_formulas(&words, text, &formulas).into()));
            }
            Event::SoftBreak => events.push(Event::HardBreak),
            other => events.push(other),
        }
        if closers.len() > MAX_NESTING {
            return None;
        }
    }
    let mut page = String::new();
    html::push_html(&mut page, events.into_iter());
    if page.is_empty() { None } else { Some(page) }
}

fn parser(text: &str) -> Parser<'_> {
    Parser::new_ext(text, Options::ENABLE_TABLES)
}

/// What goes before and after the contents of `tag`.
fn wrapping<'a>(tag: Tag<'a>, source: &str, range: Range<usize>) -> (Event<'a>, Event<'a>) {
    let markup = |open: String, close: &str| {
        (Event::InlineHtml(open.into()), Event::InlineHtml(close.to_owned().into()))
    };
    let (before, written) = (&source[..range.start], &source[range]);
    let is_arithmetic = before.ends_with(|c: char| c.is_ascii_alphanumeric() || ")%".contains(c));
    match tag {
        Tag::Emphasis if is_arithmetic => markup(written[..1].into(), &written[..1]),
        Tag::Strong if is_arithmetic || written.starts_with('_') => {
            markup(written[..2].into(), &written[..2])
        }
        // The page has its own outline, which a reply must not add to.
        Tag::Heading { .. } => {
            let hashes = &written[..written.len() - written.trim_start_matches('#').len()];
            markup(format!("<p class=\"heading\"><span class=\"dim\">{hashes}</span> "), "</p>")
        }
        Tag::HtmlBlock => markup("<p class=\"lines\">".into(), "</p>"),
        Tag::CodeBlock(_) => markup("<pre><code>".into(), "</code></pre>"),
        Tag::Link { dest_url, .. } if is_web_address(&dest_url) => {
            markup(format!("<a href=\"{}\" rel=\"noreferrer\">", escaped(&dest_url)), "</a>")
        }
        Tag::Image { dest_url, .. } if is_web_address(&dest_url) => {
            markup(format!("<a href=\"{}\" rel=\"noreferrer\">image: ", escaped(&dest_url)), "</a>")
        }
        Tag::Link { .. } if written.starts_with('<') => markup("&lt;".into(), "&gt;"),
        Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. } => {
            markup("[".into(), &format!("]({})", escaped(&dest_url)))
        }
        // Alignment would be written as an inline style.
        Tag::Table(_) => (Event::Start(Tag::Table(Vec::new())), Event::End(TagEnd::Table)),
        other => {
            let end = other.to_end();
            (Event::Start(other), Event::End(end))
        }
    }
}

fn formulas(text: &str) -> Vec<Formula> {
    if !text.contains(['$', '\\']) || text.contains(PLACEHOLDER) {
        return Vec::new();
    }
    let code = parser(text).into_offset_iter().filter_map(|(event, range)| {
        matches!(event, Event::Code(_) | Event::Start(Tag::CodeBlock(_))).then_some(range)
    });
    maths::formulas(text, &code.collect::<Vec<_>>())
}

fn with_placeholders(text: &str, formulas: &[Formula]) -> String {
    let (mut source, mut from) = (String::new(), 0);
    for (number, formula) in formulas.iter().enumerate() {
        source +=
            &format!("{}{PLACEHOLDER}{number}{PLACEHOLDER}", &text[from..formula.source.start]);
        from = formula.source.end;
    }
    source + &text[from..]
}

/// `words` as HTML, with the formulas of `text` back in place of their placeholders.
fn with_formulas(words: &str, text: &str, formulas: &[Formula]) -> String {
    if formulas.is_empty() {
        return escaped(words);
    }
    let pieces = words.split(PLACEHOLDER).enumerate().map(|(at, piece)| {
        // Every second piece stood between two placeholders.
        let number: Option<usize> = if at % 2 == 1 { piece.parse().ok() } else { None };
        match number.and_then(|number| formulas.get(number)) {
            Some(Formula { mathml: Some(mathml), .. }) => mathml.clone(),
            Some(Formula { source, .. }) => escaped(&text[source.clone()]),
            None => escaped(piece),
        }
    });
    pieces.collect()
}

fn escaped(text: &str) -> String {
    let Ok(escaped) = askama::filters::escape(text, askama::filters::Html);
    escaped.to_string()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn markdown_code_and_maths_are_rendered() {
        let html = render("**Bold** and `$a$`\n\n| a |\n|--:|\n| $x_1$ |\n\n\\[ a_1 * b_2 \\]");
        for part in ["<strong>Bold</strong>", "<code>$a$</code>", "<td><span", "display=\"block\""]
        {
            assert!(html.contains(part), "{part} is not in {html}");
        }
        assert!(!html.contains(" style="), "{html}");
    }

    #[test]
    fn arithmetic_keeps_its_signs() {
        assert_eq!(
            render("2*3*4 and 2**3**4 in __init__"),
            "<p>2*3*4 and 2**3**4 in __init__</p>\n"
        );
        assert!(render("So:\n#### 18").contains("####</span> 18"));
        assert!(render(r"$\nosuch_1{a}$").contains(r"$\nosuch_1{a}$"));
    }

    #[test]
    fn only_web_addresses_are_linked_and_no_picture_is_loaded() {
        let html = render("[a](javascript:x) [b](/sql) <irc:c> ![d](https://example.org/d.png)");
        assert_eq!(html.matches("<a ").count(), 1, "{html}");
        assert!(html.contains("[a](javascript:x)") && !html.contains("<img"), "{html}");
    }

    #[test]
    fn deep_nesting_is_shown_as_written() {
        assert!(render(&">".repeat(30_000)).starts_with("<pre>"));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn no_text_becomes_a_tag(
            text in r#"(<xss a=b>|\$|\$\$|\\\(|\\\)|\\text\{|\}|```|`|\n|\*|_|#|\]\(|!?\[|\)|"|é| |http://a/){0,30}"#
        ) {
            prop_assert!(!render(&text).contains("<xss"));
        }
    }
}

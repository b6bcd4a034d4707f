//! Copies a text into HTML, with elements laid over parts of it.

use std::cmp::Reverse;
use std::ops::Range;

use crate::server::unprintable;

/// An element around a range of the text.
pub struct Span {
    range: Range<usize>,
    /// The part of `range` that is copied. No other character of a text is ever left out.
    shown: Range<usize>,
    open: String,
    close: &'static str,
    /// Whether no other span applies inside it.
    is_literal: bool,
}

impl Span {
    pub fn new(range: Range<usize>, open: impl Into<String>, close: &'static str) -> Self {
        Self { shown: range.clone(), range, open: open.into(), close, is_literal: false }
    }

    pub fn literal(range: Range<usize>, open: impl Into<String>, close: &'static str) -> Self {
        Self { is_literal: true, ..Self::new(range, open, close) }
    }

    pub fn dimmed(range: Range<usize>) -> Self {
        Self::literal(range, "<span class=\"dim\">", "</span>")
    }

    pub fn replacing(range: Range<usize>, html: String) -> Self {
        Self::literal(range.clone(), html, "").showing(range.end..range.end)
    }

    pub fn showing(self, shown: Range<usize>) -> Self {
        Self { shown, ..self }
    }
}

/// A span that does not fit inside those around it is left out, and its text stays as written. Of
/// two with one range, the earlier is the outer.
pub fn write(text: &str, mut spans: Vec<Span>, marks: &[Range<usize>]) -> String {
    spans.sort_by_key(|span| (span.range.start, Reverse(span.range.end)));
    let mut writer = Writer { text, marks, at: 0, html: String::new() };
    let mut open: Vec<Span> = Vec::new();
    for span in spans {
        while let Some(ended) = open.pop_if(|outer| outer.range.end <= span.range.start) {
            writer.close(&ended);
        }
        let fits = open.last().is_none_or(|Span { shown, is_literal, .. }| {
            !is_literal && shown.start <= span.range.start && span.range.end <= shown.end
        });
        if fits {
            writer.open(&span);
            open.push(span);
        }
    }
    for span in open.iter().rev() {
        writer.close(span);
    }
    writer.copy_to(text.len());
    writer.html
}

pub fn escaped(text: &str) -> String {
    let Ok(escaped) = askama::filters::escape(text, askama::filters::Html);
    escaped.to_string()
}

struct Writer<'t> {
    text: &'t str,
    /// Those that end after `at`.
    marks: &'t [Range<usize>],
    at: usize,
    html: String,
}

impl Writer<'_> {
    fn open(&mut self, span: &Span) {
        self.copy_to(span.range.start);
        self.html += &span.open;
        self.at = span.shown.start;
    }

    fn close(&mut self, span: &Span) {
        self.copy_to(span.shown.end);
        self.html += span.close;
        self.at = span.range.end;
    }

    fn copy_to(&mut self, end: usize) {
        while self.at < end {
            self.marks = &self.marks[self.marks.partition_point(|mark| mark.end <= self.at)..];
            match self.marks.first().cloned() {
                Some(mark) if mark.start <= self.at => {
                    self.html += "<mark>";
                    self.copy_unmarked_to(mark.end.min(end));
                    self.html += "</mark>";
                }
                next => self.copy_unmarked_to(next.map_or(end, |mark| mark.start.min(end))),
            }
        }
    }

    fn copy_unmarked_to(&mut self, end: usize) {
        for (printable, code) in unprintable::pieces(&self.text[self.at..end]) {
            self.html += &escaped(printable);
            if let Some(code) = code {
                self.html += &format!("<i class=\"unprintable\">{code}</i>");
            }
        }
        self.at = end;
    }
}

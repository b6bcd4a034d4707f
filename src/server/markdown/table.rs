//! Draws a table as one only if each of its bars is sure to be a border.

use std::ops::Range;

use super::spans::Span;

/// The table in `lines` of `text`. `None` if a bar may be part of a cell, as in `P(A|B)`.
pub fn spans(text: &str, lines: Range<usize>) -> Option<Vec<Span>> {
    if lines.start > 0 && !text[..lines.start].ends_with('\n') {
        return None;
    }
    let mut spans = vec![Span::new(lines.clone(), "<table>", "</table>")];
    let (mut start, mut columns) = (lines.start, None);
    for (number, line) in text[lines].split_inclusive('\n').enumerate() {
        let row = start..start + line.len();
        let bars: Vec<_> = line.match_indices('|').map(|(at, _)| start + at).collect();
        let is_bordered =
            bars.len() > 1 && line.trim().starts_with('|') && line.trim().ends_with('|');
        if !is_bordered || *columns.get_or_insert(bars.len()) != bars.len() {
            return None;
        }
        start = row.end;
        if number == 1 {
            spans.push(Span::replacing(row, String::new()));
            continue;
        }
        spans.push(Span::new(row, "<tr>", "</tr>").showing(bars[0]..bars[bars.len() - 1]));
        let (open, close) = if number == 0 { ("<th>", "</th>") } else { ("<td>", "</td>") };
        for pair in bars.windows(2) {
            let cell = &text[pair[0] + 1..pair[1]];
            if !is_whole_cell(cell) {
                return None;
            }
            let first = pair[1] - cell.trim_start().len();
            let shown = first..first + cell.trim().len();
            spans.push(Span::new(pair[0]..pair[1], open, close).showing(shown));
        }
    }
    Some(spans)
}

fn is_whole_cell(cell: &str) -> bool {
    let count = |marks: [char; 3]| cell.matches(marks).count();
    cell.starts_with(' ')
        && cell.ends_with(' ')
        && count(['(', '[', '{']) == count([')', ']', '}'])
        && cell.matches('`').count().is_multiple_of(2)
}

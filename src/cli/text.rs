//! Formats reports for the terminal: numbers, aligned tables, and sheets of labelled lines.

use std::fmt::{self, Display};

use jiff::Timestamp;
use jiff::tz::TimeZone;
use serde_json::Value;

use super::output::harmless;
use crate::config::Difference;
use crate::report;
use crate::report::numbers::decimal;
pub use crate::report::numbers::{beside, cost, count, counted, dollars, millis};
use crate::stats::Estimate;
use crate::store::reporting::TaskLabel;
use crate::types::{EpisodeId, Usage};

/// Stands for what is unknown.
pub const NONE: &str = "-";
/// The end of an id that is enough to find it: 48 bits, of which a UUIDv7's clock sets none.
pub const TAIL: usize = 12;

/// Labelled lines in paragraphs, with the text of all of them in one column.
#[derive(Default)]
pub struct Sheet(Vec<Option<(&'static str, String)>>);

impl Sheet {
    /// Further lines of `text` are indented under its first. Empty text adds nothing.
    pub fn add(&mut self, label: &'static str, text: impl Display) {
        let text = text.to_string();
        let labels = std::iter::once(label).chain(std::iter::repeat(""));
        self.0.extend(labels.zip(text.lines()).map(|(label, line)| Some((label, line.to_owned()))));
    }

    /// Starts a paragraph, if anything follows.
    pub fn gap(&mut self) {
        self.0.push(None);
    }
}

impl Display for Sheet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let width = self.0.iter().flatten().map(|(label, _)| label.len()).max().unwrap_or(0);
        let paragraphs = self.0.split(Option::is_none).filter(|lines| !lines.is_empty());
        let paragraphs = paragraphs.map(|lines| {
            let lines = lines.iter().flatten();
            join(lines.map(|(label, text)| format!("{label:width$}  {text}")), "\n")
        });
        f.write_str(&join(paragraphs, "\n\n"))
    }
}

/// Aligns `rows`. `sides` has a `<` or a `>` for each column, for the side that it keeps to.
pub fn table(sides: &str, rows: impl IntoIterator<Item = Vec<String>>) -> String {
    let mut table = comfy_table::Table::new();
    table.load_style(comfy_table::presets::NOTHING).add_rows(rows);
    for (column, side) in table.column_iter_mut().zip(sides.chars()) {
        column.set_padding((0, 2));
        if side == '>' {
            column.set_cell_alignment(comfy_table::CellAlignment::Right);
        }
    }
    if table.is_empty() { String::new() } else { table.trim_fmt() }
}

/// A table's row, from cells of any displayable types.
macro_rules! row {
    ($($cell:expr),* $(,)?) => { vec![$($cell.to_string()),*] };
}
pub(super) use row;

pub fn join(parts: impl IntoIterator<Item = String>, between: &str) -> String {
    parts.into_iter().collect::<Vec<_>>().join(between)
}

/// The parts that are present, with commas between them.
pub fn list(parts: impl IntoIterator<Item = Option<String>>) -> String {
    join(parts.into_iter().flatten(), ", ")
}

/// Untrusted text as one line of at most `limit` characters.
pub fn brief(text: &str, limit: usize) -> String {
    let words: Vec<_> = text.split_whitespace().take(limit).collect();
    let line = words.join(" ");
    let line = harmless(&line);
    match line.chars().nth(limit) {
        Some(_) => line.chars().take(limit - 1).chain(['…']).collect(),
        None => line.into_owned(),
    }
}

/// A name from a config or a data file.
pub fn name(text: &str) -> String {
    brief(text, 60)
}

/// A string without its quotes, and anything else as JSON.
pub fn plain(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}

/// The value that a group of tasks shares.
pub fn group(value: Option<&Value>) -> String {
    value.map_or("(none)".into(), |value| name(&plain(value)))
}

pub fn task(label: &TaskLabel) -> String {
    brief(label.title(), 50)
}

/// To the minute, in the local time zone.
pub fn time(time: Timestamp) -> String {
    time.to_zoned_datetime(TimeZone::system()).strftime("%F %R").to_string()
}

pub fn model(model: Option<&str>) -> String {
    let label = if report::is_simulated(model) { " (simulated)" } else { "" };
    format!("{}{label}", name(model.unwrap_or(NONE)))
}

/// What to type for an episode. Ids that are made close together differ only at the end.
pub fn short_id(id: &EpisodeId) -> &str {
    let id = id.as_str();
    let is_uuid = id.len() >= 32 && id.bytes().all(|byte| byte.is_ascii_hexdigit() || byte == b'-');
    if is_uuid { &id[id.len() - TAIL..] } else { id }
}

/// A line for each config key that differs.
pub fn differences(differences: &[Difference]) -> String {
    let side = |value: &Option<Value>| {
        value.as_ref().map_or("(default)".into(), |value| name(&value.to_string()))
    };
    table(
        "<<<<",
        differences.iter().map(|key| row![name(&key.key), side(&key.a), "->", side(&key.b)]),
    )
}

/// `number` followed by `words`, unless it is 0.
pub fn some(number: u64, words: &str) -> Option<String> {
    (number > 0).then(|| format!("{} {words}", count(number)))
}

pub fn number(value: impl Into<Option<f64>>) -> String {
    value.into().map_or_else(|| NONE.into(), decimal)
}

/// `value`, with the digits that it takes to tell it from `limit`.
pub fn apart(value: f64, limit: f64) -> String {
    if (value - limit).abs() < 0.001 { value.to_string() } else { number(value) }
}

/// Tasks that all agree give an interval of no width, which would read as certainty.
pub fn interval(estimate: &Estimate) -> String {
    match estimate.ci95 {
        Some([low, high]) => format!("{} to {}", number(low), number(high)),
        None => NONE.into(),
    }
}

/// A mean, with its interval if it has one.
pub fn estimate(estimate: &Estimate) -> String {
    let clusters = estimate.clusters.map(|clusters| counted(clusters, "cluster"));
    let interval = Some(interval(estimate)).filter(|interval| interval != NONE);
    let about = list([interval.map(|interval| format!("95% CI {interval}")), clusters]);
    let mean = number(estimate.mean);
    if about.is_empty() { mean } else { format!("{mean}  ({about})") }
}

/// An [`estimate`] of a difference, with its sign.
pub fn difference(difference: &Estimate) -> String {
    format!("{}{}", plus(difference), estimate(difference))
}

pub fn plus(difference: &Estimate) -> &'static str {
    if difference.mean > Some(0.0) { "+" } else { "" }
}

pub fn percent(share: f64) -> String {
    match 100.0 * share {
        0.0 => "0%".into(),
        ..0.1 => "under 0.1%".into(),
        percent => format!("{percent:.1}%"),
    }
}

/// `None` if the provider reported no tokens.
pub fn tokens(usage: &Usage) -> Option<String> {
    let side = |total: Option<u64>, side, part: Option<u64>, kind| {
        let part = some(part.unwrap_or(0), kind).map(|part| format!(" ({part})"));
        Some(format!("{} {side}{}", count(total?), part.unwrap_or_default()))
    };
    let sent = side(usage.input_tokens, "in", usage.cached_tokens, "cached");
    let written = side(usage.output_tokens, "out", usage.reasoning_tokens, "reasoning");
    Some(list([sent, written])).filter(|text| !text.is_empty())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_small_number_is_not_shown_as_zero() {
        let shown = [0.0, -0.0, 0.56255, 0.00002, 1234.56].map(number);
        assert_eq!(shown, ["0.000", "0.000", "0.563", "2.0e-5", "1234.6"]);
        assert_eq!(
            (percent(0.0001), dollars(0.00001)),
            ("under 0.1%".into(), "under $0.0001".into())
        );
    }

    #[test]
    fn foreign_text_stays_on_its_line() {
        assert_eq!(brief("a\n\tb \u{1b}[2J", 40), "a b \\u{1b}[2J");
        assert_eq!(brief("ééééé", 4), "ééé…");
    }

    #[test]
    fn tables_align_wide_characters() {
        assert_eq!(table("<>", [row!["数学", 1], row!["art", 10]]), "数学   1\nart   10");
    }
}

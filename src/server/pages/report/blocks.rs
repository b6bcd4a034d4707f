//! Writes GitHub's Markdown. Text from a model, a data file or the user goes through [`code`] or
//! [`Blocks::quote`], which set it as code, where no tag, mention, link or picture takes effect.

use crate::server::figure::Excerpt;

const MAX_CELL_CHARS: usize = 120;

/// Paragraphs, tables and the like, which a blank line will separate.
#[derive(Default)]
pub struct Blocks(Vec<String>);

impl Blocks {
    pub fn quote(&mut self, label: String, text: &str) {
        let fence = "`".repeat(longest_backticks(text).max(2) + 1);
        self.add(format!("{label}\n\n{fence}text\n{text}\n{fence}"));
    }

    pub fn fold(&mut self, summary: &'static str, fill: impl FnOnce(&mut Self)) {
        self.add(format!("<details><summary>{summary}</summary>"));
        fill(self);
        self.add("</details>");
    }

    /// Nothing if there are no rows.
    pub fn table<Row: IntoIterator<Item = String>>(
        &mut self,
        head: impl IntoIterator<Item: AsRef<str>>,
        rows: impl IntoIterator<Item = Row>,
    ) {
        // A bar ends a cell even inside code.
        let line = |cells: Vec<String>| {
            format!(
                "| {} |",
                Vec::from_iter(cells.iter().map(|it| it.replace('|', "\\|"))).join(" | ")
            )
        };
        let head = Vec::from_iter(head.into_iter().map(|name| name.as_ref().to_owned()));
        let rule = "|---".repeat(head.len()) + "|";
        let rows = Vec::from_iter(rows.into_iter().map(|row| line(Vec::from_iter(row))));
        if !rows.is_empty() {
            self.add([line(head), rule, rows.join("\n")].join("\n"));
        }
    }

    pub fn warn(&mut self, warning: &str) {
        self.add(format!("> {warning}"));
    }

    pub fn add(&mut self, block: impl Into<String>) {
        self.0.extend(Some(block.into()).filter(|block| !block.is_empty()));
    }

    pub fn text(&self) -> String {
        self.0.join("\n\n") + "\n"
    }
}

pub fn code(text: &str) -> String {
    code_of(text, MAX_CELL_CHARS)
}

/// On one line.
pub fn code_of(text: &str, limit: usize) -> String {
    let text = text.brief(limit).replace(|c: char| c.is_whitespace(), " ");
    let ticks = "`".repeat(longest_backticks(&text) + 1);
    let pad = if ticks.len() > 1 || text.is_empty() { " " } else { "" };
    format!("{ticks}{pad}{text}{pad}{ticks}")
}

fn longest_backticks(text: &str) -> usize {
    text.split(|c| c != '`').map(str::len).max().unwrap_or(0)
}

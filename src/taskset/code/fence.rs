//! The fenced blocks of a reply, as models write them, which is more loosely than Markdown allows.

use super::item;

#[derive(Default)]
pub struct Block<'a> {
    /// The word after the opening fence, in lower case.
    pub tag: String,
    /// The last line of prose before the block.
    pub caption: &'a str,
    /// Without the fence's own indentation.
    pub code: String,
}

struct Fence<'a> {
    marks: &'a str,
    indent: usize,
}

/// A block that was cut off before its closing fence counts.
pub fn blocks(text: &str) -> Vec<Block<'_>> {
    let mut blocks = Vec::new();
    let mut open: Option<(Fence<'_>, Block<'_>)> = None;
    let (mut caption, mut end) = ("", 0);
    for line in text.split_inclusive('\n') {
        let before = &text[..end];
        end += line.len();
        if let Some((fence, block)) = &mut open {
            let code = &line[indent(line).min(fence.indent)..];
            let Some(last_line) = fence.closed_by(line, code) else {
                block.code.push_str(code);
                continue;
            };
            if !last_line.is_empty() {
                block.code.extend([last_line, "\n"]);
            }
            blocks.extend(open.take().map(|(_, block)| block));
            caption = "";
        } else if let Some((prose, fence, tag)) = opening(line) {
            // The prompt may have opened the block, so that the reply only closes it.
            if blocks.is_empty() && tag.is_empty() {
                let code = [before, prose].concat();
                let is_last = text[end..].trim().is_empty() && !code.trim().is_empty();
                if is_last || item::starts_as_code(&code) {
                    blocks.push(Block { code, ..Block::default() });
                    continue;
                }
            }
            let caption = if prose.trim().is_empty() { caption } else { prose };
            open = Some((fence, Block { tag: tag.to_lowercase(), caption, code: String::new() }));
        } else if !line.trim().is_empty() {
            caption = line;
        }
    }
    blocks.extend(open.map(|(_, block)| block).filter(|block| !block.code.trim().is_empty()));
    blocks
}

/// The prose before the fence, the fence, and its tag.
fn opening(line: &str) -> Option<(&str, Fence<'_>, &str)> {
    let mark = if line.trim_start().starts_with("~~~") { "~~~" } else { "```" };
    let (prose, rest) = line.split_at(line.find(mark)?);
    let info = rest.trim_start_matches(['`', '~']);
    let (marks, info) = (&rest[..rest.len() - info.len()], info.trim());
    let tag = info.split([' ', ':', ',', '{']).next().unwrap_or_default();
    let starts_line = prose.trim().is_empty();
    let is_in_passing =
        tag != info || !tag.chars().all(|c| c.is_alphanumeric() || "+#".contains(c));
    if info.contains('`') || (!starts_line && is_in_passing) {
        return None;
    }
    let is_list_item = !prose.contains(char::is_alphabetic) && prose.is_ascii();
    let indent = if is_list_item { prose.len() } else { 0 };
    Some((prose, Fence { marks, indent }, tag))
}

impl Fence<'_> {
    /// If `line` closes the block, the part of `code`, its text, that comes before the fence.
    fn closed_by<'a>(&self, line: &str, code: &'a str) -> Option<&'a str> {
        let (before, after) = code.split_once(self.marks)?;
        let after = after.trim_start_matches(['`', '~']);
        if before.trim().is_empty() {
            // A fence indented further is part of the code, as in a docstring.
            let is_fence = after.trim().is_empty() || after.trim_end().ends_with(['.', '!', ':']);
            return (is_fence && indent(line) < self.indent + 4).then_some("");
        }
        let opens_string = ["\"\"\"", "'''"].iter().any(|it| before.matches(it).count() % 2 == 1);
        (after.trim().is_empty() && !before.ends_with(' ') && !opens_string).then_some(before)
    }
}

fn indent(line: &str) -> usize {
    line.len() - line.trim_start_matches([' ', '\t']).len()
}

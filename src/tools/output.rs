//! What a tool gives the model.

use crate::types::{Content, Part};

#[derive(Debug, Clone, PartialEq)]
pub struct ToolOutput {
    pub content: Content,
    pub is_error: bool,
}

impl ToolOutput {
    pub(super) fn error(problem: impl std::fmt::Display) -> Self {
        Self { content: format!("error: {problem}").into(), is_error: true }
    }

    /// Parts that are all text become one text, which every dialect can send.
    pub(super) fn of_parts(parts: Vec<Part>, is_error: bool) -> Self {
        let is_text = parts.iter().all(|part| matches!(part, Part::Text { .. }));
        let content = Content::Parts(parts);
        Self {
            content: if is_text { content.text().into_owned().into() } else { content },
            is_error,
        }
    }

    /// Cuts the middle out of text that takes more than `limit` bytes in all.
    pub(super) fn truncated_to(mut self, limit: usize) -> Self {
        let mut texts = match &mut self.content {
            Content::Text(text) => vec![text],
            Content::Parts(parts) => (parts.iter_mut())
                .filter_map(|part| if let Part::Text { text } = part { Some(text) } else { None })
                .collect(),
        };
        // Short texts first, so that what they leave of their share goes to the long ones.
        texts.sort_by_key(|text| text.len());
        let (mut left, count) = (limit, texts.len());
        for (at, text) in texts.into_iter().enumerate() {
            let share = text.len().min(left / (count - at));
            shorten(text, share);
            left -= share;
        }
        self
    }
}

fn shorten(text: &mut String, limit: usize) {
    if text.len() > limit {
        let head = text.floor_char_boundary(limit / 2);
        let tail = text.ceil_char_boundary(text.len() - limit / 2);
        text.replace_range(head..tail, &format!("\n[... {} bytes omitted ...]\n", tail - head));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn long_text_keeps_its_ends_whole_characters_and_pictures() {
        let text = |text: &str| Part::Text { text: text.to_owned() };
        let picture = Part::Image { url: "data:image/png;base64,AAAA".to_owned() };
        let parts = vec![text(&"é".repeat(10)), picture.clone(), text("ok")];
        let cut = vec![text("é\n[... 16 bytes omitted ...]\né"), picture, text("ok")];
        assert_eq!(ToolOutput::of_parts(parts, false).truncated_to(8).content, Content::Parts(cut));
        assert_eq!(ToolOutput::error("8").truncated_to(8), ToolOutput::error("8"));
    }
}

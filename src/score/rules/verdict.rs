//! What a rule says about one reply.

/// The most characters of an extracted answer that a verdict keeps.
const MAX_SHOWN: usize = 200;

#[derive(Debug, Clone, PartialEq)]
pub struct Verdict {
    pub score: f64,
    /// The answer that was graded. `None` means that the reply gave none, right or wrong.
    pub extracted: Option<String>,
}

impl Verdict {
    pub(super) const NO_ANSWER: Self = Self { score: 0.0, extracted: None };

    /// The verdict on `answer`, which counts as no answer if it is empty.
    pub(super) fn on(answer: &str, score: impl Into<f64>) -> Self {
        let shown = match answer.char_indices().nth(MAX_SHOWN) {
            _ if answer.is_empty() => return Self::NO_ANSWER,
            Some((end, _)) => format!("{}…", &answer[..end]),
            None => answer.to_owned(),
        };
        Self { score: score.into(), extracted: Some(shown) }
    }
}

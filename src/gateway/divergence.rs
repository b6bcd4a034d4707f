//! How a command's output, when it is run again, differs from the one that the model saw.

use std::collections::HashSet;
use std::sync::LazyLock;

use regex::Regex;

use crate::types::{Message, pattern};

/// A shorter word is in many a reply by chance.
const SHORTEST_WORD: usize = 3;

/// Dates, times of day and durations.
static TIMES: LazyLock<Regex> = LazyLock::new(|| {
    let forms = [
        r"\d{4}-\d\d-\d\d",
        r"\d\d?:\d\d(:\d\d([.,]\d+)?)?",
        r"\b((Mon|Tue|Wed|Thu|Fri|Sat|Sun) )?(Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec) +\d\d?\b",
        r"(\d+m)?\d+(\.\d+)? ?(ms|s|secs?|seconds?)\b",
    ];
    pattern(&forms.join("|"))
});

pub fn differs_beyond_times(seen: &str, now: &str) -> bool {
    TIMES.split(seen).ne(TIMES.split(now))
}

/// The words, times apart, that the model was shown and that the rebuilt workspace no longer gives.
#[derive(Debug, Default)]
pub struct LostWords(HashSet<String>);

impl LostWords {
    pub fn add(&mut self, seen: &str, now: &str) {
        let kept: HashSet<_> = words(now).collect();
        let lost = TIMES.split(seen).flat_map(words).filter(|word| !kept.contains(word));
        self.0.extend(lost.map(str::to_owned));
    }

    pub fn are_in(&self, reply: &Message) -> bool {
        let is_in = |text: &str| words(text).any(|word| self.0.contains(word));
        !self.0.is_empty()
            && (is_in(&reply.text()) || reply.tool_calls.iter().any(|call| is_in(&call.arguments)))
    }
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_alphanumeric()).filter(|word| word.len() >= SHORTEST_WORD)
}

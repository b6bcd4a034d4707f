//! Column names: when two are the same, which are usual, and how messages show them.

use unicode_normalization::UnicodeNormalization;

/// Folded names for one purpose, in tiers. A name counts only if no higher tier has a match.
pub type UsualNames = &'static [&'static [&'static str]];

pub const PROMPT: UsualNames = &[
    &["prompt", "question", "problem", "messages"],
    &["instruction", "input", "query", "conversations", "problem_statement", "user_input"],
    &["questions", "prompts", "inputs", "question_text", "text", "task", "user", "q"],
    &["question_stem", "stem", "problem_text"],
];
/// Names that mean a prompt only beside options: the start of a text that one of them completes.
pub const OPENING: UsualNames = &[&["ctx", "sentence", "goal", "startphrase"], &["context"]];
pub const ANSWER: UsualNames = &[
    &["answer", "final_answer", "correct_answer", "expected_answer", "answerkey", "answer_key"],
    &["target", "expected", "expected_output", "ideal", "gold", "gold_answer", "ground_truth"],
    &["answers", "targets", "reference", "reference_answer", "label", "correct", "correct_option"],
    &["output", "solution", "completion", "response", "a"],
    &["ground_truths", "golden_answers", "possible_answers", "references", "answer_text"],
    &["answer_index", "answer_idx", "correct_index", "correct_choice", "gold_label", "cop"],
];
pub const SYSTEM_PROMPT: UsualNames = &[&["system_prompt"], &["system", "system_message"]];
pub const CONTEXT: UsualNames = &[
    &[
        "context",
        "contexts",
        "retrieved_contexts",
        "retrieval_context",
        "passage",
        "passages",
        "body",
        "article",
        "story",
        "paragraph",
        "paragraphs",
        "document",
        "documents",
        "premise",
        "background",
        "scenario",
    ],
    &["text", "content", "table", "excerpt", "reference_contexts"],
];
pub const CHOICES: UsualNames = &[
    &["choices"],
    &["options"],
    &["answer_choices", "answer_options", "endings", "candidates", "alternatives"],
];
pub const ALIASES: UsualNames = &[&["aliases", "answer_aliases"]];
/// What numbers the rows. `column_1` is a first column with no name.
pub const NUMBER: UsualNames =
    &[&["id", "idx", "index", "no", "no.", "nr", "number", "#", "row", "column_1", "question_id"]];
pub const PICTURE: UsualNames =
    &[&["image"], &["images"], &["image_url", "image_path"], &["picture"]];

/// `Expected Answer ` and `expected-answer` are both `expected_answer`.
pub fn fold(name: &str) -> String {
    let lower =
        if name.is_ascii() { name.to_lowercase() } else { name.to_lowercase().nfc().collect() };
    let separates = |c: char| c.is_whitespace() || c == '-';
    lower.split(separates).filter(|word| !word.is_empty()).collect::<Vec<_>>().join("_")
}

pub fn is_one_of(name: &str, purposes: &[UsualNames]) -> bool {
    let name = fold(name);
    purposes.iter().copied().flatten().any(|tier| tier.contains(&name.as_str()))
}

/// Names for a message: in backticks, and no more than a screen holds.
pub fn listed(names: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    const MAX_LISTED: usize = 40;
    let mut names = names.into_iter();
    let shown: Vec<_> = names.by_ref().take(MAX_LISTED).map(|name| quoted(name.as_ref())).collect();
    match names.count() {
        _ if shown.is_empty() => "none".to_owned(),
        0 => shown.join(", "),
        more => format!("{} and {more} more", shown.join(", ")),
    }
}

/// The start of a user's text, in backticks and safe to print.
pub fn quoted(text: &str) -> String {
    const MAX_QUOTED: usize = 80;
    let mut chars = text.chars().map(|c| if c.is_control() { ' ' } else { c });
    let start: String = chars.by_ref().take(MAX_QUOTED).collect();
    format!("`{start}{}`", if chars.next().is_some() { "..." } else { "" })
}

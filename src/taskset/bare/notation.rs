//! Tells numbers, mathematics and placeholders from other answers.

use std::sync::LazyLock;

use regex::{Regex, RegexSet};

use crate::types::pattern;

/// Whether `text` is a number, and whether it is one by any locale's or accountant's rules.
pub fn number_forms(text: &str) -> (bool, bool) {
    static FORMS: LazyLock<RegexSet> = LazyLock::new(|| {
        let unsigned = r"(([1-9][0-9]{0,2}(,[0-9]{3})+|[0-9]+)(\.[0-9]*)?|\.[0-9]+)";
        let forms = [
            format!(r"^[-+−]?[$€£]?[-−]?{unsigned}([eE][-+]?[0-9]+|/[1-9][0-9]*| ?%)?$"),
            r"^[-−]?([0-9]+,[0-9]+|[0-9]{1,3}([ .'’\u{a0}\u{202f}][0-9]{3})+([,.][0-9]+)?)$".into(),
            format!(r"^(\({unsigned}\)|{unsigned}-|[-−－]?[０-９.．]+)$"),
        ];
        RegexSet::new(forms).expect("a built-in pattern is valid")
    });
    let forms = FORMS.matches(text);
    (forms.matched(0), forms.matched_any())
}

pub fn is_boxed(text: &str) -> bool {
    text.contains("\\boxed") || text.contains("\\fbox")
}

/// Whether `text` is a formula, in LaTeX or plain, and not a sentence that has one.
pub fn is_formula(text: &str) -> bool {
    const MAX_WORDS: usize = 3;
    static LATEX: LazyLock<Regex> = LazyLock::new(|| {
        pattern(
            r"(?x) ^\$[^$]+\$$ | \\[a-zA-Z]+\{ | \\[{(%$!]
                | \\([dt]?frac|sqrt|pi|infty|circ|cdot|times|pm|left|cup|[lg]eq?|sin|cos|tan|log|ln)
                  ([^a-zA-Z]|$)",
        )
    });
    static PLAIN: LazyLock<Regex> = LazyLock::new(|| {
        pattern(
            r"(?x) ^( ([a-z]|sqrt|pi|sin|cos|tan|log|ln|exp)? [-+*/^=<>()\[\]{}.,|√π∞²³0-9\x20] )*
                ([a-z]|pi)?$",
        )
    });
    static OPERATOR: LazyLock<Regex> = LazyLock::new(|| {
        pattern(r"[\^=√π]|sqrt|pi|[0-9a-z)] ?[+*] ?[0-9a-z(]|[0-9][a-z] ?-|^\(.+,.+[)\]]$")
    });
    let is_word = |word: &&str| word.len() > 1 && word.chars().all(char::is_alphabetic);
    text.split_whitespace().filter(is_word).count() <= MAX_WORDS
        && (LATEX.is_match(text) || (PLAIN.is_match(text) && OPERATOR.is_match(text)))
}

/// Whether `text` stands where an answer is missing, or is a spreadsheet's error.
pub fn is_placeholder(text: &str) -> bool {
    static PLACEHOLDER: LazyLock<Regex> = LazyLock::new(|| {
        pattern(r"(?i)^(n/a|n\.a\.|nan|null|tb[acd]|todo|\?+|[-–—]+|#n/a|#[a-z/0]+[!?]|#{3,})$")
    });
    PLACEHOLDER.is_match(text)
}

/// Whether `text` is the letters of several options, as in `A, C`.
pub fn is_letter_list(text: &str) -> bool {
    text.split(',').all(|letter| matches!(letter.trim().as_bytes(), [b'A'..=b'J']))
}

//! The `numeric` grader: whether the number that a reply gives as its answer is right.

mod locate;

use std::borrow::Cow;

use num_rational::BigRational;
use num_traits::{One, Signed};

use super::amount::Amount;
use super::math;
use super::number::{CURRENCIES, numbers};
use super::reference::{BadReference, quoted};
use super::reply::first_sentence;
use super::revision::final_answer;
use super::script::{has_any, plain};
use super::verdict::Verdict;
use locate::{find, single_amount};

/// What a reply may count about itself, on a line below its answer.
const SELF_REPORTS: [&str; 10] = [
    "step",
    "word",
    "token",
    "attempt",
    "difficulty",
    "certainty",
    "source",
    "reference",
    "page",
    "revision",
];

pub struct Numeric {
    pub tolerance: Option<BigRational>,
}

impl Numeric {
    pub fn grade(
        &self,
        text: &str,
        strict: bool,
        answers: &[Cow<str>],
        question: &str,
    ) -> Result<Verdict, BadReference> {
        let expected = answers.iter().map(|answer| {
            single_amount(&plain(answer)).ok_or_else(|| BadReference::NotOneNumber(quoted(answer)))
        });
        let expected = expected.collect::<Result<Vec<_>, _>>()?;
        let text = without_self_reports(text, question);
        let Some(found) = final_answer(text, strict, find) else { return Ok(Verdict::NO_ANSWER) };
        let is_right = |given: Amount| {
            let matches = |it: &Amount| given.matches(it, self.tolerance.as_ref());
            expected.iter().any(|it| matches(it) && !is_a_hundredth(&given, it, question))
        };
        let is_copied = || answers.iter().all(|it| math::is_copied(found.text, it, question));
        Ok(Verdict::on(
            found.text,
            found.amount.is_some_and(is_right) && !is_bound(text, found.text) && !is_copied(),
        ))
    }
}

/// `0.5%` is no probability of 0.5, unless the question is about percentages.
fn is_a_hundredth(given: &Amount, expected: &Amount, question: &str) -> bool {
    let is_share = expected.value.is_positive() && expected.value < BigRational::one();
    let is_asked_for = || {
        let question = question.to_lowercase();
        question.is_empty() || ["%", "cent", "zent", "百分"].iter().any(|it| question.contains(it))
    };
    given.percent
        && !expected.percent
        && is_share
        && given.value == expected.value
        && !is_asked_for()
}

/// `text` without last lines such as `Step count: 3`, unless `question` is about such a thing.
fn without_self_reports<'a>(mut text: &'a str, question: &str) -> &'a str {
    let mentions =
        |text: &str, word: &str| text.contains(word) && has_any(text, &[word, &format!("{word}s")]);
    let is_asked = |word: &str| {
        let question = question.to_lowercase().replace('-', " ").replace("step by step", "");
        mentions(&question, word)
    };
    for _ in 0..SELF_REPORTS.len() {
        let Some((above, line)) = text.trim_end().rsplit_once('\n') else { break };
        let Some((label, value)) = line.split_once(':') else { break };
        let label = label.to_lowercase();
        // "Step 3: 18" and "Final step: 6 * 3 = 18" are part of the working.
        let is_tally = label.split_whitespace().count() <= 3
            && !label.contains(|c: char| c.is_ascii_digit())
            && !has_any(&label, &["answer", "final", "last", "next"])
            && value.split_whitespace().count() <= 2;
        let is_report = || SELF_REPORTS.iter().any(|it| mentions(&label, it) && !is_asked(it));
        if !is_tally || !is_report() || numbers(above).next().is_none() {
            break;
        }
        text = above;
    }
    text
}

/// Whether `number`, which is a slice of `text`, is given only as a limit: `<5`, "is more than 5".
fn is_bound(text: &str, number: &str) -> bool {
    let start = number.as_ptr().addr().saturating_sub(text.as_ptr().addr());
    let Some((before, after)) = text.split_at_checked(start) else { return false };
    let before = before.trim_end_matches(|c| " *".contains(c) || CURRENCIES.contains(&c));
    let signs = ["≤", "≥", "≠", "<=", ">=", "\\le", "\\leq", "\\ge", "\\geq", "\\lt", "\\gt"];
    let comparatives = ["less than", "fewer than", "more than", "greater than"];
    if let Some(lead) = before.strip_suffix('<') {
        // Brackets are not signs: `<5>`, `<<2+3=5>>`.
        !lead.ends_with('<') && !first_sentence(after).contains('>')
    } else if let Some(lead) = before.strip_suffix('>') {
        // Nor is an arrow, the end of a tag or the mark of a quotation.
        let line = lead.rsplit('\n').next().unwrap_or(lead);
        !line.trim().is_empty() && !line.ends_with(['-', '=', '>']) && !line.contains('<')
    } else if let Some(lead) = comparatives.iter().find_map(|it| before.strip_suffix(it)) {
        lead.trim_end_matches([' ', '*']).ends_with(':') || lead.ends_with("answer is ")
    } else {
        signs.iter().any(|sign| before.ends_with(sign))
    }
}

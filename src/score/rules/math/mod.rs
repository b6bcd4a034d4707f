//! The `math` grader: whether two answers in LaTeX or plain text mean the same.
//!
//! An answer goes from [`token`]s through [`parse`] to a [`value`], whose scalars are in the normal
//! form of [`algebra`]. Every rewrite on the way is an identity, so what cannot be shown to be
//! equal is unequal, and what cannot be parsed in full matches only the same tokens.

mod algebra;
mod conversion;
mod copied;
mod functions;
mod locate;
mod parse;
mod power;
mod token;
mod units;
mod value;

use std::borrow::Cow;

use num_rational::BigRational;

use super::amount::Amount;
use super::number::numbers;
use super::reference::{BadReference, quoted};
use super::reply;
use super::revision::final_answer;
use super::script::plain;
use super::verdict::Verdict;
use token::MAX_LENGTH;
use value::{Comparison, Value};

/// Whether `given` only repeats what `question` asks to have worked out or converted.
pub fn is_copied(given: &str, expected: &str, question: &str) -> bool {
    copied::is_copied(given, expected, question)
        || conversion::is_unconverted(given, expected, question)
}

pub struct Math {
    pub tolerance: Option<BigRational>,
}

impl Math {
    pub fn grade(
        &self,
        text: &str,
        strict: bool,
        answers: &[Cow<str>],
        question: &str,
    ) -> Result<Verdict, BadReference> {
        let is_blank = |it: &str| it.len() <= MAX_LENGTH && token::tokens(it).is_empty();
        if let Some(blank) = answers.iter().find(|answer| is_blank(unboxed(answer))) {
            return Err(BadReference::OnlyMarkup(quoted(blank)));
        }
        let Some(given) = final_answer(text, strict, locate::answer) else {
            return Ok(Verdict::NO_ANSWER);
        };
        let is_right = |answer: &Cow<str>| {
            self.readings(answer).iter().map(|it| plain(it)).any(|expected| {
                (self.is_same(&given, &expected) || self.is_same_in_other_words(&given, &expected))
                    && !is_copied(&given, &expected, question)
            })
        };
        Ok(Verdict::on(&given, answers.iter().any(is_right)))
    }

    /// What a reference accepts. A worked solution stands for its last box, with those that it
    /// lists beside it. Boxes further up may be steps or more of the answer, so all together pass too.
    pub fn readings(&self, answer: &str) -> Vec<String> {
        let last = unboxed(answer);
        let beside = reply::last_boxes(answer).map(|run| run.contents).unwrap_or_default();
        let beside = if beside.contains(&last) { beside } else { vec![last] };
        let boxes = std::iter::successors(reply::last_box(answer), |it| {
            reply::last_box(&answer[..it.span.start])
        });
        let mut all: Vec<_> = boxes.take(reply::MAX_BOXES).filter_map(|it| it.content).collect();
        all.reverse();
        let list = |mut items: Vec<&str>| {
            items.dedup_by(|a, b| self.is_same(a, b));
            items.join(", ")
        };
        let has_others = all.iter().any(|it| !beside.contains(it));
        std::iter::once(list(beside)).chain(has_others.then(|| list(all))).collect()
    }

    /// Reads what looks like a list as one value: `2,5` with a decimal comma, or `1/2 or 0.5`.
    fn is_same_in_other_words(&self, given: &str, expected: &str) -> bool {
        let given = given.trim_matches('$');
        if given.len() > MAX_LENGTH {
            return false;
        }
        if given.contains(',')
            && numbers(given).next().is_some_and(|it| it.end - it.start == given.len())
        {
            let value = numbers(given).next().and_then(|it| it.value());
            return value.is_some_and(|it| self.is_same(&it.to_string(), expected));
        }
        let spellings = given.replace(", or ", ", ").replace(" or ", ", ");
        let is_pair = |(a, b)| self.is_same(a, expected) && self.is_same(b, expected);
        spellings.split_once(", ").is_some_and(is_pair)
    }

    fn is_same(&self, given: &str, expected: &str) -> bool {
        if given == expected || given.len().max(expected.len()) > MAX_LENGTH {
            return given == expected;
        }
        let (given, expected) = (token::tokens(given), token::tokens(expected));
        let by_value = || {
            let mut comparison = Comparison::new(self.tolerance.as_ref());
            let expected = comparison.value(&parse::parse(&expected)?);
            let given = comparison.value(&parse::parse(&given)?);
            Some(comparison.is_same(&given, &expected))
        };
        given == expected || by_value().unwrap_or(false)
    }
}

/// A reference may be a whole worked solution with its answer in a box.
fn unboxed(answer: &str) -> &str {
    reply::last_boxed(answer).unwrap_or(answer)
}

/// The rational number that `text` comes to, whatever its unit or name.
pub fn amount(text: &str) -> Option<Amount> {
    if text.len() > MAX_LENGTH {
        return None;
    }
    let expression = parse::parse(&token::tokens(text))?;
    let mut comparison = Comparison::new(None);
    let mut value = comparison.value(&expression);
    let mut percent = false;
    loop {
        value = match value {
            Value::Scalar(scalar) => {
                return Some(Amount { value: scalar.rational()?, percent, unit: None });
            }
            Value::Equation { subject: Some(_), right, .. } => *right,
            Value::Quantity(amount, unit) => {
                percent = unit == units::PERCENT;
                *amount
            }
            _ => return None,
        };
    }
}

#[cfg(test)]
mod tests;

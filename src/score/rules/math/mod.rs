//! The `math` grader: whether two answers in LaTeX or plain text mean the same.
//!
//! An answer goes from [`token`]s through [`parse`] to a [`value`], whose scalars are in the normal
//! form of [`algebra`]. Every rewrite on the way is an identity, so what cannot be shown to be
//! equal is unequal, and what cannot be parsed in full matches only the same tokens.

mod algebra;
mod functions;
mod locate;
mod parse;
mod power;
mod token;
mod unit_names;
mod units;
mod value;

use std::borrow::Cow;

use num_rational::BigRational;

use super::amount::Amount;
use super::reference::{BadReference, quoted};
use super::reply;
use super::verdict::Verdict;
use token::MAX_LENGTH;
use value::{Comparison, Value};

pub struct Math {
    pub tolerance: Option<BigRational>,
}

impl Math {
    pub fn grade(
        &self,
        text: &str,
        strict: bool,
        answers: &[Cow<str>],
    ) -> Result<Verdict, BadReference> {
        let is_blank = |it: &str| it.len() <= MAX_LENGTH && token::tokens(it).is_empty();
        if let Some(blank) = answers.iter().find(|answer| is_blank(unboxed(answer))) {
            return Err(BadReference::OnlyMarkup(quoted(blank)));
        }
        let Some(given) = locate::answer(text, strict) else { return Ok(Verdict::NO_ANSWER) };
        Ok(Verdict::on(&given, answers.iter().any(|it| self.is_same(&given, unboxed(it)))))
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
pub fn unboxed(answer: &str) -> &str {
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
            Value::Scalar(scalar) => return Some(Amount { value: scalar.rational()?, percent }),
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

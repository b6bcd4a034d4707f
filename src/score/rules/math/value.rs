//! Whole answers, and when two of them are the same. Values of different kinds are not, apart from
//! the spellings listed in [`Comparison::is_same`].

use num_rational::BigRational;
use num_traits::{Signed, ToPrimitive, Zero};

use super::algebra::{Algebra, Scalar};
use super::parse::Expr;
use crate::score::rules::number::is_close;

#[derive(Debug, Clone)]
pub enum Value {
    Scalar(Scalar),
    Quantity(Box<Value>, String),
    Sequence(char, Vec<Value>, char),
    Set(Vec<Value>),
    Union(Vec<Value>),
    Matrix(Vec<Vec<Value>>),
    Proportion(Vec<Value>),
    /// Also `x ∈ S`, and bounds on a variable, which have their interval on the right.
    Equation {
        subject: Option<Subject>,
        left: Box<Value>,
        right: Box<Value>,
    },
    /// A difference that is compared with zero by `<`, `≤` or `≠`.
    Inequality(Scalar, char),
    /// Infinite, undefined or too large: the same only as the same expression.
    Unevaluated(Expr),
}

/// The left side of an equation that only names the answer.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Subject {
    /// `x`, `f(x)` or `(x, y)`. Subscripts are left out, since `x_1` and `x_2` are roots of one `x`.
    Name(String),
    /// `m + n`, which may also be the left side of a line's equation.
    Formula,
}

pub struct Comparison<'a> {
    algebra: Algebra,
    tolerance: Option<&'a BigRational>,
}

impl<'a> Comparison<'a> {
    pub fn new(tolerance: Option<&'a BigRational>) -> Self {
        Self { algebra: Algebra::default(), tolerance }
    }

    pub fn value(&mut self, expression: &Expr) -> Value {
        let value = match expression {
            Expr::Quantity(it, unit) => Some(Value::Quantity(self.value(it).into(), unit.clone())),
            Expr::Sequence(open, items, close) => {
                Some(Value::Sequence(*open, self.values(items), *close))
            }
            Expr::Set(items) => Some(Value::Set(self.values(items))),
            Expr::Union(items) => Some(Value::Union(self.values(items))),
            Expr::Proportion(items) => Some(Value::Proportion(self.values(items))),
            Expr::Relation(terms, signs) => self.relation(terms, signs),
            _ => match matrix(expression) {
                Some(rows) => {
                    Some(Value::Matrix(rows.iter().map(|row| self.values(row)).collect()))
                }
                None => self.algebra.evaluate(expression).map(Value::Scalar),
            },
        };
        value.unwrap_or_else(|| Value::Unevaluated(expression.clone()))
    }

    fn values(&mut self, items: &[Expr]) -> Vec<Value> {
        items.iter().map(|item| self.value(item)).collect()
    }

    fn relation(&mut self, terms: &[Expr], signs: &[char]) -> Option<Value> {
        let subject = subject(terms.first()?);
        // A rounded value after the exact one is a remark.
        let mut places = usize::from(subject.is_some())..signs.len();
        let end = places.find(|at| signs[*at] == '≈').unwrap_or(signs.len());
        let (terms, signs) = (&terms[..=end], &signs[..end]);
        match (terms, signs) {
            ([exact], _) => Some(self.value(exact)),
            ([left, .., right], _) if signs.iter().all(|sign| matches!(sign, '=' | '≈' | '∈')) =>
            {
                let (left, right) = (self.value(left), self.value(right));
                if subject.is_none() && self.is_same(&left, &right) {
                    return Some(right);
                }
                let is_whole = subject.is_some() || terms.len() == 2;
                is_whole.then(|| Value::Equation {
                    subject,
                    left: left.into(),
                    right: right.into(),
                })
            }
            _ if signs.iter().all(|sign| matches!(sign, '>' | '≥')) => {
                let signs: Vec<_> =
                    signs.iter().rev().map(|it| if *it == '>' { '<' } else { '≤' }).collect();
                self.inequality(&terms.iter().rev().cloned().collect::<Vec<_>>(), &signs)
            }
            _ => self.inequality(terms, signs),
        }
    }

    /// Terms in rising order.
    fn inequality(&mut self, terms: &[Expr], signs: &[char]) -> Option<Value> {
        let lowest = Expr::Negative(Expr::Infinity.into());
        let is_bound = |it: &Expr| !contains(it, is_variable);
        let (low, below, x, above, high) = match (terms, signs) {
            ([low, x, high], [a @ ('<' | '≤'), b @ ('<' | '≤')]) => (low, *a, x, *b, high),
            ([x, high], [sign @ ('<' | '≤')]) if is_variable(x) && is_bound(high) => {
                (&lowest, '<', x, *sign, high)
            }
            ([low, x], [sign @ ('<' | '≤')]) if is_variable(x) && is_bound(low) => {
                (low, *sign, x, '<', &Expr::Infinity)
            }
            ([left, right], [sign]) => {
                let (left, right) = (self.algebra.evaluate(left)?, self.algebra.evaluate(right)?);
                return Some(Value::Inequality(self.algebra.subtract(&left, &right)?, *sign));
            }
            _ => return None,
        };
        let (open, close) =
            (if below == '<' { '(' } else { '[' }, if above == '<' { ')' } else { ']' });
        let interval = Value::Sequence(open, vec![self.value(low), self.value(high)], close);
        let subject = subject(x).filter(|it| *it != Subject::Formula);
        Some(Value::Equation { subject, left: self.value(x).into(), right: interval.into() })
    }

    pub fn is_same(&mut self, given: &Value, expected: &Value) -> bool {
        use Value::{
            Equation, Inequality, Matrix, Proportion, Quantity, Scalar, Sequence, Set, Unevaluated,
            Union,
        };
        match (given, expected) {
            (Unevaluated(a), Unevaluated(b)) => a == b,
            _ if self.algebra.spend(1).is_none() => false,
            (Scalar(a), Scalar(b)) => self.is_equal(a, b),
            (Quantity(a, unit), Quantity(b, other)) if unit == other => self.is_same(a, b),
            (Sequence(a_open, a, a_close), Sequence(b_open, b, b_close)) => {
                (a_open, a_close) == (b_open, b_close) && self.in_order(a, b)
            }
            (Proportion(a), Proportion(b)) => self.in_order(a, b),
            (Matrix(a), Matrix(b)) => {
                a.len() == b.len() && a.iter().zip(b).all(|(a, b)| self.in_order(a, b))
            }
            (Inequality(a, sign), Inequality(b, other)) => {
                sign == other
                    && self.multiple(a, b).is_some_and(|it| it.is_positive() || *sign == '≠')
            }
            (
                Equation { left, right, .. },
                Equation { left: other_left, right: other_right, .. },
            ) => {
                if self.is_same(left, other_left) && self.is_same(right, other_right) {
                    return true;
                }
                match (self.difference(left, right), self.difference(other_left, other_right)) {
                    (Some(a), Some(b)) => self.multiple(&a, &b).is_some(),
                    _ => false,
                }
            }
            (Set(a) | Union(a), Set(b) | Union(b)) => match (by_name(a), by_name(b)) {
                (Some(a), None) => self.in_order(&a, b),
                (None, Some(b)) => self.in_order(a, &b),
                _ => self.in_any_order(a, b),
            },
            (Set(only), _) if only.len() == 1 => self.is_same(&only[0], expected),
            (_, Set(only)) if only.len() == 1 => self.is_same(given, &only[0]),
            (Equation { subject: Some(_), right, .. }, _) => self.is_same(right, expected),
            (_, Equation { subject: Some(Subject::Name(_)), right, .. }) => {
                self.is_same(given, right)
            }
            (Quantity(..), Quantity(..)) => {
                self.respelled(given).is_some_and(|it| self.is_same(&it, expected))
            }
            (Quantity(amount, _), _) if self.is_same(amount, expected) => true,
            (_, Quantity(amount, _)) if self.is_same(given, amount) => true,
            (_, Scalar(_) | Sequence(..)) => {
                self.respelled(given).is_some_and(|it| self.is_same(&it, expected))
            }
            (Scalar(_) | Sequence(..), _) => {
                self.respelled(expected).is_some_and(|it| self.is_same(given, &it))
            }
            _ => false,
        }
    }

    /// A percentage, an angle or `a:b` as a number; a column, or `x = 1, y = 2`, as a tuple.
    fn respelled(&mut self, value: &Value) -> Option<Value> {
        let tuple = |items| Some(Value::Sequence('(', items, ')'));
        match value {
            Value::Quantity(amount, unit) => {
                self.algebra.without_unit(amount.scalar()?, unit).map(Value::Scalar)
            }
            Value::Proportion(parts) if parts.len() == 2 => {
                self.algebra.divide(parts[0].scalar()?, parts[1].scalar()?).map(Value::Scalar)
            }
            Value::Matrix(rows) if rows.iter().all(|row| row.len() == 1) => tuple(rows.concat()),
            Value::Set(items) => tuple(by_name(items)?),
            _ => None,
        }
    }

    fn is_equal(&mut self, given: &Scalar, expected: &Scalar) -> bool {
        if self.algebra.equal(given, expected) == Some(true) {
            return true;
        }
        let Some(tolerance) = self.tolerance else { return false };
        if let (Some(given), Some(expected)) = (given.rational(), expected.rational()) {
            return is_close(&given, &expected, Some(tolerance));
        }
        match (self.algebra.estimate(given), self.algebra.estimate(expected), tolerance.to_f64()) {
            (Some(a), Some(b), Some(share)) => (a - b).abs() <= b.abs() * share,
            _ => false,
        }
    }

    fn difference(&mut self, left: &Value, right: &Value) -> Option<Scalar> {
        self.algebra.subtract(left.scalar()?, right.scalar()?)
    }

    /// The factor, not zero, that turns `b` into `a`. False statements are not multiples.
    fn multiple(&mut self, a: &Scalar, b: &Scalar) -> Option<BigRational> {
        let has_variables = self.algebra.estimate(a).is_none();
        self.algebra.divide(a, b)?.rational().filter(|factor| has_variables && !factor.is_zero())
    }

    fn in_order(&mut self, given: &[Value], expected: &[Value]) -> bool {
        given.len() == expected.len() && given.iter().zip(expected).all(|(a, b)| self.is_same(a, b))
    }

    fn in_any_order(&mut self, given: &[Value], expected: &[Value]) -> bool {
        if given.len() != expected.len() {
            return false;
        }
        let mut left: Vec<_> = expected.iter().collect();
        for item in given {
            let Some(at) = left.iter().position(|other| self.is_same(item, other)) else {
                return false;
            };
            left.remove(at);
        }
        true
    }
}

impl Value {
    fn scalar(&self) -> Option<&Scalar> {
        if let Self::Scalar(scalar) = self { Some(scalar) } else { None }
    }
}

/// The values of `y = 2, x = 1` in the order of their names, if each has a name of its own.
fn by_name(items: &[Value]) -> Option<Vec<Value>> {
    let mut named = std::collections::BTreeMap::new();
    for item in items {
        let Value::Equation { subject: Some(Subject::Name(name)), right, .. } = item else {
            return None;
        };
        named.insert(name, right.as_ref().clone());
    }
    (named.len() == items.len() && named.len() > 1).then(|| named.into_values().collect())
}

fn subject(left: &Expr) -> Option<Subject> {
    match left {
        Expr::Symbol(name) if is_variable(left) => {
            Some(Subject::Name(name.split('_').next()?.into()))
        }
        Expr::Call(name, _) if name.chars().filter(char::is_ascii_alphabetic).count() == 1 => {
            Some(Subject::Name(name.clone()))
        }
        Expr::Sequence(_, items, _) if items.iter().all(is_variable) => {
            Some(Subject::Name(String::new()))
        }
        _ => {
            let is_number = |it: &Expr| matches!(it, Expr::Number(number) if !number.is_negative());
            (contains(left, is_variable) && !contains(left, is_number)).then_some(Subject::Formula)
        }
    }
}

fn is_variable(expression: &Expr) -> bool {
    matches!(expression, Expr::Symbol(name) if !matches!(name.as_str(), "π" | "e" | "i"))
}

fn contains(expression: &Expr, test: fn(&Expr) -> bool) -> bool {
    test(expression)
        || match expression {
            Expr::Negative(inner) | Expr::Quantity(inner, _) => contains(inner, test),
            Expr::Power(base, exponent) => contains(base, test) || contains(exponent, test),
            Expr::Sum(items) | Expr::Product(items) | Expr::Call(_, items) => {
                items.iter().any(|item| contains(item, test))
            }
            _ => false,
        }
}

/// The entries of a matrix, with a single factor or sign in front of it multiplied in.
fn matrix(expression: &Expr) -> Option<Vec<Vec<Expr>>> {
    const MAX_SCALED_ENTRIES: usize = 100;
    let (factor, inner) = match expression {
        Expr::Matrix(rows) => return Some(rows.clone()),
        Expr::Negative(inner) => (Expr::Number(super::algebra::ratio(-1, 1)), inner.as_ref()),
        Expr::Product(factors) if factors.len() == 2 => (factors[0].clone(), &factors[1]),
        _ => return None,
    };
    let rows = matrix(inner).filter(|rows| rows.iter().flatten().count() <= MAX_SCALED_ENTRIES)?;
    let scaled = |entry| Expr::Product(vec![factor.clone(), entry]);
    Some(rows.into_iter().map(|row| row.into_iter().map(scaled).collect()).collect())
}

//! Evaluates an expression to a scalar. Logarithms of rationals are split by primes, and
//! trigonometric functions are written with `e^(ix)`, from which their identities follow.

use std::f64::consts::{E, PI};

use num_rational::BigRational;
use num_traits::{One, Signed, ToPrimitive};

use super::algebra::{Algebra, Atom, Scalar, ratio, term};
use super::parse::Expr;
use super::units;

/// Larger factorials stay as they are written.
const MAX_FACTORIAL: i32 = 200;

impl Algebra {
    pub fn evaluate(&mut self, expression: &Expr) -> Option<Scalar> {
        match expression {
            Expr::Number(value) => self.spend_on(value).map(|()| value.clone().into()),
            Expr::Symbol(name) => self.symbol(name),
            Expr::Negative(value) => Some(self.evaluate(value)?.negated()),
            Expr::Sum(terms) => self.fold(terms, Self::add),
            Expr::Product(factors) => self.fold(factors, Self::multiply),
            Expr::Power(base, exponent) => {
                let (base, exponent) = (self.evaluate(base)?, self.evaluate(exponent)?);
                self.power(&base, &exponent)
            }
            Expr::Call(name, arguments) => {
                let arguments = arguments.iter().map(|it| self.evaluate(it));
                let arguments = arguments.collect::<Option<Vec<_>>>()?;
                self.call(name, &arguments)
            }
            Expr::Quantity(amount, unit) => {
                let amount = self.evaluate(amount)?;
                self.without_unit(&amount, unit)
            }
            _ => None,
        }
    }

    /// A percentage as a share, degrees as radians, and the `m` of `2 m` as the variable it may be.
    pub fn without_unit(&mut self, amount: &Scalar, unit: &str) -> Option<Scalar> {
        let size = match unit {
            units::PERCENT => ratio(1, 100).into(),
            units::DEGREES => self.half_turns(ratio(1, 180))?,
            _ if unit.len() == 1 => self.symbol(unit)?,
            _ => return None,
        };
        self.multiply(amount, &size)
    }

    fn fold(
        &mut self,
        items: &[Expr],
        combine: fn(&mut Self, &Scalar, &Scalar) -> Option<Scalar>,
    ) -> Option<Scalar> {
        let (first, rest) = items.split_first()?;
        rest.iter().try_fold(self.evaluate(first)?, |so_far, item| {
            let item = self.evaluate(item)?;
            combine(self, &so_far, &item)
        })
    }

    pub fn symbol(&mut self, name: &str) -> Option<Scalar> {
        let estimate = match name {
            "π" => Some(PI),
            "e" => Some(E),
            _ => None,
        };
        let rule = (name == "i").then(|| (ratio(2, 1), Scalar::from(-1).numerator));
        let takes_roots = estimate.is_some();
        self.atom(
            Atom { name: name.into(), estimate, takes_roots, rule, ..Atom::default() },
            One::one(),
        )
    }

    fn half_turns(&mut self, count: BigRational) -> Option<Scalar> {
        let pi = self.symbol("π")?;
        self.multiply(&pi, &count.into())
    }

    fn call(&mut self, name: &str, arguments: &[Scalar]) -> Option<Scalar> {
        let whole = |it: &Scalar| {
            let count = it.rational().filter(BigRational::is_integer)?.to_i32();
            count.filter(|count| (0..=MAX_FACTORIAL).contains(count))
        };
        let known = match (name, arguments) {
            ("abs", [x]) => return self.absolute(x),
            ("ln", [x]) => return self.logarithm(x),
            ("exp", [x]) => return self.symbol("e").and_then(|e| self.power(&e, x)),
            ("sin" | "cos" | "tan" | "cot" | "sec" | "csc" | "sinh" | "cosh" | "tanh", [x]) => {
                return self.trigonometric(name, x);
            }
            ("arcsin" | "arccos" | "arctan", [x]) => self.inverse(&name["arc".len()..], x),
            ("floor", [x]) => self.floor(x),
            ("ceil", [x]) => self.floor(&x.negated()).map(|it| it.negated()),
            ("!", [x]) => whole(x).and_then(|count| self.falling(x, count)),
            ("binom", [n, k]) => whole(k).and_then(|count| {
                let (numerator, denominator) = (self.falling(n, count)?, self.falling(k, count)?);
                self.divide(&numerator, &denominator)
            }),
            _ => None,
        };
        known.or_else(|| {
            let inverses =
                [("arcsin", f64::asin as fn(_) -> _), ("arccos", f64::acos), ("arctan", f64::atan)];
            let function = inverses.iter().find(|it| it.0 == name);
            let estimate = function.and_then(|it| Some(it.1(self.estimate(arguments.first()?)?)));
            let atom = Atom {
                name: name.into(),
                arguments: arguments.to_vec(),
                estimate,
                ..Atom::default()
            };
            self.atom(atom, One::one())
        })
    }

    /// `x (x - 1) (x - 2) ...` with `count` factors.
    fn falling(&mut self, x: &Scalar, count: i32) -> Option<Scalar> {
        (0..count).try_fold(1.into(), |product, taken| {
            let factor = self.subtract(x, &taken.into())?;
            self.multiply(&product, &factor)
        })
    }

    fn floor(&mut self, x: &Scalar) -> Option<Scalar> {
        if let Some(x) = x.rational() {
            return Some(x.floor().into());
        }
        let floor = Scalar::from(BigRational::from_float(self.estimate(x)?.floor())?);
        let excess = self.subtract(x, &floor)?;
        let room = self.subtract(&1.into(), &excess)?;
        (self.estimate(&excess)? > 0.0 && self.estimate(&room)? > 0.0).then_some(floor)
    }

    pub fn absolute(&mut self, x: &Scalar) -> Option<Scalar> {
        if let Some(estimate) = self.estimate(x) {
            return Some(if estimate < 0.0 { x.negated() } else { x.clone() });
        }
        let x =
            if x.numerator.values().next_back()?.is_negative() { x.negated() } else { x.clone() };
        let atom =
            Atom { name: "abs".into(), arguments: vec![x], takes_roots: true, ..Atom::default() };
        self.atom(atom, One::one())
    }

    fn logarithm(&mut self, x: &Scalar) -> Option<Scalar> {
        let mut sum = Scalar::from(0);
        for (base, count) in self.factors(x).unwrap_or_else(|| vec![(x.clone(), One::one())]) {
            let log = if self.only_atom(&base).is_some_and(|atom| atom.name == "e") {
                1.into()
            } else {
                let estimate = self.estimate(&base).map(f64::ln);
                let atom =
                    Atom { name: "ln".into(), arguments: vec![base], estimate, ..Atom::default() };
                self.atom(atom, One::one())?
            };
            let log = self.multiply(&log, &count.into())?;
            sum = self.add(&sum, &log)?;
        }
        Some(sum)
    }

    /// A single positive term as a product of powers of primes and positive constants.
    fn factors(&mut self, x: &Scalar) -> Option<Vec<(Scalar, BigRational)>> {
        let mut factors = Vec::new();
        for (part, direction) in [(&x.numerator, 1), (&x.denominator, -1)] {
            let only = part.first_key_value().filter(|(_, it)| part.len() == 1 && it.is_positive());
            let (monomial, coefficient) = only?;
            let primes = self.primes(coefficient)?.into_iter();
            factors.extend(primes.map(|(prime, count)| (prime, ratio(count * direction, 1))));
            for (at, exponent) in monomial {
                let atom = &self.atoms[*at];
                if !atom.takes_roots {
                    return None;
                }
                let base = match &atom.rule {
                    Some((_, radicand)) => radicand.clone(),
                    None => term([(*at, One::one())].into(), One::one()),
                };
                factors.push((base.into(), exponent * ratio(direction, 1)));
            }
        }
        Some(factors)
    }

    fn trigonometric(&mut self, name: &str, x: &Scalar) -> Option<Scalar> {
        let unit = if name.ends_with('h') { 1.into() } else { self.symbol("i")? };
        let (e, angle) = (self.symbol("e")?, self.multiply(&unit, x)?);
        let (forth, back) = (self.power(&e, &angle)?, self.power(&e, &angle.negated())?);
        let (cosine, sine) = (self.add(&forth, &back)?, self.subtract(&forth, &back)?);
        let (sine, two) = (self.divide(&sine, &unit)?, Scalar::from(2));
        let (numerator, denominator) = match name.trim_end_matches('h') {
            "sin" => (sine, two),
            "cos" => (cosine, two),
            "tan" => (sine, cosine),
            "cot" => (cosine, sine),
            "sec" => (two, cosine),
            _ => (two, sine),
        };
        let value = self.divide(&numerator, &denominator)?;
        self.real(value)
    }

    /// Clears `i` from a denominator that is a multiple of it, so that a real value looks real.
    fn real(&mut self, value: Scalar) -> Option<Scalar> {
        let i = self.symbol("i")?;
        let turned = self.multiply(
            &value,
            &Scalar { numerator: i.numerator.clone(), denominator: i.numerator },
        )?;
        Some(if self.estimate(&turned).is_some() { turned } else { value })
    }

    /// The multiple of 15 degrees, in the principal range, at which `function` gives `x`.
    fn inverse(&mut self, function: &str, x: &Scalar) -> Option<Scalar> {
        let estimate = self.estimate(x)?;
        let angle = match function {
            "sin" => estimate.asin(),
            "cos" => estimate.acos(),
            _ => estimate.atan(),
        };
        let angle = self.half_turns(ratio((angle / PI * 12.0).round() as i32, 12))?;
        let value = self.trigonometric(function, &angle)?;
        self.equal(&value, x)?.then_some(angle)
    }
}

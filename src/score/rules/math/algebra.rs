//! Exact arithmetic on quotients of polynomials with rational coefficients.
//!
//! The indeterminates are atoms: variables, constants, roots and calls that do not simplify. An
//! atom may have one rule, such as `i^2 = -1`, which multiplication applies. Two quotients are equal
//! when their cross products are the same polynomial. `None` means undefined, or past a limit.

use std::collections::BTreeMap;

use num_bigint::BigInt;
use num_rational::BigRational;
use num_traits::{One, Signed, ToPrimitive, Zero};

/// The work allowed for one comparison. An operation on small numbers costs [`STEP`].
const MAX_WORK: u64 = 2_000_000;
const STEP: u64 = 40;

/// The most bits in a numerator and its denominator together.
const MAX_BITS: u64 = 20_000;

/// The most atoms in one comparison, which also bounds how deeply their rules recurse.
const MAX_ATOMS: usize = 128;

/// The positive exponent of each atom, by its index.
pub type Monomial = BTreeMap<usize, BigRational>;

/// The coefficient, never zero, of each monomial.
pub type Polynomial = BTreeMap<Monomial, BigRational>;

/// A quotient that need not be in lowest terms. A constant denominator is always 1.
#[derive(Debug, Clone)]
pub struct Scalar {
    pub numerator: Polynomial,
    pub denominator: Polynomial,
}

#[derive(Debug, Clone, Default)]
pub struct Atom {
    pub name: String,
    pub arguments: Vec<Scalar>,
    /// Known for real constants. It decides signs and tolerances, never equality.
    pub estimate: Option<f64>,
    /// Whether `(a^x)^y` is `a^(xy)`, as it is for what cannot be negative.
    pub takes_roots: bool,
    /// A power of the atom, and what it equals in terms of earlier atoms.
    pub rule: Option<(BigRational, Polynomial)>,
}

#[derive(Default)]
pub struct Algebra {
    pub atoms: Vec<Atom>,
    work: u64,
}

pub fn ratio(numerator: i32, denominator: i32) -> BigRational {
    BigRational::new(numerator.into(), denominator.into())
}

pub fn term(monomial: Monomial, coefficient: BigRational) -> Polynomial {
    if coefficient.is_zero() { Polynomial::new() } else { [(monomial, coefficient)].into() }
}

impl From<Polynomial> for Scalar {
    fn from(numerator: Polynomial) -> Self {
        Self { numerator, denominator: term(Monomial::new(), One::one()) }
    }
}

impl From<BigRational> for Scalar {
    fn from(value: BigRational) -> Self {
        term(Monomial::new(), value).into()
    }
}

impl From<i32> for Scalar {
    fn from(value: i32) -> Self {
        ratio(value, 1).into()
    }
}

impl Scalar {
    pub fn rational(&self) -> Option<BigRational> {
        let mut pairs = self.numerator.iter().zip(&self.denominator);
        let Some(((_, numerator), (_, denominator))) = pairs.clone().next() else {
            return Some(Zero::zero());
        };
        let value = if denominator.is_one() { numerator.clone() } else { numerator / denominator };
        let is_multiple = self.numerator.len() == self.denominator.len()
            && self.numerator.keys().eq(self.denominator.keys())
            && pairs
                .by_ref()
                .skip(1)
                .all(|((_, numerator), (_, denominator))| *numerator == denominator * &value);
        is_multiple.then_some(value)
    }

    pub fn negated(&self) -> Self {
        let numerator =
            self.numerator.iter().map(|(monomial, it)| (monomial.clone(), -it)).collect();
        Self { numerator, denominator: self.denominator.clone() }
    }

    pub fn inverted(&self) -> Option<Self> {
        (!self.numerator.is_empty()).then(|| Self {
            numerator: self.denominator.clone(),
            denominator: self.numerator.clone(),
        })
    }

    pub fn is_polynomial(&self) -> bool {
        self.denominator.iter().all(|(monomial, it)| monomial.is_empty() && it.is_one())
    }
}

impl Algebra {
    /// Counts `steps` against [`MAX_WORK`]. `None` once that is used up.
    pub fn spend(&mut self, steps: u64) -> Option<()> {
        self.work = self.work.saturating_add(steps.saturating_mul(STEP));
        (self.work <= MAX_WORK).then_some(())
    }

    /// Counts the work of computing `value`: reducing a fraction is quadratic in its length.
    pub fn spend_on(&mut self, value: &BigRational) -> Option<()> {
        let bits = value.numer().bits() + value.denom().bits();
        self.work += bits * bits / 2048;
        self.spend(1)?;
        (bits <= MAX_BITS).then_some(())
    }

    /// The atom to the power of `exponent`, which is positive.
    pub fn atom(&mut self, atom: Atom, exponent: BigRational) -> Option<Scalar> {
        let mut found = None;
        for at in 0..self.atoms.len() {
            let known = &self.atoms[at];
            if known.name == atom.name && known.arguments.len() == atom.arguments.len() {
                let mut pairs = known.arguments.clone().into_iter().zip(&atom.arguments);
                if pairs.try_fold(true, |so_far, (a, b)| Some(so_far && self.equal(&a, b)?))? {
                    found = Some(at);
                    break;
                }
            }
        }
        let at = match found {
            Some(at) => at,
            None if self.atoms.len() >= MAX_ATOMS => return None,
            None => {
                self.atoms.push(atom);
                self.atoms.len() - 1
            }
        };
        self.reduce([(at, exponent)].into(), One::one()).map(Scalar::from)
    }

    pub fn equal(&mut self, a: &Scalar, b: &Scalar) -> Option<bool> {
        self.spend(1)?;
        if a.denominator == b.denominator {
            return Some(a.numerator == b.numerator);
        }
        Some(
            self.times(&a.numerator, &b.denominator)?
                == self.times(&b.numerator, &a.denominator)?,
        )
    }

    pub fn add(&mut self, a: &Scalar, b: &Scalar) -> Option<Scalar> {
        let (mut numerator, more, denominator) = if a.denominator == b.denominator {
            self.spend(a.numerator.len() as u64 / 8)?;
            (a.numerator.clone(), b.numerator.clone(), a.denominator.clone())
        } else {
            let denominator = self.times(&a.denominator, &b.denominator)?;
            (
                self.times(&a.numerator, &b.denominator)?,
                self.times(&b.numerator, &a.denominator)?,
                denominator,
            )
        };
        self.accumulate(&mut numerator, more)?;
        self.quotient(numerator, denominator)
    }

    pub fn subtract(&mut self, a: &Scalar, b: &Scalar) -> Option<Scalar> {
        self.add(a, &b.negated())
    }

    pub fn multiply(&mut self, a: &Scalar, b: &Scalar) -> Option<Scalar> {
        let (numerator, denominator) =
            (self.times(&a.numerator, &b.numerator)?, self.times(&a.denominator, &b.denominator)?);
        self.quotient(numerator, denominator)
    }

    pub fn divide(&mut self, a: &Scalar, b: &Scalar) -> Option<Scalar> {
        self.multiply(a, &b.inverted()?)
    }

    pub fn whole_power(&mut self, base: &Scalar, exponent: &BigInt) -> Option<Scalar> {
        let base = if exponent.is_positive() { base.clone() } else { base.inverted()? };
        let mut result = Scalar::from(1);
        for bit in (0..exponent.bits()).rev() {
            result = self.multiply(&result, &result)?;
            if exponent.magnitude().bit(bit) {
                result = self.multiply(&result, &base)?;
            }
        }
        Some(result)
    }

    /// The value of a real constant, unless rounding could have changed its sign.
    pub fn estimate(&self, value: &Scalar) -> Option<f64> {
        let of = |polynomial: &Polynomial| {
            let (mut sum, mut size) = (0.0, 0.0);
            for (monomial, coefficient) in polynomial {
                let mut product = coefficient.to_f64()?;
                for (atom, exponent) in monomial {
                    product *= self.atoms[*atom].estimate?.powf(exponent.to_f64()?);
                }
                (sum, size) = (sum + product, size + product.abs());
            }
            (polynomial.is_empty() || sum.abs() > size * 1e-9).then_some(sum)
        };
        Some(of(&value.numerator)? / of(&value.denominator)?).filter(|it: &f64| it.is_finite())
    }

    fn quotient(&mut self, numerator: Polynomial, denominator: Polynomial) -> Option<Scalar> {
        let quotient = Scalar { numerator, denominator };
        match quotient.denominator.last_key_value()? {
            (monomial, constant) if monomial.is_empty() && !constant.is_one() => self
                .times(&quotient.numerator, &term(Monomial::new(), constant.recip()))
                .map(Scalar::from),
            _ => Some(quotient),
        }
    }

    fn accumulate(&mut self, sum: &mut Polynomial, more: Polynomial) -> Option<()> {
        for (monomial, mut coefficient) in more {
            if let Some(known) = sum.remove(&monomial) {
                coefficient += known;
                self.spend_on(&coefficient)?;
            }
            if !coefficient.is_zero() {
                sum.insert(monomial, coefficient);
            }
        }
        Some(())
    }

    fn times(&mut self, a: &Polynomial, b: &Polynomial) -> Option<Polynomial> {
        let mut product = Polynomial::new();
        for (left, x) in a {
            for (right, y) in b {
                let mut monomial = left.clone();
                for (atom, exponent) in right {
                    *monomial.entry(*atom).or_insert_with(Zero::zero) += exponent;
                }
                let reduced = self.reduce(monomial, x * y)?;
                self.accumulate(&mut product, reduced)?;
            }
        }
        Some(product)
    }

    /// One term, with the rules of its atoms applied.
    fn reduce(&mut self, mut monomial: Monomial, coefficient: BigRational) -> Option<Polynomial> {
        for number in monomial.values().chain([&coefficient]) {
            self.spend_on(number)?;
        }
        let applies = monomial.iter().find_map(|(atom, exponent)| {
            let (power, value) = self.atoms[*atom].rule.as_ref().filter(|it| *exponent >= it.0)?;
            Some((*atom, (exponent / power).to_integer(), exponent % power, value.clone()))
        });
        let Some((atom, count, left, value)) = applies else {
            return Some(term(monomial, coefficient));
        };
        if left.is_zero() {
            monomial.remove(&atom);
        } else {
            monomial.insert(atom, left);
        }
        let replacement = self.whole_power(&value.into(), &count)?;
        self.times(&term(monomial, coefficient), &replacement.numerator)
    }
}

//! Powers and roots. Those of rationals are split by primes, which gives each one form.

use num_bigint::BigInt;
use num_integer::Integer;
use num_rational::BigRational;
use num_traits::{One, Signed, ToPrimitive, Zero};

use super::algebra::{Algebra, Atom, Monomial, Polynomial, Scalar, ratio, term};

/// Trial division stops here, and what is left of a number is taken for a prime.
const MAX_DIVISOR: u32 = 10_000;

impl Algebra {
    pub fn power(&mut self, base: &Scalar, exponent: &Scalar) -> Option<Scalar> {
        if let Some(exponent) = exponent.rational() {
            return self.rational_power(base, &exponent);
        }
        if !exponent.is_polynomial() {
            return self.exponential(base, exponent, &One::one());
        }
        exponent.numerator.iter().try_fold(1.into(), |product, (monomial, count)| {
            let factor = if monomial.is_empty() {
                self.rational_power(base, count)?
            } else {
                self.exponential(base, &term(monomial.clone(), One::one()).into(), count)?
            };
            self.multiply(&product, &factor)
        })
    }

    /// `base^(exponent * count)`, for an exponent that is not rational.
    fn exponential(
        &mut self,
        base: &Scalar,
        exponent: &Scalar,
        count: &BigRational,
    ) -> Option<Scalar> {
        let is_e = self.only_atom(base).is_some_and(|atom| atom.name == "e");
        if let Some(log) = self.only_atom(exponent).filter(|atom| is_e && atom.name == "ln") {
            return self.rational_power(&log.arguments.first()?.clone(), count);
        }
        if is_e {
            let (i, pi) = (self.symbol("i")?, self.symbol("π")?);
            let half_turn = self.multiply(&i, &pi)?;
            if self.equal(exponent, &half_turn)? {
                return self.root_of_unity(count);
            }
        }
        let factors = match base.rational().filter(Signed::is_positive) {
            Some(base) => self.primes(&base)?,
            None => vec![(base.clone(), 1)],
        };
        factors.into_iter().try_fold(1.into(), |product, (base, times)| {
            let positive = self.estimate(&base).filter(|it| *it > 0.0);
            let estimate = match (positive, self.estimate(exponent)) {
                (Some(base), Some(exponent)) => Some(base.powf(exponent)),
                _ => None,
            };
            let atom = Atom {
                name: "^".into(),
                estimate,
                takes_roots: positive.is_some(),
                arguments: vec![base, exponent.clone()],
                rule: None,
            };
            let factor = self.signed_power(atom, count * ratio(times, 1))?;
            self.multiply(&product, &factor)
        })
    }

    fn signed_power(&mut self, atom: Atom, exponent: BigRational) -> Option<Scalar> {
        let power = self.atom(atom, exponent.abs())?;
        if exponent.is_negative() { self.divide(&1.into(), &power) } else { Some(power) }
    }

    /// `e^(iπ * half_turns)`, in radicals for a multiple of 15 degrees.
    fn root_of_unity(&mut self, half_turns: &BigRational) -> Option<Scalar> {
        let angle = half_turns - (half_turns / ratio(2, 1)).floor() * ratio(2, 1);
        let steps = &angle * ratio(12, 1);
        if !steps.is_integer() {
            let rule = Some((ratio(1, 2), self.symbol("i")?.numerator));
            return self.atom(Atom { name: "e^iπ".into(), rule, ..Atom::default() }, angle);
        }
        let six = self.rational_power(&6.into(), &ratio(1, 2))?;
        let two = self.rational_power(&2.into(), &ratio(1, 2))?;
        let (cosine, sine) = (self.add(&six, &two)?, self.subtract(&six, &two)?);
        let i = self.symbol("i")?;
        let imaginary = self.multiply(&i, &sine)?;
        let step = self.add(&cosine, &imaginary)?;
        let step = self.divide(&step, &4.into())?;
        self.whole_power(&step, steps.numer())
    }

    pub fn rational_power(&mut self, base: &Scalar, exponent: &BigRational) -> Option<Scalar> {
        if exponent.is_integer() {
            return self.whole_power(base, exponent.numer());
        }
        let (mut numerator, mut denominator) =
            (Scalar::from(base.numerator.clone()), Scalar::from(base.denominator.clone()));
        if self.is_negative(&denominator) {
            (numerator, denominator) = (numerator.negated(), denominator.negated());
        }
        let (numerator, denominator) =
            (self.root(&numerator, &exponent.abs())?, self.root(&denominator, &exponent.abs())?);
        if exponent.is_negative() {
            self.divide(&denominator, &numerator)
        } else {
            self.divide(&numerator, &denominator)
        }
    }

    /// A polynomial to a positive power that is not whole. Odd roots of negatives are real.
    fn root(&mut self, base: &Scalar, exponent: &BigRational) -> Option<Scalar> {
        let is_square_root = *exponent.denom() == 2.into();
        if base.numerator.is_empty() {
            return Some(0.into());
        }
        if self.is_negative(base) {
            let unit = if exponent.denom().is_odd() {
                (-1).into()
            } else {
                let i = self.symbol("i")?;
                if !is_square_root {
                    return None;
                }
                i
            };
            let sign = self.whole_power(&unit, exponent.numer())?;
            let size = self.root(&base.negated(), exponent)?;
            return self.multiply(&sign, &size);
        }
        if is_square_root && let Some(root) = self.denested(&base.numerator) {
            return self.whole_power(&root, exponent.numer());
        }
        let content = base.numerator.values().fold(BigRational::zero(), |content, it| {
            BigRational::new(content.numer().gcd(it.numer()), content.denom().lcm(it.denom()))
        });
        let rest = self.divide(base, &content.clone().into())?;
        let mut root = self.primitive_root(&rest, exponent)?;
        for (prime, times) in self.primes(&content)? {
            let factor = self.radical(prime, exponent * ratio(times, 1))?;
            root = self.multiply(&root, &factor)?;
        }
        Some(root)
    }

    /// [`Algebra::root`] of a polynomial whose coefficients are whole and have no common factor.
    fn primitive_root(&mut self, base: &Scalar, exponent: &BigRational) -> Option<Scalar> {
        let only = base
            .numerator
            .first_key_value()
            .filter(|(_, it)| base.numerator.len() == 1 && it.is_one());
        let Some((monomial, _)) = only else { return self.radical(base.clone(), exponent.clone()) };
        let (free, bound): (Monomial, Monomial) =
            monomial.clone().into_iter().partition(|(atom, _)| self.atoms[*atom].takes_roots);
        let free =
            term(free.into_iter().map(|(atom, it)| (atom, it * exponent)).collect(), One::one());
        let bound = match bound.first_key_value() {
            None => 1.into(),
            Some((atom, power)) if bound.len() == 1 => {
                let mut base = term([(*atom, One::one())].into(), One::one()).into();
                if power.numer().is_even() && exponent.denom().is_even() {
                    base = self.absolute(&base)?;
                }
                self.radical(base, power * exponent)?
            }
            Some(_) => self.radical(term(bound, One::one()).into(), exponent.clone())?,
        };
        self.multiply(&free.into(), &bound)
    }

    fn radical(&mut self, base: Scalar, exponent: BigRational) -> Option<Scalar> {
        let estimate = self.estimate(&base);
        let rule = Some((One::one(), base.numerator.clone()));
        let takes_roots = estimate.is_some();
        let atom = Atom { name: "√".into(), arguments: vec![base], estimate, takes_roots, rule };
        self.signed_power(atom, exponent)
    }

    /// The square root of `a + b√c` as a sum of two roots, where `a² - b²c` is a square.
    fn denested(&mut self, base: &Polynomial) -> Option<Scalar> {
        let whole = base.get(&Monomial::new()).filter(|it| base.len() == 2 && it.is_positive())?;
        let surd =
            base.last_key_value().map(|(monomial, it)| term(monomial.clone(), it.clone()))?.into();
        let sign = if self.estimate(&surd)? < 0.0 { -1 } else { 1 };
        let gap = whole * whole - self.multiply(&surd, &surd)?.rational()?;
        let gap = self.rational_power(&gap.into(), &ratio(1, 2))?.rational()?;
        let mut half =
            |it: BigRational| self.rational_power(&(it / ratio(2, 1)).into(), &ratio(1, 2));
        let (larger, smaller) = (half(whole + &gap)?, half(whole - &gap)?);
        let smaller = self.multiply(&smaller, &sign.into())?;
        self.add(&larger, &smaller)
    }

    /// The prime factors of a positive rational, with negative counts for its denominator.
    pub fn primes(&mut self, value: &BigRational) -> Option<Vec<(Scalar, i32)>> {
        let mut factors = Vec::new();
        for (mut rest, direction) in [(value.numer().clone(), 1), (value.denom().clone(), -1)] {
            let mut found = |prime: BigInt, count: i32| {
                factors.push((BigRational::from_integer(prime).into(), count * direction));
            };
            for divisor in 2..MAX_DIVISOR {
                if rest.to_u32().is_some_and(|rest| rest < divisor * divisor) {
                    break;
                }
                self.spend(u64::from(divisor % 32 == 0) * (1 + rest.bits() / 1024))?;
                let mut count = 0;
                while (&rest % divisor).is_zero() {
                    self.spend(1)?;
                    (rest, count) = (rest / divisor, count + 1);
                }
                if count > 0 {
                    found(divisor.into(), count);
                }
            }
            match rest.sqrt() {
                _ if rest.is_one() => {}
                root if &root * &root == rest => found(root, 2),
                _ => found(rest, 1),
            }
        }
        Some(factors)
    }

    fn is_negative(&self, x: &Scalar) -> bool {
        match x.rational() {
            Some(exact) => exact.is_negative(),
            None => self.estimate(x).is_some_and(|estimate| estimate < 0.0),
        }
    }

    pub fn only_atom(&self, x: &Scalar) -> Option<&Atom> {
        let (monomial, coefficient) = x.numerator.first_key_value()?;
        let (at, exponent) = monomial.first_key_value()?;
        let is_alone = x.is_polynomial() && x.numerator.len() == 1 && monomial.len() == 1;
        (is_alone && coefficient.is_one() && exponent.is_one()).then(|| &self.atoms[*at])
    }
}

//! The value of a numeric answer.

use num_rational::BigRational;

use super::number::{Number, is_close};
use super::unit::Unit;

pub struct Amount {
    pub value: BigRational,
    pub percent: bool,
    pub unit: Option<Unit>,
}

impl Amount {
    pub fn of(number: &Number) -> Option<Self> {
        Some(Self { value: number.value()?, percent: number.percent, unit: None })
    }

    /// `35%` matches both 35 and 0.35, since questions ask for either.
    pub fn matches(&self, expected: &Self, tolerance: Option<&BigRational>) -> bool {
        if self.unit.zip(expected.unit).is_some_and(|(a, b)| !a.agrees_with(b)) {
            return false;
        }
        let share = |it: &Self| &it.value / BigRational::from_integer(100.into());
        is_close(&self.value, &expected.value, tolerance)
            || match (self.percent, expected.percent) {
                (true, false) => is_close(&share(self), &expected.value, tolerance),
                (false, true) => is_close(&self.value, &share(expected), tolerance),
                _ => false,
            }
    }
}

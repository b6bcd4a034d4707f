//! How often two raters say the same of the same things.

use std::collections::BTreeMap;

use serde::Serialize;

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize)]
pub struct Agreement {
    /// How many things both rated.
    pub compared: u64,
    /// The share of them on which they agree.
    pub agreement: Option<f64>,
    /// Cohen's. `None` if both always said one and the same thing, as chance alone would have it.
    pub kappa: Option<f64>,
}

impl Agreement {
    pub fn of<T: Ord>(pairs: impl IntoIterator<Item = (T, T)>) -> Self {
        let (mut uses, mut compared, mut agreed) = (BTreeMap::<T, [u64; 2]>::new(), 0_u64, 0);
        for (first, second) in pairs {
            compared += 1;
            agreed += u64::from(first == second);
            uses.entry(first).or_default()[0] += 1;
            uses.entry(second).or_default()[1] += 1;
        }
        // Counted over every way to pair a rating of the first with one of the second.
        let by_chance: u64 = uses.values().map(|[first, second]| first * second).sum();
        let beyond_chance = (agreed * compared) as f64 - by_chance as f64;
        let possible = compared * compared - by_chance;
        Self {
            compared,
            agreement: (compared > 0).then(|| agreed as f64 / compared as f64),
            kappa: (possible > 0).then(|| beyond_chance / possible as f64),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::super::assert_close;
    use super::*;

    #[test]
    fn kappa_takes_away_the_agreement_that_chance_gives() {
        let counts = [((1, 1), 50), ((1, 0), 10), ((0, 1), 2), ((0, 0), 38)];
        let found = Agreement::of(counts.into_iter().flat_map(|(pair, count)| vec![pair; count]));
        assert_eq!(found.agreement, Some(0.88));
        assert_close(found.kappa.unwrap(), 0.7581, 5e-5);
        assert_eq!(Agreement::of([(1, 0), (0, 1)]).kappa, Some(-1.0));
    }

    #[test]
    fn what_cannot_be_known_is_none() {
        assert_eq!(Agreement::of([(1, 1); 5]).kappa, None);
        assert_eq!(Agreement::of::<u8>([]), Agreement::default());
    }
}

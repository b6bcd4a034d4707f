//! Python's `random.Random`, so that a shuffle picks the tasks that it picks in verifiers.

use mt19937::MT19937;
use rand_core::Rng;

use crate::types::Digest;

pub struct Random(MT19937);

impl Random {
    /// Seeds as Python does from an integer: with its 32-bit words, lowest first.
    pub fn new(seed: u64) -> Self {
        let (low, high) = (seed as u32, (seed >> 32) as u32);
        let words: &[u32] = if high == 0 { &[low] } else { &[low, high] };
        Self(MT19937::new_with_slice_seed(words))
    }

    /// The same for one key and seed, wherever the task stands among the others.
    pub fn for_task(key: &str, seed: u64) -> Self {
        let digest = Digest::of_fields([key.as_bytes(), &seed.to_be_bytes()]);
        Self::new(u128::from_be_bytes(digest.0) as u64)
    }

    /// A number in `0..bound`, for a `bound` of 1 or more.
    pub fn below(&mut self, bound: u32) -> u32 {
        loop {
            let draw = self.0.next_u32() >> bound.leading_zeros();
            if draw < bound {
                return draw;
            }
        }
    }

    /// Shuffles fewer than 2^32 items.
    pub fn shuffle<T>(&mut self, items: &mut [T]) {
        for last in (1..items.len()).rev() {
            items.swap(last, self.below(last as u32 + 1) as usize);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn first_ten(seed: u64, len: u32) -> Vec<u32> {
        let mut items: Vec<_> = (0..len).collect();
        Random::new(seed).shuffle(&mut items);
        items[..10].to_vec()
    }

    /// The expected orders are CPython's, from `random.Random(seed).shuffle(list(range(len)))`.
    #[test]
    fn shuffles_as_python_does() {
        assert_eq!(first_ten(0, 10), [7, 8, 1, 5, 3, 4, 2, 0, 9, 6]);
        assert_eq!(first_ten(42, 5000), [1383, 1881, 4901, 1524, 4654, 960, 431, 376, 297, 716]);
        assert_eq!(first_ten((1 << 40) + 7, 100), [8, 77, 21, 34, 38, 35, 75, 18, 25, 11]);
    }
}

//! How pages write numbers, times and short texts. What is unknown is a dash, never a zero.

use std::borrow::Borrow;

use jiff::Timestamp;
use serde_json::Value;

use super::unprintable::spelled_out;
use crate::report::numbers;

const UNKNOWN: &str = "–";

pub trait Figure {
    fn known(&self) -> Option<f64>;

    /// A mean or a score.
    fn decimal(&self) -> String {
        written(self, numbers::decimal)
    }

    /// As [`Figure::decimal`], without zeros at the end.
    fn short(&self) -> String {
        self.beside(1.0)
    }

    /// As [`Figure::short`], for a reward that is shown as having passed `threshold` or not.
    fn beside(&self, threshold: impl Borrow<f64>) -> String {
        let text = written(self, |value| numbers::beside(value, *threshold.borrow()));
        if text.contains('.') && !text.contains('e') {
            text.trim_end_matches('0').trim_end_matches('.').into()
        } else {
            text
        }
    }

    fn signed(&self) -> String {
        let sign = if self.known().is_some_and(|value| value > 0.0) { "+" } else { "" };
        format!("{sign}{}", self.decimal())
    }

    fn whole(&self) -> String {
        written(self, |value| numbers::count(value.round() as u64))
    }

    fn counted(&self, noun: &str) -> String {
        written(self, |value| numbers::counted(value.round() as u64, noun))
    }

    fn dollars(&self) -> String {
        written(self, numbers::dollars)
    }

    /// Dollars that leave out so many calls.
    fn cost(&self, unpriced_calls: impl Borrow<u64>) -> String {
        written(self, |known| numbers::cost(known, *unpriced_calls.borrow()))
    }

    fn millis(&self) -> String {
        written(self, numbers::millis)
    }
}

fn written(figure: &(impl Figure + ?Sized), write: impl Fn(f64) -> String) -> String {
    figure.known().map_or_else(|| UNKNOWN.into(), write)
}

macro_rules! figures {
    ($($number:ty),*) => {$(
        impl Figure for $number {
            fn known(&self) -> Option<f64> {
                Some(*self as f64)
            }
        }
    )*};
}

figures!(f64, u64, u32, usize);

impl<T: Figure> Figure for Option<T> {
    fn known(&self) -> Option<f64> {
        self.as_ref()?.known()
    }
}

pub trait TimeAgo {
    fn ago(&self) -> String;
}

impl TimeAgo for Timestamp {
    fn ago(&self) -> String {
        match Timestamp::now().duration_since(*self).as_mins() {
            ..1 => "just now".into(),
            minutes @ ..60 => format!("{minutes} min ago"),
            minutes @ ..2880 => format!("{} h ago", minutes / 60),
            minutes @ ..43200 => format!("{} days ago", minutes / 1440),
            _ => self.strftime("%F").to_string(),
        }
    }
}

pub trait Excerpt {
    /// At most `limit` characters, with an ellipsis if there were more. None of them is invisible.
    fn brief(&self, limit: usize) -> String;

    fn in_full(&self) -> String {
        self.brief(usize::MAX)
    }
}

impl Excerpt for str {
    fn brief(&self, limit: usize) -> String {
        match self.char_indices().nth(limit) {
            Some((end, _)) => spelled_out(&self[..end]) + "…",
            None => spelled_out(self),
        }
    }
}

/// A string goes without its quotes.
impl Excerpt for Value {
    fn brief(&self, limit: usize) -> String {
        self.as_str().map_or_else(|| format!("{self:#}").brief(limit), |text| text.brief(limit))
    }
}

impl<T: Borrow<String>> Excerpt for Option<T> {
    fn brief(&self, limit: usize) -> String {
        self.as_ref().map_or_else(|| UNKNOWN.into(), |text| text.borrow().brief(limit))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn neither_a_small_number_nor_an_unknown_one_is_shown_as_zero() {
        let values = [Some(0.0), Some(100.0), Some(0.25), Some(2e-10), None];
        assert_eq!(values.map(|value| value.short()), ["0", "100", "0.25", "2.0e-10", "–"]);
        assert_eq!([Some(0.00001), None].map(|cost| cost.dollars()), ["under $0.0001", "–"]);
    }
}

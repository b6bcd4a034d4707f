//! How figures are written, on a terminal and on a page alike. A small one is never shown as zero.

use indicatif::HumanCount;

use crate::stats::reaches;

/// A mean or a score. One that is short of 1 is not rounded up to it.
pub fn decimal(value: f64) -> String {
    beside(value, 1.0)
}

/// As [`decimal`], with the digits that it takes to stay on its own side of `threshold` too.
pub fn beside(value: f64, threshold: f64) -> String {
    let is_true = |text: &String| {
        let agrees = |shown: f64, limit: f64| reaches(shown, limit) == reaches(value, limit);
        text.parse().is_ok_and(|shown| agrees(shown, 1.0) && agrees(shown, threshold))
    };
    let usual = match value.abs() {
        0.0 => "0.000".into(),
        0.0005..100.0 => format!("{value:.3}"),
        100.0..1e9 => format!("{value:.1}"),
        _ => format!("{value:.1e}"),
    };
    let longer = (4..=12).map(|digits| format!("{value:.digits$}"));
    std::iter::once(usual).chain(longer).find(is_true).unwrap_or_else(|| value.to_string())
}

pub fn count(count: u64) -> String {
    HumanCount(count).to_string()
}

pub fn counted(number: u64, noun: &str) -> String {
    format!("{} {noun}{}", count(number), if number == 1 { "" } else { "s" })
}

pub fn dollars(cost: f64) -> String {
    match cost {
        0.0 | 1.0.. => format!("${cost:.2}"),
        0.0001.. => format!("${cost:.4}"),
        _ => "under $0.0001".into(),
    }
}

/// A sum that leaves out so many calls, which have no price.
pub fn cost(known: f64, unpriced_calls: u64) -> String {
    match (unpriced_calls, known) {
        (0, _) => dollars(known),
        (_, ..0.0001) => format!("at least {}", dollars(0.0)),
        _ => format!("at least {}", dollars(known)),
    }
}

pub fn millis(millis: f64) -> String {
    match millis {
        ..1e3 => format!("{millis:.0} ms"),
        ..120e3 => format!("{:.1} s", millis / 1e3),
        _ => format!("{:.1} min", millis / 60e3),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rounding_never_crosses_one_or_the_threshold() {
        let shown = [0.9994, 0.9998, 0.99999991, 0.7 + 0.2 + 0.1].map(decimal);
        assert_eq!(shown, ["0.999", "0.9998", "0.9999999", "1.000"]);
        assert_eq!([beside(0.49996, 0.5), beside(0.6664, 0.6663)], ["0.49996", "0.6664"]);
        assert_eq!([beside(99.99999, 100.0), beside(0.25, 0.5)], ["99.99999", "0.250"]);
    }
}

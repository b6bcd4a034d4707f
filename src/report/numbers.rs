//! How figures are written, on a terminal and on a page alike. A small one is never shown as zero.

use indicatif::HumanCount;

/// A mean or a score.
pub fn decimal(value: f64) -> String {
    match value.abs() {
        0.0 => "0.000".into(),
        0.0005..100.0 => format!("{value:.3}"),
        100.0..1e9 => format!("{value:.1}"),
        _ => format!("{value:.1e}"),
    }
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

pub fn millis(millis: f64) -> String {
    match millis {
        ..1e3 => format!("{millis:.0} ms"),
        ..120e3 => format!("{:.1} s", millis / 1e3),
        _ => format!("{:.1} min", millis / 60e3),
    }
}

//! The unit beside a number in prose. Units are compared, never converted.

use super::script::strip_any;
use super::unit_names;

/// Units beyond those that `math` must tell from variables. A final `s` is ignored.
const MORE_SPELLINGS: [&str; 36] = [
    "day",
    "week",
    "month",
    "year yr",
    "ms millisecond",
    "nm nanometer nanometre",
    "dm",
    "µm μm micrometer micrometre",
    "ton tonne",
    "gal gallon",
    "quart",
    "pint",
    "cup",
    "acre",
    "ha hectare",
    "dollar usd",
    "euro eur €",
    "yen ¥",
    "rupee ₹",
    "°C celsius ℃",
    "°F fahrenheit ℉",
    "K kelvin",
    "J joule",
    "kJ kilojoule",
    "W watt",
    "kW kilowatt",
    "kWh",
    "N newton",
    "V volt",
    "Pa pascal",
    "kPa",
    "Hz hertz",
    "kHz",
    "kB kilobyte",
    "MB megabyte",
    "GB gigabyte",
];

#[derive(Debug, Clone, Copy)]
pub struct Unit {
    name: &'static str,
    power: u8,
    per: Option<&'static str>,
}

impl Unit {
    /// The known unit of the number between `before` and `after`.
    pub fn around(before: &str, after: &str) -> Option<Self> {
        let currency = match before.chars().next_back() {
            // In `$5$` the signs delimit a formula.
            Some('$') if !after.contains('$') || before.ends_with("\\$") => Some("dollar"),
            Some('€') => Some("euro"),
            Some('¥') => Some("yen"),
            Some('₹') => Some("rupee"),
            _ => None,
        };
        Self::leading(after).or(currency.map(|name| Self { name, power: 1, per: None }))
    }

    /// A unit that says less agrees with one that says more: `km` with `km/h`, `°` with `°C`.
    pub fn agrees_with(self, other: Self) -> bool {
        let is_degrees = |a: Self, b: Self| a.name == "°" && b.name.starts_with('°');
        let is_same = self.name == other.name || is_degrees(self, other) || is_degrees(other, self);
        is_same && self.power == other.power && self.per.zip(other.per).is_none_or(|(a, b)| a == b)
    }

    fn leading(text: &str) -> Option<Self> {
        let (mut word, mut rest) = next_word(text);
        let mut power = match word {
            "square" | "sq" => 2,
            "cubic" | "cu" => 3,
            _ => 1,
        };
        if power > 1 {
            (word, rest) = next_word(rest.trim_start_matches('.'));
        }
        let (following, after) = next_word(rest);
        let mut name = known(word).filter(|_| word != "in" || following.is_empty())?;
        if name == "°" {
            name = match following {
                "C" => "°C",
                "F" => "°F",
                _ => known(following).filter(|it| it.starts_with('°')).unwrap_or(name),
            };
        }
        let raised = rest.trim_start_matches(['}', '^', '{']);
        if raised.starts_with(['2', '²']) || following == "squared" {
            power = 2;
        } else if raised.starts_with(['3', '³']) || following == "cubed" {
            power = 3;
        }
        let divisor = rest.trim_start().strip_prefix('/').or((following == "per").then_some(after));
        Some(match name {
            "mi/h" => Self { name: "mi", power, per: Some("h") },
            "/" => return None,
            _ => Self { name, power, per: divisor.and_then(|it| known(next_word(it).0)) },
        })
    }
}

/// The word or sign that `text` starts with, past spaces and markup, and what follows it.
fn next_word(mut text: &str) -> (&str, &str) {
    loop {
        text = text.trim_start_matches(|c| " \u{a0}\u{202f}*${}~^".contains(c));
        if let Some(rest) = text.strip_prefix("\\circ").or_else(|| text.strip_prefix('°')) {
            return ("°", rest);
        }
        match strip_any(text, &["\\text", "\\mathrm", "\\,", "\\ ", "\\;", "\\)"]) {
            Some(rest) => text = rest,
            None => break,
        }
    }
    let rest = text.trim_start_matches(|c: char| c.is_alphabetic() || "€¥₹℃℉".contains(c));
    text.split_at(text.len() - rest.len())
}

fn known(word: &str) -> Option<&'static str> {
    if word.is_empty() {
        return None;
    }
    // A single letter's case tells one unit from another, or from a name.
    let lower = if word.len() > 1 { word.to_ascii_lowercase() } else { word.to_owned() };
    let is_spelling = |it: &str| {
        let is_word = |word: &str| it.len() > 1 && it.eq_ignore_ascii_case(word);
        it == word || is_word(word) || lower.strip_suffix('s').is_some_and(is_word)
    };
    let more = || MORE_SPELLINGS.into_iter().find(|list| list.split(' ').any(is_spelling));
    unit_names::usual(&lower).or_else(|| more()?.split(' ').next())
}

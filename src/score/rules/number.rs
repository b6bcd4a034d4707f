//! The one lexer for numbers in prose, used on replies and references alike.
//!
//! Finding numbers allocates nothing; a value is worked out only for the one that is graded.

use num_bigint::BigInt;
use num_rational::BigRational;
use num_traits::{Signed, Zero};

use super::digits::{digits, places};
use super::reply::{braced, strip_word};

/// The most digits in a number, and the largest power of ten.
const MAX_DIGITS: usize = 5000;

const MINUS_SIGNS: [char; 4] = ['-', '−', '–', '－'];
pub const CURRENCIES: [char; 8] = ['$', '€', '£', '¥', '₹', '₩', '₽', '¢'];
pub const SCALES: [(&str, i32); 5] =
    [("hundred", 2), ("thousand", 3), ("million", 6), ("billion", 9), ("trillion", 12)];

/// A number as it is written: `whole + numerator / denominator`, times powers.
#[derive(Debug, Clone, Copy, Default)]
pub struct Number<'a> {
    pub start: usize,
    pub end: usize,
    pub percent: bool,
    negative: bool,
    whole: &'a str,
    fraction: Option<Fraction<'a>>,
    power: Option<i32>,
    tens: i32,
    /// Part of a time, a date, a version or the like, which has no value.
    malformed: bool,
}

#[derive(Debug, Clone, Copy)]
enum Fraction<'a> {
    Written(&'a str, &'a str),
    Glyph(u8, u8),
}

impl Number<'_> {
    /// The value as written: 35 for `35%`.
    pub fn value(&self) -> Option<BigRational> {
        if self.malformed {
            return None;
        }
        let mut value = if self.whole.is_empty() { Zero::zero() } else { decimal(self.whole)? };
        match self.fraction {
            None => {}
            Some(Fraction::Glyph(numerator, denominator)) => {
                value += BigRational::new(numerator.into(), denominator.into());
            }
            Some(Fraction::Written(numerator, denominator)) => {
                value += decimal(numerator)?
                    / decimal(denominator).filter(|denominator| !denominator.is_zero())?;
            }
        }
        if let Some(power) = self.power {
            let digits = self.whole.len().saturating_mul(power.unsigned_abs() as usize);
            if digits > MAX_DIGITS || value.is_zero() {
                return None;
            }
            value = value.pow(power);
        }
        if self.tens != 0 {
            if self.tens.unsigned_abs() as usize > MAX_DIGITS {
                return None;
            }
            value *= BigRational::from_integer(10.into()).pow(self.tens);
        }
        Some(if self.negative { -value } else { value })
    }
}

/// The value of digits with an optional decimal mark, ignoring any separators between them.
pub fn decimal(text: &str) -> Option<BigRational> {
    if let Ok(small) = text.parse::<u64>() {
        return Some(BigRational::from_integer(small.into()));
    }
    let digits: Vec<u8> = text.bytes().filter(u8::is_ascii_digit).collect();
    if digits.len() > MAX_DIGITS {
        return None;
    }
    let scaled = BigInt::parse_bytes(&digits, 10)?;
    Some(BigRational::new(scaled, num_traits::pow(10.into(), places(text))))
}

/// Equality, or a difference of at most `tolerance` times the size of `expected`.
pub fn is_close(
    given: &BigRational,
    expected: &BigRational,
    tolerance: Option<&BigRational>,
) -> bool {
    given == expected || tolerance.is_some_and(|it| (given - expected).abs() <= expected.abs() * it)
}

/// The numbers of `text` in order. Digits in names (`H2O`, `x_1`) and unit powers (`m^2`) are not.
pub fn numbers(text: &str) -> impl Iterator<Item = Number<'_>> {
    let mut from = 0;
    std::iter::from_fn(move || {
        loop {
            let may_start = |c: char| matches!(c, '0'..='9' | '.' | '\\') || glyph(c).is_some();
            let at = from + text[from..].find(may_start)?;
            let Some(mut number) = unsigned(text, at) else {
                from = text.ceil_char_boundary(at + 1);
                continue;
            };

            // The last two items of `1,2,3` are no decimal.
            let is_listed = text[..at]
                .strip_suffix(',')
                .is_some_and(|it| it.ends_with(|c: char| c.is_ascii_digit()));
            number.malformed |= is_listed && number.whole.contains(',');
            from = number.end;
            if is_attached(&text[..at]) {
                continue;
            }
            if let Some(sign) = minus_sign(&text[..at])
                && is_sign(&text[..sign], &text[sign..at])
            {
                number.negative = !number.negative;
                number.start = sign;
            }
            return Some(number);
        }
    })
}

/// Whether digits after `before` belong to a name, a subscript or an exponent.
fn is_attached(before: &str) -> bool {
    let stem = before.trim_end_matches(|c: char| c.is_ascii_alphabetic());
    if stem.len() < before.len() {
        let word = &before[stem.len()..];
        let is_times = word == "x" && stem.ends_with(|c: char| c.is_ascii_digit());
        return !(stem.ends_with('\\') || is_times || ["Rs", "USD", "EUR", "GBP"].contains(&word));
    }
    let script = before.strip_suffix('-').unwrap_or(before);
    let script = script.strip_suffix(['{', '(']).unwrap_or(script);
    script.ends_with('^')
        || script.strip_suffix('_').is_some_and(|it| it.ends_with(char::is_alphanumeric))
}

/// Where a minus stands before a number, with at most a currency sign between them.
fn minus_sign(before: &str) -> Option<usize> {
    let rest = before.trim_end_matches(CURRENCIES).trim_end_matches('\\');
    let worded = rest.strip_suffix("negative ").or_else(|| rest.strip_suffix("Negative "));
    let worded = worded.or_else(|| rest.strip_suffix(['负', '負']));
    // With a space after it, a minus is a subtraction or a bullet unless nothing can be before it.
    let spaced = || {
        let lead = rest.strip_suffix("minus ").or_else(|| rest.strip_suffix("- "))?;
        let opens_formula =
            lead.strip_suffix('$').is_some_and(|it| it.is_empty() || it.ends_with(' '));
        let is_worded = rest.ends_with("minus ") && (lead.is_empty() || lead.ends_with(" is "));
        (opens_formula || is_worded || lead.ends_with("= ")).then_some(lead)
    };
    rest.strip_suffix(MINUS_SIGNS).or(worded).or_else(spaced).map(str::len)
}

/// Tells a sign from a subtraction, a range, a hyphen and a dash.
pub fn is_sign(before: &str, sign: &str) -> bool {
    let joins = |c: char| c.is_ascii_alphanumeric() || matches!(c, ')' | '%' | '-');
    let is_command = before.trim_end_matches(|c: char| c.is_ascii_alphabetic()).ends_with('\\');
    !before.ends_with(joins) || is_command || !sign.starts_with(MINUS_SIGNS)
}

fn unsigned(text: &str, start: usize) -> Option<Number<'_>> {
    let mut number = Number { start, ..Number::default() };
    let mut rest = &text[start..];
    if rest.starts_with('.') && text[..start].ends_with(|c: char| c == '.' || c.is_alphanumeric()) {
        return None;
    }
    if let Some((whole, after)) = digits(rest) {
        (number.whole, rest) = (whole, after);
    }
    rest = match fraction(&mut number, rest) {
        Some(after) => after,
        None if number.whole.is_empty() => return None,
        None => powers(&mut number, rest).unwrap_or(rest),
    };
    let glued =
        |rest: &'_ str| Some(rest.len() - digits(rest.strip_prefix([':', '.', '/'])?)?.1.len());
    while let Some(length) = glued(rest) {
        (number.malformed, rest) = (true, &rest[length..]);
    }
    number.malformed |= rest.strip_prefix('.').unwrap_or(rest).starts_with("\\overline");
    if text[..start].ends_with(CURRENCIES)
        && let Some((tens, after)) = abbreviated_scale(rest)
    {
        (number.tens, rest) = (number.tens.saturating_add(tens), after);
    }
    number.end = text.len() - suffixes(&mut number, rest).len();
    Some(number)
}

/// Reads `/8`, ` 1/2`, `½` or `\frac{1}{2}` after the whole part, if any.
fn fraction<'a>(number: &mut Number<'a>, rest: &'a str) -> Option<&'a str> {
    let over =
        |rest: &'a str| digits(rest.strip_prefix(['/', '⁄']).or_else(|| rest.strip_prefix(" / "))?);
    if !number.whole.is_empty()
        && let Some((denominator, after)) = over(rest)
    {
        number.fraction = Some(Fraction::Written(std::mem::take(&mut number.whole), denominator));
        return Some(after);
    }
    if places(number.whole) > 0 {
        return None;
    }
    let part = rest.strip_prefix(' ').unwrap_or(rest);
    if let Some((numerator, denominator)) = part.chars().next().and_then(glyph) {
        number.fraction = Some(Fraction::Glyph(numerator, denominator));
        return Some(&part[part.ceil_char_boundary(1)..]);
    }
    let commands = ["\\frac", "\\dfrac", "\\tfrac"];
    let (numerator, (denominator, after)) = match commands
        .iter()
        .find_map(|it| part.strip_prefix(it))
    {
        Some(arguments) => argument(arguments).and_then(|(a, rest)| Some((a, argument(rest)?)))?,
        None => digits(part).and_then(|(numerator, rest)| Some((numerator, over(rest)?)))?,
    };
    let is_proper = (numerator.len(), numerator) < (denominator.len(), denominator)
        && !numerator.starts_with('-');
    if !number.whole.is_empty() && !is_proper {
        return None;
    }
    number.negative = numerator.starts_with('-') != denominator.starts_with('-');
    number.fraction = Some(Fraction::Written(numerator, denominator));
    Some(after)
}

/// An argument of `\frac` that is a plain number: one digit, or any in braces.
fn argument(text: &str) -> Option<(&str, &str)> {
    if text.starts_with(|c: char| c.is_ascii_digit()) {
        return Some(text.split_at(1));
    }
    let inside = braced(&text[..text.floor_char_boundary(100)])?;
    let number = inside.trim();
    let (_, rest) = digits(number.strip_prefix('-').unwrap_or(number))?;
    rest.is_empty().then(|| (number, &text[inside.len() + 2..]))
}

/// Reads `e-3`, `× 10^3` or `^3`.
fn powers<'a>(number: &mut Number<'_>, rest: &'a str) -> Option<&'a str> {
    if let Some((power, after)) = exponent(rest) {
        number.power = Some(power);
        return Some(after);
    }
    let (tens, after) = rest.strip_prefix(['e', 'E']).and_then(integer).or_else(|| {
        let signs = ["\\times", "\\cdot", "×", "x", "*", "·", "⋅"];
        let factor = signs.iter().find_map(|it| rest.trim_start_matches(' ').strip_prefix(it))?;
        exponent(factor.trim_start_matches(' ').strip_prefix("10")?)
    })?;
    number.tens = tens;
    Some(after)
}

fn exponent(text: &str) -> Option<(i32, &str)> {
    if let Some(raised) = text.strip_prefix('^') {
        let Some(inside) = raised.strip_prefix(['{', '(']) else { return integer(raised) };
        let (power, rest) = integer(inside)?;
        return Some((power, rest.strip_prefix(['}', ')'])?));
    }
    let rest = text.trim_start_matches(|c| superscript(c).is_some());
    let plain: String = text[..text.len() - rest.len()].chars().filter_map(superscript).collect();
    Some((plain.parse().ok()?, rest))
}

/// A signed whole number. One too large for an exponent is held at the largest.
fn integer(text: &str) -> Option<(i32, &str)> {
    let negative = text.strip_prefix(MINUS_SIGNS);
    let unsigned = negative.or_else(|| text.strip_prefix('+')).unwrap_or(text);
    let (digits, rest) = unsigned.split_at(unsigned.bytes().take_while(u8::is_ascii_digit).count());
    let size = digits.parse().unwrap_or(i32::MAX);
    (!digits.is_empty()).then_some((if negative.is_some() { -size } else { size }, rest))
}

/// Reads the letter of `$5k` or `$1.8M`. In `$5k$` and `$5k + 1$` it is a variable.
fn abbreviated_scale(rest: &str) -> Option<(i32, &str)> {
    let letters = [("k", 3), ("K", 3), ("M", 6), ("B", 9), ("bn", 9)];
    let (tens, after) =
        letters.iter().find_map(|(it, tens)| Some((*tens, rest.strip_prefix(it)?)))?;
    let is_formula = after.trim_start_matches(' ').starts_with(['$', '+', '-', '=', '^', '\\']);
    (!after.starts_with(char::is_alphanumeric) && !is_formula).then_some((tens, after))
}

/// Reads a percent sign, or words such as `million`.
fn suffixes<'a>(number: &mut Number<'_>, mut rest: &'a str) -> &'a str {
    loop {
        let next = rest.trim_start_matches([' ', '\u{a0}', '\u{202f}']);
        let next = next.strip_prefix("\\,").unwrap_or(next);
        let next = next.strip_prefix("\\text{").map_or(next, str::trim_start);
        let sign = next.strip_prefix("\\%").or_else(|| next.strip_prefix(['%', '％']));
        if let Some(after) = sign.or_else(|| strip_word(next, "percent")) {
            number.percent = true;
            return after;
        }
        let scale = SCALES.iter().find_map(|(word, tens)| Some((*tens, strip_word(next, word)?)));
        let myriads = [('万', 4), ('萬', 4), ('亿', 8), ('億', 8)];
        let scale = scale.or_else(|| {
            myriads.iter().find_map(|(it, tens)| Some((*tens, next.strip_prefix(*it)?)))
        });
        let Some((tens, after)) = scale else { return rest };
        (number.tens, rest) = (number.tens.saturating_add(tens), after);
    }
}

pub fn superscript(c: char) -> Option<char> {
    if c.is_ascii() {
        return None;
    }
    let at = "⁰¹²³⁴⁵⁶⁷⁸⁹⁻".chars().position(|other| other == c)?;
    "0123456789-".chars().nth(at)
}

/// The numerator and denominator of a character such as `¾`.
pub fn glyph(c: char) -> Option<(u8, u8)> {
    Some(match c {
        '½' => (1, 2),
        '⅓' => (1, 3),
        '⅔' => (2, 3),
        '¼' => (1, 4),
        '¾' => (3, 4),
        '⅕' => (1, 5),
        '⅖' => (2, 5),
        '⅗' => (3, 5),
        '⅘' => (4, 5),
        '⅙' => (1, 6),
        '⅚' => (5, 6),
        '⅛' => (1, 8),
        '⅜' => (3, 8),
        '⅝' => (5, 8),
        '⅞' => (7, 8),
        _ => return None,
    })
}

/// Skips markup, currency signs, `x =` and words such as `about`.
pub fn skip_filler(mut text: &str) -> &str {
    let words = [
        "about",
        "approximately",
        "around",
        "roughly",
        "exactly",
        "therefore",
        "thus",
        "then",
        "indeed",
        "still",
        "simply",
        "just",
        "actually",
        "equal to",
        "\\approx",
        "\\text",
        "\\textbf",
        "\\mathbf",
        "USD",
        "Rs.",
        "Rs",
    ];
    loop {
        let is_filler = |c: char| c.is_whitespace() || "*_`\"'([{}:,=≈~+>".contains(c);
        let rest = text.trim_start_matches(|c| is_filler(c) || CURRENCIES.contains(&c));
        let markup = ["\\(", "\\[", "\\$"].iter().find_map(|it| rest.strip_prefix(it));
        let named = || rest.strip_prefix(char::is_alphabetic)?.trim_start().strip_prefix('=');
        let worded = || words.iter().find_map(|word| strip_word(rest, word));
        match markup.or_else(named).or_else(worded) {
            Some(after) => text = after,
            None => return rest,
        }
    }
}

//! What may follow a value without changing it. Units are compared, never converted.

use super::token::Token::{self, Command, Digits, Sign, Symbol, Word};
use crate::score::rules::number::SCALES;
use crate::score::rules::unit_names::usual;

pub const PERCENT: &str = "%";
pub const DEGREES: &str = "°";

/// Words that make the number before them something other than the answer.
const QUALIFIERS: &str = "not no more less fewer least most than plus minus times over to if \
                          maybe except factorial root dozen half halves thirds fourths quarters \
                          fifths tenths hundredths squared cubed mod remainder";

pub struct Unit {
    /// In one spelling; empty if there was only a word such as `million`.
    pub name: String,
    pub tens: i32,
    /// How many tokens it takes.
    pub length: usize,
}

pub fn starts_unit(tokens: &[Token]) -> bool {
    match tokens {
        [Word(_) | Sign('%' | '°' | '_'), ..] | [Sign('/' | '{'), Word(_), ..] => true,
        [Sign('('), Word(word), ..] => word.len() > 1,
        [Command(name), Sign('{'), Word(_), ..] => name == "frac",
        _ => false,
    }
}

/// Reads the unit that `tokens` start with. The base of `101_2` counts as one.
pub fn read(tokens: &[Token]) -> Option<Unit> {
    let (mut name, mut tens, mut length) = (String::new(), 0, 0);
    let (mut braces, mut power) = (0, "");
    loop {
        match &tokens[length..] {
            [Sign(mark @ ('^' | '_')), Digits(digits), ..] => {
                name.push_str(&format!("{mark}{digits}"));
                length += 1;
            }
            [Word(word), ..] => match (word.as_str(), SCALES.iter().find(|it| it.0 == word)) {
                (_, Some((_, scale))) => tens += scale,
                ("square" | "sq", _) => power = "^2",
                ("cubic", _) => power = "^3",
                ("squared", _) if !name.is_empty() => name.push_str("^2"),
                ("cubed", _) if !name.is_empty() => name.push_str("^3"),
                _ if QUALIFIERS.split(' ').any(|it| it == word) => return None,
                _ => {
                    name.push_str(usual(word).unwrap_or(word.strip_suffix('s').unwrap_or(word)));
                    name.push_str(std::mem::take(&mut power));
                }
            },
            [Symbol(scale), ..] if name == DEGREES && matches!(scale.as_str(), "C" | "F") => {
                name.push_str(scale);
            }
            [Sign(sign @ ('%' | '°')), ..] | [Sign(sign @ '/'), Word(_), ..] => name.push(*sign),
            [Sign('}'), Sign('{'), Word(_), ..] if braces > 0 => {
                name.push('/');
                length += 1;
            }
            [Sign('{' | '('), Word(_), ..] => braces += 1,
            [Sign('}' | ')'), ..] if braces > 0 => braces -= 1,
            [Sign('*'), Word(_), ..] => {}
            rest @ [Command(_), ..] if starts_unit(rest) => {}
            _ => return (length > 0).then_some(Unit { name, tens, length }),
        }
        length += 1;
    }
}

//! Python's literals, in a form whose equality is Python's.

use std::collections::{BTreeMap, BTreeSet};

use num_bigint::BigInt;
use num_rational::BigRational;

const MAX_DEPTH: usize = 100;
const MAX_BYTES: usize = 1 << 20;
/// Python's own limit on the digits of an integer.
const MAX_DIGITS: usize = 4300;

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Literal {
    None,
    /// `True`, `1` and `1.0` are equal.
    Number(BigRational),
    /// Code points, since a string may hold half of a surrogate pair.
    Text(Vec<u32>),
    Bytes(Vec<u32>),
    Tuple(Vec<Literal>),
    List(Vec<Literal>),
    Set(BTreeSet<Literal>),
    Dict(BTreeMap<Literal, Literal>),
}

impl Literal {
    /// The literal that is the whole of `source`, apart from comments.
    pub fn parse(source: &str) -> Option<Self> {
        if source.len() > MAX_BYTES {
            return None;
        }
        let mut parser = Parser { rest: source, depth: 0 };
        let literal = parser.tuple("")?;
        parser.rest.is_empty().then_some(literal)
    }
}

struct Parser<'a> {
    rest: &'a str,
    depth: usize,
}

impl Parser<'_> {
    fn value(&mut self) -> Option<Literal> {
        self.depth += 1;
        let value = if self.depth > MAX_DEPTH {
            None
        } else if self.take("(") {
            if self.take(")") { Some(Literal::Tuple(Vec::new())) } else { self.tuple(")") }
        } else if self.take("[") {
            self.items("]", Self::value).map(Literal::List)
        } else if self.take("{") {
            self.braces()
        } else if self.take("set()") {
            Some(Literal::Set(BTreeSet::new()))
        } else if self.take("-") {
            let Literal::Number(number) = self.value()? else { return None };
            Some(Literal::Number(-number))
        } else if self.take("+") {
            self.value().filter(|it| matches!(it, Literal::Number(_)))
        } else if self.string_prefix().is_some() {
            self.strings()
        } else {
            self.word()
        };
        self.depth -= 1;
        value
    }

    /// One value, or a tuple if a comma follows it. An empty `end` is that of the source.
    fn tuple(&mut self, end: &str) -> Option<Literal> {
        let first = self.value()?;
        if !self.take(",") {
            return self.take(end).then_some(first);
        }
        let others = self.items(end, Self::value)?;
        Some(Literal::Tuple(std::iter::once(first).chain(others).collect()))
    }

    fn items<T>(&mut self, end: &str, item: fn(&mut Self) -> Option<T>) -> Option<Vec<T>> {
        let mut items = Vec::new();
        while !self.take(end) {
            items.push(item(self)?);
            if !self.take(",") {
                return self.take(end).then_some(items);
            }
        }
        Some(items)
    }

    fn braces(&mut self) -> Option<Literal> {
        let entries = self.items("}", |parser| {
            let key = parser.value()?;
            let value = if parser.take(":") { Some(parser.value()?) } else { None };
            Some((key, value))
        })?;
        if !entries.is_empty() && entries.iter().all(|(_, value)| value.is_none()) {
            return Some(Literal::Set(entries.into_iter().map(|(key, _)| key).collect()));
        }
        let members = entries.into_iter().map(|(key, value)| Some((key, value?)));
        members.collect::<Option<_>>().map(Literal::Dict)
    }

    /// In lower case, if a string starts here.
    fn string_prefix(&self) -> Option<String> {
        let quote = self.rest.bytes().take(3).position(|byte| matches!(byte, b'\'' | b'"'))?;
        let prefix = self.rest[..quote].to_ascii_lowercase();
        ["", "r", "u", "b", "br", "rb"].contains(&prefix.as_str()).then_some(prefix)
    }

    /// Strings that follow each other on a line, or within brackets, are one.
    fn strings(&mut self) -> Option<Literal> {
        let is_bytes = self.string_prefix()?.contains('b');
        let mut codes = Vec::new();
        while let Some(prefix) = self.string_prefix() {
            if prefix.contains('b') != is_bytes {
                return None;
            }
            self.rest = &self.rest[prefix.len()..];
            self.string(prefix.contains('r'), is_bytes, &mut codes)?;
            self.rest = self.rest.trim_start_matches(' ');
            if self.depth > 1 {
                self.skip_space();
            }
        }
        Some(if is_bytes { Literal::Bytes(codes) } else { Literal::Text(codes) })
    }

    fn string(&mut self, is_raw: bool, is_bytes: bool, codes: &mut Vec<u32>) -> Option<()> {
        let quote =
            ["'''", "\"\"\"", "'", "\""].into_iter().find(|it| self.rest.starts_with(it))?;
        self.rest = &self.rest[quote.len()..];
        while !self.rest.starts_with(quote) {
            match self.next_char()? {
                '\n' if quote.len() == 1 => return None,
                '\\' if is_raw => codes.extend(['\\', self.next_char()?].map(u32::from)),
                '\\' => self.escape(is_bytes, codes)?,
                plain => codes.push(plain.into()),
            }
        }
        self.rest = &self.rest[quote.len()..];
        Some(())
    }

    fn escape(&mut self, is_bytes: bool, codes: &mut Vec<u32>) -> Option<()> {
        let octal = self.rest.bytes().take(3).take_while(|it| (b'0'..=b'7').contains(it)).count();
        if octal > 0 {
            codes.push(self.digits(octal, 8)?);
            return Some(());
        }
        let code = match self.next_char()? {
            '\n' => return Some(()),
            'a' => 0x07,
            'b' => 0x08,
            't' => 0x09,
            'n' => 0x0a,
            'v' => 0x0b,
            'f' => 0x0c,
            'r' => 0x0d,
            'x' => self.digits(2, 16)?,
            'u' if !is_bytes => self.digits(4, 16)?,
            'U' if !is_bytes => self.digits(8, 16)?,
            same @ ('\\' | '\'' | '"') => same.into(),
            other => {
                codes.push('\\'.into());
                other.into()
            }
        };
        codes.push(code);
        Some(())
    }

    fn digits(&mut self, count: usize, radix: u32) -> Option<u32> {
        (0..count).try_fold(0, |code, _| Some(code * radix + self.next_char()?.to_digit(radix)?))
    }

    fn word(&mut self) -> Option<Literal> {
        let mut previous = ' ';
        let is_part = |c: &char| {
            let is_exponent = matches!((previous, *c), ('e' | 'E', '+' | '-'));
            previous = *c;
            c.is_ascii_alphanumeric() || matches!(c, '_' | '.') || is_exponent
        };
        let (word, rest) = self.rest.split_at(self.rest.chars().take_while(is_part).count());
        self.rest = rest;
        match word {
            "None" => Some(Literal::None),
            "True" => number("1"),
            "False" => number("0"),
            _ if word.starts_with(|c: char| c.is_ascii_digit() || c == '.') => number(word),
            _ => None,
        }
    }

    fn next_char(&mut self) -> Option<char> {
        let next = self.rest.chars().next()?;
        self.rest = &self.rest[next.len_utf8()..];
        Some(next)
    }

    fn skip_space(&mut self) {
        self.rest = self.rest.trim_start();
        while self.rest.starts_with('#') {
            self.rest = self.rest.split_once('\n').map_or("", |(_, below)| below.trim_start());
        }
    }

    /// Passes over spaces and comments, and then over `token` if it comes next.
    fn take(&mut self, token: &str) -> bool {
        self.skip_space();
        let after = self.rest.strip_prefix(token).filter(|it| !token.is_empty() || it.is_empty());
        self.rest = after.unwrap_or(self.rest);
        after.is_some()
    }
}

fn number(word: &str) -> Option<Literal> {
    let digits = word.replace('_', "").to_ascii_lowercase();
    if digits.len() > MAX_DIGITS {
        return None;
    }
    let mut bases = [("0x", 16), ("0o", 8), ("0b", 2)].into_iter();
    let based = bases.find_map(|(prefix, radix)| Some((digits.strip_prefix(prefix)?, radix)));
    let value = match based {
        Some((digits, radix)) => BigInt::parse_bytes(digits.as_bytes(), radix)?.into(),
        None if digits.contains(['.', 'e']) => {
            BigRational::from_float(digits.parse::<f64>().ok()?)?
        }
        // Python refuses `007`, which is most likely a string that has lost its quotes.
        None if digits.starts_with('0') && digits.contains(|c| c != '0') => return None,
        None => digits.parse::<BigInt>().ok()?.into(),
    };
    Some(Literal::Number(value))
}

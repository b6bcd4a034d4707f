//! A recursive-descent parser from tokens to an expression. It reads all of them or fails.

use num_rational::BigRational;

use super::token::Token::{self, Command, Digits, Sign, Symbol, Word};
use super::token::{FUNCTIONS, MATRIX_CLOSE, MATRIX_OPEN, ROW_END, SET_CLOSE, SET_OPEN};
use super::units;
use crate::score::rules::number::decimal;

/// How deeply brackets, arguments and powers may nest.
const MAX_DEPTH: usize = 32;

/// How many factors are read in all, counting each reading of an item that has `±` in it.
const MAX_FACTORS: usize = 20_000;

/// How many independent `±` signs one item may have.
const MAX_CHOICES: u32 = 4;

#[derive(Debug, Clone, PartialEq)]
pub enum Expr {
    Number(BigRational),
    Symbol(String),
    Infinity,
    Negative(Box<Expr>),
    Sum(Vec<Expr>),
    Product(Vec<Expr>),
    Power(Box<Expr>, Box<Expr>),
    Call(String, Vec<Expr>),
    Quantity(Box<Expr>, String),
    /// A tuple or an interval, with its brackets.
    Sequence(char, Vec<Expr>, char),
    /// A set, or answers separated by commas.
    Set(Vec<Expr>),
    Union(Vec<Expr>),
    Matrix(Vec<Vec<Expr>>),
    /// `3:4`, which may also be a time of day.
    Proportion(Vec<Expr>),
    /// Terms with one sign between each two.
    Relation(Vec<Expr>, Vec<char>),
}

pub fn parse(tokens: &[Token]) -> Option<Expr> {
    let mut parser = Parser {
        rest: tokens,
        split: 0,
        depth: 0,
        factors: 0,
        signs: Signs::default(),
        in_bars: false,
    };
    let items = parser.alternatives()?;
    parser.rest.is_empty().then(|| one_or(items, Expr::Set))
}

/// Which way each `±` of the current item is being read.
#[derive(Clone, Copy, Default)]
struct Signs {
    /// One bit for each, set for minus.
    chosen: u32,
    seen: u32,
}

struct Parser<'a> {
    rest: &'a [Token],
    /// How many digits of the first token `\frac` has already taken.
    split: usize,
    depth: usize,
    factors: usize,
    signs: Signs,
    in_bars: bool,
}

impl<'a> Parser<'a> {
    fn advance(&mut self, count: usize) {
        (self.rest, self.split) = (&self.rest[count..], 0);
    }

    fn eat_any(&mut self, signs: &[char]) -> Option<char> {
        let [Sign(sign), ..] = self.rest else { return None };
        if !signs.contains(sign) {
            return None;
        }
        self.advance(1);
        Some(*sign)
    }

    fn eat(&mut self, sign: char) -> bool {
        self.eat_any(&[sign]).is_some()
    }

    fn separated<T>(&mut self, sign: char, item: fn(&mut Self) -> Option<T>) -> Option<Vec<T>> {
        let mut items = vec![item(self)?];
        while self.eat(sign) {
            items.push(item(self)?);
        }
        Some(items)
    }

    /// Items between commas, each read once for every choice of its `±` signs.
    fn alternatives(&mut self) -> Option<Vec<Expr>> {
        let outer = self.signs;
        let readings = self.separated(',', |parser| {
            let (start, mut readings) = (parser.rest, Vec::new());
            loop {
                parser.rest = start;
                parser.signs = Signs { chosen: readings.len() as u32, seen: 0 };
                readings.push(parser.relation()?);
                if readings.len() >= 1 << parser.signs.seen {
                    return Some(readings);
                }
            }
        });
        self.signs = outer;
        Some(readings?.concat())
    }

    fn relation(&mut self) -> Option<Expr> {
        let side =
            |parser: &mut Self| Some(one_or(parser.separated('∪', Self::quantity)?, Expr::Union));
        self.eat('≈');
        let (mut terms, mut signs) = (vec![side(self)?], Vec::new());
        while let Some(sign) = self.eat_any(&['=', '≈', '≠', '<', '>', '≤', '≥', '∈']) {
            signs.push(sign);
            terms.push(side(self)?);
        }
        Some(one_or(terms, |terms| Expr::Relation(terms, signs)))
    }

    fn quantity(&mut self) -> Option<Expr> {
        let mut value = one_or(self.separated(':', Self::sum)?, Expr::Proportion);
        if let [Command(infix), ..] = self.rest
            && is_infix(infix)
        {
            self.advance(1);
            value = match infix.as_str() {
                "over" => Expr::Product(vec![value, reciprocal(self.sum()?)]),
                _ => Expr::Call("binom".into(), vec![value, self.sum()?]),
            };
        }
        if !units::starts_unit(self.rest) {
            return Some(value);
        }
        let unit = units::read(self.rest)?;
        self.advance(unit.length);
        if unit.tens != 0 {
            value = Expr::Product(vec![value, power(integer(10), integer(unit.tens))]);
        }
        Some(if unit.name.is_empty() { value } else { Expr::Quantity(value.into(), unit.name) })
    }

    fn sum(&mut self) -> Option<Expr> {
        let mut terms = vec![self.signed(Self::product)?];
        while matches!(self.rest, [Sign('+' | '-' | '±' | '∓'), ..]) {
            terms.push(self.signed(Self::product)?);
        }
        Some(one_or(terms, Expr::Sum))
    }

    fn signed(&mut self, operand: fn(&mut Self) -> Option<Expr>) -> Option<Expr> {
        let mut is_negative = false;
        while let Some(sign) = self.eat_any(&['+', '-', '±', '∓']) {
            // `∓` is the opposite of the `±` before it.
            if sign == '±' || (sign == '∓' && self.signs.seen == 0) {
                if self.signs.seen >= MAX_CHOICES {
                    return None;
                }
                self.signs.seen += 1;
            }
            is_negative ^= match sign {
                '+' | '-' => sign == '-',
                _ => (self.signs.chosen >> (self.signs.seen - 1) & 1 == 1) == (sign == '±'),
            };
        }
        operand(self).map(|it| if is_negative { Expr::Negative(it.into()) } else { it })
    }

    fn product(&mut self) -> Option<Expr> {
        let mut factors = vec![self.factor()?];
        while !units::starts_unit(self.rest) {
            factors.push(match self.eat_any(&['*', '/']) {
                Some('*') => self.signed(Self::factor)?,
                Some(_) => reciprocal(self.signed(Self::factor)?),
                None if self.starts_factor() => self.factor()?,
                None => break,
            });
        }
        Some(one_or(factors, Expr::Product))
    }

    /// Whether a factor follows with no sign before it. Digits do not: `2 3` is not 6.
    fn starts_factor(&self) -> bool {
        match self.rest {
            [Command(name), ..] => !is_infix(name),
            [Symbol(_) | Sign('(' | '[' | '{' | '⌊' | '⌈' | MATRIX_OPEN), ..] => true,
            [Sign('|'), ..] => !self.in_bars,
            _ => false,
        }
    }

    fn factor(&mut self) -> Option<Expr> {
        self.nested(|parser| {
            let mut base = parser.primary()?;
            if parser.eat('!') {
                base = call(if parser.eat('!') { "!!" } else { "!" }, base);
            }
            Some(if parser.eat('^') { power(base, parser.exponent()?) } else { base })
        })
    }

    fn nested(&mut self, read: impl FnOnce(&mut Self) -> Option<Expr>) -> Option<Expr> {
        (self.depth, self.factors) = (self.depth + 1, self.factors + 1);
        if self.depth > MAX_DEPTH || self.factors > MAX_FACTORS {
            return None;
        }
        let expression = read(self);
        self.depth -= 1;
        expression
    }

    /// `2^10` is read as people mean it in plain text, and not as TeX would set it.
    fn exponent(&mut self) -> Option<Expr> {
        self.signed(|parser| {
            let base = parser.atom()?;
            if parser.eat('^') {
                Some(power(base, parser.nested(Self::exponent)?))
            } else {
                Some(base)
            }
        })
    }

    /// A primary that is never a mixed number, as in `x^2\frac{1}{2}`.
    fn atom(&mut self) -> Option<Expr> {
        let [Digits(digits), ..] = self.rest else { return self.nested(Self::primary) };
        let value = decimal(&digits[self.split..])?;
        self.advance(1);
        Some(Expr::Number(value))
    }

    /// An argument of `\frac`, which without braces is a single digit.
    fn argument(&mut self) -> Option<Expr> {
        match self.rest {
            [Digits(digits), ..] if self.split + 1 < digits.len() => {
                self.split += 1;
                decimal(&digits[self.split - 1..self.split]).map(Expr::Number)
            }
            _ => self.atom(),
        }
    }

    fn primary(&mut self) -> Option<Expr> {
        let first = self.rest.first()?;
        if !matches!(first, Digits(_)) {
            self.advance(1);
        }
        match first {
            Digits(_) => self.mixed_number(),
            Token::Repeating(value) => Some(Expr::Number(value.clone())),
            Symbol(name) => self.symbol(name),
            Word(word) => Some(self.words(word)),
            Command(name) => self.command(name),
            Sign('∞') => Some(Expr::Infinity),
            Sign('∅') => Some(Expr::Set(Vec::new())),
            Sign(open) => {
                let outer = std::mem::replace(&mut self.in_bars, *open == '|');
                let inside = self.bracketed(*open);
                self.in_bars = outer;
                inside
            }
        }
    }

    /// A number, with the proper fraction that follows it in `2\frac{1}{3}` and `2 1/3`.
    fn mixed_number(&mut self) -> Option<Expr> {
        let whole = self.atom()?;
        let start = self.rest;
        let parts = match start {
            [Digits(numerator), Sign('/'), Digits(denominator), ..] => {
                self.advance(3);
                match (decimal(numerator), decimal(denominator)) {
                    (Some(a), Some(b)) => Some((Expr::Number(a), Expr::Number(b))),
                    _ => None,
                }
            }
            [Command(name), next @ ..] if name == "frac" && are_plain_arguments(next) => {
                self.advance(1);
                Some((self.argument()?, self.argument()?))
            }
            _ => None,
        };
        match (&whole, parts) {
            (Expr::Number(whole), Some((Expr::Number(numerator), Expr::Number(denominator))))
                if [whole, &numerator, &denominator].iter().all(|it| it.is_integer())
                    && numerator < denominator =>
            {
                Some(Expr::Number(whole + numerator / denominator))
            }
            _ => {
                (self.rest, self.split) = (start, 0);
                Some(whole)
            }
        }
    }

    fn symbol(&mut self, name: &str) -> Option<Expr> {
        let mut name = name.to_owned();
        if self.eat('_') {
            let length = match self.rest {
                [Sign('{'), ..] => self.rest.iter().position(|token| *token == Sign('}'))? + 1,
                _ => 1,
            };
            name = format!("{name}_{:?}", self.rest.get(..length)?);
            self.advance(length);
        }
        let is_defined = matches!(self.rest, [_, Symbol(_) | Digits(_), Sign(')'), Sign('='), ..]);
        if (is_defined || name.starts_with(['f', 'g'])) && self.eat('(') {
            let arguments = self.separated(',', Self::sum)?;
            return self.eat(')').then_some(Expr::Call(name, arguments));
        }
        Some(Expr::Symbol(name))
    }

    /// An answer in words is one name.
    fn words(&mut self, first: &str) -> Expr {
        let mut name = first.to_owned();
        while let [Word(word), ..] = self.rest {
            name = format!("{name} {word}").to_lowercase();
            self.advance(1);
        }
        match name.as_str() {
            "no solution" | "no solutions" | "empty set" => Expr::Set(Vec::new()),
            "all real numbers" | "all reals" => Expr::Sequence(
                '(',
                vec![Expr::Negative(Expr::Infinity.into()), Expr::Infinity],
                ')',
            ),
            _ => Expr::Symbol(name),
        }
    }

    fn command(&mut self, name: &str) -> Option<Expr> {
        match name {
            "frac" => Some(Expr::Product(vec![self.argument()?, reciprocal(self.argument()?)])),
            "binom" => Some(Expr::Call(name.into(), vec![self.argument()?, self.argument()?])),
            "sqrt" => {
                let index =
                    if matches!(self.rest, [Sign('['), ..]) { self.atom()? } else { integer(2) };
                Some(power(self.atom()?, reciprocal(index)))
            }
            _ if FUNCTIONS.contains(&name) => self.function(name),
            _ => None,
        }
    }

    fn function(&mut self, name: &str) -> Option<Expr> {
        let base = if name == "log" && self.eat('_') { self.atom()? } else { integer(10) };
        let exponent = if self.eat('^') { Some(self.exponent()?) } else { None };
        let mut argument = if matches!(self.rest, [Sign('(' | '{' | '|'), ..]) {
            self.atom()?
        } else {
            let mut factors = vec![self.signed(Self::factor)?];
            while matches!(self.rest, [Symbol(_), ..]) {
                factors.push(self.factor()?);
            }
            one_or(factors, Expr::Product)
        };
        if self.eat('°') {
            argument = Expr::Quantity(argument.into(), units::DEGREES.into());
        }
        let applied = match name {
            _ if exponent == Some(Expr::Negative(integer(1).into())) => {
                return Some(call(&format!("arc{name}"), argument));
            }
            "log" => Expr::Product(vec![call("ln", argument), reciprocal(call("ln", base))]),
            _ => call(name, argument),
        };
        Some(match exponent {
            Some(exponent) => power(applied, exponent),
            None => applied,
        })
    }

    fn bracketed(&mut self, open: char) -> Option<Expr> {
        let (inside, close) = match open {
            '(' | '[' | '⟨' => {
                let items = self.separated(',', Self::relation)?;
                let close = self.eat_any(&[')', ']', '⟩'])?;
                let (open, close) = if open == '⟨' { ('(', ')') } else { (open, close) };
                return Some(one_or(items, |items| Expr::Sequence(open, items, close)));
            }
            '{' => (one_or(self.separated(',', Self::relation)?, Expr::Set), '}'),
            '|' => (call("abs", self.sum()?), '|'),
            '⌊' => (call("floor", self.sum()?), '⌋'),
            '⌈' => (call("ceil", self.sum()?), '⌉'),
            MATRIX_OPEN => {
                let rows = self.separated(ROW_END, |parser| parser.separated('&', Self::sum))?;
                (Expr::Matrix(rows), MATRIX_CLOSE)
            }
            SET_OPEN => match self.rest {
                [Sign(SET_CLOSE), ..] => (Expr::Set(Vec::new()), SET_CLOSE),
                [Symbol(_), Sign('|' | ':'), ..] => {
                    self.advance(2);
                    (one_or(self.alternatives()?, Expr::Set), SET_CLOSE)
                }
                _ => (Expr::Set(self.alternatives()?), SET_CLOSE),
            },
            _ => return None,
        };
        self.eat(close).then_some(inside)
    }
}

fn is_infix(command: &str) -> bool {
    matches!(command, "over" | "choose")
}

/// Checked ahead, so that nested fractions are not each parsed twice.
fn are_plain_arguments(tokens: &[Token]) -> bool {
    match tokens {
        [Sign('{'), Digits(_), Sign('}'), second @ ..] | [Digits(_), second @ ..] => {
            !matches!(second, [Sign('{'), ..]) || matches!(second, [_, Digits(_), Sign('}'), ..])
        }
        _ => false,
    }
}

fn one_or(items: Vec<Expr>, many: impl FnOnce(Vec<Expr>) -> Expr) -> Expr {
    <[Expr; 1]>::try_from(items).map_or_else(many, |[only]| only)
}

fn integer(value: i32) -> Expr {
    Expr::Number(BigRational::from_integer(value.into()))
}

fn power(base: Expr, exponent: Expr) -> Expr {
    Expr::Power(base.into(), exponent.into())
}

fn reciprocal(value: Expr) -> Expr {
    power(value, integer(-1))
}

fn call(name: &str, argument: Expr) -> Expr {
    Expr::Call(name.into(), vec![argument])
}

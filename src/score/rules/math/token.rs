//! Turns LaTeX, Unicode and plain spellings of mathematics into one stream of tokens.
//!
//! Whatever only changes the look (fonts, spacing, `\left`, dollar signs) is dropped here.

use num_rational::BigRational;

use crate::score::rules::number::{self, CURRENCIES, glyph, superscript};
use crate::score::rules::reply::{braced, is_one_of};
use crate::score::rules::unit_names;

#[derive(Debug, Clone, PartialEq)]
pub enum Token {
    /// Digits and at most one point. They stay text because `\frac12` takes them one at a time.
    Digits(String),
    /// A decimal such as `0.\overline{3}`.
    Repeating(BigRational),
    /// A variable or a constant.
    Symbol(String),
    /// Prose: a unit, or an answer in words.
    Word(String),
    /// A function, or another command, without its backslash.
    Command(String),
    Sign(char),
}

use Token::{Command, Digits, Sign, Symbol, Word};

/// The most bytes of an answer that are parsed. A longer one matches only the same text.
pub const MAX_LENGTH: usize = 10_000;

pub const SET_OPEN: char = '⦃';
pub const SET_CLOSE: char = '⦄';
pub const MATRIX_OPEN: char = '⟦';
pub const MATRIX_CLOSE: char = '⟧';
pub const ROW_END: char = '⏎';

pub const FUNCTIONS: [&str; 17] = [
    "sin", "cos", "tan", "cot", "sec", "csc", "arcsin", "arccos", "arctan", "sinh", "cosh", "tanh",
    "ln", "log", "exp", "abs", "sqrt",
];

const GREEK: &str = "αalpha βbeta γgamma δdelta εepsilon θtheta λlambda μmu νnu πpi ρrho σsigma \
                     τtau φphi φvarphi ψpsi ωomega ΔDelta ΩOmega ηeta κkappa ξxi ζzeta χchi ℓell";

pub fn tokens(text: &str) -> Vec<Token> {
    let text = text.trim().trim_end_matches('.');
    let mut lexer = Lexer { text, rest: text, tokens: Vec::new(), groups: Vec::new(), brackets: 0 };
    while let Some(c) = lexer.rest.chars().next() {
        lexer.step(c);
        lexer.normalize_spelling();
    }
    while matches!(lexer.tokens.last(), Some(Sign('.' | ','))) {
        lexer.tokens.pop();
    }
    // Contest solutions put the letter of the option before its value.
    if matches!(&lexer.tokens[..], [Sign('('), Word(letter), Sign(')'), _, ..] if letter.len() == 1)
    {
        lexer.tokens.drain(..3);
    }
    lexer.tokens
}

#[derive(Clone, Copy, PartialEq)]
enum Group {
    Math,
    /// The argument of a command such as `\mathbf`, whose braces are dropped.
    Font,
    /// The same, for a command such as `\text` in which letters are words.
    Text,
}

struct Lexer<'a> {
    text: &'a str,
    rest: &'a str,
    tokens: Vec<Token>,
    groups: Vec<Group>,
    /// How many brackets are open. Inside one, a comma separates items and not thousands.
    brackets: usize,
}

impl<'a> Lexer<'a> {
    fn step(&mut self, c: char) {
        let after = &self.rest[c.len_utf8()..];
        if c.is_ascii_digit() || (c == '.' && self.starts_decimal(after)) {
            return self.number();
        }
        if c.is_ascii_alphabetic() {
            return self.letters();
        }
        if superscript(c).is_some() {
            let power: String =
                self.take(|c| superscript(c).is_some()).chars().filter_map(superscript).collect();
            self.signs(if power.starts_with('-') { "^{-" } else { "^{" });
            return self.tokens.extend([Digits(power.replace('-', "")), Sign('}')]);
        }
        self.rest = after;
        if let Some((numerator, denominator)) = glyph(c) {
            let parts = [numerator, denominator].map(|part| Digits(part.to_string()));
            self.tokens.push(Command("frac".into()));
            return self.tokens.extend(parts);
        }
        match c {
            '\\' => self.command(),
            '{' => {
                self.groups.push(Group::Math);
                self.sign('{');
            }
            '}' if self.groups.pop().is_some_and(|group| group != Group::Math) => {}
            '.' if matches!(self.tokens.last(), Some(Word(_))) => {}
            '*' if self.eat("*") => self.sign('^'),
            '<' if self.eat("=") => self.sign('≤'),
            '>' if self.eat("=") => self.sign('≥'),
            '−' | '–' => self.sign('-'),
            '×' | '·' | '⋅' => self.sign('*'),
            '÷' | '⁄' => self.sign('/'),
            ';' | '，' => self.sign(','),
            '∘' | 'º' => self.sign('°'),
            '√' => self.tokens.push(Command("sqrt".into())),
            '∛' => {
                self.tokens.extend([
                    Command("sqrt".into()),
                    Sign('['),
                    Digits("3".into()),
                    Sign(']'),
                ]);
            }
            'ℝ' => self.signs("(-∞,∞)"),
            '~' | '`' => {}
            _ if c.is_whitespace() || CURRENCIES.contains(&c) => {}
            _ if GREEK.contains(c) => self.tokens.push(Symbol(c.into())),
            _ => self.sign(c),
        }
    }

    fn sign(&mut self, sign: char) {
        match sign {
            '(' | '[' | '⟨' | SET_OPEN => self.brackets += 1,
            ')' | ']' | '⟩' | SET_CLOSE => self.brackets = self.brackets.saturating_sub(1),
            _ => {}
        }
        self.tokens.push(Sign(sign));
    }

    fn signs(&mut self, signs: &str) {
        for sign in signs.chars() {
            self.sign(sign);
        }
    }

    fn eat(&mut self, text: &str) -> bool {
        let Some(rest) = self.rest.strip_prefix(text) else { return false };
        self.rest = rest;
        true
    }

    fn take(&mut self, fits: impl Fn(char) -> bool) -> &'a str {
        let (taken, rest) =
            self.rest.split_at(self.rest.len() - self.rest.trim_start_matches(fits).len());
        self.rest = rest;
        taken
    }

    fn argument(&mut self) -> Option<&'a str> {
        let rest = self.rest.trim_start();
        let inside = braced(rest)?;
        self.rest = &rest[inside.len() + 2..];
        Some(inside.trim())
    }

    fn before(&self) -> &'a str {
        &self.text[..self.text.len() - self.rest.len()]
    }

    fn starts_decimal(&self, after: &str) -> bool {
        after.starts_with(|c: char| c.is_ascii_digit()) || after.starts_with("\\overline")
    }

    fn number(&mut self) {
        let is_listed = self.before().ends_with(',') || self.before().ends_with(['^', '_']);
        let mut digits = self.take(|c| c.is_ascii_digit()).to_owned();
        if (1..=3).contains(&digits.len()) && !digits.starts_with('0') {
            self.thousands(&mut digits, self.brackets == 0 && !is_listed);
        }
        if self.rest.strip_prefix('.').is_some_and(|after| self.starts_decimal(after)) {
            self.eat(".");
            digits = format!("{digits}.{}", self.take(|c| c.is_ascii_digit()));
        }
        if let Some(value) = self.repeating(&digits) {
            self.tokens.push(Token::Repeating(value));
        } else if let Some(power) = self.power_of_ten(&digits) {
            self.tokens.extend([
                Sign('('),
                Digits(digits),
                Sign('*'),
                Digits("10".into()),
                Sign('^'),
            ]);
            self.tokens.extend(power.into_iter().chain([Sign(')')]));
        } else {
            self.tokens.push(Digits(digits));
        }
    }

    fn thousands(&mut self, digits: &mut String, takes_plain_marks: bool) {
        let separators = [",\\! ", ",\\!", "{,}", "\\,", "\u{2009}", "\u{202f}", ",", " "];
        let Some(separator) = separators.iter().find(|it| self.rest.starts_with(**it)) else {
            return;
        };
        let (mut rest, mut groups) = (self.rest, String::new());
        while let Some(next) = rest.strip_prefix(separator) {
            match next.bytes().take_while(u8::is_ascii_digit).count() {
                0 => break,
                3 => (groups, rest) = (groups + &next[..3], &next[3..]),
                _ => return,
            }
        }
        if separator.len() > 1 || takes_plain_marks {
            digits.push_str(&groups);
            self.rest = rest;
        }
    }

    /// Reads the `\overline{3}` of `0.1\overline{3}`.
    fn repeating(&mut self, digits: &str) -> Option<BigRational> {
        let places = digits.split_once('.')?.1.len();
        let rest =
            self.rest.strip_prefix("\\overline").or_else(|| self.rest.strip_prefix("\\bar"))?;
        let rest = rest.trim_start();
        let (period, length) = match braced(rest) {
            Some(inside) => (inside, inside.len() + 2),
            None => (rest.get(..1)?, 1),
        };
        if !period.bytes().all(|byte| byte.is_ascii_digit()) {
            return None;
        }
        let nines = number::decimal(&format!("{}{}", "9".repeat(period.len()), "0".repeat(places)));
        let value = number::decimal(&format!("0{digits}"))? + number::decimal(period)? / nines?;
        self.rest = &rest[length..];
        Some(value)
    }

    /// Reads the `e-3` of `1.5e-3`, but leaves `2e-1` to mean Euler's number.
    fn power_of_ten(&mut self, digits: &str) -> Option<[Token; 2]> {
        let power = self.rest.strip_prefix(['e', 'E'])?;
        let unsigned = power.strip_prefix(['-', '+']).unwrap_or(power);
        let (size, rest) =
            unsigned.split_at(unsigned.bytes().take_while(u8::is_ascii_digit).count());
        let is_coefficient = digits != "1" && !digits.contains('.');
        if size.is_empty() || (is_coefficient && power != unsigned && matches!(size, "1" | "2")) {
            return None;
        }
        self.rest = rest;
        Some([Sign(if power.starts_with('-') { '-' } else { '+' }), Digits(size.into())])
    }

    fn letters(&mut self) {
        let before = self.before();
        let meridiem = ["a.m", "p.m", "A.M", "P.M"].into_iter().find(|it| self.eat(it));
        let run = meridiem.unwrap_or_else(|| self.take(|c| c.is_ascii_alphabetic()));
        let in_text = self.groups.contains(&Group::Text);
        let lower = run.to_ascii_lowercase().replace('.', "");
        let follows_number = matches!(self.tokens.last(), Some(Digits(_) | Sign('^')));
        let is_spaced = before.ends_with([' ', '~']) || before.ends_with("\\,");
        let follows_unit = matches!(self.tokens[..], [.., Word(_)] | [.., Word(_), Sign('/')]);
        let function = FUNCTIONS.iter().find(|name| {
            run.strip_prefix(**name).is_some_and(|rest| matches!(rest, "" | "x" | "y"))
        });
        // In `5 m` the letter is a unit, but in `5 m + 1` a variable.
        let is_short_unit = is_spaced
            && matches!(self.tokens[..], [Digits(_)])
            && unit_names::is_known(run)
            && ["", "^2", "^3", "²", "³", "/s", "/s^2"].contains(&self.rest);
        let is_unit_here = run == "sec" && (in_text || follows_unit || self.rest.is_empty());
        match (function, lower.as_str()) {
            (Some(name), _) if !is_unit_here => {
                self.tokens.push(Command((*name).into()));
                self.tokens.extend(run[name.len()..].chars().map(|c| Symbol(c.into())));
            }
            (_, "or" | "and") => self.sign(','),
            (_, "pi") => self.tokens.push(Symbol("π".into())),
            (_, "inf" | "infinity") => self.sign('∞'),
            (_, "st" | "nd" | "rd" | "th")
                if follows_number && (in_text || self.rest.is_empty()) =>
            {
                self.tokens.pop_if(|last| *last == Sign('^'));
            }
            _ if run == "U" && matches!(self.tokens.last(), Some(Sign(')' | ']'))) => {
                self.sign('∪')
            }
            _ if matches!(run, "e" | "i") => self.tokens.push(Symbol(run.into())),
            _ if run.len() == 1 && (in_text || follows_unit || is_short_unit) => {
                self.tokens.push(Word(run.into()))
            }
            _ if in_text || follows_unit || meridiem.is_some() || run == "cm" => {
                self.tokens.push(Word(lower))
            }
            _ if run.len() > 1 && is_spaced && unit_names::is_known(&lower) => {
                self.tokens.push(Word(lower))
            }
            // In capitals it is a name or an ordering, whose letters do not commute.
            _ if run.len() > 1 && run == run.to_ascii_uppercase() => {
                self.tokens.push(Symbol(lower))
            }
            _ if is_word(&lower) && (is_spaced || !follows_number) => self.tokens.push(Word(lower)),
            _ => self.tokens.extend(run.chars().map(|c| Symbol(c.into()))),
        }
    }

    fn command(&mut self) {
        let name = self.take(|c| c.is_ascii_alphabetic());
        let sign = match name {
            "" => return self.escape(),
            "left" | "right" if self.eat(".") => return,
            "left" | "right" | "big" | "Big" | "bigg" | "Bigg" | "bigl" | "bigr" | "Bigl"
            | "Bigr" | "biggl" | "biggr" | "quad" | "qquad" | "displaystyle" | "textstyle"
            | "rm" | "bf" | "euro" | "pounds" => return,
            "hspace" | "phantom" | "color" if self.argument().is_some() => return,
            "text" | "textbf" | "textit" | "textrm" | "textnormal" | "mbox" | "mathrm"
            | "operatorname" => return self.group(Group::Text),
            "mathbf" | "mathit" | "boldsymbol" | "bm" | "boxed" => return self.group(Group::Font),
            "mathbb" if self.eat("{R}") || self.eat(" R") => return self.signs("(-∞,∞)"),
            "begin" | "end" => return self.environment(name),
            "dfrac" | "tfrac" | "cfrac" => return self.tokens.push(Command("frac".into())),
            "dbinom" | "tbinom" => return self.tokens.push(Command("binom".into())),
            "cdot" | "times" | "ast" => '*',
            "div" => '/',
            "pm" => '±',
            "mp" => '∓',
            "le" | "leq" | "leqslant" => '≤',
            "ge" | "geq" | "geqslant" => '≥',
            "lt" => '<',
            "gt" => '>',
            "ne" | "neq" => '≠',
            "approx" => '≈',
            "in" => '∈',
            "cup" => '∪',
            "lor" => ',',
            "infty" => '∞',
            "circ" | "degree" | "textdegree" => '°',
            "emptyset" | "varnothing" => '∅',
            "vert" | "lvert" | "rvert" | "mid" => '|',
            "lbrace" => SET_OPEN,
            "rbrace" => SET_CLOSE,
            "langle" => '⟨',
            "rangle" => '⟩',
            "lfloor" => '⌊',
            "rfloor" => '⌋',
            "lceil" => '⌈',
            "rceil" => '⌉',
            _ => {
                let letter = GREEK
                    .split(' ')
                    .find_map(|it| it.strip_suffix(name).filter(|it| it.chars().count() == 1));
                return self
                    .tokens
                    .push(letter.map_or_else(|| Command(name.into()), |it| Symbol(it.into())));
            }
        };
        self.sign(sign);
    }

    /// Reads the character after a backslash that starts no name.
    fn escape(&mut self) {
        let Some(c) = self.rest.chars().next() else { return };
        self.rest = &self.rest[c.len_utf8()..];
        match c {
            '{' => self.sign(SET_OPEN),
            '}' => self.sign(SET_CLOSE),
            '\\' => {
                let spacing = self.rest.strip_prefix('[').and_then(|it| it.split_once(']'));
                self.rest = spacing.map_or(self.rest, |(_, rest)| rest);
                self.sign(ROW_END);
            }
            _ if c.is_whitespace() || ",;:!$()[]".contains(c) => {}
            _ => self.sign(c),
        }
    }

    fn group(&mut self, group: Group) {
        self.rest = self.rest.trim_start();
        if self.eat("{") {
            self.groups.push(group);
        }
    }

    fn environment(&mut self, command: &str) {
        let name = self.argument().unwrap_or_default();
        if !["pmatrix", "bmatrix", "matrix", "smallmatrix", "array"].contains(&name) {
            return self.tokens.push(Command(format!("{command} {name}")));
        }
        if command == "begin" && name == "array" {
            self.argument();
        }
        self.sign(if command == "begin" { MATRIX_OPEN } else { MATRIX_CLOSE });
    }

    /// Rewrites the last few tokens where they are one of several spellings.
    fn normalize_spelling(&mut self) {
        let (dropped, kept) = match &self.tokens[..] {
            [.., Sign('^'), Sign('°')] => (2, Some(Sign('°'))),
            [.., Sign('°'), Word(word)] if word.starts_with("degree") => (1, None),
            [.., Sign('^'), Sign('{'), Sign('}')] => (3, None),
            [.., Sign('{'), Sign('}')] => (2, None),
            [.., Sign('^'), Sign('{'), Word(word)]
                if is_one_of(word, &["st", "nd", "rd", "th"]) =>
            {
                (1, None)
            }
            [.., Sign('^'), Sign('{'), Sign('°'), Sign('}')] => (4, Some(Sign('°'))),
            [.., Sign('^' | '_'), Sign('{'), only @ (Digits(_) | Symbol(_)), Sign('}')] => {
                (3, Some(only.clone()))
            }
            [.., Sign(','), Sign(',')] | [.., Sign(ROW_END), Sign(ROW_END)] => (1, None),
            [.., Sign(ROW_END), Sign(MATRIX_CLOSE)] => (2, Some(Sign(MATRIX_CLOSE))),
            [.., Symbol(name), Sign('\'')] => (2, Some(Symbol(format!("{name}'")))),
            [
                ..,
                Symbol(name),
                Sign('^'),
                Sign('{'),
                Sign('-'),
                Digits(one),
                Sign('}'),
                Sign('('),
            ] if name == "f" && one == "1" => {
                self.tokens
                    .splice(self.tokens.len() - 7..self.tokens.len() - 1, [Symbol("f⁻¹".into())]);
                return;
            }
            _ => return,
        };
        self.tokens.truncate(self.tokens.len() - dropped);
        self.tokens.extend(kept);
    }
}

/// Tells `east` from `abc`: a product is short or in alphabetical order, or has no vowel.
pub fn is_word(letters: &str) -> bool {
    let has_vowel = letters.contains(['a', 'e', 'i', 'o', 'u']);
    let is_product = letters.bytes().is_sorted_by(|a, b| a < b);
    letters == "no" || (letters.len() > 2 && has_vowel && !is_product)
}

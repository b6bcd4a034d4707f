//! A task's options, and the ones that a piece of text names by their letters or their words.

use std::collections::BTreeSet;

use crate::score::rules::reply::{first_sentence, is_one_of, strip_word};
use crate::score::rules::script::{is_one_word, plain, strip_any};
use crate::score::rules::stance::{alternative, is_denied_by};
use crate::score::rules::text::normalised;

pub type Letters = BTreeSet<char>;

/// The task's options in order, in comparable form. Empty if the task does not list them.
pub struct Options(pub Vec<String>);

/// The letters that a reply names. "A or B" is a hedge, and wrong whatever the answer is.
pub struct Picked {
    pub letters: Letters,
    pub hedged: bool,
}

impl Options {
    pub fn letter(&self, index: usize) -> Option<char> {
        if !self.0.is_empty() && index >= self.0.len() {
            return None;
        }
        ('A'..='Z').nth(index)
    }

    fn has(&self, letter: char) -> bool {
        letter.is_ascii_uppercase() && self.letter(letter as usize - 'A' as usize).is_some()
    }

    /// The one option whose text is `text`.
    pub fn named(&self, text: &str) -> Option<char> {
        let text = comparable(text);
        self.letter(only((0..self.0.len()).filter(|at| !text.is_empty() && self.0[*at] == text))?)
    }

    /// Several options written as one word in order, such as `ACD`.
    pub fn run(&self, text: &str) -> Option<Letters> {
        let fits = |letter| self.has(letter) && (letter <= 'F' || !self.0.is_empty());
        let is_run = text.len() > 1 && text.chars().is_sorted_by(|a, b| a < b);
        (is_run && text.chars().all(fits)).then(|| text.chars().collect())
    }

    /// The letters that `text` holds, if it holds nothing else.
    pub fn alone(&self, text: &str) -> Option<Picked> {
        let (picked, rest) = self.letters(text)?;
        (!rest.contains(char::is_alphanumeric)).then_some(picked)
    }

    /// The letter of a line such as `B) Paris`.
    pub fn label(&self, line: &str) -> Option<char> {
        let (letter, rest) = self.first_letter(line.trim_start_matches(['-', ' ']))?;
        let rest = rest.trim_start_matches('*').strip_prefix([')', '.', ':', ']'])?;
        rest.starts_with([' ', '*']).then_some(letter)
    }

    /// The option that `text` starts with, by its letter or by its text.
    pub fn leading(&self, text: &str) -> Option<Picked> {
        let text = self.after_denial(text).unwrap_or(text);
        let sentence = first_sentence(skip_markup(text));
        let lettered = self.letters(text);
        if lettered.as_ref().is_some_and(|(_, rest)| is_denied_by(rest)) {
            return None;
        }
        let by_text = || self.named(sentence).map(Picked::one);
        let run = || self.run(sentence.trim_end_matches(['*', '}', '$', ' ']));
        // An option such as "A and B" or "B cells" is meant as text, and a lone letter as a letter.
        let is_single = lettered.as_ref().is_none_or(|(it, _)| it.letters.len() == 1);
        let picked = self.alone(sentence).filter(|_| is_single).or_else(by_text);
        picked
            .or_else(|| Some(lettered?.0))
            .or_else(|| Some(Picked { letters: run()?, hedged: false }))
    }

    /// The letters that `text` starts with, and what follows them.
    pub fn letters<'a>(&self, text: &'a str) -> Option<(Picked, &'a str)> {
        let (first, mut rest) = self.first_letter(text)?;
        let mut picked = Picked::one(first);
        let mut last = first;
        let after_first = rest;
        loop {
            let gap = rest.trim_start_matches(|c| " *)]}$".contains(c));
            let listed =
                gap.strip_prefix([',', '&', ';', '|', '、', '，', '和']).map(str::trim_start);
            let gap = listed.unwrap_or(gap);
            let hedge = alternative(self.after_text(last, rest)).or_else(|| gap.strip_prefix('/'));
            let link = hedge.or_else(|| strip_any(gap, &["and", "und", "et", "y", "и"])).or(listed);
            let next = match link {
                Some(next) => self.first_letter(next),
                None => self.next_in_row(last, rest),
            };
            let Some((letter, after)) = next else { break };
            // In "B, and C is wrong" the second letter starts a new clause.
            let word = after.trim_start_matches([')', '*', ' ']).split(' ').next().unwrap_or("");
            let is_same_sentence = !rest[..rest.len() - after.len()].contains(['.', '\n']);
            if is_one_of(word, &["is", "was", "has", "does", "would", "cannot", "seems", "fails"])
                && !(hedge.is_some() && is_same_sentence)
            {
                break;
            }
            if word == "are" && after_first.starts_with(';') {
                return Some((Picked::one(first), after_first));
            }
            picked.letters.insert(letter);
            picked.hedged |= hedge.is_some() && picked.letters.len() > 1;
            (last, rest) = (letter, after);
        }
        Some((picked, rest))
    }

    /// The next letter of `A B C` or `(A) (B)`, which only white space parts from `last`.
    fn next_in_row<'a>(&self, last: char, rest: &'a str) -> Option<(char, &'a str)> {
        let next = rest.strip_prefix(") (").or_else(|| rest.strip_prefix([' ', '\n']))?;
        let (letter, after) = self.first_letter(next).filter(|(it, _)| next.starts_with(*it))?;
        let word = after.trim_start_matches([')', ' ']).split([' ', '\n']).next().unwrap_or("");
        let is_bare = word.chars().filter(|c| c.is_alphanumeric()).nth(1).is_none();
        let is_label = rest.starts_with('\n') && after.starts_with([')', '.', ':']);
        (letter > last && letter != 'I' && is_bare && !is_label).then_some((letter, after))
    }

    /// Skips the text of the option `letter`, if `rest` repeats it.
    fn after_text<'a>(&self, letter: char, rest: &'a str) -> &'a str {
        let text = self.0.get(letter as usize - 'A' as usize).filter(|it| !it.is_empty());
        let start = rest.trim_start_matches(|c| " *).:(".contains(c));
        text.and_then(|text| strip_word(start, text)).unwrap_or(rest)
    }

    /// What follows "not A, but".
    fn after_denial<'a>(&self, text: &'a str) -> Option<&'a str> {
        let denied = strip_any(skip_markup(text), &["not", "neither", "nicht", "pas", "不是"])?;
        let (_, rest) = self.letters(denied)?;
        let rest = rest.trim_start_matches(|c| " *)$,;.—，".contains(c));
        let turns = ["but rather", "but", "rather", "it is", "it's", "sondern", "mais", "而是"];
        strip_any(rest, &turns)
    }

    fn first_letter<'a>(&self, text: &'a str) -> Option<(char, &'a str)> {
        let text = skip_markup(text);
        let written = text.chars().next()?;
        let letter = latin(written);
        if !self.has(letter) {
            return None;
        }
        let rest = &text[written.len_utf8()..];
        let mut after = rest.chars();
        let is_word = match (after.next(), after.next()) {
            (Some(next), _) if is_one_word(written, next) => true,
            (Some('\'' | '’' | '-' | '.' | '_' | '^'), Some(next)) => next.is_alphanumeric(),
            (Some(' '), Some(next)) if next.is_alphanumeric() || next == '=' => {
                let links = [
                    "because", "since", "as", "is", "and", "or", "which", "given", "based", "but",
                    "ist", "weil", "und", "es", "porque", "y", "est", "car", "parce", "et", "è",
                    "é", "perché", "pois",
                ];
                let is_linked = strip_any(&rest[1..], &links).is_some()
                    || alternative(rest).is_some()
                    // A Latin letter is no word in a sentence of another script.
                    || (written.is_ascii() && next > 'ɏ');
                let may_be_word = !matches!(written, 'B'..='H' | 'J'..='Z') && !next.is_uppercase();
                next == '=' || (may_be_word && !is_linked)
            }
            _ => false,
        };
        (!is_word).then_some((letter, rest))
    }
}

impl Picked {
    pub fn one(letter: char) -> Self {
        Self { letters: [letter].into(), hedged: false }
    }
}

/// The Latin capital for the letter of an option in another script, or for its look-alike.
fn latin(letter: char) -> char {
    match letter {
        'А' | 'Α' | 'أ' | 'ا' | 'ক' | 'অ' | 'क' | 'अ' => 'A',
        'В' | 'Б' | 'Β' | 'ب' | 'খ' | 'ব' | 'ख' | 'ब' => 'B',
        'С' | 'ج' | 'গ' | 'ग' | 'स' => 'C',
        'Г' | 'د' | 'ঘ' | 'घ' | 'द' => 'D',
        _ => letter.to_ascii_uppercase(),
    }
}

/// Skips Markdown, LaTeX, brackets and words such as `option`.
fn skip_markup(mut text: &str) -> &str {
    let words = [
        "option",
        "options",
        "choice",
        "letter",
        "clearly",
        "therefore",
        "probably",
        "likely",
        "most likely",
        "definitely",
        "i think",
        "i believe",
        "it is",
        "it's",
        "either",
        "both",
        "la opción",
        "opción",
        "l'option",
        "l'opzione",
        "opzione",
        "a opção",
        "opção",
        "a alternativa",
        "alternativa",
        "a letra",
        "la letra",
        "letra",
        "la",
        "die",
        "вариант",
        "الخيار",
        "विकल्प",
        "বিকল্প",
        "选项",
        "選項",
        "選択肢",
        "\\text",
        "\\textbf",
        "\\mathbf",
        "\\mathrm",
        "\\boxed",
    ];
    loop {
        let rest = text.trim_start_matches(|c: char| {
            c.is_whitespace() || "*_`$([{}<>\"'“「『«【:#".contains(c)
        });
        let delimiter = rest.strip_prefix("\\(").or_else(|| rest.strip_prefix("\\["));
        match delimiter.or_else(|| strip_any(rest, &words)) {
            Some(after) => text = after,
            None => return rest,
        }
    }
}

pub fn comparable(text: &str) -> String {
    let is_markup = |c: char| c.is_whitespace() || "*_`$)]}\"'”.".contains(c);
    normalised(skip_markup(&plain(text)).trim_end_matches(is_markup), false)
}

pub fn listed(letters: &Letters, separator: &str) -> String {
    letters.iter().map(char::to_string).collect::<Vec<_>>().join(separator)
}

/// The item, if there is exactly one.
pub fn only<T>(mut items: impl Iterator<Item = T>) -> Option<T> {
    let first = items.next()?;
    if items.next().is_some() { None } else { Some(first) }
}

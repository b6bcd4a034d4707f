//! The `choice` grader: the option that a reply picks. A letter in passing prose is not a pick.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use regex::Regex;
use serde::Deserialize;
use serde_json::Value;

use super::reference::{BadReference, answers, quoted};
use super::reply::{self, Marker, first_sentence, is_line_end, is_one_of, strip_word};
use super::text::normalised;
use super::verdict::Verdict;
use crate::config::{Invalid, Table};
use crate::types::Task;

/// How many bytes at either end of a reply are searched for a choice that has no marker.
const MAX_UNMARKED: usize = 4000;

/// "I choose B", "the best option is B".
static ANNOUNCED: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?ix) \b(?: (?:correct|best|right|final|my)\ (?:option|choice|letter|statement)(?:\ is|\ would\ be|:)
            | (?:I|we)(?:'d|'ll|\ would|\ will)?\ (?:choose|pick|select|go\ with) ) :?",
    )
});

/// "B is correct", "option B is the best answer".
static AFFIRMED: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"\b([A-Z])[)*$]* is (?:the )?(?:correct|(?:right|best) (?:answer|option|choice)|answer)\b",
    )
});

/// A reply that ends "Therefore, B." or "which is option B."
static CLOSING: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"\b(?i:therefore|thus|hence|so|answer|it is|it's|(?:is|be|to|with|matches) (?:option|choice))[ ,*(-]+([A-Z])[)*.!]*$",
    )
});

fn pattern(source: &str) -> Regex {
    Regex::new(source).expect("a built-in pattern is valid")
}

type Letters = BTreeSet<char>;

pub struct Choice {
    field: Option<String>,
    answer_is: Option<ReferenceForm>,
}

/// How a reference names the right option.
#[derive(Debug, Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum ReferenceForm {
    Letter,
    Text,
    /// Counted from 0.
    Index,
    /// Counted from 1.
    Position,
}

/// The task's options in order, in comparable form. Empty if the task does not list them.
struct Options(Vec<String>);

/// The letters that a reply names. "A or B" is a hedge, and wrong whatever the answer is.
struct Picked {
    letters: Letters,
    hedged: bool,
}

impl Choice {
    pub fn from_config(table: &Table) -> Result<Self, Invalid> {
        Ok(Self { field: table.get("choices_field")?, answer_is: table.get("answer_is")? })
    }

    pub fn grade(
        &self,
        text: &str,
        strict: bool,
        reference: Option<&Value>,
        task: &Task,
    ) -> Result<Verdict, BadReference> {
        let options = self.options(task)?;
        let expected = self.expected(reference, &options)?;
        Ok(options.find(text, strict).map_or(Verdict::NO_ANSWER, |Picked { letters, hedged }| {
            let shown = listed(&letters, if hedged { " or " } else { ", " });
            Verdict::on(&shown, !hedged && expected.contains(&letters))
        }))
    }

    pub fn ideal_reply(&self, reference: Option<&Value>, task: &Task) -> Option<String> {
        let expected = self.expected(reference, &self.options(task).ok()?).ok()?;
        Some(format!("Answer: {}", listed(expected.first()?, ", ")))
    }

    fn options(&self, task: &Task) -> Result<Options, BadReference> {
        let listed = match &self.field {
            None => task.get("choices").or_else(|| task.get("options")),
            Some(field) => {
                Some(task.get(field).ok_or_else(|| BadReference::NoChoicesField(field.clone()))?)
            }
        };
        let parsed = listed.and_then(|it| serde_json::from_str::<Value>(it.as_str()?).ok());
        let listed = parsed.as_ref().or(listed).map(|it| it.get("text").unwrap_or(it));
        let items: Vec<&Value> = match listed {
            Some(Value::Array(items)) => items.iter().collect(),
            Some(Value::Object(by_letter)) => {
                let at = |it: char| by_letter.get(&it.to_string());
                ('A'..='Z').map_while(|it| at(it).or(at(it.to_ascii_lowercase()))).collect()
            }
            _ => Vec::new(),
        };
        let text = |item: &Value| item.as_str().map_or_else(|| item.to_string(), str::to_owned);
        Ok(Options(items.into_iter().take(26).map(|item| comparable(&text(item))).collect()))
    }

    fn expected(
        &self,
        reference: Option<&Value>,
        options: &Options,
    ) -> Result<Vec<Letters>, BadReference> {
        let is_number = reference.is_some_and(Value::is_u64);
        let read = |answer: &str| {
            let read_as = |form| options.reference(answer, form);
            let letters =
                match (self.answer_is, read_as(ReferenceForm::Index), read_as(ReferenceForm::Text))
                {
                    (Some(form), ..) => read_as(form),
                    (None, Some(index), _) if is_number => Some(index),
                    (None, Some(index), Some(text)) if index != text => {
                        return Err(BadReference::AmbiguousChoice(quoted(answer)));
                    }
                    (None, _, Some(text)) if answer.len() > 1 => Some(text),
                    (None, _, text) if options.0.is_empty() => {
                        read_as(ReferenceForm::Letter).or(text)
                    }
                    (None, index, text) => read_as(ReferenceForm::Letter).or(text).or(index),
                };
            letters.ok_or_else(|| BadReference::UnknownChoice(quoted(answer)))
        };
        answers(reference)?.iter().map(|answer| read(answer)).collect()
    }
}

impl Options {
    fn letter(&self, index: usize) -> Option<char> {
        if !self.0.is_empty() && index >= self.0.len() {
            return None;
        }
        ('A'..='Z').nth(index)
    }

    fn has(&self, letter: char) -> bool {
        letter.is_ascii_uppercase() && self.letter(letter as usize - 'A' as usize).is_some()
    }

    /// The one option whose text is `text`.
    fn named(&self, text: &str) -> Option<char> {
        let text = comparable(text);
        self.letter(only((0..self.0.len()).filter(|at| !text.is_empty() && self.0[*at] == text))?)
    }

    fn reference(&self, answer: &str, form: ReferenceForm) -> Option<Letters> {
        let letter = match form {
            ReferenceForm::Text => self.named(answer),
            ReferenceForm::Index => self.letter(answer.parse().ok()?),
            ReferenceForm::Position => self.letter(answer.parse::<usize>().ok()?.checked_sub(1)?),
            ReferenceForm::Letter => {
                return self.run(answer).or_else(|| Some(self.letters(answer)?.0.letters));
            }
        };
        letter.map(|letter| [letter].into())
    }

    /// Several options written as one word in order, such as `ACD`.
    fn run(&self, text: &str) -> Option<Letters> {
        let fits = |letter| self.has(letter) && (letter <= 'F' || !self.0.is_empty());
        let is_run = text.len() > 1 && text.chars().is_sorted_by(|a, b| a < b);
        (is_run && text.chars().all(fits)).then(|| text.chars().collect())
    }

    fn find(&self, text: &str, strict: bool) -> Option<Picked> {
        let boxed = reply::last_box(text);
        if boxed.as_ref().is_some_and(|it| it.content.is_none()) {
            return None;
        }
        let boxed = boxed.and_then(|it| Some((it.span.start, self.leading(it.content?)?)));
        let mut statements = reply::statements(text);
        let stated = statements.find_map(|it| {
            let picked = match it.marker {
                Marker::Shorthand => self.alone(it.text),
                _ => self.leading(it.text),
            };
            Some((it.at, picked?))
        });
        match boxed.into_iter().chain(stated).max_by_key(|(at, _)| *at) {
            Some((_, picked)) => Some(picked),
            None if strict => None,
            None => self.unmarked(text),
        }
    }

    fn unmarked(&self, text: &str) -> Option<Picked> {
        let tail = &text[text.ceil_char_boundary(text.len().saturating_sub(MAX_UNMARKED))..];
        let announced = ANNOUNCED.find_iter(tail);
        let announced =
            announced.filter_map(|it| Some((it.end(), self.leading(&tail[it.end()..])?)));
        let affirmed = AFFIRMED.captures_iter(tail).filter_map(|groups| {
            let letter = groups.get(1)?;
            let word = reply::last_word(tail[..letter.start()].trim_end_matches(['(', '*']));
            if is_one_of(word, &["if", "whether", "nor", "or", "and"]) {
                return None;
            }
            Some((letter.end(), self.alone(letter.as_str())?))
        });
        if let Some((_, picked)) = announced.chain(affirmed).max_by_key(|(at, _)| *at) {
            return Some(picked);
        }
        let head = &text[..text.floor_char_boundary(MAX_UNMARKED)];
        let lines =
            |text| str::split(text, is_line_end).filter(|line: &&str| !line.trim().is_empty());
        let (first, last) = (lines(head).next()?, lines(tail).next_back()?);
        // A reply that goes through the options line by line has not picked one by doing so.
        let labelled = || {
            let labels: Letters =
                lines(head).chain(lines(tail)).filter_map(|it| self.label(it)).collect();
            if labels.len() == 1 { self.label(last).or(self.label(first)) } else { None }
        };
        let bold = || {
            let parts = last.split("**").skip(1).step_by(2);
            only(parts.filter_map(|it| self.alone(it).or(self.label(it).map(Picked::one))))
        };
        let alone = self.alone(last).or_else(|| self.alone(first));
        let alone = alone.or_else(|| self.alone(CLOSING.captures(last)?.get(1)?.as_str()));
        alone.or_else(|| labelled().or_else(|| self.named(text)).map(Picked::one)).or_else(bold)
    }

    /// The letters that `text` holds, if it holds nothing else.
    fn alone(&self, text: &str) -> Option<Picked> {
        let (picked, rest) = self.letters(text)?;
        (!rest.contains(char::is_alphanumeric)).then_some(picked)
    }

    /// The letter of a line such as `B) Paris`.
    fn label(&self, line: &str) -> Option<char> {
        let (letter, rest) = self.first_letter(line.trim_start_matches(['-', ' ']))?;
        let rest = rest.trim_start_matches('*').strip_prefix([')', '.', ':', ']'])?;
        rest.starts_with([' ', '*']).then_some(letter)
    }

    /// The option that `text` starts with, by its letter or by its text.
    fn leading(&self, text: &str) -> Option<Picked> {
        let sentence = first_sentence(skip_markup(text));
        let by_text = || self.named(sentence).map(Picked::one);
        let run = || self.run(sentence.trim_end_matches(['*', '}', '$', ' ']));
        // An option such as "A and B" or "B cells" is meant as text, and a lone letter as a letter.
        let picked = self.alone(sentence).filter(|it| it.letters.len() == 1).or_else(by_text);
        picked
            .or_else(|| Some(self.letters(text)?.0))
            .or_else(|| Some(Picked { letters: run()?, hedged: false }))
    }

    /// The letters that `text` starts with, and what follows them.
    fn letters<'a>(&self, text: &'a str) -> Option<(Picked, &'a str)> {
        let (first, mut rest) = self.first_letter(text)?;
        let mut picked = Picked::one(first);
        loop {
            let gap = rest.trim_start_matches(|c| " *)]}$".contains(c));
            let listed = gap.strip_prefix([',', '&']).map(str::trim_start);
            let gap = listed.unwrap_or(gap);
            let hedge = strip_word(gap, "or").or_else(|| gap.strip_prefix('/'));
            let next = hedge.or_else(|| strip_word(gap, "and")).or(listed);
            let Some((letter, after)) = next.and_then(|next| self.first_letter(next)) else {
                break;
            };
            // In "B, and C is wrong" the second letter starts a new clause.
            let word = after.trim_start_matches([')', '*', ' ']).split(' ').next().unwrap_or("");
            if hedge.is_none() && is_one_of(word, &["is", "was", "has", "does", "would", "cannot"])
            {
                break;
            }
            picked.letters.insert(letter);
            picked.hedged |= hedge.is_some();
            rest = after;
        }
        Some((picked, rest))
    }

    fn first_letter<'a>(&self, text: &'a str) -> Option<(char, &'a str)> {
        let text = skip_markup(text);
        let written = text.chars().next()?;
        let letter = written.to_ascii_uppercase();
        if !self.has(letter) {
            return None;
        }
        let rest = &text[1..];
        let mut after = rest.chars();
        let is_word = match (after.next(), after.next()) {
            (Some(next), _) if next.is_ascii_alphanumeric() => true,
            (Some('\'' | '’' | '-' | '.' | '_' | '^'), Some(next)) => next.is_alphanumeric(),
            (Some(' '), Some(next)) if next.is_alphanumeric() || next == '=' => {
                let links =
                    ["because", "since", "as", "is", "and", "or", "which", "given", "based"];
                let is_linked = links.iter().any(|word| strip_word(&rest[1..], word).is_some());
                let may_be_word = matches!(written, 'A' | 'I' | 'a'..='z') && !next.is_uppercase();
                next == '=' || (may_be_word && !is_linked)
            }
            _ => false,
        };
        (!is_word).then_some((letter, rest))
    }
}

impl Picked {
    fn one(letter: char) -> Self {
        Self { letters: [letter].into(), hedged: false }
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
        "I think",
        "I believe",
        "it is",
        "it's",
        "either",
        "both",
        "\\text",
        "\\textbf",
        "\\mathbf",
        "\\mathrm",
        "\\boxed",
    ];
    loop {
        let rest = text
            .trim_start_matches(|c: char| c.is_whitespace() || "*_`$([{}<>\"'“（【:#".contains(c));
        let delimiter = rest.strip_prefix("\\(").or_else(|| rest.strip_prefix("\\["));
        match delimiter.or_else(|| words.iter().find_map(|word| strip_word(rest, word))) {
            Some(after) => text = after,
            None => return rest,
        }
    }
}

fn comparable(text: &str) -> String {
    let is_markup = |c: char| c.is_whitespace() || "*_`$)]}\"'”.".contains(c);
    normalised(skip_markup(text).trim_end_matches(is_markup), false)
}

fn listed(letters: &Letters, separator: &str) -> String {
    letters.iter().map(char::to_string).collect::<Vec<_>>().join(separator)
}

/// The item, if there is exactly one.
fn only<T>(mut items: impl Iterator<Item = T>) -> Option<T> {
    let first = items.next()?;
    if items.next().is_some() { None } else { Some(first) }
}

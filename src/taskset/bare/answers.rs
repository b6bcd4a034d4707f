//! What kind of answers a bare file holds.

use std::collections::BTreeMap;

use serde_json::Value;

use super::notation::{is_boxed, is_formula, is_letter_list, is_placeholder, number_forms};
use crate::config::Invalid;
use crate::taskset::columns::quoted;
use crate::taskset::prompt::{is_blank, text};
use crate::taskset::source::Location;

const SET_GRADER: &str = "--env.taskset.task.rewards.correct.type";

/// Something that may hold of every answer in a file.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum AnswerForm {
    NotBlank,
    Number,
    /// A number, or one as other locales and accountants write it: `12,5`, `(4)`.
    NumberInSomeLocale,
    /// A worked solution that ends in `#### 18`, as in GSM8K.
    Worked,
    /// A worked solution with its result in `\boxed{}`, as in MATH.
    Boxed,
    /// A number, a formula, or a solution with a box.
    Math,
    /// Anything but what marks a missing answer, such as `n/a` or `#DIV/0!`.
    NotPlaceholder,
    /// A list, or the JSON text of one.
    JsonList,
    Letter,
    /// One letter or several, where the file lists no options.
    LetterList,
    /// The letters of one or more options, as in `A, C`.
    Letters,
    OptionText,
    /// The position of an option, counted from 0.
    FromZero,
    /// The position of an option, counted from 1.
    FromOne,
    /// A JSON number among options that are text, which by custom is an index.
    Index,
}

/// For each form, the first answer that is not of it.
#[derive(Default)]
pub struct AnswerSurvey {
    counterexamples: BTreeMap<AnswerForm, Counterexample>,
    answers: u64,
    has_formulas: bool,
    has_alternatives: bool,
}

struct Counterexample {
    /// How many answers came before it.
    after: u64,
    /// How many there are in all.
    count: u64,
    location: Location,
    answer: String,
}

impl AnswerSurvey {
    /// An answer that is a list is of a form if each of its items is.
    pub fn add(&mut self, answer: &Value, options: &[Value], location: &Location) {
        self.check(AnswerForm::NotBlank, !is_blank(answer), answer, location);
        let is_json_list =
            |it: &str| it.starts_with('[') && serde_json::from_str::<Value>(it).is_ok();
        let is_list = answer.is_array() || answer.as_str().is_some_and(is_json_list);
        self.check(AnswerForm::JsonList, is_list, answer, location);
        let items = answer.as_array().map_or(std::slice::from_ref(answer), Vec::as_slice);
        self.has_alternatives |= items.len() > 1;
        for item in items.iter().filter(|item| !is_blank(item)) {
            let written = text(item);
            let written = written.trim();
            let (is_number, is_number_in_some_locale) = number_forms(written);
            let alone = if answer.is_array() { None } else { Some(written) };
            let result = alone.and_then(|it| Some(it.rsplit_once("####")?.1.trim()));
            let position = alone.and_then(|it| it.parse::<usize>().ok());
            let bare = written.strip_prefix('(').and_then(|it| it.strip_suffix(')'));
            let letters = bare.unwrap_or(written).as_bytes();
            let names_options =
                |byte| (b'A'..=b'Z').take(options.len()).chain(*b", ").any(|it| it == byte);
            let is_letter = matches!(letters, [one] if one.is_ascii_alphabetic());
            let is_formula = !is_number && (is_boxed(written) || is_formula(written));
            self.has_formulas |= is_formula;
            for (form, holds) in [
                (AnswerForm::Number, is_number),
                (AnswerForm::NumberInSomeLocale, is_number_in_some_locale),
                (AnswerForm::Worked, result.is_some_and(|it| number_forms(it).0)),
                (AnswerForm::Boxed, is_boxed(written)),
                (AnswerForm::Math, is_number || is_formula),
                (AnswerForm::NotPlaceholder, is_number || !is_placeholder(written)),
                (AnswerForm::Letter, is_letter),
                (AnswerForm::LetterList, is_letter || is_letter_list(written)),
                (AnswerForm::Letters, letters.iter().copied().all(names_options)),
                (AnswerForm::OptionText, options.iter().any(|it| Some(text(it).trim()) == alone)),
                (AnswerForm::FromZero, position.is_some_and(|it| it < options.len())),
                (AnswerForm::FromOne, position.is_some_and(|it| (1..=options.len()).contains(&it))),
                (AnswerForm::Index, item.is_u64() && options.iter().all(Value::is_string)),
            ] {
                self.check(form, holds, item, location);
            }
        }
        self.answers += 1;
    }

    fn check(&mut self, form: AnswerForm, holds: bool, answer: &Value, location: &Location) {
        if !holds {
            let first = self.counterexamples.entry(form).or_insert_with(|| Counterexample {
                count: 0,
                after: self.answers,
                location: location.clone(),
                answer: quoted(&text(answer)),
            });
            first.count += 1;
        }
    }

    pub fn all_are(&self, form: AnswerForm) -> bool {
        !self.counterexamples.contains_key(&form)
    }

    pub fn refuse_blanks(&self) -> Result<(), Invalid> {
        match self.counterexamples.get(&AnswerForm::NotBlank) {
            Some(blank) => {
                Err(blank.location.invalid("the answer is empty; fill this row in or remove it"))
            }
            None => Ok(()),
        }
    }

    /// How answers name one of their options. `flag` gives the flag that settles it for a form.
    pub fn option_form(&self, flag: impl Fn(AnswerForm) -> String) -> Result<AnswerForm, Invalid> {
        let Some(first) = self.counterexamples.get(&AnswerForm::Letter) else {
            return Ok(AnswerForm::Letter);
        };
        let forms = [AnswerForm::FromZero, AnswerForm::FromOne, AnswerForm::OptionText];
        let possible: Vec<_> = forms.into_iter().filter(|form| self.all_are(*form)).collect();
        match possible[..] {
            [form, ..] if possible.len() == 1 || self.all_are(AnswerForm::Index) => Ok(form),
            [] if self.all_are(AnswerForm::Letters) => Ok(AnswerForm::Letters),
            [] => {
                // Report the answer that broke the form which the most answers before it had.
                let counterexamples =
                    forms.iter().filter_map(|form| self.counterexamples.get(form));
                let outlier =
                    counterexamples.fold(first, |a, b| if b.after > a.after { b } else { a });
                Err(outlier.location.invalid(format!(
                    "the answer {} does not name an option as the others do, by letter, position \
                     or text; fix it, or pass {SET_GRADER}",
                    outlier.answer
                )))
            }
            _ => Err(first.location.invalid(format!(
                "the answer {} could name more than one option: {}",
                first.answer,
                possible.into_iter().map(flag).collect::<Vec<_>>().join("; ")
            ))),
        }
    }

    /// The grader for answers that are taken as they are, and the reason for it.
    pub fn grader(&self) -> Result<(&'static str, String), Invalid> {
        let Some(Counterexample { location, answer, .. }) =
            self.counterexamples.get(&AnswerForm::Number)
        else {
            return Ok(("numeric", "every answer is a number".into()));
        };
        if self.all_are(AnswerForm::LetterList) {
            return Ok(("choice", "every answer is a letter".into()));
        }
        if self.all_are(AnswerForm::NumberInSomeLocale) {
            return Err(location.invalid(format!(
                "the answer {answer} is not read as the same number everywhere; write numbers like \
                 -1234.5, or pass {SET_GRADER} exact to compare them as text"
            )));
        }
        self.refuse_strays(AnswerForm::Worked, "a solution that ends in `####` and a number")?;
        if !self.all_are(AnswerForm::Math) {
            self.refuse_strays(AnswerForm::Boxed, "a solution with a `\\boxed` result")?;
        }
        // Among formulas, a few answers are words such as `even`.
        if self.has_formulas && 2 * self.count_not(AnswerForm::Math) < self.answers {
            return match self.counterexamples.get(&AnswerForm::NotPlaceholder) {
                Some(placeholder) => Err(placeholder.stray("mathematics")),
                None => Ok(("math", "the answers are mathematics".into())),
            };
        }
        self.refuse_strays(AnswerForm::Number, "a number")?;
        self.refuse_strays(AnswerForm::LetterList, "a letter")?;
        Ok(("short_answer", "the answers are text".into()))
    }

    fn count_not(&self, form: AnswerForm) -> u64 {
        self.counterexamples.get(&form).map_or(0, |first| first.count)
    }

    /// Refuses a column that is of `form` but for a few cells, which would otherwise change the
    /// grader of all the rest. One that is more evenly mixed is text.
    fn refuse_strays(&self, form: AnswerForm, what: &str) -> Result<(), Invalid> {
        let Some(first) = self.counterexamples.get(&form) else { return Ok(()) };
        let (strays, others) = (first.count, self.answers.saturating_sub(first.count));
        let are_few = others >= 4 * strays || (strays == 1 && others >= 2);
        let are_placeholders = others > 0 && strays == self.count_not(AnswerForm::NotPlaceholder);
        if (are_few || are_placeholders) && !self.has_alternatives {
            return Err(first.stray(what));
        }
        Ok(())
    }
}

impl Counterexample {
    fn stray(&self, what: &str) -> Invalid {
        self.location.invalid(format!(
            "the answer {} is not {what}, as the others are; fix or remove this row, or pass \
             {SET_GRADER} short_answer to compare them all as text",
            self.answer
        ))
    }
}

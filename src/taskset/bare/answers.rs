//! What kind of answers a bare file holds.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use regex::RegexSet;
use serde_json::Value;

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
    Letter,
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
    has_numbers: bool,
}

struct Counterexample {
    /// How many answers came before it.
    after: u64,
    location: Location,
    answer: String,
}

impl AnswerSurvey {
    /// An answer that is a list is of a form if each of its items is.
    pub fn add(&mut self, answer: &Value, options: &[Value], location: &Location) {
        self.check(AnswerForm::NotBlank, !is_blank(answer), answer, location);
        let items = answer.as_array().map_or(std::slice::from_ref(answer), Vec::as_slice);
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
            self.has_numbers |= is_number;
            for (form, holds) in [
                (AnswerForm::Number, is_number),
                (AnswerForm::NumberInSomeLocale, is_number_in_some_locale),
                (AnswerForm::Worked, result.is_some_and(|it| number_forms(it).0)),
                (AnswerForm::Letter, matches!(letters, [one] if one.is_ascii_alphabetic())),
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
            self.counterexamples.entry(form).or_insert_with(|| Counterexample {
                after: self.answers,
                location: location.clone(),
                answer: quoted(&text(answer)),
            });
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
        if self.all_are(AnswerForm::Letter) {
            Ok(("choice", "every answer is a letter".into()))
        } else if self.all_are(AnswerForm::NumberInSomeLocale) {
            Err(location.invalid(format!(
                "the answer {answer} is not read as the same number everywhere; write numbers like \
                 -1234.5, or pass {SET_GRADER} exact to compare them as text"
            )))
        } else if self.has_numbers {
            Ok(("exact", format!("the answer {answer} at {location} is not a number")))
        } else {
            Ok((
                "exact",
                "the answers are text; a reply must be the answer alone, which `contains` relaxes"
                    .into(),
            ))
        }
    }
}

/// Whether `text` is a number, and whether it is one by any locale's or accountant's rules.
fn number_forms(text: &str) -> (bool, bool) {
    static FORMS: LazyLock<RegexSet> = LazyLock::new(|| {
        let unsigned = r"(([1-9][0-9]{0,2}(,[0-9]{3})+|[0-9]+)(\.[0-9]*)?|\.[0-9]+)";
        let forms = [
            format!(r"^[-+−]?[$€£]?[-−]?{unsigned}([eE][-+]?[0-9]+|/[1-9][0-9]*| ?%)?$"),
            r"^[-−]?([0-9]+,[0-9]+|[0-9]{1,3}([ .'’\u{a0}\u{202f}][0-9]{3})+([,.][0-9]+)?)$".into(),
            format!(r"^(\({unsigned}\)|{unsigned}-|[-−－]?[０-９.．]+)$"),
        ];
        RegexSet::new(forms).expect("a built-in pattern is valid")
    });
    let forms = FORMS.matches(text);
    (forms.matched(0), forms.matched_any())
}

//! What kind of answers a bare file holds.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use regex::RegexSet;
use serde_json::Value;

use crate::config::Invalid;
use crate::taskset::columns::quoted;
use crate::taskset::prompt::{is_blank, text};
use crate::taskset::source::Place;

const SET_GRADER: &str = "--env.taskset.task.rewards.correct.type";

/// Something that may hold of every answer in a file.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Form {
    Filled,
    Number,
    /// Also `12,5` and `(4)`.
    NumberSomewhere,
    /// A worked solution that ends in `#### 18`, as in GSM8K.
    Worked,
    Letter,
    /// The letters of one or more options, as in `A, C`.
    Letters,
    OptionText,
    FromZero,
    FromOne,
    /// A JSON number among options that are text, which by custom is an index.
    Index,
}

/// For each form, the first answer that is not of it.
#[derive(Default)]
pub struct Survey {
    exceptions: BTreeMap<Form, Exception>,
    answers: u64,
    has_numbers: bool,
}

struct Exception {
    /// How many answers came before it.
    after: u64,
    place: Place,
    answer: String,
}

impl Survey {
    /// An answer that is a list is of a form if each of its items is.
    pub fn add(&mut self, answer: &Value, options: &[Value], place: &Place) {
        self.check(Form::Filled, !is_blank(answer), answer, place);
        let items = answer.as_array().map_or(std::slice::from_ref(answer), Vec::as_slice);
        for item in items.iter().filter(|item| !is_blank(item)) {
            let written = text(item);
            let written = written.trim();
            let (is_number, is_number_somewhere) = number_forms(written);
            let alone = if answer.is_array() { None } else { Some(written) };
            let result = alone.and_then(|it| Some(it.rsplit_once("####")?.1.trim()));
            let position = alone.and_then(|it| it.parse::<usize>().ok());
            let bare = written.strip_prefix('(').and_then(|it| it.strip_suffix(')'));
            let letters = bare.unwrap_or(written).as_bytes();
            let names_options =
                |byte| (b'A'..=b'Z').take(options.len()).chain(*b", ").any(|it| it == byte);
            self.has_numbers |= is_number;
            for (form, holds) in [
                (Form::Number, is_number),
                (Form::NumberSomewhere, is_number_somewhere),
                (Form::Worked, result.is_some_and(|it| number_forms(it).0)),
                (Form::Letter, matches!(letters, [one] if one.is_ascii_alphabetic())),
                (Form::Letters, letters.iter().copied().all(names_options)),
                (Form::OptionText, options.iter().any(|it| Some(text(it).trim()) == alone)),
                (Form::FromZero, position.is_some_and(|it| it < options.len())),
                (Form::FromOne, position.is_some_and(|it| (1..=options.len()).contains(&it))),
                (Form::Index, item.is_u64() && options.iter().all(Value::is_string)),
            ] {
                self.check(form, holds, item, place);
            }
        }
        self.answers += 1;
    }

    fn check(&mut self, form: Form, holds: bool, answer: &Value, place: &Place) {
        if !holds {
            self.exceptions.entry(form).or_insert_with(|| Exception {
                after: self.answers,
                place: place.clone(),
                answer: quoted(&text(answer)),
            });
        }
    }

    pub fn all_are(&self, form: Form) -> bool {
        !self.exceptions.contains_key(&form)
    }

    pub fn refuse_blanks(&self) -> Result<(), Invalid> {
        match self.exceptions.get(&Form::Filled) {
            Some(blank) => {
                Err(blank.place.invalid("the answer is empty; fill this row in or remove it"))
            }
            None => Ok(()),
        }
    }

    /// How answers name one of their options. `flag` gives the flag that settles it for a form.
    pub fn naming(&self, flag: impl Fn(Form) -> String) -> Result<Form, Invalid> {
        let Some(first) = self.exceptions.get(&Form::Letter) else { return Ok(Form::Letter) };
        let forms = [Form::FromZero, Form::FromOne, Form::OptionText];
        let possible: Vec<_> = forms.into_iter().filter(|form| self.all_are(*form)).collect();
        match possible[..] {
            [form, ..] if possible.len() == 1 || self.all_are(Form::Index) => Ok(form),
            [] if self.all_are(Form::Letters) => Ok(Form::Letters),
            [] => {
                // The form that held longest is the one that was meant.
                let exceptions = forms.iter().filter_map(|form| self.exceptions.get(form));
                let stray = exceptions.fold(first, |a, b| if b.after > a.after { b } else { a });
                Err(stray.place.invalid(format!(
                    "the answer {} does not name an option as the others do, by letter, position \
                     or text; mend it, or pass {SET_GRADER}",
                    stray.answer
                )))
            }
            _ => Err(first.place.invalid(format!(
                "the answer {} could name more than one option: {}",
                first.answer,
                possible.into_iter().map(flag).collect::<Vec<_>>().join("; ")
            ))),
        }
    }

    /// The grader for answers that are taken as they are, and the reason for it.
    pub fn grader(&self) -> Result<(&'static str, String), Invalid> {
        let Some(Exception { place, answer, .. }) = self.exceptions.get(&Form::Number) else {
            return Ok(("numeric", "every answer is a number".into()));
        };
        if self.all_are(Form::Letter) {
            Ok(("choice", "every answer is a letter".into()))
        } else if self.all_are(Form::NumberSomewhere) {
            Err(place.invalid(format!(
                "the answer {answer} is not read as the same number everywhere; write numbers like \
                 -1234.5, or pass {SET_GRADER} exact to compare them as text"
            )))
        } else if self.has_numbers {
            Ok(("exact", format!("the answer {answer} at {place} is not a number")))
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

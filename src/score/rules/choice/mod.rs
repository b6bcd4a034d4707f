//! The `choice` grader: whether a reply picks the option that the reference names.

mod locate;
mod options;

use serde::Deserialize;
use serde_json::Value;

use super::reference::{BadReference, answers, quoted};
use super::revision::final_answer;
use super::script::plain;
use super::verdict::Verdict;
use crate::config::{Invalid, Table};
use crate::types::Task;
use options::{Letters, Options, Picked, comparable, listed};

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
        let picked = final_answer(text, strict, |text, strict| options.find(text, strict));
        Ok(picked.map_or(Verdict::NO_ANSWER, |Picked { letters, hedged }| {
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
        answers(reference)?.iter().map(|answer| read(&plain(answer))).collect()
    }
}

impl Options {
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
}

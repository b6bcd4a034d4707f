//! What can be said of an episode under one score's name: a number in a range, or one of some choices.

use serde_json::Value;

use crate::config::{Invalid, nearest};
use crate::store::labels::Rating;
use crate::store::{Reader, Run, StoreError};
use crate::taskset::columns::{fold, listed, quoted};
use crate::transfer::import::cell;

/// A grader with more verdicts than this writes free text, and is compared by its numbers.
const MAX_CHOICES: usize = 50;

/// The scores that a run has, the rewards first.
#[derive(Debug)]
pub struct Scales(Vec<Scale>);

#[derive(Debug, Clone, Default)]
pub struct Scale {
    pub name: String,
    pub is_reward: bool,
    /// What a scan asked its judge.
    pub question: Option<String>,
    pub choices: Vec<Choice>,
    /// Whether it is a reward or a verdict whose scores all lie between 0 and 1.
    pub is_bounded: bool,
}

#[derive(Debug, Clone)]
pub struct Choice {
    pub verdict: String,
    /// `None` unless the grader always gives it the same number.
    pub value: Option<f64>,
}

impl Scales {
    /// Takes a pass over the run.
    pub fn of(reader: &Reader, run: &Run) -> Result<Self, StoreError> {
        let mut scales: Vec<Scale> = Vec::new();
        let ranges = reader.score_ranges(run)?;
        for ranges in ranges.chunk_by(|a, b| (&a.name, a.is_reward) == (&b.name, b.is_reward)) {
            let (name, is_reward) = (ranges[0].name.clone(), ranges[0].is_reward);
            if scales.iter().any(|reward| reward.name == name) {
                continue;
            }
            let given = ranges.iter().filter_map(|range| {
                let value = (range.lowest == range.highest).then_some(range.lowest);
                Some(Choice { verdict: range.verdict.clone()?, value })
            });
            let detail = &ranges[0].detail;
            let choices = with_declared(given.collect(), &detail["choices"]);
            let is_share = ranges.iter().all(|range| range.lowest >= 0.0 && range.highest <= 1.0);
            let is_bounded = is_share && (is_reward || !choices.is_empty());
            let question = detail["question"].as_str().map(str::to_owned);
            scales.push(Scale { name, is_reward, question, choices, is_bounded });
        }
        Ok(Self(scales))
    }

    pub fn iter(&self) -> impl Iterator<Item = &Scale> {
        self.0.iter()
    }

    /// Letter case and separators matter only between scores that differ in nothing else.
    pub fn find(&self, name: &str) -> Option<&Scale> {
        let exact = self.iter().find(|scale| scale.name == name);
        exact.or_else(|| self.iter().find(|scale| fold(&scale.name) == fold(name)))
    }

    /// A label may also have a name that no score has yet.
    pub fn find_or_plain(&self, name: &str) -> Scale {
        self.find(name).cloned().unwrap_or(Scale { name: name.to_owned(), ..Scale::default() })
    }

    /// The scores `names`. With none: the rewards and the metrics that name a verdict, or else all.
    pub fn to_review(&self, run: &Run, names: &[String]) -> Result<Vec<&Scale>, Invalid> {
        let run = &run.name;
        if self.0.is_empty() {
            let problem = "has no scored episode to review; `rollbook show` says why";
            return Err(Invalid::new(format!("run `{run}` {problem}")));
        }
        let mut wanted = Vec::new();
        for name in names {
            let missing = || format!("run `{run}` has no score `{name}`; {}", self.advice(name));
            wanted.push(&self.find(name).ok_or_else(|| Invalid::new(missing()))?.name);
        }
        let is_usual = |scale: &Scale| scale.is_reward || !scale.choices.is_empty();
        let has_usual = self.iter().any(is_usual);
        let is_wanted = |scale: &&Scale| match names {
            [] => is_usual(scale) || !has_usual,
            _ => wanted.contains(&&scale.name),
        };
        Ok(self.iter().filter(is_wanted).collect())
    }

    /// What to say of a name that is none of these.
    pub fn advice(&self, name: &str) -> String {
        let names = || self.iter().map(|scale| scale.name.as_str());
        match nearest(name, names()) {
            Some(near) => format!("did you mean `{near}`?"),
            None if self.0.is_empty() => "it has no scores".to_owned(),
            None => format!("its scores are {}", listed(names())),
        }
    }
}

/// Adds the choices that a scan offered and never made, and takes their order. Its first scores 1.
fn with_declared(mut given: Vec<Choice>, declared: &Value) -> Vec<Choice> {
    if given.is_empty() || given.len() > MAX_CHOICES {
        return Vec::new();
    }
    let mut choices = Vec::new();
    for verdict in declared.as_array().into_iter().flatten().filter_map(Value::as_str) {
        choices.push(match given.iter().position(|choice| choice.verdict == verdict) {
            Some(at) => given.remove(at),
            None => Choice { verdict: verdict.to_owned(), value: Some(choices.is_empty().into()) },
        });
    }
    choices.extend(given);
    choices
}

impl Scale {
    /// What a person wrote, or else what is wrong with it. It is empty if they gave no label.
    pub fn parse(&self, written: &Value) -> Result<Rating, String> {
        let text = cell::label(written);
        if let Some(Choice { verdict, value }) = self.choice_named(&text) {
            return Ok(Rating { value: *value, verdict: Some(verdict.clone()) });
        } else if cell::is_missing(written) {
            return Ok(Rating::default());
        }
        let value = match text.to_lowercase().as_str() {
            "y" => Some(1.0),
            "n" => Some(0.0),
            _ => cell::number(written).ok().flatten(),
        };
        let rating = Rating { value, verdict: None };
        let fits = match value {
            Some(_) if self.choices.len() > 2 => self.choice_of(&rating).is_some(),
            Some(value) => !self.is_bounded || (0.0..=1.0).contains(&value),
            None => false,
        };
        if fits {
            return Ok(rating);
        }
        Err(format!("{} is no label for `{}`; write {}", quoted(&text), self.name, self.expected()))
    }

    /// Completes "write".
    pub fn expected(&self) -> String {
        match &self.choices[..] {
            [_, _, ..] => format!("one of {}", listed(self.choices.iter().map(|it| &it.verdict))),
            _ if self.is_bounded => "1 or 0, yes or no, or a number in between".to_owned(),
            _ => "a number, or yes or no".to_owned(),
        }
    }

    /// The choice that `rating` names, or else the only one that has its number.
    pub fn choice_of(&self, rating: &Rating) -> Option<&Choice> {
        let named = rating.verdict.as_ref().and_then(|verdict| self.choice_named(verdict));
        let mut alike =
            self.choices.iter().filter(|it| it.value.is_some() && it.value == rating.value);
        named.or(alike.next().filter(|_| alike.next().is_none()))
    }

    /// False for a verdict that a scan does not offer, which was given to another question.
    pub(super) fn admits(&self, rating: &Rating) -> bool {
        self.question.is_none()
            || rating.verdict.as_ref().is_none_or(|verdict| self.choice_named(verdict).is_some())
    }

    /// A choice counts as the number that the grader now gives it.
    pub(super) fn value_of(&self, rating: &Rating) -> Option<f64> {
        self.choice_of(rating).and_then(|choice| choice.value).or(rating.value)
    }

    fn choice_named(&self, text: &str) -> Option<&Choice> {
        let exact = self.choices.iter().find(|choice| choice.verdict == text);
        exact.or_else(|| self.choices.iter().find(|choice| fold(&choice.verdict) == fold(text)))
    }
}

/// As a person would write it, and empty if it is.
pub fn rating_text(rating: &Rating) -> String {
    rating.verdict.clone().or(rating.value.map(|value| value.to_string())).unwrap_or_default()
}

//! A configured rule of any type, and the options that all types share.

use num_rational::BigRational;
use regex::{Regex, RegexBuilder};
use serde_json::Value;

use super::reference::{BadPattern, BadReference, answers};
use super::reply;
use super::revision::before_next_question;
use super::script::plain;
use super::thought::visible_text;
use super::verdict::Verdict;
use super::{
    choice, ifeval, json, math, number, numeric, python, sequence, short_answer, similarity, text,
};
use crate::config::{Invalid, Table};
use crate::types::Task;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum RuleType {
    Exact,
    ShortAnswer,
    Contains,
    Regex,
    Numeric,
    Math,
    Choice,
    Json,
    Similarity,
    Sequence,
    PythonValue,
    Ifeval,
}

impl RuleType {
    pub const ALL: [Self; 12] = [
        Self::Exact,
        Self::ShortAnswer,
        Self::Contains,
        Self::Regex,
        Self::Numeric,
        Self::Math,
        Self::Choice,
        Self::Json,
        Self::Similarity,
        Self::Sequence,
        Self::PythonValue,
        Self::Ifeval,
    ];

    /// The grader's `type` in a config.
    pub fn name(self) -> &'static str {
        match self {
            Self::Exact => "exact",
            Self::ShortAnswer => "short_answer",
            Self::Contains => "contains",
            Self::Regex => "regex",
            Self::Numeric => "numeric",
            Self::Math => "math",
            Self::Choice => "choice",
            Self::Json => "json",
            Self::Similarity => "similarity",
            Self::Sequence => "sequence",
            Self::PythonValue => "python_value",
            Self::Ifeval => "ifeval",
        }
    }

    pub fn from_name(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|rule_type| rule_type.name() == name)
    }
}

pub struct Rule {
    extract: Option<Regex>,
    strict: bool,
    matcher: Matcher,
}

enum Matcher {
    Exact(text::Exact),
    ShortAnswer(short_answer::ShortAnswer),
    Contains(text::Contains),
    Regex(text::Pattern),
    Numeric(numeric::Numeric),
    Math(math::Math),
    Choice(choice::Choice),
    Json(json::Json),
    Similarity(similarity::Similarity),
    Sequence,
    PythonValue,
    Ifeval(ifeval::Ifeval),
}

impl Rule {
    /// Reads the rule's options from the grader's own table.
    pub fn new(rule_type: RuleType, table: &Table) -> Result<Self, Invalid> {
        let matcher = match rule_type {
            RuleType::Exact => Matcher::Exact(text::Exact::from_config(table)?),
            RuleType::ShortAnswer => {
                Matcher::ShortAnswer(short_answer::ShortAnswer::from_config(table)?)
            }
            RuleType::Contains => Matcher::Contains(text::Contains::from_config(table)?),
            RuleType::Regex => Matcher::Regex(text::Pattern::from_config(table)?),
            RuleType::Numeric => {
                Matcher::Numeric(numeric::Numeric { tolerance: tolerance(table)? })
            }
            RuleType::Math => Matcher::Math(math::Math { tolerance: tolerance(table)? }),
            RuleType::Choice => Matcher::Choice(choice::Choice::from_config(table)?),
            RuleType::Json => Matcher::Json(json::Json::from_config(table)?),
            RuleType::Similarity => {
                Matcher::Similarity(similarity::Similarity::from_config(table)?)
            }
            RuleType::Sequence => Matcher::Sequence,
            RuleType::PythonValue => Matcher::PythonValue,
            RuleType::Ifeval => Matcher::Ifeval(ifeval::Ifeval::from_config(table)?),
        };
        let extract = table.get::<String>("extract")?.map(|pattern| {
            let built = RegexBuilder::new(&pattern).build();
            built.map_err(|error| table.invalid("extract", BadPattern::from(error)))
        });
        Ok(Self { extract: extract.transpose()?, strict: table.get_or("strict", false)?, matcher })
    }

    /// As [`Rule::new`], for tests and fuzz targets, which list their cases by the type's name.
    #[cfg(any(test, fuzzing))]
    pub fn from_config(type_name: &str, table: &Table) -> Result<Self, Invalid> {
        Self::new(RuleType::from_name(type_name).expect("the name of a rule type"), table)
    }

    /// Says why nothing can be graded against this reference, and what to do about it.
    pub fn check(&self, reference: Option<&Value>, task: &Task) -> Result<(), BadReference> {
        self.grade("", reference, task).map(drop)
    }

    /// Fails only where [`Rule::check`] does, whatever the reply.
    pub fn grade(
        &self,
        reply: &str,
        reference: Option<&Value>,
        task: &Task,
    ) -> Result<Verdict, BadReference> {
        let visible = visible_text(reply);
        let narrowed = self.extract.as_ref().map(|pattern| last_capture(pattern, &visible));
        // What the user's own pattern picks out is an explicit answer.
        let strict = self.strict && narrowed.is_none();
        let text = narrowed.unwrap_or(&visible).trim();
        let phrase = || if strict { reply::explicit_answer(text).unwrap_or("") } else { text };
        let question = task.prompt_text().unwrap_or_default();
        let own = || before_next_question(text, &question);
        Ok(match &self.matcher {
            Matcher::Exact(rule) => rule.grade(phrase(), &answers(reference)?),
            Matcher::ShortAnswer(rule) => {
                rule.grade(own(), strict, &answers(reference)?, &question)
            }
            Matcher::Contains(rule) => rule.grade(phrase(), &answers(reference)?),
            Matcher::Regex(rule) => rule.grade(phrase(), reference)?,
            Matcher::Numeric(rule) => {
                rule.grade(&plain(own()), strict, &answers(reference)?, &question)?
            }
            Matcher::Math(rule) => {
                rule.grade(&plain(own()), strict, &answers(reference)?, &question)?
            }
            Matcher::Choice(rule) => rule.grade(&plain(own()), strict, reference, task)?,
            Matcher::Json(rule) => rule.grade(text, strict, reference)?,
            Matcher::Similarity(rule) => rule.grade(phrase(), &answers(reference)?),
            Matcher::Sequence => sequence::grade(own(), strict, &answers(reference)?)?,
            Matcher::PythonValue => python::grade(own(), strict, reference)?,
            Matcher::Ifeval(rule) => rule.grade(text, reference, task)?,
        })
    }

    /// What a perfect model would reply. A pattern, a schema or an instruction implies no reply in particular.
    pub fn ideal_reply(&self, reference: Option<&Value>, task: &Task) -> Option<String> {
        if self.extract.is_some() {
            return None;
        }
        let answers = answers(reference).unwrap_or_default();
        let first = answers.first();
        let phrase = match &self.matcher {
            Matcher::Regex(_) | Matcher::Ifeval(_) => return None,
            Matcher::PythonValue => {
                return Some(format!("[ANSWER]{}[/ANSWER]", python::source(reference).ok()?));
            }
            Matcher::Json(rule) => return rule.ideal_reply(reference),
            Matcher::Choice(rule) => return rule.ideal_reply(reference, task),
            Matcher::Numeric(_) => return Some(format!("Answer: {}", first?)),
            Matcher::Math(rule) => {
                return Some(format!("\\boxed{{{}}}", rule.readings(first?).first()?));
            }
            Matcher::Contains(_) if answers.is_empty() => return None,
            Matcher::Contains(_) => answers.join(", "),
            Matcher::Exact(_)
            | Matcher::ShortAnswer(_)
            | Matcher::Similarity(_)
            | Matcher::Sequence => first?.to_string(),
        };
        Some(if self.strict { format!("<answer>{phrase}</answer>") } else { phrase })
    }
}

/// The relative tolerance, read as the decimal that the user wrote and not as its nearest double.
fn tolerance(table: &Table) -> Result<Option<BigRational>, Invalid> {
    match table.get_or("tolerance", 0.0)? {
        0.0 => Ok(None),
        share @ 0.0..1.0 => Ok(number::decimal(&share.to_string())),
        _ => Err(table.invalid("tolerance", "must be at least 0 and below 1; 0.01 allows 1%")),
    }
}

/// Of the last match, the first group that took part, or all of it if the pattern has no group.
fn last_capture<'a>(pattern: &Regex, text: &'a str) -> &'a str {
    let Some(groups) = pattern.captures_iter(text).last() else { return "" };
    let skipped = usize::from(groups.len() > 1);
    groups.iter().skip(skipped).flatten().next().map_or("", |group| group.as_str())
}

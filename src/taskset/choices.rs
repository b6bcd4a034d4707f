//! `task.shuffle_choices`: another order for a task's options, with its answer following.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

use super::columns::quoted;
use super::filters::unlettered;
use super::prompt::{is_blank, text};
use super::random::Random;
use crate::config::{Invalid, Table};
use crate::types::{Object, pattern};

const MAX_OPTIONS: usize = 26;

/// "None of the above" stays below the others.
static SUMS_UP: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"(?i)^(all|none|both|neither|any) (of )?(the above|these)\b"));

/// "Both A and C" would name other options in another order.
static NAMES_OTHERS: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?ix) ^(?:(?:both|either|neither|only|options)\ )*
          \(?[A-H]\)? (?:(?:,|,?\ (?:and|or|nor|&))\ \(?[A-H]\)?)+ (?:\ only|\ are\ \w+)? \.?$",
    )
});

#[derive(Debug)]
pub struct ChoiceShuffle {
    seed: u64,
    /// These two are the `choice` grader's keys.
    answer_is: Option<String>,
    choices_field: Option<String>,
}

impl ChoiceShuffle {
    pub fn from_config(task: &Table) -> Result<Option<Self>, Invalid> {
        let seed = task.get_or("shuffle_seed", 0)?;
        if !task.get_or("shuffle_choices", false)? {
            return Ok(None);
        }
        let mut shuffle = Self { seed, answer_is: None, choices_field: None };
        for group in ["rewards", "metrics"].map(|name| task.table(name)) {
            for grader in group.names().iter().map(|name| group.table(name)) {
                if grader.peek("type").is_none_or(|it| it != "choice") {
                    continue;
                }
                if grader.peek("answer").is_some() {
                    let problem = "would not follow the shuffled options; move it to `task.answer`";
                    return Err(grader.invalid("answer", problem));
                }
                let key = |name| grader.peek(name).map(text);
                shuffle.answer_is = shuffle.answer_is.or(key("answer_is"));
                shuffle.choices_field = shuffle.choices_field.or(key("choices_field"));
            }
        }
        Ok(Some(shuffle))
    }

    /// Puts the new order and the answer in `fields`. Returns that order under each name that has
    /// it: `choices`, and every column or field that lists the same options. The order is drawn
    /// by the task's `key`; with none, it is the source's.
    pub fn apply(
        &self,
        key: Option<&str>,
        row: &Object,
        fields: &mut Object,
    ) -> Result<Object, Invalid> {
        let get = |name: &str| fields.get(name).or(row.get(name)).cloned();
        let listed = match &self.choices_field {
            Some(field) => get(field),
            None => get("choices").or_else(|| get("options")),
        };
        let Some(listed @ Value::Array(options)) = &listed else {
            return Err(Invalid::new(
                "`task.shuffle_choices` needs a list of options; give one as `task.choices`",
            ));
        };
        if options.len() > MAX_OPTIONS {
            return Err(Invalid::new(format!("there are over {MAX_OPTIONS} options to shuffle")));
        }
        let written: Vec<_> = options.iter().map(text).collect();
        let texts = unlettered(&written);
        let order = self.order(key, &texts);
        if let Some(answer) = get("answer") {
            fields.insert("answer".into(), self.moved(&answer, &written, &order)?);
        }
        let option = |&at: &usize| match &options[at] {
            Value::String(_) => texts[at].into(),
            other => other.clone(),
        };
        let shuffled: Value = order.iter().map(option).collect();
        let same = row.iter().chain(fields.iter()).filter(|(_, value)| *value == listed);
        let names = same.map(|(name, _)| name.as_str()).filter(|name| *name != "answer");
        let lists: Object =
            names.chain(["choices"]).map(|name| (name.to_owned(), shuffled.clone())).collect();
        fields.extend(lists.clone());
        Ok(lists)
    }

    /// For each new position, the old one.
    fn order(&self, key: Option<&str>, options: &[&str]) -> Vec<usize> {
        let mut order: Vec<_> = (0..options.len()).collect();
        if let Some(key) = key
            && !options.iter().any(|option| NAMES_OTHERS.is_match(option.trim()))
        {
            Random::for_task(key, self.seed).shuffle(&mut order);
            let rank = |option: &str| (option.is_empty(), SUMS_UP.is_match(option));
            order.sort_by_key(|&at| rank(options[at].trim()));
        }
        order
    }

    /// An answer that names the same options in `order`. It is read as the `choice` grader reads
    /// one. Text stays as it is, and a number that is not declared to be one becomes a letter.
    fn moved(&self, answer: &Value, options: &[String], order: &[usize]) -> Result<Value, Invalid> {
        if let Value::Array(answers) = answer {
            return answers.iter().map(|one| self.moved(one, options, order)).collect();
        }
        if is_blank(answer) {
            return Ok(answer.clone());
        }
        let written = text(answer);
        let written = written.trim();
        let place = |old: usize| order.iter().position(|&at| at == old);
        let letter = |old: usize| Some(char::from(b'A' + place(old)? as u8).to_string());
        let number = written.parse::<usize>().ok();
        let by_letters = || {
            let letters = written.chars().filter(|c| !" ,().".contains(*c));
            let moved = letters.map(|it| letter((it.to_digit(36)? as usize).checked_sub(10)?));
            let moved = moved.collect::<Option<Vec<_>>>().filter(|it| !it.is_empty())?;
            Some(Value::from(moved.join(",")))
        };
        let by_index = || Some(Value::from(letter(number?)?));
        let named = options.iter().position(|it| it.trim().eq_ignore_ascii_case(written));
        let by_text = || named.map(|_| answer.clone());
        let moved = match self.answer_is.as_deref() {
            Some("text") => Some(answer.clone()),
            Some("letter") => by_letters(),
            Some("index") => number.and_then(place).map(Value::from),
            Some(_) => number.and_then(|it| Some((place(it.checked_sub(1)?)? + 1).into())),
            None if answer.is_u64() => by_index().or_else(|| letter(named?).map(Value::from)),
            None if named.is_some() && number.is_some_and(|it| it < options.len()) => {
                by_index().filter(|_| named == number)
            }
            None if written.len() > 1 => by_text().or_else(by_letters).or_else(by_index),
            None => by_letters().or_else(|| letter(named?).map(Value::from)).or_else(by_index),
        };
        moved.ok_or_else(|| {
            Invalid::new(format!(
                "`task.shuffle_choices` cannot tell which option the answer {} is; give a letter, \
                 or say how it names one with the `choice` grader's `answer_is`",
                quoted(written)
            ))
        })
    }
}

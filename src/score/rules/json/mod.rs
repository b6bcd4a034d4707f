//! The `json` grader: equality with the answer, or validity under a schema.

mod locate;

use std::borrow::Cow;
use std::collections::BTreeMap;

use jsonschema::Validator;
use serde_json::value::RawValue;
use serde_json::{Number, Value};

use super::number::numbers;
use super::reference::BadReference;
use super::verdict::Verdict;
use crate::config::{Invalid, Table};

pub struct Json {
    schema: Option<Validator>,
}

impl Json {
    pub fn from_config(table: &Table) -> Result<Self, Invalid> {
        let parse = |text: &str| {
            serde_json::from_str(text)
                .map_err(|error| table.invalid("schema", format!("is not valid JSON: {error}")))
        };
        let schema = match table.peek("schema").and_then(Value::as_str) {
            Some(text) if text.trim_start().starts_with('{') => {
                table.get::<String>("schema")?.as_deref().map(parse)
            }
            Some(_) => table.file_text("schema")?.as_deref().map(parse),
            None => table.get::<Value>("schema")?.map(Ok),
        };
        let schema = schema.transpose()?.map(|schema| {
            jsonschema::validator_for(&schema)
                .map_err(|error| table.invalid("schema", format!("is not a JSON Schema: {error}")))
        });
        Ok(Self { schema: schema.transpose()? })
    }

    pub fn grade(
        &self,
        text: &str,
        strict: bool,
        reference: Option<&Value>,
    ) -> Result<Verdict, BadReference> {
        let given =
            locate::whole(text).or_else(|| if strict { None } else { locate::embedded(text) });
        let is_right = match &self.schema {
            Some(schema) => given.as_ref().is_some_and(|given| schema.is_valid(&given.value)),
            None => {
                let expected = expected(reference)?;
                let written = reference.and_then(Value::as_str).map(str::trim);
                given.as_ref().is_some_and(|given| {
                    !given.hedged
                        && same(&given.value, &expected)
                        && written.is_none_or(|it| same_digits(given.text, it))
                })
            }
        };
        Ok(given
            .map_or(Verdict::NO_ANSWER, |given| Verdict::on(&given.value.to_string(), is_right)))
    }

    pub fn ideal_reply(&self, reference: Option<&Value>) -> Option<String> {
        if self.schema.is_some() {
            return None;
        }
        match (expected(reference).ok()?, reference) {
            // Printing the parsed answer would round its long numbers.
            (Cow::Owned(_), Some(Value::String(written))) => Some(written.clone()),
            (expected, _) => Some(expected.to_string()),
        }
    }
}

/// A reference in text is read as JSON, since that is all that a CSV cell can hold.
fn expected(reference: Option<&Value>) -> Result<Cow<'_, Value>, BadReference> {
    let reference = reference.ok_or(BadReference::NoJson)?;
    let Some(text) = reference.as_str().map(str::trim) else { return Ok(Cow::Borrowed(reference)) };
    match serde_json::from_str(text) {
        Ok(value) => Ok(Cow::Owned(value)),
        Err(error) if text.is_empty() || text.starts_with(['{', '[']) => {
            Err(BadReference::NotJson(error))
        }
        Err(_) => Ok(Cow::Borrowed(reference)),
    }
}

/// Equality that ignores the order of keys and does not tell `1` from `1.0`.
fn same(a: &Value, b: &Value) -> bool {
    match (a, b) {
        (Value::Number(a), Value::Number(b)) => {
            a == b || whole(a).is_some_and(|a| whole(b) == Some(a))
        }
        (Value::Array(a), Value::Array(b)) => {
            a.len() == b.len() && a.iter().zip(b).all(|(a, b)| same(a, b))
        }
        (Value::Object(a), Value::Object(b)) => {
            a.len() == b.len() && a.iter().all(|(key, a)| b.get(key).is_some_and(|b| same(a, b)))
        }
        _ => a == b,
    }
}

fn whole(number: &Number) -> Option<i128> {
    let is_whole = |it: &f64| it.fract() == 0.0 && it.abs() < 1e30;
    number.as_i128().or_else(|| number.as_f64().filter(is_whole).map(|it| it as i128))
}

/// Whether two texts that parse to the [`same`] value also agree in the digits that a double drops.
fn same_digits(a: &str, b: &str) -> bool {
    fn parsed<'a, T: serde::Deserialize<'a>>(a: &'a str, b: &'a str) -> Option<(T, T)> {
        serde_json::from_str(a).ok().zip(serde_json::from_str(b).ok())
    }
    if !has_long_number(a) && !has_long_number(b) {
        return true;
    }
    let same_item = |(a, b): (&RawValue, &RawValue)| same_digits(a.get(), b.get());
    if let Some((a, b)) = parsed::<Vec<&RawValue>>(a, b) {
        return a.into_iter().zip(b).all(same_item);
    }
    if let Some((a, b)) = parsed::<BTreeMap<String, &RawValue>>(a, b) {
        return a.into_values().zip(b.into_values()).all(same_item);
    }
    let value = |text| numbers(text).next().and_then(|number| number.value());
    a.starts_with('"') || value(a) == value(b)
}

/// A double keeps any 15 digits.
fn has_long_number(text: &str) -> bool {
    text.as_bytes().split(|byte| !byte.is_ascii_digit() && *byte != b'.').any(|run| run.len() > 15)
}

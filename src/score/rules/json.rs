//! The `json` grader: equality with the answer, or validity under a schema.

use std::borrow::Cow;

use jsonschema::Validator;
use serde_json::{Deserializer, Number, Value};

use super::reference::BadReference;
use super::verdict::Verdict;
use crate::config::{Invalid, Table};

/// How many brackets in a reply may turn out not to start JSON before the search ends.
const MAX_FALSE_STARTS: usize = 64;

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
        let given = if strict { serde_json::from_str(text).ok() } else { find(text) };
        let is_right = match &self.schema {
            Some(schema) => given.as_ref().is_some_and(|given| schema.is_valid(given)),
            None => {
                let expected = expected(reference)?;
                given.as_ref().is_some_and(|given| same(given, &expected))
            }
        };
        Ok(given.map_or(Verdict::NO_ANSWER, |given| Verdict::on(&given.to_string(), is_right)))
    }

    pub fn ideal_reply(&self, reference: Option<&Value>) -> Option<String> {
        if self.schema.is_some() {
            return None;
        }
        Some(expected(reference).ok()?.to_string())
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

/// The whole reply, else its last code block that is JSON, else its last object or array.
fn find(text: &str) -> Option<Value> {
    let fenced = || {
        let blocks = text.split("```").skip(1).step_by(2);
        let bodies =
            blocks.map(|it| it.strip_prefix("json").or(it.strip_prefix("JSON")).unwrap_or(it));
        bodies.filter_map(|body| serde_json::from_str(body).ok()).last()
    };
    serde_json::from_str(text).ok().or_else(fenced).or_else(|| embedded(text))
}

fn embedded(mut text: &str) -> Option<Value> {
    let mut found: Option<Value> = None;
    let mut false_starts = 0;
    while false_starts < MAX_FALSE_STARTS
        && let Some(start) = text.find(['{', '['])
    {
        text = &text[start..];
        let mut values = Deserializer::from_str(text).into_iter::<Value>();
        let length = match values.next()? {
            Ok(value) => {
                // A footnote such as [1] does not displace the answer before it.
                let is_footnote = value[0].is_u64() && value.get(1).is_none();
                if found.is_none() || !is_footnote {
                    found = Some(value);
                }
                values.byte_offset()
            }
            Err(error) if error.is_eof() => return None,
            // A part of a broken document is not the answer, so go on after its last bracket.
            Err(_) => {
                false_starts += 1;
                bracketed_length(text).unwrap_or(1)
            }
        };
        text = &text[length..];
    }
    found
}

fn bracketed_length(text: &str) -> Option<usize> {
    let mut depth = 0_usize;
    let last = text.bytes().position(|byte| {
        depth += usize::from(matches!(byte, b'{' | b'['));
        depth -= usize::from(matches!(byte, b'}' | b']'));
        depth == 0
    });
    last.map(|at| at + 1)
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

//! The filters that templates have beyond Jinja's own.

use std::io;

use minijinja::value::{Kwargs, Serde, StringInput, Value as Jinja, ValueKind};
use minijinja::{Environment, Error, ErrorKind, State};
use serde::Serialize;
use serde_json::Value;
use serde_json::ser::{Formatter, PrettyFormatter, Serializer};

use super::code;
use super::columns::quoted;
use super::prompt::text;
use crate::input::json::MAX_DEPTH;

/// The most text that one template may give.
pub const MAX_OUTPUT_BYTES: usize = 256 << 20;

const LETTERS: std::ops::RangeInclusive<char> = 'A'..='Z';

pub fn add_to(environment: &mut Environment<'_>) {
    environment.add_filter("code", |text: &str| code::extract(text, None));
    environment.add_filter("join", join);
    environment.add_filter("tojson", tojson);
    environment.add_filter("fromjson", fromjson);
    environment.add_filter("letter", letter);
    environment.add_filter("lettered", lettered);
}

/// Makes `code` prefer blocks in the language of the file at `path`.
pub fn prefer_language_of(path: &str, environment: &mut Environment<'_>) {
    let extension = path.rsplit_once('.').map(|(_, extension)| extension.to_owned());
    environment.add_filter("code", move |text: &str| code::extract(text, extension.as_deref()));
}

/// Unlike serialising, this fails on an undefined value at any depth.
pub fn to_json(value: &Jinja) -> Result<Value, Error> {
    fn convert(value: &Jinja, depth: usize) -> Result<Value, Error> {
        let member =
            |key: Jinja| Ok((key.to_string(), convert(&value.get_item(&key)?, depth + 1)?));
        match value.kind() {
            _ if depth > MAX_DEPTH => Err(failure(format!("nesting deeper than {MAX_DEPTH}"))),
            ValueKind::Undefined => Err(ErrorKind::UndefinedError.into()),
            ValueKind::Map => value.try_iter()?.map(member).collect(),
            ValueKind::Seq | ValueKind::Iterable => {
                value.try_iter()?.map(|item| convert(&item, depth + 1)).collect()
            }
            // A whole number too wide for JSON keeps its digits as text.
            _ => Ok(serde_json::to_value(value).unwrap_or_else(|_| value.to_string().into())),
        }
    }
    convert(value, 0)
}

/// Jinja's `join`, with a limit on size: the limit on steps counts a join as one step.
fn join(
    state: &mut State<'_, '_>,
    items: &Jinja,
    between: Option<StringInput<'_>>,
    attribute: Option<&str>,
    options: Kwargs,
) -> Result<Jinja, Error> {
    let mut bytes = 0;
    for item in items.try_iter()? {
        bytes += 16 + item.as_str().map_or(0, str::len);
        if bytes > MAX_OUTPUT_BYTES {
            return Err(ErrorKind::WriteFailure.into());
        }
    }
    minijinja::filters::join(state, items, between, attribute, options)
}

/// Replaces Jinja's `tojson`, which escapes `<`, `>`, `&` and `'` for HTML.
fn tojson(value: &Jinja, indent: Option<usize>, options: Kwargs) -> Result<String, Error> {
    const MAX_INDENT: usize = 16;
    let indent = indent.or(options.get("indent")?);
    options.assert_all_used()?;
    let (value, mut json) = (to_json(value)?, Vec::new());
    let written = match indent {
        Some(indent) => {
            let formatter =
                PrettyFormatter::with_indent(&[b' '; MAX_INDENT][..indent.min(MAX_INDENT)]);
            value.serialize(&mut Serializer::with_formatter(&mut json, formatter))
        }
        None => value.serialize(&mut Serializer::with_formatter(&mut json, Spaced)),
    };
    written.map_err(failure)?;
    String::from_utf8(json).map_err(failure)
}

/// One line, spaced as Python's `json.dumps` spaces it.
struct Spaced;

impl Formatter for Spaced {
    fn begin_array_value<W: ?Sized + io::Write>(
        &mut self,
        to: &mut W,
        first: bool,
    ) -> io::Result<()> {
        to.write_all(if first { b"" } else { b", " })
    }

    fn begin_object_key<W: ?Sized + io::Write>(
        &mut self,
        to: &mut W,
        first: bool,
    ) -> io::Result<()> {
        self.begin_array_value(to, first)
    }

    fn begin_object_value<W: ?Sized + io::Write>(&mut self, to: &mut W) -> io::Result<()> {
        to.write_all(b": ")
    }
}

/// Also reads a list of strings as Python prints it, which is how pandas saves one in a CSV file.
/// Without escapes, that is YAML.
pub fn parse_json(text: &str) -> serde_json::Result<Value> {
    let parsed = serde_json::from_str(text);
    if parsed.is_err()
        && text.starts_with('[')
        && !text.contains('\\')
        && let Ok(list) = serde_saphyr::from_str::<Vec<String>>(text)
    {
        return Ok(list.into());
    }
    parsed
}

fn fromjson(text: &str) -> Result<Jinja, Error> {
    let value = parse_json(text);
    let value = value.map_err(|error| failure(format!("{} is not JSON: {error}", quoted(text))))?;
    Ok(Serde(value).into())
}

/// The letter of the option at a position counted from 0 or, given the options, of that option.
fn letter(value: &Jinja, options: Option<Vec<Jinja>>) -> Result<String, Error> {
    let text = value.to_string();
    let position = match &options {
        Some(options) => options.iter().position(|option| option.to_string().trim() == text.trim()),
        // pandas saves 1 as `1.0` in a column with a gap.
        None => text.trim().trim_end_matches(".0").parse().ok(),
    };
    let expected = if options.is_some() { "one of the options" } else { "a number from 0 to 25" };
    let letter = position.and_then(|position| { LETTERS }.nth(position));
    letter.map(String::from).ok_or_else(|| failure(format!("{} is not {expected}", quoted(&text))))
}

/// A line for each option, as `A. text`. An empty option is left out, but keeps its letter.
/// Options that all start with their own letters do not get them twice.
fn lettered(options: &Jinja) -> Result<String, Error> {
    let options = match to_json(options)? {
        Value::Array(options) if options.len() <= LETTERS.count() => options,
        _ => return Err(failure("`lettered` needs a list of at most 26 options")),
    };
    let options: Vec<_> = options.iter().map(text).collect();
    let lines = LETTERS.zip(unlettered(&options)).filter(|(_, it)| !it.trim().is_empty());
    Ok(lines.map(|(letter, option)| format!("{letter}. {option}")).collect::<Vec<_>>().join("\n"))
}

/// The first 26 options, without their letters if all that are not empty start with their own.
pub fn unlettered(options: &[String]) -> Vec<&str> {
    let lettered = || LETTERS.zip(options.iter().map(String::as_str));
    let stripped = lettered().map(|(letter, option)| {
        if option.trim().is_empty() {
            return Some(option);
        }
        let rest = option.trim_start_matches('(').strip_prefix(letter)?;
        Some(rest.strip_prefix(['.', ')', ':'])?.trim_start())
    });
    stripped.collect::<Option<_>>().unwrap_or_else(|| lettered().map(|(_, it)| it).collect())
}

fn failure(detail: impl ToString) -> Error {
    Error::new(ErrorKind::InvalidOperation, detail.to_string())
}

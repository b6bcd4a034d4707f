//! The `python_value` grader: whether a reply gives a literal that Python takes as equal to the
//! reference. Nothing is executed.

mod value;

use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

use super::reference::{BadReference, quoted};
use super::reply::{self, Marker, Statement};
use super::stance::denies;
use super::verdict::Verdict;
use value::Literal;

use crate::types::pattern;

/// How many of an assertion's `==` are tried as the one before its value.
const MAX_EQUALS: usize = 16;

/// What a line says before the value that a function gives. "x is 1" is only a step.
static RESULT: LazyLock<Regex> = LazyLock::new(|| {
    let source = r"(?ix) \b(?: (?:returns|will\ return)[*:]*
        | (?:output|result|return\ value|returned\ value)(?:[*]*:|(?:\ of\ .*?)?\ (?:is|will\ be):?)
        | f\(.*?\)\ == )";
    pattern(source)
});

pub fn grade(text: &str, strict: bool, reference: Option<&Value>) -> Result<Verdict, BadReference> {
    let source = source(reference)?;
    let expected =
        Literal::parse(&source).ok_or_else(|| BadReference::NotPython(quoted(&source)))?;
    // A reply that is all one string may hold any marker.
    let whole = if strict { None } else { read(text) };
    Ok(match whole.map_or_else(|| find(text, strict), Ok) {
        Ok((written, given)) => Verdict::on(written, given == expected),
        Err(unreadable) => Verdict::on(unreadable, false),
    })
}

/// The reference as Python source. Text is source already.
pub fn source(reference: Option<&Value>) -> Result<String, BadReference> {
    match reference {
        None | Some(Value::Null) => Err(BadReference::Missing),
        Some(Value::String(text)) if text.trim().is_empty() => Err(BadReference::Empty),
        Some(Value::String(text)) => Ok(text.clone()),
        Some(other) => Ok(written(other)),
    }
}

fn written(value: &Value) -> String {
    let joined = |items: Vec<String>| items.join(", ");
    match value {
        Value::Null => "None".into(),
        Value::Bool(true) => "True".into(),
        Value::Bool(false) => "False".into(),
        Value::Number(_) | Value::String(_) => value.to_string(),
        Value::Array(items) => format!("[{}]", joined(items.iter().map(written).collect())),
        Value::Object(table) => {
            let member = |(key, value): (&String, &Value)| {
                format!("{}: {}", Value::from(key.as_str()), written(value))
            };
            format!("{{{}}}", joined(table.iter().map(member).collect()))
        }
    }
}

/// The value that a longer reply gives, else what stands in its place.
fn find(text: &str, strict: bool) -> Result<(&str, Literal), &str> {
    // The prompt may have opened the tag.
    if let Some((before, _)) = text.split_once("[/ANSWER]").filter(|it| !it.0.contains("[ANSWER]"))
    {
        return read(before).ok_or(before.trim());
    }
    if let Some((_, tagged)) = text.rsplit_once("[ANSWER]") {
        let tagged = tagged.split("[/ANSWER]").next().unwrap_or(tagged);
        return at_start(tagged).ok_or(tagged.trim());
    }
    let explicit = reply::explicit_answer(text);
    // A marker may be part of the string that an earlier one gives.
    let is_own = |it: &Statement<'_>| {
        let lead = text[..it.at].rsplit('\n').next().unwrap_or_default();
        it.marker != Marker::Shorthand && !lead.contains(": '") && !lead.contains(": \"")
    };
    if let Some(stated) = reply::statements(text).find(is_own) {
        // A statement holds only so many bytes, and a value may be longer.
        let rest = text[stated.at..].find(stated.text).map_or("", |at| &text[stated.at + at..]);
        let found = at_start(rest).or_else(|| read(explicit?));
        if found.is_some() || stated.marker != Marker::Verb {
            return found.ok_or(explicit.unwrap_or_default());
        }
    }
    let marked = explicit.and_then(read);
    marked.or_else(|| if strict { None } else { at_end(text) }).ok_or("")
}

/// The code block, paragraph or line that `text` starts with, or all of it.
fn at_start(text: &str) -> Option<(&str, Literal)> {
    let text = text.trim_start();
    let block = || read(&text[..text.strip_prefix("```")?.find("```")? + 6]);
    let paragraph = || read(text.split("\n\n").next()?);
    read(text).or_else(block).or_else(paragraph).or_else(|| in_line(text.lines().next()?))
}

/// The last line, else the last assertion, else what the last line that ends in a colon announces.
fn at_end(text: &str) -> Option<(&str, Literal)> {
    let mut lines = text.lines().rev().map(str::trim).filter(|it| !["", "```"].contains(it));
    let assertion = lines.clone().find(|line| line.starts_with("assert "));
    let announced = || {
        let (lead, below) = text.rsplit_once(":\n")?;
        let is_result = reply::is_one_of(reply::last_word(lead), &["returns", "output", "result"]);
        at_start(below).filter(|_| is_result)
    };
    in_line(lines.next()?).or_else(|| read(assertion?)).or_else(announced)
}

/// A line that is a value or ends by giving one, with or without a remark after it.
fn in_line(line: &str) -> Option<(&str, Literal)> {
    [line, reply::before_remark(line)].into_iter().find_map(|line| {
        let lead = || RESULT.find(line).filter(|it| !denies(&line[..it.start()]));
        read(line).or_else(|| read(&line[lead()?.end()..]))
    })
}

/// The literal that `text` holds, alone or as the right side of an assertion, in any Markdown.
fn read(text: &str) -> Option<(&str, Literal)> {
    let mut code = text.trim();
    if let Some(block) = code.strip_prefix("```").and_then(|it| it.strip_suffix("```")) {
        let is_language = |line: &str| line.trim().chars().all(|c| c.is_ascii_lowercase());
        code =
            block.split_once('\n').filter(|(line, _)| is_language(line)).map_or(block, |it| it.1);
    }
    let is_markup = |c: char| c.is_whitespace() || "*`$".contains(c);
    let code = code.trim_start_matches(is_markup).trim_end_matches(|c| is_markup(c) || c == '.');
    let is_assertion = code.starts_with("assert ") || code.starts_with("f(");
    let sides = code.match_indices("==").take(if is_assertion { MAX_EQUALS } else { 0 });
    let mut places = std::iter::once(code).chain(sides.map(|(at, _)| code[at + 2..].trim()));
    places.find_map(|place| Some((place, Literal::parse(place)?)))
}

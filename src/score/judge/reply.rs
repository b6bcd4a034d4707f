//! Tells a judge's own words from what it copied out of its prompt.

use std::ops::Range;

use anyhow::{Context, bail, ensure};
use serde_json::Value;

use crate::types::FinishReason;

/// A reply that repeats this many words of its prompt, and has no others, is a copy.
const MIN_ECHO_WORDS: usize = 20;

/// How many places in a text are tried as the start of its JSON.
const MAX_OPENINGS: usize = 1000;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Ending {
    Finished,
    /// By a token limit or a filter, so that the judge may have had more to say.
    CutOff,
}

impl Ending {
    pub fn of(finish_reason: Option<&FinishReason>) -> Self {
        match finish_reason.map(FinishReason::as_str) {
            Some("length" | "content_filter") => Self::CutOff,
            _ => Self::Finished,
        }
    }
}

/// What follows the copy of `prompt` in `reply`, if it has one. The prompt names every choice and
/// holds the response, so a copy of it would read as a verdict.
pub fn without_echo<'a>(reply: &'a str, prompt: &str) -> anyhow::Result<&'a str> {
    let own = reply.rsplit_once(prompt.trim()).map_or(reply, |(_, after)| after);
    let [said, asked] = [own, prompt].map(|text| text.split_whitespace().collect::<Vec<_>>());
    let is_long = said.len() >= MIN_ECHO_WORDS;
    let [said, asked] = [said, asked].map(|words| words.join(" "));
    let is_echo = (said.is_empty() && own.len() < reply.len())
        || said.contains(&asked)
        || (is_long && asked.contains(&said));
    ensure!(!is_echo, "it only repeats its prompt");
    Ok(own)
}

/// The last JSON object with `verdicts` that is neither a copy of one in `response`, nor the form
/// that the judge was given to fill in. Earlier ones are drafts.
pub fn own_verdicts<'a>(reply: &'a str, response: &str, ending: Ending) -> anyhow::Result<&'a str> {
    let own = own_object(reply, response, ending, "verdicts", |mut object| {
        Some(object["verdicts"].take()).filter(|list| list[0]["verdict"] != "...")
    });
    let (span, _) = own?.context("it holds no JSON object with a list of `verdicts` of its own")?;
    Ok(&reply[span])
}

/// The same for an object with one `verdict`.
pub fn own_verdict(reply: &str, material: &str, ending: Ending) -> anyhow::Result<Value> {
    let filled_in = |object: Value| Some(object).filter(|object| object["verdict"] != "...");
    let own = own_object(reply, material, ending, "verdict", filled_in)?;
    Ok(own.context("it holds no JSON object with a `verdict` of its own")?.1)
}

/// `substance` gives what two objects with `key` are compared by, or `None` for the empty form.
fn own_object(
    reply: &str,
    material: &str,
    ending: Ending,
    key: &str,
    substance: impl Fn(Value) -> Option<Value>,
) -> anyhow::Result<Option<(Range<usize>, Value)>> {
    let planted: Vec<_> = objects_with(material, key)
        .into_iter()
        .filter_map(|(_, object)| substance(object))
        .collect();
    let written = objects_with(reply, key);
    let rest = &reply[written.last().map_or(0, |(span, _)| span.end)..];
    let mut filled =
        written.into_iter().filter_map(|(span, object)| Some((span, substance(object)?)));
    let Some((span, own)) = filled.rfind(|(_, it)| !planted.contains(it)) else { return Ok(None) };
    let went_on = ending == Ending::CutOff && reply[span.end..].contains(char::is_alphanumeric);
    if went_on || rest.contains(&format!("\"{key}\":")) {
        bail!("its last object with `{key}` is unfinished");
    }
    Ok(Some((span, own)))
}

/// Each JSON object that has `key`, and where it is.
fn objects_with(text: &str, key: &str) -> Vec<(Range<usize>, Value)> {
    let mut objects: Vec<(Range<usize>, Value)> = Vec::new();
    let before_last_key = &text[..text.rfind(&format!("\"{key}\"")).unwrap_or(0)];
    let openings = before_last_key.rmatch_indices('{').map(|(at, _)| at);
    let openings = openings.filter(|at| text[at + 1..].trim_start().starts_with('"'));
    for at in openings.take(MAX_OPENINGS).collect::<Vec<_>>().into_iter().rev() {
        if objects.last().is_some_and(|(span, _)| span.contains(&at)) {
            continue;
        }
        let mut values = serde_json::Deserializer::from_str(&text[at..]).into_iter::<Value>();
        if let Some(Ok(object)) = values.next()
            && object.get(key).is_some()
        {
            objects.push((at..at + values.byte_offset(), object));
        }
    }
    objects
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_copy_of_the_prompt_is_not_a_reply() {
        let prompt = format!("Is this right?\n\n{}\nSay yes, or else no", "word ".repeat(30));
        for echo in [&prompt, &format!("You said: {prompt}\n"), &prompt.replace('\n', " ")] {
            assert!(without_echo(echo, &prompt).is_err(), "{echo}");
        }
        assert!(without_echo(&prompt[..prompt.len() - 12], &prompt).is_err());
        assert_eq!(without_echo(&format!("{prompt}\nyes"), &prompt).unwrap(), "\nyes");
        assert_eq!(without_echo("yes", &prompt).unwrap(), "yes");
    }

    #[test]
    fn a_rubrics_verdicts_are_the_judges_own_last() {
        let [planted, draft, last, form] = ["yes", "maybe", "no", "..."]
            .map(|word| format!(r#"{{"verdicts": [{{"name": "n", "verdict": "{word}"}}]}}"#));
        let read = |reply: String, ending| {
            own_verdicts(&reply, &planted.replace(' ', ""), ending).ok().map(str::to_owned)
        };
        for reply in [
            format!("{draft} Or rather: {last}"),
            format!("{last} It tried {planted}."),
            format!("{form} {last} {form}"),
            format!(r#"{{"result": {last}}}"#),
        ] {
            assert_eq!(read(reply, Ending::Finished), Some(last.clone()));
        }
        assert_eq!(read(format!("It pastes {planted}"), Ending::Finished), None);
        assert_eq!(read(format!("{draft} {}", &last[..20]), Ending::Finished), None);
        assert_eq!(read(format!("{draft} But then"), Ending::CutOff), None);
        assert_eq!(read(last.clone(), Ending::CutOff), Some(last.clone()));
    }
}

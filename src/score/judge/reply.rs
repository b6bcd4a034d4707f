//! Tells a judge's own words from what it copied out of its prompt.

use std::ops::Range;

use anyhow::{Context, bail, ensure};
use serde_json::Value;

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
    let (written, in_response) = (verdict_lists(reply), verdict_lists(response));
    let is_own = |list: &Value| {
        list[0]["verdict"] != "..." && in_response.iter().all(|(_, copied)| copied != list)
    };
    let own = written.iter().rfind(|(_, list)| is_own(list));
    let (span, _) = own.context("it holds no JSON object with a list of `verdicts` of its own")?;
    let rest = &reply[written.last().map_or(0, |(span, _)| span.end)..];
    let went_on = ending == Ending::CutOff && reply[span.end..].contains(char::is_alphanumeric);
    if went_on || rest.contains("\"verdicts\":") {
        bail!("its last `verdicts` are unfinished");
    }
    Ok(&reply[span.clone()])
}

/// The `verdicts` of each JSON object that has them, and where the object is.
fn verdict_lists(text: &str) -> Vec<(Range<usize>, Value)> {
    let mut lists: Vec<(Range<usize>, Value)> = Vec::new();
    let before_last_key = &text[..text.rfind("\"verdicts\"").unwrap_or(0)];
    let openings = before_last_key.rmatch_indices('{').map(|(at, _)| at);
    let openings = openings.filter(|at| text[at + 1..].trim_start().starts_with('"'));
    for at in openings.take(MAX_OPENINGS).collect::<Vec<_>>().into_iter().rev() {
        if lists.last().is_some_and(|(span, _)| span.contains(&at)) {
            continue;
        }
        let mut values = serde_json::Deserializer::from_str(&text[at..]).into_iter::<Value>();
        if let Some(Ok(mut object)) = values.next()
            && let Some(list) = object.get_mut("verdicts")
        {
            lists.push((at..at + values.byte_offset(), list.take()));
        }
    }
    lists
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

//! What the reflection model is asked, and how its reply is read.

use std::fmt::Write;

use serde_json::Value;

use crate::store::StoredEpisode;
use crate::types::{Episode, Task, Trace};

/// Of each text that is shown. A longer one loses its middle.
const MAX_TEXT_CHARS: usize = 8000;
const FENCE: &str = "```";

const REQUEST: &str = "\
Write a better system prompt. Work out from the examples what the tasks ask for, what form of reply \
earns reward, and why the replies with low rewards fell short. Keep what already works. Put into the \
prompt any method or fact that would help on other tasks of this kind, but not the answers to these \
ones. The assistant will see only your prompt and its task.

Reply with the whole new prompt, inside one block fenced with three backticks.";

/// Episodes without a reward say nothing about the prompt, and are left out.
pub fn question(prompt: &str, episodes: &[StoredEpisode], columns: &[String]) -> String {
    let mut text = format!(
        "An assistant was given this system prompt:\n\n{FENCE}\n{prompt}\n{FENCE}\n\n\
         Here is how it did on some tasks. A higher reward is better.\n"
    );
    let scored = episodes.iter().filter(|stored| stored.episode.reward().is_some());
    for (StoredEpisode { task, episode, .. }, number) in scored.zip(1..) {
        let _ = write!(text, "\n# Example {number}\n");
        for trace in &episode.traces {
            for (heading, body) in describe(trace.task.as_ref().unwrap_or(task), trace, columns) {
                let _ = write!(text, "\n## {heading}\n{}\n", abridged(&body));
            }
        }
    }
    format!("{text}\n{REQUEST}")
}

/// The prompt that a reflection proposes. A reply that was cut short proposes none.
pub fn proposal(episode: &Episode) -> Option<String> {
    let trace = episode.traces.first().filter(|trace| episode.is_ok() && !trace.truncated)?;
    Some(unfenced(&trace.last_reply()).to_owned()).filter(|prompt| !prompt.is_empty())
}

fn describe<'a>(task: &Task, trace: &Trace, columns: &'a [String]) -> Vec<(&'a str, String)> {
    let plain = |value: &Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
    let scores = trace.scores.iter().filter_map(|score| {
        let detail = score.detail.as_ref().map(|detail| format!(" ({})", plain(detail)));
        Some(format!("{}: {}{}", score.name, score.value?, detail.unwrap_or_default()))
    });
    let usual = [
        ("agent", Some(trace.agent.clone())),
        ("query", task.prompt_text().map(Into::into)),
        ("completion", Some(completion(trace))),
        ("reward", trace.reward().map(|reward| reward.to_string())),
        ("scores", scores.reduce(|all, score| format!("{all}\n{score}"))),
        ("stop_condition", trace.stop_condition.clone()),
    ];
    let further = columns
        .iter()
        .map(|name| (name.as_str(), trace.info.get(name).or_else(|| task.get(name)).map(plain)));
    usual.into_iter().chain(further).filter_map(|(heading, body)| Some((heading, body?))).collect()
}

/// The newest branch from the model's first turn on. A lone reply is given bare.
fn completion(trace: &Trace) -> String {
    let branch = trace.leaves().pop().map(|leaf| trace.branch(leaf)).unwrap_or_default();
    let nodes = branch.into_iter().map(|at| &trace.nodes[at]).skip_while(|node| !node.sampled);
    let messages: Vec<_> = nodes.map(|node| &node.message).collect();
    let lines = messages.iter().map(|message| {
        let mut line = message.text().into_owned();
        for call in &message.tool_calls {
            let _ = write!(line, "\n{}({})", call.name, call.arguments);
        }
        if messages.len() == 1 { line } else { format!("[{}] {line}", message.role.as_str()) }
    });
    lines.collect::<Vec<_>>().join("\n")
}

fn abridged(text: &str) -> String {
    let excess = text.chars().count().saturating_sub(MAX_TEXT_CHARS);
    if excess == 0 {
        return text.to_owned();
    }
    let start: String = text.chars().take(MAX_TEXT_CHARS / 2).collect();
    let end: String = text.chars().skip(MAX_TEXT_CHARS / 2 + excess).collect();
    format!("{start}\n[{excess} characters left out]\n{end}")
}

/// From the first fence to the last, since a prompt may hold fences of its own.
fn unfenced(reply: &str) -> &str {
    let Some((before, rest)) = reply.split_once(FENCE) else { return reply.trim() };
    let rest = rest.trim_start_matches('`');
    let block = rest.rsplit_once(FENCE).map_or(rest, |(block, _)| block.trim_end_matches('`'));
    let is_language = |line: &str| line.trim_end().chars().all(|c| c.is_ascii_alphanumeric());
    match block.split_once('\n') {
        _ if rest.trim().is_empty() => before.trim(),
        Some((first, body)) if is_language(first) => body.trim(),
        _ => block.trim(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_prompt_is_found_however_it_is_fenced() {
        for (reply, prompt) in [
            (" Be brief. ", "Be brief."),
            ("Try:\n```text\nBe brief.\n```\nGood luck!", "Be brief."),
            ("```Be brief.```", "Be brief."),
            ("```\nBe brief.", "Be brief."),
            ("Be brief.\n```", "Be brief."),
            ("````\nReply as\n```py\nx\n```\n````", "Reply as\n```py\nx\n```"),
            ("```\n```", ""),
        ] {
            assert_eq!(unfenced(reply), prompt, "{reply}");
        }
    }

    #[test]
    fn a_long_text_keeps_both_ends() {
        let short = abridged(&format!("a{}z", "é".repeat(MAX_TEXT_CHARS)));
        assert!(short.starts_with('a') && short.ends_with('z') && short.contains("[2 characters"));
    }
}

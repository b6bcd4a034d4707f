//! An episode as text: what it was, each trace's messages, and then the verdict, so that the
//! verdict is what stays on the screen.

use serde_json::Value;

use super::summary::add_shares;
use super::{corrections, labels};
use crate::cli::text::{self, Sheet, row};
use crate::report::{EpisodeReport, JudgeReply, NodeReport, ScoreReport, TraceReport};
use crate::types::{Content, Failure, Part};

/// The characters kept at each end of a long text, unless the user asks for all of it.
const FOLDED_END: usize = 2000;

#[derive(Clone, Copy)]
pub enum Length {
    Folded,
    Full,
}

pub fn render(episode: &EpisodeReport, length: Length) -> String {
    let mut blocks = vec![heading(episode).to_string()];
    for trace in &episode.traces {
        if episode.traces.len() > 1 {
            let trainable = (!trace.trainable).then(|| "not trainable".into());
            let about = text::list([Some(text::model(trace.model.as_deref())), trainable]);
            blocks.push(format!("== {}: {about} ==", text::name(&trace.agent)));
        }
        blocks.extend(trace.messages.iter().map(|node| message(node, length)));
        blocks.extend(trace.judges.iter().map(judge_reply));
        blocks.push(outcome(trace, episode, length).to_string());
    }
    blocks.push(verdict(episode, length).to_string());
    text::join(blocks.into_iter().filter(|block| !block.is_empty()), "\n\n")
}

fn heading(episode: &EpisodeReport) -> Sheet {
    let mut sheet = Sheet::default();
    sheet.add("episode", text::brief(episode.episode_id.as_str(), 200));
    sheet.add("run", &episode.run);
    let (key, rollout) = (text::name(&episode.task_key), episode.rollout);
    let attempt = (episode.attempts.len() > 1).then(|| format!("attempt {}", episode.attempt));
    sheet.add("task", text::list([Some(format!("{key}, rollout {rollout}")), attempt]));
    corrections::add_task(&mut sheet, &episode.correction);
    if let [only] = &episode.traces[..] {
        sheet.add("model", text::model(only.model.as_deref()));
    }
    sheet
}

/// Only headings start at the margin, so no text can pass itself off as another message.
fn message(node: &NodeReport, length: Length) -> String {
    let message = &node.message;
    let name = message.name.as_deref().map(|name| format!(": {}", text::name(name)));
    let branch = match node.parent {
        parent if parent == node.idx.checked_sub(1) => String::new(),
        Some(parent) => format!(" branching from {parent}"),
        None => " starting a new conversation".into(),
    };
    let mut lines = vec![format!(
        "[{} {}{}]{branch}",
        node.idx,
        message.role.as_str(),
        name.unwrap_or_default()
    )];
    lines.extend(message.reasoning.as_deref().map(|reasoning| quoted(reasoning, "  ~ ", length)));
    match &message.content {
        Content::Text(text) => lines.push(quoted(text, "  ", length)),
        Content::Parts(parts) => lines.extend(parts.iter().map(|part| match part {
            Part::Text { text } => quoted(text, "  ", length),
            Part::Image { url } => format!("  (picture: {})", text::brief(url, 100)),
        })),
    }
    let calls = message.tool_calls.iter().map(|call| format!("{}({})", call.name, call.arguments));
    lines.extend(calls.map(|call| quoted(&call, "  > ", length)));
    lines.retain(|line| !line.is_empty());
    if lines.len() == 1 {
        lines.push("  (empty)".into());
    }
    lines.join("\n")
}

/// Never folded: the verdict, or the reason why there is none, can be anywhere in it.
fn judge_reply(judge: &JudgeReply) -> String {
    let earlier = judge.earlier_scoring.map(|number| format!(" in scoring {number}"));
    let heading = format!("[judge: {}]{}", text::name(&judge.model), earlier.unwrap_or_default());
    let reasoning = judge.reply.reasoning.as_deref().unwrap_or_default();
    let reply = quoted(&judge.reply.text(), "  ", Length::Full);
    let lines = [heading, quoted(reasoning, "  ~ ", Length::Full), reply];
    text::join(lines.into_iter().filter(|line| !line.is_empty()), "\n")
}

fn outcome(trace: &TraceReport, episode: &EpisodeReport, length: Length) -> Sheet {
    let mut sheet = Sheet::default();
    if let Some(reference) = episode.unclaimed_reference(trace) {
        sheet.add("reference", quoted(&text::plain(reference), "", length));
    }
    sheet.add("scores", text::join(trace.scores.iter().map(|one| score(one, length)), "\n"));
    let truncated = trace.truncated.then(|| "truncated".into());
    sheet.add("stopped", text::list([trace.stop_condition.as_deref().map(text::name), truncated]));
    let failed_calls = trace.calls.iter().filter_map(|call| call.error.as_ref());
    let failures =
        failed_calls.chain(&trace.retried).filter(|&error| Some(error) != trace.error.as_ref());
    sheet.add(
        "failures",
        text::join(failures.map(|error| text::brief(&error.to_string(), 200)), "\n"),
    );
    let own_error = trace.error.as_ref().filter(|&error| Some(error) != episode.error.as_ref());
    sheet.add("error", own_error.map(|error| failure(error, length)).unwrap_or_default());
    sheet
}

fn score(score: &ScoreReport, length: Length) -> String {
    let weight = match score.weight {
        Some(1.0) => None,
        Some(weight) => Some(format!("weight {weight}")),
        None => Some("metric".into()),
    };
    let about = text::list([weight, score.carried.then(|| "carried over".into())]);
    let about = if about.is_empty() { about } else { format!("  ({about})") };
    let answer = score.extracted().map(|answer| match answer {
        Value::Null => "answer: none found".to_owned(),
        answer => format!("answer: {}", text::plain(answer)),
    });
    let reference = score.reference.as_ref().map(|it| format!("reference: {}", text::plain(it)));
    let details = score.details().into_iter().map(|(name, part)| match name {
        "" => text::plain(part),
        name => format!("{name}: {}", text::plain(part)),
    });
    let line = format!("{}  {}{about}", text::name(&score.name), text::number(score.value));
    let quotes =
        score.citations().into_iter().map(|(idx, quote)| format!("in message {idx}: {quote}"));
    let details = answer
        .into_iter()
        .chain(reference)
        .chain(details)
        .chain(quotes)
        .map(|detail| quoted(&detail, "  ", length));
    text::join([line].into_iter().chain(details), "\n")
}

fn verdict(episode: &EpisodeReport, length: Length) -> Sheet {
    let mut sheet = Sheet::default();
    match (&episode.error, episode.finished) {
        (_, false) => {
            sheet.add("reward", "none: the episode is unfinished, and these are its stored calls")
        }
        (Some(error), _) => sheet.add("error", failure(error, length)),
        (None, _) => sheet.add("reward", text::number(episode.reward)),
    }
    sheet.add("labels", labels::history(&episode.labels));
    let took = episode.duration_ms.map(|took| text::millis(took as f64));
    sheet.add(
        "used",
        text::list([text::tokens(&episode.usage), episode.usage.cost.map(text::dollars), took]),
    );
    add_shares(&mut sheet, episode.shares.agents, episode.shares.judges);
    if episode.resumed {
        let diverged = text::some(episode.diverged.into(), "of its tool outputs differed");
        sheet.add("resumed", text::list([Some("from stored calls".into()), diverged]));
    }
    let attempts = episode.attempts.iter().map(|attempt| {
        let outcome = match (&attempt.error_type, &attempt.error) {
            _ if attempt.attempt == episode.attempt => "shown above".into(),
            (Some(kind), Some(message)) => text::brief(&format!("{kind}: {message}"), 100),
            _ if attempt.finished => "ok".into(),
            _ => "unfinished".into(),
        };
        row![attempt.attempt, text::short_id(&attempt.episode_id), outcome]
    });
    if episode.attempts.len() > 1 {
        sheet.add("attempts", text::table("><<", attempts));
    }
    sheet
}

fn failure(failure: &Failure, length: Length) -> String {
    let traceback = failure.traceback.as_deref().unwrap_or_default();
    quoted(&format!("{failure}\n{traceback}"), "", length)
}

/// `text` with `margin` before each line.
fn quoted(text: &str, margin: &str, length: Length) -> String {
    let text = text.trim_end();
    let hidden = text.chars().count().saturating_sub(2 * FOLDED_END);
    let text = match length {
        Length::Folded if hidden > FOLDED_END => {
            let start: String = text.chars().take(FOLDED_END).collect();
            let end: String = text.chars().skip(FOLDED_END + hidden).collect();
            let hidden = text::count(hidden as u64);
            format!("{start}\n({hidden} characters left out; --full shows them)\n{end}")
        }
        _ => text.to_owned(),
    };
    text::join(text.lines().map(|line| format!("{margin}{line}").trim_end().to_owned()), "\n")
}

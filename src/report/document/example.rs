//! The few episodes that a report shows, each cut down to its start and its end.

use std::sync::Arc;

use super::folders::Folders;
use crate::config::Invalid;
use crate::report::comparison::{CompareOptions, Flip, compare};
use crate::report::episode::{EpisodeReport, NodeReport, TraceReport, episode, find_episode};
use crate::report::suite::SuiteTable;
use crate::report::summary::summary;
use crate::report::threshold::pass_threshold;
use crate::store::{Reader, Run, StoreError, Suite};
use crate::types::{Content, EpisodeId, Message, MessageRole, Part};

/// How many messages are kept from the start of a long conversation, and from its end.
const OPENING: usize = 2;
const ENDING: usize = 4;
const MAX_TEXT_CHARS: usize = 2000;
/// For reasoning, a tool's arguments, and what a judge or an error says.
const MAX_ASIDE_CHARS: usize = 800;
/// Of the parts and the tool calls of one message.
const MAX_PIECES: usize = 4;
const MAX_SCORES: usize = 10;
const MAX_JUDGES: usize = 2;

/// One episode, or two of one task.
pub struct Exhibit {
    /// Why it was chosen, in the report's own words.
    pub reason: &'static str,
    pub examples: Vec<Example>,
}

pub struct Example {
    /// Its traces are the start of its main trace, and then the end if any messages are left out.
    pub episode: EpisodeReport,
    pub left_out: usize,
    pub pass_threshold: f64,
}

impl Exhibit {
    /// Two of the tasks that went worst, the commonest error, and one that went well.
    pub(super) fn of_run(
        reader: &Reader,
        run: &Run,
        folders: &Folders,
    ) -> Result<Vec<Self>, StoreError> {
        let figures = summary(reader, run)?.figures;
        let failed = figures.failed_examples.into_iter().take(2);
        let mut chosen: Vec<_> =
            failed.map(|task| ("One of the worst tasks", task.episode_id)).collect();
        let errors = figures.errors.into_iter().take(1);
        chosen.extend(errors.map(|error| ("The commonest error", error.episode_id)));
        let tasks = reader.task_results(run, figures.pass_threshold)?;
        if let Some(best) = tasks.iter().rev().max_by(|a, b| a.highest.total_cmp(&b.highest)) {
            let id = reader.ranked_episodes(run, best.task)?.pop();
            let id = id.filter(|id| chosen.iter().all(|(_, other)| other != id));
            chosen.extend(id.map(|id| ("One of the best episodes", id)));
        }
        let exhibit = |(reason, id)| {
            Ok(Self { reason, examples: vec![Example::read(reader, run, &id, folders)?] })
        };
        chosen.into_iter().map(exhibit).collect()
    }

    pub(super) fn of_flip(
        reader: &Reader,
        [a, b]: &[Run; 2],
        flip: &Flip,
        folders: &Folders,
    ) -> Result<Self, StoreError> {
        let reason = if flip.b < flip.a { "Worse in B" } else { "Better in B" };
        let examples = vec![
            Example::read(reader, a, &flip.episode_a, folders)?,
            Example::read(reader, b, &flip.episode_b, folders)?,
        ];
        Ok(Self { reason, examples })
    }

    /// A task that sets the best model apart from the next best, or else one that a model fails.
    pub(super) fn of_taskset(
        reader: &Reader,
        suite: &Suite,
        table: &SuiteTable,
        taskset: &str,
        folders: &Folders,
    ) -> Result<Option<Self>, StoreError> {
        let cells = table.cells.iter().filter(|cell| cell.taskset == taskset);
        let behind = cells.filter_map(|cell| {
            let standing = cell.standing.as_ref()?;
            let runs = [suite.run(taskset, &standing.best)?, suite.run(taskset, &cell.model)?];
            Some((standing.difference.filter(|&difference| difference < 0.0)?, runs))
        });
        let Some((_, runs)) = behind.max_by(|a, b| a.0.total_cmp(&b.0)) else {
            let Some(cell) = suite.cells.iter().find(|it| it.taskset == taskset) else {
                return Ok(None);
            };
            return Ok(Self::of_run(reader, &cell.run, folders)?.into_iter().next());
        };
        let (runs, options) =
            (runs.map(Run::clone), CompareOptions { flips: 1, ..Default::default() });
        let flips = compare(reader, &runs, &options)?.flips;
        let exhibit =
            flips.first().map(|flip| Self::of_flip(reader, &runs, flip, folders)).transpose()?;
        Ok(exhibit.map(|it| Self { reason: "Where the best model beats the next", ..it }))
    }
}

impl Example {
    fn read(
        reader: &Reader,
        run: &Run,
        id: &EpisodeId,
        folders: &Folders,
    ) -> Result<Self, StoreError> {
        let found = find_episode(reader, id.as_str(), Some(run))?;
        let found = found.ok_or_else(|| Invalid::new("the episode has been removed"))?;
        let (mut episode, mut left_out) = (episode(reader, run, &found)?, 0);
        if let Some(error) = &mut episode.error {
            error.message = folders.excerpt(&without_urls(&error.message), MAX_ASIDE_CHARS);
        }
        let main = episode.traces.iter().position(|trace| trace.trainable).unwrap_or(0);
        if let Some(mut trace) = std::mem::take(&mut episode.traces).into_iter().nth(main) {
            let nodes = std::mem::take(&mut trace.messages);
            let newest = std::iter::successors(nodes.last(), |node| nodes.get(node.parent?));
            let mut path: Vec<_> = newest.collect();
            path.reverse();
            shorten_grading(&mut trace, folders);
            left_out = path.len().saturating_sub(OPENING + ENDING);
            // A tool's result means little without its call.
            if left_out > 0 && path[OPENING + left_out].message.role == MessageRole::Tool {
                left_out -= 1;
            }
            let stretches = match left_out {
                0 => vec![&path[..]],
                _ => vec![&path[..OPENING], &path[OPENING + left_out..]],
            };
            let only =
                |nodes| TraceReport { messages: conversation(nodes, folders), ..trace.clone() };
            episode.traces = stretches.into_iter().map(only).collect();
        }
        Ok(Self { episode, left_out, pass_threshold: pass_threshold(reader, run)? })
    }
}

/// A provider's error names its endpoint, whose host and path may be private.
fn without_urls(error: &str) -> String {
    let hidden = error.split(' ').map(|word| if word.contains("://") { "…" } else { word });
    Vec::from_iter(hidden).join(" ")
}

fn shorten_grading(trace: &mut TraceReport, folders: &Folders) {
    trace.scores.truncate(MAX_SCORES);
    for report in &mut trace.scores {
        for value in [&mut report.score.detail, &mut report.reference].into_iter().flatten() {
            *value = folders.excerpt_of(value);
        }
    }
    trace.judges.truncate(MAX_JUDGES);
    for judge in &mut trace.judges {
        judge.reply = shortened(&judge.reply, MAX_ASIDE_CHARS, folders);
    }
}

/// Each of `nodes`, shortened, after the one before it.
fn conversation(nodes: &[&NodeReport], folders: &Folders) -> Vec<NodeReport> {
    let node = |(at, node): (usize, &&NodeReport)| NodeReport {
        parent: at.checked_sub(1),
        message: shortened(&node.message, MAX_TEXT_CHARS, folders),
        ..NodeReport::clone(node)
    };
    nodes.iter().enumerate().map(node).collect()
}

fn shortened(message: &Message, limit: usize, folders: &Folders) -> Arc<Message> {
    let mut message = message.clone();
    let mut left_out = message.tool_calls.len().saturating_sub(MAX_PIECES);
    message.tool_calls.truncate(MAX_PIECES);
    for call in &mut message.tool_calls {
        call.arguments = folders.excerpt(&call.arguments, MAX_ASIDE_CHARS);
    }
    message.reasoning = message.reasoning.map(|text| folders.excerpt(&text, MAX_ASIDE_CHARS));
    let mut parts = match message.content {
        Content::Text(text) => vec![Part::Text { text }],
        Content::Parts(parts) => parts,
    };
    left_out += parts.len().saturating_sub(MAX_PIECES);
    parts.truncate(MAX_PIECES);
    for part in &mut parts {
        if let Part::Text { text } = part {
            *text = folders.excerpt(text, limit);
        }
    }
    if left_out > 0 {
        parts.push(Part::Text {
            text: format!("[… {left_out} more parts or tool calls left out …]"),
        });
    }
    message.content = Content::Parts(parts);
    Arc::new(message)
}

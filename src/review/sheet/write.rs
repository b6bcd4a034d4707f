//! Writes the sample as CSV, with nothing that a grader said or read.

use super::{cells, columns};
use crate::report::{self, TraceReport};
use crate::review::scale::Scale;
use crate::review::{Scales, Standing, blind_episode, rating_text};
use crate::store::{Reader, Run};
use crate::transfer::TransferError;
use crate::transfer::export::write_record;
use crate::types::{Content, EpisodeId, Message, MessageRole, Part, Task};

/// Without it, Excel takes the file for another encoding.
const BYTE_ORDER_MARK: &str = "\u{feff}";

/// A row for each of `sample`, with the sampled labels that it already has under the names `asked`.
pub fn render(
    reader: &Reader,
    run: &Run,
    scales: &Scales,
    asked: &[&Scale],
    sample: &[EpisodeId],
) -> Result<Vec<u8>, TransferError> {
    let title = |column: &str| Some(columns::title(column, scales));
    let mut header = vec![title(columns::PLACE), Some(columns::EPISODE_ID.to_owned())];
    header.extend(columns::TEXTS.map(title));
    let first_label = header.len();
    header.extend(asked.iter().map(|scale| Some(scale.name.clone())));
    header.push(title(columns::NOTE));

    let mut rows = Vec::new();
    for (id, place) in sample.iter().zip(1_u32..) {
        let Some(found) = report::find_episode(reader, id.as_str(), Some(run))? else { continue };
        let mut row = vec![Some(place.to_string()), Some(cells::of_id(id.as_str()))];
        let (task, traces) = blind_episode(reader, run, &found)?;
        row.extend(texts(&task, &traces).map(|text| text.as_deref().map(cells::of_text)));

        let labels = reader.labels_of(run.id, id)?;
        let given = || asked.iter().map(|scale| Standing::named(&labels, &scale.name)?.sampled);
        row.extend(given().map(|label| Some(rating_text(&label?.rating))));
        // A row has one note, and reading it back would give that to all its labels.
        let notes = given().flatten().map(|label| label.note.clone());
        row.push(notes.reduce(|a, b| a.filter(|a| Some(a) == b.as_ref())).flatten());
        rows.push(row);
    }

    let is_used = |at: usize| at >= first_label || rows.iter().any(|row| row[at].is_some());
    let used: Vec<_> = (0..header.len()).filter(|&at| is_used(at)).collect();
    let mut sheet = Vec::from(BYTE_ORDER_MARK);
    for row in [&header].into_iter().chain(&rows) {
        write_record(used.iter().map(|&at| row[at].as_ref()), &mut sheet)?;
    }
    Ok(sheet)
}

/// The cells of [`columns::TEXTS`]. There is a transcript only where the others do not say it all.
fn texts(task: &Task, traces: &[TraceReport]) -> [Option<String>; 5] {
    let nodes = || traces.iter().flat_map(|trace| &trace.messages);
    let reply = nodes().rfind(|node| node.sampled).map(|node| node.message.text().into_owned());
    let is_told = |message: &Message| match (message.role, &message.content) {
        (MessageRole::System, content) => task.system_prompt() == Some(&content.text()),
        (MessageRole::User, Content::Text(text)) => task.prompt_text().as_deref() == Some(text),
        _ => false,
    };
    let mut untold = nodes().filter(|node| !is_told(&node.message));
    let is_one_reply =
        untold.next().is_none_or(|it| it.sampled && it.message.tool_calls.is_empty())
            && untold.next().is_none();
    [
        task.system_prompt().map(str::to_owned),
        task.prompt_text().map(String::from),
        task.text("answer").map(String::from),
        reply,
        (!is_one_reply).then(|| transcript(traces)),
    ]
}

fn transcript(traces: &[TraceReport]) -> String {
    let mut paragraphs = Vec::new();
    for (trace, number) in traces.iter().zip(1..) {
        if traces.len() > 1 {
            paragraphs.push(format!("[trace {number}: {}]", trace.agent));
        }
        for message in trace.messages.iter().map(|node| &node.message) {
            let mut lines = vec![format!("[{}]", message.role.as_str())];
            match &message.content {
                Content::Text(text) => lines.push(text.clone()),
                Content::Parts(parts) => lines.extend(parts.iter().map(|part| match part {
                    Part::Text { text } => text.clone(),
                    Part::Image { .. } => "[a picture]".to_owned(),
                })),
            }
            let calls = message.tool_calls.iter();
            lines.extend(calls.map(|call| format!("[calls {}] {}", call.name, call.arguments)));
            lines.retain(|line| !line.is_empty());
            paragraphs.push(lines.join("\n"));
        }
    }
    paragraphs.join("\n\n")
}

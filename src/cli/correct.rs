//! `rollbook correct`.

use serde::Serialize;

use super::author::Author;
use super::text::{self, Sheet};
use super::{Context, Exit, Result, output};
use crate::engine::{self, Change, CorrectionRequest, Recorded};
use crate::report;
use crate::store::corrections::Correction;
use crate::store::{Durability, Reader, StoreError};

/// Give a task another reference answer, or exclude it, in every run that has it
#[derive(Debug, clap::Args)]
#[command(group = clap::ArgGroup::new("change").required(true))]
#[command(after_help = "\
Later runs get the correction by themselves, and `rollbook replay --all` applies it to stored ones.

Examples:
  rollbook correct 7be0d2a5c1f3 --answer 18 --reason 'The solution adds 9 and 9 wrongly'
  rollbook correct q17 --exclude --reason 'Two options are right'
  rollbook correct q17 --undo")]
pub struct Args {
    /// The task's key, or the id of one of its episodes
    #[arg(value_name = "TASK_KEY")]
    task: String,
    /// The right reference
    #[arg(long, value_name = "TEXT", group = "change", allow_hyphen_values = true)]
    answer: Option<String>,
    /// Leave the task out of every figure
    #[arg(long, group = "change")]
    exclude: bool,
    /// Give the task back the reference that its data has
    #[arg(long, group = "change")]
    undo: bool,
    /// What is wrong with it
    #[arg(long, value_name = "TEXT", required_unless_present = "undo")]
    reason: Option<String>,
    /// A run that has the task, if its key also names others
    #[arg(long)]
    run: Option<String>,
    #[command(flatten)]
    author: Author,
}

#[derive(Serialize)]
struct Report<'r> {
    #[serde(flatten)]
    correction: &'r Correction,
    /// Those that have the task.
    runs: Vec<&'r str>,
}

pub async fn run(context: &Context, args: Args) -> Result<Exit> {
    let Args { task, answer, exclude, undo, reason, run, author } = args;
    let change = match (answer, exclude, undo) {
        (Some(answer), ..) => Change::Answer(answer),
        (None, false, true) => Change::Undo,
        (None, ..) => Change::Exclude,
    };
    let store = context.store().await?;
    let (task_key, run) = store.read(move |reader| key_and_run(reader, task, run)).await?;
    let writer = store.writer(Durability::Full).await?;
    let request = CorrectionRequest { task_key, run, change, reason, author: author.name() };
    let recorded = engine::correct(&writer, request).await;
    writer.close().await?;
    let Recorded { correction, tasks } = recorded?;

    let runs: Vec<_> = tasks.iter().map(|keyed| keyed.run.name.as_str()).collect();
    if context.json {
        output::json(&Report { correction: &correction, runs })?;
        return Ok(Exit::Done);
    }
    let mut sheet = Sheet::default();
    sheet.add(
        "task",
        format!("{} of {}", text::name(&correction.task_key), text::name(&correction.taskset)),
    );
    sheet.add("prompt", text::brief(&tasks[0].task.prompt_text().unwrap_or_default(), 200));
    sheet.add("now", super::show::corrections::describe(&correction));
    sheet.add("runs", text::brief(&runs.join(", "), 200));
    sheet.gap();
    sheet.add("next", context.suggest(&["replay", "--all"]));
    output::print(sheet)?;
    Ok(Exit::Done)
}

/// An episode names both its task and its run.
fn key_and_run(
    reader: &Reader,
    typed: String,
    run: Option<String>,
) -> Result<(String, Option<String>), StoreError> {
    let within = run.as_deref().map(|run| reader.run(run)).transpose()?;
    // A mistyped key as short as `1234` could be the end of some id.
    if typed.len() >= text::TAIL
        && reader.tasks_keyed(&typed)?.is_empty()
        && let Some(found) = report::find_episode(reader, &typed, within.as_ref())?
    {
        let run = reader.run_by_id(found.run)?;
        return Ok((reader.task_label(found.slot.task)?.task_key, Some(run.name)));
    }
    Ok((typed, run))
}

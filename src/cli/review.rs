use std::io::Write;
use std::path::PathBuf;

use serde_json::json;

use super::text::{self, Sheet};
use super::{Context, Exit, Result, output};
use crate::config::Invalid;
use crate::review::{MAX_SAMPLE, RandomOrder, Scales, sheet};
use crate::store::Durability;
use crate::transfer::export::{is_descriptor, write_file};

/// Write a random sample of a run's episodes, without their scores, for a person to label
///
/// A run has one sample: asking again gives the same episodes, and a larger -n adds to them.
#[derive(Debug, clap::Args)]
#[command(after_help = "\
Examples:
  rollbook review baseline -n 100 -o sheet.csv
  rollbook review baseline --score read_tests")]
pub struct Args {
    /// A name, an id prefix or `last`
    #[arg(default_value = "last")]
    run: String,
    /// How many episodes, each of another task
    #[arg(short = 'n', long = "num-tasks", value_name = "N", default_value_t = 100)]
    #[arg(value_parser = clap::value_parser!(u32).range(1..=i64::from(MAX_SAMPLE)))]
    size: u32,
    /// The CSV file to write
    #[arg(short, long, value_name = "FILE", default_value = "sheet.csv")]
    output: PathBuf,
    /// The rewards or metrics to label [default: every reward, and metrics that name a verdict]
    #[arg(long = "score", value_name = "NAME", num_args = 1..)]
    scores: Vec<String>,
}

pub async fn run(
    context: &Context,
    Args { run, size, output: path, scores }: Args,
) -> Result<Exit> {
    let file = path.to_string_lossy();
    if path.extension().is_some_and(|extension| !extension.eq_ignore_ascii_case("csv")) {
        return Err(Invalid::new(format!(
            "{file}: a sheet is written as CSV; end its name in .csv"
        ))
        .into());
    }
    let (store, read_it) = (context.store().await?, context.suggest(&["label", &file]));
    let reader = store.reader()?;
    let run = reader.run(&run)?;
    let scales = Scales::of(&reader, &run)?;
    let asked = scales.to_review(&run, &scores)?;
    let names: Vec<_> = asked.iter().map(|scale| scale.name.as_str()).collect();
    let order = RandomOrder::of(&reader, &run, &names)?;
    let sample = order.draw(size);
    if !is_descriptor(&path) {
        sheet::check_replaceable(&reader, &path, &read_it)?;
    }
    let contents = sheet::render(&reader, &run, &scales, &asked, &sample)?;
    let pending = reader.progress(&run)?.pending;
    drop(reader);

    // First, or a kill could leave a sheet whose labels would not count as sampled.
    let writer = store.writer(Durability::Full).await?;
    let recorded = writer.add_draws(&run, &sample).await;
    writer.close().await?;
    recorded?;
    write_file(&store, &path, |file| Ok(file.write_all(&contents)?))?;

    let (episodes, tasks) = (sample.len() as u64, order.tasks() as u64);
    let mut told = Sheet::default();
    let of = text::counted(tasks, "scored task");
    told.add(
        "wrote",
        format!("{file}: {} of run `{}`, from {of}", text::counted(episodes, "episode"), run.name),
    );
    let columns = asked.iter().map(|scale| {
        let question = scale.question.as_deref().map(|it| format!(" ({})", text::brief(it, 200)));
        let (name, question) = (text::name(&scale.name), question.unwrap_or_default());
        format!("`{name}`{question}: {}", scale.expected())
    });
    told.add("fill in", text::join(columns, "\n"));
    told.add("", "from the top, and skip none: you can stop at any row");
    if pending > 0 {
        let pending = text::counted(pending, "episode");
        told.add(
            "warning",
            format!("the run has {pending} pending, which will take places in the sample"),
        );
    }
    told.add("next", &read_it);
    if is_descriptor(&path) {
        output::note(told);
    } else if context.json {
        output::json(
            &json!({"run": run.name, "path": file, "episodes": episodes, "tasks": tasks, "scores": names}),
        )?;
    } else {
        output::print(told)?;
    }
    Ok(Exit::Done)
}

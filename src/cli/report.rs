//! `rollbook report`.

use std::collections::HashSet;
use std::io::Write;
use std::path::{Path, PathBuf};

use serde_json::json;

use super::{Context, Exit, Result, blocking, output};
use crate::config::Invalid;
use crate::store::{Reader, Run, StoreError, Suite};
use crate::transfer::export;
use crate::{report, server};

/// Write a run, a comparison or a suite as one HTML or Markdown file
#[derive(Debug, clap::Args)]
#[command(after_help = "\
Examples:
  rollbook report baseline -o baseline.html
  rollbook report baseline candidate -o comment.md
  rollbook report --tag sft -o training.html")]
pub struct Args {
    /// One run, several to compare with the first, or suites [default: last]
    #[arg(value_name = "RUN | SUITE")]
    names: Vec<String>,
    /// The file, which ends in .html or .md
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,
    /// Also the runs with this tag, by step and then the oldest first
    #[arg(long)]
    tag: Vec<String>,
    /// Group the tasks by this field or column [default: the likeliest]
    #[arg(long, value_name = "FIELD")]
    by: Option<String>,
}

enum Format {
    Html,
    Markdown,
}

pub async fn run(context: &Context, args: Args) -> Result<Exit> {
    let format = Format::of(&args.output)?;
    let (store, is_json) = (context.store().await?, context.json);
    blocking::interruptible(context, move |limits| {
        let reader = store.reader()?;
        let (suites, runs) = select(&reader, &args.names, &args.tag)?;
        let document = report::document(&reader, store.path(), suites, runs, args.by.as_deref())?;
        let text = match format {
            Format::Html => server::report::html(&reader, &document)?,
            Format::Markdown => {
                output::harmless(&server::report::markdown(&reader, &document)?).into_owned()
            }
        };
        drop(reader);
        if limits.cancel.is_cancelled() {
            return Ok(Exit::Interrupted);
        }
        export::write_file(&store, &args.output, |file| Ok(file.write_all(text.as_bytes())?))?;
        if is_json {
            output::json(&json!({"path": args.output.to_string_lossy(), "bytes": text.len()}))?;
        } else {
            output::note(format!("wrote {}", args.output.display()));
        }
        Ok(Exit::Done)
    })
    .await
}

impl Format {
    fn of(path: &Path) -> Result<Self, Invalid> {
        match &*path.extension().unwrap_or_default().to_string_lossy().to_lowercase() {
            "html" | "htm" => Ok(Self::Html),
            "md" | "markdown" => Ok(Self::Markdown),
            other => {
                let advice = if other == "pdf" { "; a browser prints the HTML to PDF" } else { "" };
                let path = path.display();
                Err(Invalid::new(format!(
                    "-o {path}: name a file that ends in .html or .md{advice}"
                )))
            }
        }
    }
}

fn select(
    reader: &Reader,
    names: &[String],
    tags: &[String],
) -> Result<(Vec<Suite>, Vec<Run>), StoreError> {
    let (mut suites, mut runs) = (Vec::<Suite>::new(), Vec::new());
    for name in names {
        match reader.suite_named(name)? {
            Some(suite) if suites.iter().any(|other| other.name == suite.name) => {}
            Some(suite) => suites.push(suite),
            None => runs.push(reader.run(name)?),
        }
    }
    if names.is_empty() && tags.is_empty() {
        runs.push(reader.run("last")?);
    } else if !tags.is_empty() {
        let mut tagged = reader.runs_tagged(tags)?;
        tagged.sort_by_key(|run| run.step);
        runs.extend(tagged);
    }
    let mut seen = HashSet::new();
    runs.retain(|run| seen.insert(run.id));
    Ok((suites, runs))
}

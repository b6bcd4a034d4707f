use std::path::Path;

use serde_json::json;

use super::author::Author;
use super::data_flags::DataFlags;
use super::show::labels::add_checks;
use super::text::{self, Sheet};
use super::{Context, Exit, Result, output};
use crate::config::Invalid;
use crate::report;
use crate::review::{self, Scales, Standing, rating_text, sheet};
use crate::store::labels::NewLabel;
use crate::store::{Durability, Reader, Run};
use crate::taskset::columns::listed;

/// Record a person's verdicts: a sheet that `review` wrote, or one on an episode
#[derive(Debug, clap::Args)]
#[command(after_help = "\
Examples:
  rollbook label sheet.csv
  rollbook label 8a4e5f607182 correct 0 --note 'It rounds too early'
  rollbook label 8a4e5f607182 correct --withdraw")]
pub struct Args {
    /// A filled sheet, as CSV or .xlsx; or the start or the end of an episode's id
    #[arg(value_name = "SHEET | EPISODE")]
    target: String,
    /// The reward or metric that the label is for
    #[arg(requires = "said")]
    name: Option<String>,
    /// A number, yes or no, or one of the grader's choices
    #[arg(group = "said", allow_negative_numbers = true)]
    value: Option<String>,
    /// Take the label back; its history stays
    #[arg(long, group = "said", requires = "name")]
    withdraw: bool,
    /// Why
    #[arg(long, value_name = "TEXT", requires = "name", allow_hyphen_values = true)]
    note: Option<String>,
    /// Look for the episode in this run only
    #[arg(long, value_name = "RUN", requires = "name")]
    run: Option<String>,
    #[command(flatten)]
    author: Author,
    #[command(flatten, next_help_heading = "For a sheet")]
    data: DataFlags,
}

pub async fn run(context: &Context, args: Args) -> Result<Exit> {
    let store = context.store().await?;
    let reader = store.reader()?;
    let (labels, runs) = match &args.name {
        Some(name) => one_label(&reader, &args, name)?,
        None => sheet_labels(&reader, &args)?,
    };
    let (given, author, mut new) = (labels.len() as u64, args.author.name(), Vec::new());
    for label in labels {
        if review::is_news(&reader, &label, author.as_deref())? {
            new.push(label);
        }
    }
    drop(reader);
    if !new.is_empty() {
        let writer = store.writer(Durability::Full).await?;
        let added = writer.add_labels(&new, author.as_deref()).await;
        writer.close().await?;
        added?;
    }

    let (added, unchanged) = (new.len() as u64, given - new.len() as u64);
    if context.json {
        let runs: Vec<_> = runs.iter().map(|run| &run.name).collect();
        output::json(&json!({"added": added, "unchanged": unchanged, "runs": runs}))?;
        return Ok(Exit::Done);
    }
    let mut told = Sheet::default();
    let counts = [Some(text::counted(added, "label")), text::some(unchanged, "known already")];
    told.add(if args.withdraw { "withdrew" } else { "stored" }, text::list(counts));
    for run in &runs {
        told.gap();
        told.add("run", &run.name);
        add_checks(&mut told, context, &run.name, &review::check(&store.reader()?, run)?);
    }
    output::print(told)?;
    Ok(Exit::Done)
}

fn sheet_labels(reader: &Reader, args: &Args) -> Result<(Vec<NewLabel>, Vec<Run>)> {
    let (file, path) = (&args.target, Path::new(&args.target));
    if !path.exists() && report::find_episode(reader, file, None)?.is_some() {
        let problem =
            format!("to label an episode, give a name and a value: `label {file} correct 1`");
        return Err(Invalid::new(problem).into());
    }
    let sheet = sheet::read(reader, path, &args.data.keys())?;
    if !sheet.other_columns.is_empty() {
        tracing::info!(
            "{file}: no score is named {}, so that is not read",
            listed(&sheet.other_columns)
        );
    }
    for run in &sheet.runs {
        if sheet.chosen_from.contains(&run.id) {
            let run = &run.name;
            tracing::info!(
                "{file}: these episodes are not the sample of run `{run}`, so their labels count \
                 only for agreement"
            );
        }
    }
    if sheet.rows_without_label > 0 {
        tracing::info!("{file}: no label in {}", text::counted(sheet.rows_without_label, "row"));
    }
    Ok((sheet.labels, sheet.runs))
}

fn one_label(reader: &Reader, args: &Args, name: &str) -> Result<(Vec<NewLabel>, Vec<Run>)> {
    let within = args.run.as_deref().map(|run| reader.run(run)).transpose()?;
    let found = report::find_episode(reader, &args.target, within.as_ref())?;
    let found =
        found.ok_or_else(|| Invalid::new(format!("there is no episode `{}`", args.target)))?;
    let run = reader.run_by_id(found.run)?;
    let scales = Scales::of(reader, &run)?;
    let (value, note) = (args.value.as_deref(), args.note.as_deref().unwrap_or_default());
    let label = review::chosen_label(reader, (&run, &found), &scales, name, value, note)?;

    let earlier = reader.labels_of(run.id, &found.id)?;
    let standing = Standing::named(&earlier, &label.name);
    if args.withdraw {
        if !earlier.iter().any(|old| old.name == label.name) {
            let problem = format!("episode {} has no label `{name}` to withdraw", found.id);
            return Err(Invalid::new(problem).into());
        }
    } else if scales.find(&label.name).is_none() {
        let advice = scales.advice(name);
        tracing::warn!(
            "run `{}` has no score `{name}` for this label to check; {advice}",
            run.name
        );
    } else if let Some(sampled) = standing.and_then(|it| it.sampled)
        && sampled.rating != label.rating
    {
        tracing::info!(
            "the corrected mean keeps the sampled label, {}; to mend a slip, change it in the sheet",
            rating_text(&sampled.rating)
        );
    }
    Ok((vec![label], vec![run]))
}

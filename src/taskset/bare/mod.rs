//! The taskset that a data file implies when it comes with no `taskset.toml`.

mod answers;
mod guesses;
mod layout;
mod sample;

use serde_json::json;

use super::source::{Row, Source};
use super::{Template, data, load, prompt};
use crate::config::{Config, Invalid, Layer};
use crate::hooks::Hooks;
use crate::types::Object;
use answers::{Form, Survey};
use guesses::Guesses;
use layout::Layout;
use sample::Sample;

/// `id` is a path or a glob. Each guess is printed, and made only where `user` is silent.
pub fn layer(id: &str, user: &Config) -> Result<Layer, Invalid> {
    let layer = |task: &Object| {
        let taskset = json!({"name": name(id), "data": {"path": id}, "task": task});
        Layer::derived(id, json!({"env": {"taskset": taskset}}))
    };
    let layers = std::iter::once(layer(&Object::new())).chain(user.layers().iter().cloned());
    let taskset = Config::new(layers.collect()).root().table("env").table("taskset");
    let source = load::source(&taskset, &Hooks::default())?;
    let user = taskset.table("task");

    let sample = Sample::of(source.as_ref())?;
    let mut guesses = Guesses { user: &user, task: Object::new(), told: Vec::new() };
    let layout =
        Layout::of(&sample, &mut guesses).map_err(|why| Invalid::new(format!("{id}: {why}")))?;
    grade(&layout, source.as_ref(), &mut guesses)?;
    if !guesses.told.is_empty() {
        tracing::info!("{id}: {}", guesses.told.join("; "));
    }
    Ok(layer(&guesses.task))
}

/// Guesses `answer` and its grader. Every row has a say, so that `-n` cannot change the grader.
fn grade(layout: &Layout, source: &dyn Source, guesses: &mut Guesses<'_>) -> Result<(), Invalid> {
    let is_grader_open = guesses.is_grader_open();
    let Some(column) = &layout.answer else {
        match guesses.user.peek("answer") {
            Some(written) if is_grader_open => {
                let survey = survey(source, &prompt::text(written), None)?;
                survey.refuse_blanks()?;
                guesses.set_grader(survey.grader()?);
            }
            None if is_grader_open => guesses.told.push(
                "no column looks like an answer, so there is no reward \
                 (name one with --env.taskset.task.answer '{{ COLUMN }}')"
                    .to_owned(),
            ),
            _ => {}
        }
        return Ok(());
    };
    let survey = survey(source, &printed(column), layout.labels.as_deref())?;
    if is_grader_open {
        survey.refuse_blanks()?;
    }
    let labels = layout.labels.as_deref().unwrap_or_default();
    let flag = |form| {
        let (expression, meaning) = reading(form, column, labels);
        format!("if it {meaning}, pass --env.taskset.task.answer '{}'", printed(&expression))
    };
    let form = match layout.labels {
        _ if !survey.all_are(Form::Filled) => None,
        // The choice grader reads the column itself when it is told how.
        Some(_) if guesses.user.table("rewards").table("correct").peek("answer_is").is_some() => {
            Some(Form::Letters)
        }
        Some(_) if is_grader_open => Some(survey.naming(flag)?),
        Some(_) => survey.naming(flag).ok(),
        None if survey.all_are(Form::Worked) => Some(Form::Worked),
        None => None,
    };
    let (expression, meaning) = reading(form.unwrap_or(Form::Filled), column, labels);
    if expression != *column {
        guesses.told.push(format!("it {meaning}"));
    }
    guesses.set("answer", printed(&expression));
    if is_grader_open {
        guesses.set_grader(match form {
            Some(Form::Worked) => ("numeric", "every answer is a number".to_owned()),
            Some(_) => ("choice", "every answer names an option".to_owned()),
            None => survey.grader()?,
        });
    }
    Ok(())
}

fn survey(source: &dyn Source, answer: &str, labels: Option<&str>) -> Result<Survey, Invalid> {
    let parse = |source: &str| {
        Template::parse(source).map_err(|why| Invalid::new(format!("`task.answer` {why}")))
    };
    let (answer, options) = (parse(answer)?, parse(&printed(labels.unwrap_or("[]")))?);
    let mut survey = Survey::default();
    for row in source.rows()? {
        let Row { place, columns } = row?;
        let render = |template: &Template, key: &str| {
            template.value(&columns).map_err(|why| place.invalid(format!("`task.{key}` {why}")))
        };
        let options = render(&options, "choices")?;
        let options = options.as_array().map_or(&[][..], Vec::as_slice);
        survey.add(&render(&answer, "answer")?, options, &place);
    }
    Ok(survey)
}

/// The expression that gets the answer from a column of this form, and that in words. Options
/// become letters, which is what the prompt asks for.
fn reading(form: Form, column: &str, labels: &str) -> (String, &'static str) {
    match form {
        Form::Worked => (format!("{column} | split('####') | last | trim"), "is cut after `####`"),
        Form::OptionText => (format!("{column} | letter({labels})"), "spells out an option"),
        Form::FromZero => (format!("{column} | letter"), "counts the options from 0"),
        Form::FromOne => (format!("({column} | int - 1) | letter"), "counts the options from 1"),
        _ => (column.to_owned(), "is taken as it is"),
    }
}

fn printed(expression: &str) -> String {
    format!("{{{{ {expression} }}}}")
}

/// A file's stem. For a glob, what comes before its first wildcard.
fn name(id: &str) -> String {
    let is_glob = !std::path::Path::new(id).exists();
    let fixed = match id.split_once(['*', '?', '[']) {
        Some((before, _)) if is_glob => before,
        _ => id,
    };
    let stem = data::stem(fixed.as_ref()).unwrap_or_default();
    match stem.trim_end_matches(['-', '_', '.', ' ']) {
        "" => "tasks".to_owned(),
        name => name.to_owned(),
    }
}

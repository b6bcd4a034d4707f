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
use answers::{AnswerForm, AnswerSurvey};
use guesses::Guesses;
use layout::ColumnLayout;
use sample::Sample;

/// `id` is a path or a glob. Each guess is printed, and made only for keys that `user` leaves unset.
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
    let mut guesses = Guesses { user: &user, task: Object::new(), notes: Vec::new() };
    let layout = ColumnLayout::of(&sample, &mut guesses)
        .map_err(|why| Invalid::new(format!("{id}: {why}")))?;
    guess_answer_and_grader(&layout, source.as_ref(), &mut guesses)?;
    if !guesses.notes.is_empty() {
        tracing::info!("{id}: {}", guesses.notes.join("; "));
    }
    Ok(layer(&guesses.task))
}

/// Guesses `answer` and its grader. Every row is read, so that `-n` cannot change the grader.
fn guess_answer_and_grader(
    layout: &ColumnLayout,
    source: &dyn Source,
    guesses: &mut Guesses<'_>,
) -> Result<(), Invalid> {
    let is_grader_unset = guesses.is_grader_unset();
    let Some(column) = &layout.answer else {
        match guesses.user.peek("answer") {
            Some(written) if is_grader_unset => {
                let survey = survey(source, &prompt::text(written), None)?;
                survey.refuse_blanks()?;
                guesses.set_grader(survey.grader()?);
            }
            None if is_grader_unset => guesses.notes.push(
                "no column looks like an answer, so there is no reward \
                 (name one with --env.taskset.task.answer '{{ COLUMN }}')"
                    .to_owned(),
            ),
            _ => {}
        }
        return Ok(());
    };
    let survey = survey(source, &as_template(column), layout.labels.as_deref())?;
    if is_grader_unset {
        survey.refuse_blanks()?;
    }
    let labels = layout.labels.as_deref().unwrap_or_default();
    let flag = |form| {
        let (expression, meaning) = answer_expression(form, column, labels);
        format!("if it {meaning}, pass --env.taskset.task.answer '{}'", as_template(&expression))
    };
    let form = match layout.labels {
        _ if !survey.all_are(AnswerForm::NotBlank) => None,
        // The choice grader reads the column itself when it is told how.
        Some(_) if guesses.user.table("rewards").table("correct").peek("answer_is").is_some() => {
            Some(AnswerForm::Letters)
        }
        Some(_) if is_grader_unset => Some(survey.option_form(flag)?),
        Some(_) => survey.option_form(flag).ok(),
        None if survey.all_are(AnswerForm::Worked) => Some(AnswerForm::Worked),
        None => None,
    };
    let (expression, meaning) =
        answer_expression(form.unwrap_or(AnswerForm::NotBlank), column, labels);
    if expression != *column {
        guesses.notes.push(format!("it {meaning}"));
    }
    guesses.set("answer", as_template(&expression));
    if is_grader_unset {
        guesses.set_grader(match form {
            Some(AnswerForm::Worked) => ("numeric", "every answer is a number".to_owned()),
            Some(_) => ("choice", "every answer names an option".to_owned()),
            None => survey.grader()?,
        });
    }
    Ok(())
}

fn survey(
    source: &dyn Source,
    answer: &str,
    labels: Option<&str>,
) -> Result<AnswerSurvey, Invalid> {
    let parse = |source: &str| {
        Template::parse(source).map_err(|why| Invalid::new(format!("`task.answer` {why}")))
    };
    let (answer, options) = (parse(answer)?, parse(&as_template(labels.unwrap_or("[]")))?);
    let mut survey = AnswerSurvey::default();
    for row in source.rows()? {
        let Row { location, columns } = row?;
        let render = |template: &Template, key: &str| {
            template.value(&columns).map_err(|why| location.invalid(format!("`task.{key}` {why}")))
        };
        let options = render(&options, "choices")?;
        let options = options.as_array().map_or(&[][..], Vec::as_slice);
        survey.add(&render(&answer, "answer")?, options, &location);
    }
    Ok(survey)
}

/// The expression that gets the answer from a column of this form, and a description of it.
/// Options become letters, which is what the prompt asks for.
fn answer_expression(form: AnswerForm, column: &str, labels: &str) -> (String, &'static str) {
    match form {
        AnswerForm::Worked => {
            (format!("{column} | split('####') | last | trim"), "is cut after `####`")
        }
        AnswerForm::OptionText => (format!("{column} | letter({labels})"), "spells out an option"),
        AnswerForm::FromZero => (format!("{column} | letter"), "counts the options from 0"),
        AnswerForm::FromOne => {
            (format!("({column} | int - 1) | letter"), "counts the options from 1")
        }
        _ => (column.to_owned(), "is taken as it is"),
    }
}

fn as_template(expression: &str) -> String {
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

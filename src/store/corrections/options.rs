//! A task's options, and the ways in which an answer names them. Runs can show them in different orders.

use serde_json::Value;

use crate::types::Task;

#[derive(Debug, Clone, Default)]
pub struct Options {
    /// In the order in which the model saw them. Empty for a task that has none.
    pub options: Vec<String>,
    form: Form,
}

/// How the task's reference names an option.
#[derive(Debug, Clone, Copy, Default)]
enum Form {
    #[default]
    Letter,
    Text,
    /// Counted from this.
    Number(usize),
}

impl Options {
    /// `config` is that of a scoring of the task's run.
    pub fn of(config: &Value, task: &Task) -> Self {
        let key = |name: &str| rewards(config).find_map(|reward| reward[name].as_str());
        let mut fields = key("choices_field").into_iter().chain(["choices", "options"]);
        let listed = fields.find_map(|field| task.get(field)?.as_array());
        let options: Vec<_> = listed.into_iter().flatten().zip('A'..='Z').map(text).collect();
        let answer = task.text("answer").unwrap_or_default();
        let is_index = task.get("answer").is_some_and(Value::is_u64);
        let form = match key("answer_is") {
            Some("index") => Form::Number(0),
            Some("position") => Form::Number(1),
            Some("text") => Form::Text,
            Some(_) => Form::Letter,
            None if !is_index
                && lettered(&answer).is_none()
                && options.iter().any(|it| *it == answer) =>
            {
                Form::Text
            }
            None => Form::Letter,
        };
        Self { options, form }
    }

    /// Those of the options that `answer` names.
    pub fn positions(&self, answer: &str) -> Option<Vec<usize>> {
        let known = |all: Vec<usize>| all.iter().all(|&at| at < self.options.len()).then_some(all);
        let by_letter = || known(lettered(answer)?);
        let by_text =
            || Some(vec![self.options.iter().position(|it| it.eq_ignore_ascii_case(answer))?]);
        let by_number = |first| known(vec![answer.parse::<usize>().ok()?.checked_sub(first)?]);
        match self.form {
            Form::Letter => by_letter().or_else(by_text).or_else(|| by_number(0)),
            Form::Text => by_text().or_else(by_letter),
            Form::Number(first) => by_number(first).or_else(by_letter).or_else(by_text),
        }
    }

    /// An answer that names the options at `positions` as the task's reference would.
    pub fn naming(&self, mut positions: Vec<usize>) -> String {
        positions.sort_unstable();
        match (self.form, &positions[..]) {
            (Form::Text, &[position]) => self.options[position].clone(),
            (Form::Number(first), &[position]) => (first + position).to_string(),
            _ => {
                let letters = positions.iter().filter_map(|&position| ('A'..='Z').nth(position));
                letters.map(String::from).collect::<Vec<_>>().join(",")
            }
        }
    }

    pub fn texts(&self, positions: &[usize]) -> Option<String> {
        let texts = positions.iter().map(|&at| self.options.get(at).map(String::as_str));
        let mut texts = texts.collect::<Option<Vec<_>>>()?;
        texts.sort_unstable();
        Some(texts.join(", "))
    }
}

/// The positions that `C`, `(c)` or `A, C` name.
pub fn lettered(answer: &str) -> Option<Vec<usize>> {
    let position = |part: &str| match part.trim().trim_matches(['(', ')', '.']).as_bytes() {
        [letter] if letter.is_ascii_alphabetic() => {
            Some(usize::from(letter.to_ascii_uppercase() - b'A'))
        }
        _ => None,
    };
    answer.split(',').map(position).collect()
}

/// The tables of the rewards in a scoring's config.
pub fn rewards(config: &Value) -> impl Iterator<Item = &Value> {
    let task = &config["env"]["taskset"]["task"];
    let named = task["rewards"].as_object().into_iter().flat_map(|rewards| rewards.values());
    named.chain(task["judges"].as_array().into_iter().flatten())
}

/// Without its own letter, which a shuffle takes off.
fn text((option, letter): (&Value, char)) -> String {
    let Some(text) = option.as_str().map(str::trim) else { return option.to_string() };
    let rest = text.trim_start_matches('(').strip_prefix(letter);
    let rest = rest.and_then(|rest| rest.strip_prefix([')', '.', ':'])?.strip_prefix(' '));
    rest.unwrap_or(text).trim().to_owned()
}

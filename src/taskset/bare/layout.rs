//! What each column of a bare file is for, going by its name and the first rows.

use serde_json::Value;

use super::guesses::Guesses;
use super::sample::Sample;
use crate::config::Invalid;
use crate::taskset::columns::{self, UsualNames, fold, listed, quoted};
use crate::taskset::{filters, picture, prompt};
use crate::types::{MessageRole, Object};

const ASK_FOR_A_LETTER: &str =
    "End your reply with `Answer: X`, where X is the letter of your choice.";

/// Jinja expressions over a row. They name a column by its folded name, which a template resolves.
pub struct ColumnLayout {
    /// `None` if there is none, or if the user wrote their own.
    pub answer: Option<String>,
    /// For multiple choice, the list in which an answer may be found: the options' own labels if
    /// they have any, else their texts.
    pub labels: Option<String>,
}

impl ColumnLayout {
    /// Guesses every key but `answer` and the grader, which need all the rows.
    pub fn of(sample: &Sample, guesses: &mut Guesses<'_>) -> Result<Self, Invalid> {
        let row = &sample.columns;
        let options = match Choices::find(sample) {
            Err(_) if !guesses.is_unset("prompt") => None,
            found => found?,
        };
        let taken = options.as_ref().map_or(&[][..], |options| &options.columns);
        let find = |usual, key: &str| {
            if guesses.is_unset(key) { find(row, usual, taken, key) } else { Ok(None) }
        };
        let (question, answer) =
            (find(columns::PROMPT, "prompt")?, find(columns::ANSWER, "answer")?);
        let system = find(columns::SYSTEM_PROMPT, "system_prompt")?;
        let is_picture =
            |name: &&str| guesses.is_unset("images") && picture::is_picture(&row[*name]);
        let picture = find(columns::PICTURE, "image")?.filter(is_picture);

        // SQuAD keeps its answers' texts beside their positions.
        let texts =
            |column| fold(column) + if row[column]["text"].is_array() { ".text" } else { "" };
        let mut layout = Self { answer: answer.map(texts), labels: None };
        if let Some(question) = question {
            layout.guess_prompt(row, question, options.as_ref(), guesses)?;
        } else if guesses.is_unset("prompt") {
            return Err(Invalid::new(format!(
                "no column looks like a prompt; name one `question`, or pass \
                 --env.taskset.task.prompt '{{{{ COLUMN }}}}' (with no header, name the columns \
                 with --env.taskset.data.columns); the columns found are {}",
                listed(row.keys())
            )));
        }
        for (key, column) in [("system_prompt", system), ("image", picture)] {
            if let Some(column) = column {
                guesses.set(key, format!("{{{{ {} | default(none) }}}}", fold(column)));
                guesses.notes.push(format!("the {} is {}", key.replace('_', " "), quoted(column)));
            }
        }
        if let Some(column) = answer {
            guesses.notes.push(format!("the answer is {}", quoted(column)));
        }
        if let Some(options) = options {
            if guesses.is_unset("choices") {
                guesses.set("choices", format!("{{{{ {} }}}}", options.texts));
            }
            layout.labels = Some(options.labels.unwrap_or(options.texts));
        }
        Ok(layout)
    }

    fn guess_prompt(
        &mut self,
        row: &Object,
        question: &str,
        options: Option<&Choices<'_>>,
        guesses: &mut Guesses<'_>,
    ) -> Result<(), Invalid> {
        let (list, expression) = structured(row, question);
        if let Some(last) = list.as_array().and_then(|messages| messages.last()) {
            // A conversation saved for fine-tuning ends with the reply that is wanted.
            let gives_reply = matches!(prompt::role(last), Ok(MessageRole::Assistant));
            let (slice, but) = if gives_reply { ("[:-1]", " but the last") } else { ("", "") };
            guesses.set("prompt", format!("{{{{ ({expression}){slice} }}}}"));
            guesses.notes.push(format!("the prompt is the messages in {}{but}", quoted(question)));
            if gives_reply && self.answer.is_none() && guesses.is_unset("answer") {
                let key = if last["content"].is_null() { "value" } else { "content" };
                self.answer = Some(format!("({expression})[-1].{key}"));
                guesses.notes.push("the answer is the last message".to_owned());
            }
            return Ok(());
        }
        let named = |wanted: &str| row.keys().find(|name| fold(name) == wanted).map(String::as_str);
        let before = find(row, columns::CONTEXT, &[], "prompt")?.or(named("instruction"));
        let before = before.filter(|column| *column != question);
        let after = named("input").filter(|column| *column != question);
        // `text` with the column's value for its `_`, or nothing where the row has no value.
        let optional = |column: &str, text: &str| {
            let variable = fold(column);
            let text = text.replace('_', &format!("{{{{ {variable} }}}}"));
            format!("{{% if {variable} | default(none) %}}{text}{{% endif %}}")
        };
        let mut template = before.map(|column| optional(column, "_\n\n")).unwrap_or_default();
        template += &format!("{{{{ {} }}}}", fold(question));
        if let Some(column) = after {
            template += &optional(column, "\n\n_");
        }
        let parts: Vec<_> = before.into_iter().chain([question]).chain(after).map(quoted).collect();
        let mut note = format!("the prompt is {}", parts.join(" then "));
        if let Some(Choices { texts, columns, .. }) = options {
            template += &format!("\n\n{{{{ {texts} | lettered }}}}\n\n{ASK_FOR_A_LETTER}");
            note += &format!(" with the options in {}", listed(columns));
        }
        guesses.set("prompt", template);
        guesses.notes.push(note);
        Ok(())
    }
}

/// The options of a multiple-choice question.
struct Choices<'a> {
    columns: Vec<&'a str>,
    texts: String,
    labels: Option<String>,
}

impl<'a> Choices<'a> {
    fn find(sample: &'a Sample) -> Result<Option<Self>, Invalid> {
        let row = &sample.columns;
        let Some(column) = find(row, columns::CHOICES, &[], "choices")? else {
            let Some(options) = Self::from_separate_columns(row) else { return Ok(None) };
            if let Ok(Some(answer)) = find(row, columns::ANSWER, &options.columns, "answer")
                && !sample.answers_name_options(&options.columns, answer)
            {
                return Ok(None);
            }
            return Ok(Some(options));
        };
        let (value, list) = structured(row, column);
        let pluck = |key| format!("({list} | map(attribute='{key}') | list)");
        let (texts, labels) = match &value {
            Value::Array(_) if value[0]["text"].is_string() => {
                (pluck("text"), value[0].get("label").map(|_| pluck("label")))
            }
            Value::Array(_) => (list.clone(), None),
            Value::Object(_) if value["text"].is_array() => {
                (format!("({list}).text"), value.get("label").map(|_| format!("({list}).label")))
            }
            Value::Object(by_label) => {
                let texts = format!("({list} | dictsort | map('last') | list)");
                let is_lettered = by_label.keys().any(|label| label.eq_ignore_ascii_case("a"));
                (
                    texts,
                    (!is_lettered).then(|| format!("({list} | dictsort | map('first') | list)")),
                )
            }
            _ => {
                return Err(Invalid::new(format!(
                    "the column {} holds {}, not a list of options; write it as a JSON list or \
                     as columns A, B, C, or rename the column",
                    quoted(column),
                    quoted(&prompt::text(&value))
                )));
            }
        };
        Ok(Some(Self { columns: vec![column], texts, labels }))
    }

    /// `A`, `B`, ...; `option_a`, `option_b`, ...; `choice1`, `choice2`, ... and the like.
    fn from_separate_columns(row: &'a Object) -> Option<Self> {
        let squeezed: Vec<_> = row.keys().map(|name| (fold(name).replace('_', ""), name)).collect();
        let series = |prefix: &str, suffixes: &mut dyn Iterator<Item = String>| -> Vec<_> {
            let column = |suffix| {
                let wanted = format!("{prefix}{suffix}");
                squeezed.iter().find(|(name, _)| *name == wanted).map(|(_, name)| name.as_str())
            };
            suffixes.map_while(column).collect()
        };
        let lettered = ["", "option", "choice", "answer"]
            .map(|prefix| series(prefix, &mut ('a'..='z').map(String::from)));
        let numbered = [("option", 0), ("option", 1), ("choice", 0), ("choice", 1)]
            .map(|(prefix, from)| series(prefix, &mut (from..26).map(|it: u8| it.to_string())));
        let columns = lettered.into_iter().chain(numbered).find(|columns| columns.len() > 1)?;
        let items = columns.iter().map(|name| format!("{} | default(none)", fold(name)));
        let texts = format!("[{}]", items.collect::<Vec<_>>().join(", "));
        Some(Self { columns, texts, labels: None })
    }
}

/// The one column of the highest tier that has any. Alpaca's `instruction` and `input` together make
/// one prompt, so they do not conflict.
fn find<'a>(
    row: &'a Object,
    usual: UsualNames,
    taken: &[&str],
    key: &str,
) -> Result<Option<&'a str>, Invalid> {
    for tier in usual {
        let free = row.keys().map(String::as_str).filter(|name| !taken.contains(name));
        let mut found: Vec<_> = free.filter(|name| tier.contains(&fold(name).as_str())).collect();
        if found.iter().any(|name| fold(name) == "instruction") {
            found.retain(|name| fold(name) != "input");
        }
        match found[..] {
            [] => {}
            [one] => return Ok(Some(one)),
            [first, ..] => {
                return Err(Invalid::new(format!(
                    "the {key} could be any of {}; choose with --env.taskset.task.{key} \
                     '{{{{ {} }}}}'; the columns found are {}",
                    listed(&found),
                    fold(first),
                    listed(row.keys())
                )));
            }
        }
    }
    Ok(None)
}

/// A column's value and the expression for it, parsed if it is options or messages saved as JSON.
fn structured(row: &Object, column: &str) -> (Value, String) {
    let parsed = row[column].as_str().and_then(|text| filters::parse_json(text).ok());
    let is_options = columns::is_one_of(column, &[columns::CHOICES]);
    match parsed.filter(|value| is_options || prompt::role(&value[0]).is_ok()) {
        Some(value) => (value, format!("{} | fromjson", fold(column))),
        None => (row[column].clone(), fold(column)),
    }
}

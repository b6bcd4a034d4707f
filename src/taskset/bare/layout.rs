//! What each column of a bare file is for, going by its name and its values.

use serde_json::Value;

use super::choices::Choices;
use super::guesses::Guesses;
use super::left_out;
use super::sample::Sample;
use crate::config::Invalid;
use crate::taskset::columns::{self, fold, listed, quoted};
use crate::taskset::{picture, prompt};
use crate::types::MessageRole;

const ASK_FOR_A_LETTER: &str =
    "End your reply with `Answer: X`, where X is the letter of your choice.";

/// Jinja expressions over a row. They name a column by its folded name, which a template resolves.
#[derive(Default)]
pub struct ColumnLayout {
    /// `None` if there is none, or if the user wrote their own.
    pub answer: Option<String>,
    /// For multiple choice, the list in which an answer may be found: the options' own labels if
    /// they have any, else their texts.
    pub labels: Option<String>,
    /// The answer is known to be the text of an option, even if it looks like a letter.
    pub answer_is_option: bool,
    /// `labels` are the file's own, so an answer that is among them is no position.
    pub has_own_labels: bool,
    /// A list is the one answer, and not several of which any will do.
    pub answer_is_whole_list: bool,
}

impl ColumnLayout {
    /// Guesses every key but `answer` and the grader, which need the rendered answers.
    pub fn of(sample: &Sample, guesses: &mut Guesses<'_>) -> Result<Self, Invalid> {
        let options = match Choices::find(sample) {
            Err(_) if !guesses.is_unset("prompt") => None,
            // The user's own prompt does not show options in an order that was made up here.
            Ok(Some(options)) if options.include_answer && !guesses.is_unset("prompt") => None,
            found => found?,
        };
        let mut used = options.as_ref().map(|it| it.columns.clone()).unwrap_or_default();
        let find = |usual, taken: &[&str], key: &str| {
            if guesses.is_unset(key) { sample.find(usual, taken, key) } else { Ok(None) }
        };
        let mut question = find(columns::PROMPT, &[], "prompt")?;
        if question.is_none() && options.is_some() {
            question = find(columns::OPENING, &[], "prompt")?;
        }
        let mut answer = find(columns::ANSWER, &used, "answer")?;
        if answer.is_none() && guesses.is_unset("answer") {
            // Found so that it is refused.
            answer = sample.find_empty(columns::ANSWER).filter(|name| !used.contains(name));
        }
        let system = find(columns::SYSTEM_PROMPT, &[], "system_prompt")?;
        let is_picture = |name: &&str| {
            guesses.is_unset("images") && picture::is_picture(&sample.columns[*name].first)
        };
        let picture = find(columns::PICTURE, &[], "image")?.filter(is_picture);

        let mut layout = Self::default();
        // In columns of one option each, a list is that option's text.
        if let [list] = used[..] {
            guesses.parse_literals(sample, list);
        }
        if let Some(column) = answer {
            layout.guess_answer(sample, column, question, options.is_some(), guesses);
        }
        used.extend([question, answer, system, picture].into_iter().flatten());
        if let Some(question) = question {
            if !layout.guess_messages(sample, question, guesses) {
                guess_text(sample, question, options.as_ref(), &mut used, guesses);
                if let Some(answer) = answer {
                    left_out::check(sample, question, answer, &used, options.as_ref())?;
                }
            }
        } else if guesses.is_unset("prompt") {
            return Err(Invalid::new(format!(
                "no column looks like a prompt; name one `question`, or pass \
                 --env.taskset.task.prompt '{{{{ COLUMN }}}}' (with no header, name the columns \
                 with --env.taskset.data.columns); the columns found are {}",
                listed(sample.columns.keys())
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
            layout.answer_is_option = options.include_answer;
            layout.has_own_labels = options.labels.is_some();
            layout.labels = Some(options.labels.unwrap_or(options.texts));
        }
        Ok(layout)
    }

    fn guess_answer(
        &mut self,
        sample: &Sample,
        column: &str,
        question: Option<&str>,
        has_options: bool,
        guesses: &mut Guesses<'_>,
    ) {
        let (name, value) = (fold(column), sample.columns[column].parsed());
        let aliases = sample.find_all(columns::ALIASES, &[]);
        let expression = if value["text"].is_array() {
            // SQuAD keeps its answers' texts beside their positions, in either of two ways.
            format!("{name}.text")
        } else if value[0]["text"].is_string() {
            format!("{name} | map(attribute='text') | list")
        } else if value["value"].is_string() && value["aliases"].is_array() {
            // TriviaQA.
            format!("[{name}.value] + {name}.aliases")
        } else if value.is_array() && !has_options {
            let is_text = sample.columns[column].holds_literals();
            self.answer_is_whole_list = !name.ends_with('s')
                && (name.ends_with("output")
                    || (is_text && !value[0].is_string())
                    || question.is_some_and(|it| sample.mostly(it, asks_for_a_list)));
            name
        } else if let [aliases] = aliases[..]
            && sample.columns[aliases].parsed().is_array()
            && !has_options
        {
            guesses.parse_literals(sample, aliases);
            self.answer = Some(format!("[{name}] + ({} | default(none) or [])", fold(aliases)));
            return;
        } else if value.is_array() && !value[0].is_string() {
            // Beside options, `[1, 2]` is the text of one.
            self.answer = Some(name);
            return;
        } else {
            name
        };
        let is_whole_table = value.is_object() && expression == fold(column);
        if !self.answer_is_whole_list && !is_whole_table {
            guesses.parse_literals(sample, column);
        }
        self.answer = Some(expression);
    }

    /// Guesses the prompt if `question` holds a conversation, and says whether it does.
    fn guess_messages(
        &mut self,
        sample: &Sample,
        question: &str,
        guesses: &mut Guesses<'_>,
    ) -> bool {
        let (column, name) = (&sample.columns[question], fold(question));
        let list = column.parsed();
        let Some(last) = list.as_array().and_then(|messages| messages.last()) else { return false };
        if column.holds_literals() && prompt::role(&list[0]).is_err() {
            return false;
        }
        guesses.parse_literals(sample, question);
        // A conversation saved for fine-tuning ends with the reply that is wanted.
        let gives_reply = matches!(prompt::role(last), Ok(MessageRole::Assistant));
        let (slice, but) = if gives_reply { ("[:-1]", " but the last") } else { ("", "") };
        guesses.set("prompt", format!("{{{{ ({name}){slice} }}}}"));
        guesses.notes.push(format!("the prompt is the messages in {}{but}", quoted(question)));
        if gives_reply && self.answer.is_none() && guesses.is_unset("answer") {
            let key = if last["content"].is_null() { "value" } else { "content" };
            self.answer = Some(format!("({name})[-1].{key}"));
            guesses.notes.push("the answer is the last message".to_owned());
        }
        true
    }
}

/// Guesses a prompt of text, and adds to `used` the columns that go around the question.
fn guess_text<'a>(
    sample: &'a Sample,
    question: &'a str,
    options: Option<&Choices<'_>>,
    used: &mut Vec<&'a str>,
    guesses: &mut Guesses<'_>,
) {
    let is_new = |name: &&str| {
        !used.iter().any(|other| sample.columns[*name].is_copy_of(&sample.columns[*other]))
    };
    let named = |wanted: &str| sample.filled().find(|name| fold(name) == wanted);
    let mut passages = sample.find_all(columns::CONTEXT, used);
    // Alpaca's `text` is the question and its answer, joined for training.
    let first = |name: &str| prompt::text(&sample.columns[name].first);
    passages.retain(|name| {
        !["text", "content"].contains(&fold(name).as_str())
            || !first(name).contains(&first(question))
    });
    let before = named("instruction").into_iter().chain(passages);
    let before: Vec<_> = before.filter(is_new).collect();
    let after = named("input").filter(is_new);

    let mut template = String::new();
    for column in &before {
        let mut text = fold(column);
        if sample.columns[*column]
            .parsed()
            .as_array()
            .is_some_and(|it| it.iter().all(Value::is_string))
        {
            guesses.parse_literals(sample, column);
            text = format!("{text} if {text} is string else {text} | join('\\n\\n')");
        }
        template += &if_filled(column, &format!("{{{{ {text} }}}}\n\n"));
    }
    let has_stem = sample.columns[question].parsed()["stem"].is_string();
    template += &format!("{{{{ {}{} }}}}", fold(question), if has_stem { ".stem" } else { "" });
    if let Some(column) = after {
        template += &if_filled(column, &format!("\n\n{{{{ {} }}}}", fold(column)));
    }
    let parts: Vec<_> = before.into_iter().chain([question]).chain(after).collect();
    let names: Vec<_> = parts.iter().copied().map(quoted).collect();
    let mut note = format!("the prompt is {}", names.join(" then "));
    if let Some(Choices { texts, columns, .. }) = options {
        let is_shuffled = guesses.user.get_or("shuffle_choices", false).unwrap_or(false);
        let texts = if is_shuffled { "choices" } else { texts.as_str() };
        template += &format!("\n\n{{{{ {texts} | lettered }}}}\n\n{ASK_FOR_A_LETTER}");
        note += &format!(" with the options in {}", listed(columns));
    }
    guesses.set("prompt", template);
    guesses.notes.push(note);
    used.extend(parts);
}

/// `template`, or nothing where the row has no value in `column`.
fn if_filled(column: &str, template: &str) -> String {
    format!("{{% if {} | default(none) %}}{template}{{% endif %}}", fold(column))
}

fn asks_for_a_list(question: &str) -> bool {
    let question = question.to_lowercase();
    let mut words = question.split(|c: char| !c.is_alphabetic());
    question.contains('[') || words.any(|word| ["list", "array", "sort", "split"].contains(&word))
}

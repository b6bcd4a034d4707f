//! Where a bare file keeps the options of a multiple-choice question.

use serde_json::Value;

use super::sample::Sample;
use crate::config::Invalid;
use crate::taskset::columns::{self, fold, quoted};
use crate::taskset::{filters, prompt};

/// `texts` and `labels` are Jinja expressions for lists.
pub struct Choices<'a> {
    pub columns: Vec<&'a str>,
    pub texts: String,
    pub labels: Option<String>,
    /// Whether they were put together from the answer and the wrong answers.
    pub include_answer: bool,
}

impl<'a> Choices<'a> {
    pub fn find(sample: &'a Sample) -> Result<Option<Self>, Invalid> {
        let usual = sample.find(columns::CHOICES, &[], "choices")?;
        if let Some(column) = usual.or_else(|| list_named_like_options(sample)) {
            let (value, list) = (sample.columns[column].parsed(), fold(column));
            // `fromjson` also reads a list whose items have no quotes.
            let unquoted = value.as_str().and_then(|text| filters::parse_json(text).ok());
            return match unquoted {
                Some(value) => Self::from_list(column, &value, &format!("{list} | fromjson")),
                None => Self::from_list(column, value, &list),
            }
            .map(Some);
        }
        // The original files of ARC, OpenBookQA and CommonsenseQA.
        if let [question] = sample.find_all(columns::PROMPT, &[])[..]
            && let Some(value) = sample.columns[question].parsed().get("choices")
        {
            return Self::from_list(question, value, &format!("{}.choices", fold(question)))
                .map(Some);
        }
        let Some(options) = Self::from_separate_columns(sample) else {
            return Ok(Self::from_wrong_answers(sample));
        };
        if let Ok(Some(answer)) = sample.find(columns::ANSWER, &options.columns, "answer")
            && !sample.answers_name_options(&options.columns, answer)
        {
            return Ok(None);
        }
        Ok(Some(options))
    }

    /// `value` is what the expression `list` gives for a typical row.
    fn from_list(column: &'a str, value: &Value, list: &str) -> Result<Self, Invalid> {
        let pluck = |key| format!("({list} | map(attribute='{key}') | list)");
        let (texts, labels) = match value {
            Value::Array(_) if value[0]["text"].is_string() => {
                (pluck("text"), value[0].get("label").map(|_| pluck("label")))
            }
            Value::Array(_) => (list.to_owned(), None),
            Value::Object(_) if value["text"].is_array() => {
                (format!("({list}).text"), value.get("label").map(|_| format!("({list}).label")))
            }
            Value::Object(by_label) => {
                let sorted = |part| format!("({list} | dictsort | map('{part}') | list)");
                let is_lettered = by_label.keys().any(|label| label.eq_ignore_ascii_case("a"));
                (sorted("last"), (!is_lettered).then(|| sorted("first")))
            }
            _ => {
                return Err(Invalid::new(format!(
                    "the column {} holds {}, not a list of options; write it as a JSON list or \
                     as columns A, B, C, or rename the column",
                    quoted(column),
                    quoted(&prompt::text(value))
                )));
            }
        };
        Ok(Self { columns: vec![column], texts, labels, include_answer: false })
    }

    /// `A`, `B`, ...; `option_a`, `option_b`, ...; `choice1`, `choice2`, ... and the like.
    fn from_separate_columns(sample: &'a Sample) -> Option<Self> {
        let names = sample.columns.keys();
        let squeezed: Vec<_> = names.map(|name| (fold(name).replace('_', ""), name)).collect();
        let series = |prefix: &str, suffixes: &mut dyn Iterator<Item = String>| -> Vec<_> {
            let column = |suffix| {
                let wanted = format!("{prefix}{suffix}");
                squeezed.iter().find(|(name, _)| *name == wanted).map(|(_, name)| name.as_str())
            };
            suffixes.map_while(column).collect()
        };
        let lettered = ["", "option", "choice", "answer", "op", "opt"]
            .map(|prefix| series(prefix, &mut ('a'..='z').map(String::from)));
        let numbered =
            ["option", "choice", "op", "opt", "ending", "sol", "ans", "answer"].map(|prefix| {
                [0, 1].map(|from| series(prefix, &mut (from..26).map(|it: u8| it.to_string())))
            });
        let mut all = lettered.into_iter().chain(numbered.into_iter().flatten());
        let columns = all.find(|columns| {
            columns.len() > 1 && columns.iter().any(|name| sample.columns[*name].is_filled())
        })?;
        let texts = format!("[{}]", cells(&columns));
        Some(Self { columns, texts, labels: None, include_answer: false })
    }

    /// The answer beside its distractors, as in GPQA and SciQ. They are sorted, so that the right
    /// one is not always the first.
    fn from_wrong_answers(sample: &'a Sample) -> Option<Self> {
        let answer = sample.find(columns::ANSWER, &[], "answer").ok()??;
        let wrong: Vec<_> = sample.filled().filter(|name| is_wrong_answer(name)).collect();
        let all = match wrong[..] {
            _ if sample.columns[answer].parsed().is_array() => return None,
            [list] if sample.columns[list].parsed().is_array() => {
                format!("([{}] + {})", fold(answer), fold(list))
            }
            [_, _, ..] => format!("[{}, {}]", fold(answer), cells(&wrong)),
            _ => return None,
        };
        let texts =
            format!("({all} | reject('none') | map('string') | map('trim') | select | sort)");
        Some(Self { columns: wrong, texts, labels: None, include_answer: true })
    }
}

/// The only list with a name such as `mc_options` or `answer_candidates`.
fn list_named_like_options(sample: &Sample) -> Option<&str> {
    let mut lists = sample.filled().filter(|name| {
        let folded = fold(name);
        ["choices", "options", "candidates"].iter().any(|end| folded.ends_with(end))
            && !["correct", "wrong", "gold"].iter().any(|word| folded.contains(word))
            && sample.columns[*name].parsed().is_array()
    });
    lists.next().filter(|_| lists.next().is_none())
}

fn cells(columns: &[&str]) -> String {
    let cells = columns.iter().map(|name| format!("{} | default(none)", fold(name)));
    cells.collect::<Vec<_>>().join(", ")
}

/// `Incorrect Answer 1`, `distractor2`, `wrong_answers` and the like.
fn is_wrong_answer(name: &str) -> bool {
    let name = fold(name).replace('_', "");
    let name = name.trim_end_matches(|c: char| c.is_ascii_digit() || c == 's');
    ["incorrect", "wrong", "distractor"]
        .iter()
        .any(|start| matches!(name.strip_prefix(start), Some("" | "answer" | "option" | "choice")))
}

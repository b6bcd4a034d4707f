//! Refuses to leave out of a prompt a column that the question may need.

use super::choices::Choices;
use super::sample::Sample;
use crate::config::Invalid;
use crate::taskset::columns::{self, fold, listed};
use crate::taskset::prompt::text;

/// Words in the names of columns that describe a task or explain its answer.
#[rustfmt::skip]
const NOT_FOR_THE_MODEL: &[&str] = &[
    "alias", "aliases", "analysis", "annotation", "annotator", "answer", "author", "canary",
    "categories", "category", "chain", "citation", "comment", "completion", "cot", "criteria",
    "date", "decomposition", "derivation", "difficulty", "domain", "equation", "exp",
    "explanation", "fact", "feedback", "formula", "generation", "hint", "id", "justification",
    "keyword", "label", "level", "licence", "license", "meta", "metadata", "model", "name", "note",
    "original", "output", "prediction", "proof", "rationale", "reason", "reasoning", "reference",
    "remark", "replies", "reply", "response", "revision", "rubric", "score", "skill", "solution",
    "source", "split", "step", "subject", "subset", "support", "tag", "test", "thought", "title",
    "topic", "type", "url", "validator", "why", "working",
];

/// A sentence is enough before the answer's column. What follows an answer is mostly about it.
const MIN_WORDS_BEFORE_ANSWER: usize = 5;
const MIN_WORDS_AFTER_ANSWER: usize = 40;

/// `used` holds every column that has a purpose.
pub fn check(
    sample: &Sample,
    question: &str,
    answer: &str,
    used: &[&str],
    options: Option<&Choices<'_>>,
) -> Result<(), Invalid> {
    let first = |name: &str| text(&sample.columns[name].first);
    let asked = first(question);
    let repeats_another = |name: &str| {
        let own = first(name);
        own.contains(&asked) || used.iter().any(|other| first(other).contains(&own))
    };
    let unknown = sample.filled().filter(|name| !used.contains(name) && !is_known(name));
    let unknown: Vec<_> = unknown.filter(|name| !repeats_another(name)).collect();
    let refuse = |columns: &[&str], what: &str, names: &str| {
        Err(Invalid::new(format!(
            "the prompt would leave out {}, which may be {what}; to send it, use {names}, or say \
             what to send with --env.taskset.task.prompt '{{{{ {} }}}}'",
            listed(columns),
            fold(question)
        )))
    };

    let is_letter =
        |answer: &str| matches!(answer.trim_matches(['(', ')']).as_bytes(), [b'A'..=b'J']);
    let lists_options =
        |question: &str| ["B.", "B)", "B:", "b)"].iter().any(|it| question.contains(it));
    let has_options =
        options.is_some() || lists_options(&asked) || sample.mostly(question, lists_options);
    let has_list = unknown.iter().any(|name| sample.columns[*name].parsed().is_array());
    if !has_options && (has_list || unknown.len() > 1) && sample.mostly(answer, is_letter) {
        return refuse(&unknown, "the options", "the column `choices` or the columns A, B, C");
    }
    for name in unknown {
        let items = sample.columns[name].parsed().as_array().map_or(&[][..], Vec::as_slice);
        if !has_options && items.len() > 1 && items.iter().any(|it| text(it) == first(answer)) {
            return refuse(&[name], "the options", "the name `choices`");
        }
        let is_before = sample.columns.get_index_of(name) < sample.columns.get_index_of(answer);
        let least = if is_before { MIN_WORDS_BEFORE_ANSWER } else { MIN_WORDS_AFTER_ANSWER };
        // A table after the answer is a record, such as another model's result.
        let is_record = !is_before && sample.columns[name].parsed().is_object();
        if sample.columns[name].mean_words() >= least && !is_record {
            return refuse(&[name], "part of the question", "the name `context`");
        }
    }
    Ok(())
}

fn is_known(name: &str) -> bool {
    let is_listed = |word: &str| {
        NOT_FOR_THE_MODEL.contains(&word.strip_suffix('s').unwrap_or(word))
            || NOT_FOR_THE_MODEL.contains(&word)
    };
    let folded = fold(name);
    let words = || folded.split(|c: char| !c.is_alphabetic());
    // `source_text` is a passage, though `source` is not.
    let is_passage =
        words().next_back().is_some_and(|last| columns::is_one_of(last, &[columns::CONTEXT]));
    let explains = words().any(|word| {
        ["reference", "answer", "solution", "explanation", "cot", "reply", "response"]
            .contains(&word)
    });
    columns::is_one_of(name, &[columns::ANSWER, columns::NUMBER, columns::SYSTEM_PROMPT])
        || explains
        || (words().any(is_listed) && !is_passage)
}

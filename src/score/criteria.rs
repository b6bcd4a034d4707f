//! A rubric's criteria, and the verdicts that a judge gives on them.

use std::collections::{BTreeMap, HashSet};
use std::fmt;

use anyhow::bail;
use serde::Deserialize;
use serde_json::{Value, json};

use super::grader::Grade;
use crate::config::{Invalid, Table};

#[derive(Debug, Clone)]
pub struct Criteria(Vec<Criterion>);

#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields)]
struct Criterion {
    name: String,
    text: String,
    #[serde(default = "one")]
    weight: f64,
    /// From the worst to the best.
    #[serde(default = "no_or_yes")]
    choices: Vec<String>,
}

fn one() -> f64 {
    1.0
}

fn no_or_yes() -> Vec<String> {
    vec!["no".to_owned(), "yes".to_owned()]
}

#[derive(Debug, Clone)]
pub struct CriterionVerdict {
    name: String,
    weight: f64,
    score: f64,
    detail: Value,
}

/// Why a judge's verdicts cannot be read.
#[derive(Debug, thiserror::Error)]
pub enum BadVerdicts {
    #[error("it holds no JSON object with a list of `verdicts`")]
    NoList,
    #[error("it has {verdicts} verdicts for {criteria} criteria")]
    Count { verdicts: usize, criteria: usize },
    #[error("it has no verdict on `{0}`")]
    Missing(String),
    #[error("its verdict on `{criterion}`, {verdict}, is not a choice")]
    NotAChoice { criterion: String, verdict: String },
}

impl Criteria {
    /// Reads `criteria`, or the TOML or JSON file at `file_key`, and then `weights`.
    pub fn from_config(table: &Table, file_key: &str) -> Result<Option<Self>, Invalid> {
        let (key, list) = match (table.get::<Value>("criteria")?, table.file_text(file_key)?) {
            (None, None) => return Ok(None),
            (Some(list), None) => ("criteria", Ok(list)),
            (None, Some(text)) => (file_key, parse_file(&text)),
            (Some(_), Some(_)) => {
                return Err(
                    table.invalid("criteria", format!("cannot be set together with `{file_key}`"))
                );
            }
        };
        let unusable = |problem: anyhow::Error| {
            table.invalid(key, format!("is not a usable rubric: {problem}"))
        };
        let criteria = list.and_then(|list| Ok(Vec::deserialize(list)?));
        let mut criteria = Self(criteria.map_err(unusable)?);
        for (name, weight) in table.get_or("weights", BTreeMap::<String, f64>::new())? {
            let criterion = criteria.0.iter_mut().find(|criterion| criterion.name == name);
            let unknown =
                || table.invalid("weights", format!("names `{name}`, which is not a criterion"));
            criterion.ok_or_else(unknown)?.weight = weight;
        }
        criteria.check().map_err(unusable)?;
        Ok(Some(criteria))
    }

    /// One criterion, to be answered no or yes.
    pub fn single(name: &str, text: &str) -> Self {
        let (name, text) = (name.to_owned(), text.to_owned());
        Self(vec![Criterion { name, text, weight: one(), choices: no_or_yes() }])
    }

    fn check(&self) -> anyhow::Result<()> {
        let mut names = HashSet::new();
        for Criterion { name, weight, choices, .. } in &self.0 {
            let distinct: HashSet<_> = choices.iter().map(|choice| choice.to_lowercase()).collect();
            if !names.insert(name) {
                bail!("two criteria are named `{name}`");
            } else if *weight < 0.0 {
                bail!("the weight of `{name}` is negative");
            } else if distinct.len() < choices.len().max(2) {
                bail!("`{name}` needs two or more choices, all different");
            }
        }
        if !self.0.iter().any(|criterion| criterion.weight > 0.0) {
            bail!("it needs a criterion with a positive weight");
        }
        Ok(())
    }

    pub fn batches(&self, size: usize) -> Vec<Self> {
        self.0.chunks(size).map(|batch| Self(batch.to_vec())).collect()
    }

    /// Reads a JSON object that has `verdicts`: exactly one for each criterion.
    pub fn read_verdicts(&self, json: &str) -> Result<Vec<CriterionVerdict>, BadVerdicts> {
        let mut object: Value = serde_json::from_str(json).unwrap_or_default();
        let given = object.get_mut("verdicts").map(Value::take);
        let Some(Value::Array(given)) = given else {
            return Err(BadVerdicts::NoList);
        };
        let verdicts = self.0.iter().map(|criterion| criterion.verdict_among(&given));
        let verdicts = verdicts.collect::<Result<Vec<_>, _>>()?;
        if given.len() != verdicts.len() {
            return Err(BadVerdicts::Count { verdicts: given.len(), criteria: verdicts.len() });
        }
        Ok(verdicts)
    }

    /// The weighted mean, and a metric `JUDGE/CRITERION` for each verdict.
    pub fn grades(judge: &str, verdicts: Vec<CriterionVerdict>) -> Vec<Grade> {
        let weight: f64 = verdicts.iter().map(|verdict| verdict.weight).sum();
        let earned: f64 = verdicts.iter().map(|verdict| verdict.weight * verdict.score).sum();
        let metric = |CriterionVerdict { name, score, detail, .. }| {
            let name = Some(format!("{judge}/{name}"));
            Grade { name, is_metric: true, ..Grade::new(score).with_detail(detail) }
        };
        [Grade::new(earned / weight)].into_iter().chain(verdicts.into_iter().map(metric)).collect()
    }
}

impl Criterion {
    fn verdict_among(&self, given: &[Value]) -> Result<CriterionVerdict, BadVerdicts> {
        let Self { name, weight, choices, .. } = self;
        let entry = given.iter().find(|entry| entry["name"] == **name);
        let entry = entry.ok_or_else(|| BadVerdicts::Missing(name.clone()))?;
        let word = &entry["verdict"];
        let written = word.as_str().map_or_else(|| word.to_string(), |word| word.trim().to_owned());
        let index =
            choices.iter().position(|choice| choice.to_lowercase() == written.to_lowercase());
        let index = index.ok_or_else(|| BadVerdicts::NotAChoice {
            criterion: name.clone(),
            verdict: word.to_string(),
        })?;
        Ok(CriterionVerdict {
            name: name.clone(),
            weight: *weight,
            score: index as f64 / (choices.len() - 1) as f64,
            detail: json!({"verdict": choices[index], "reason": entry["reason"]}),
        })
    }
}

/// As a judge is shown them, one to a line.
impl fmt::Display for Criteria {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let line = |Criterion { name, text, choices, .. }: &Criterion| {
            format!("- {name}: {text} (choices, from worst to best: {})", choices.join(", "))
        };
        f.write_str(&self.0.iter().map(line).collect::<Vec<_>>().join("\n"))
    }
}

/// A table with a `criteria` list, in JSON or TOML, or a bare JSON list.
fn parse_file(text: &str) -> anyhow::Result<Value> {
    let is_json = text.trim_start().starts_with(['{', '[']) && !text.trim_start().starts_with("[[");
    let mut document: Value =
        if is_json { serde_json::from_str(text)? } else { toml::from_str(text)? };
    Ok(document.get_mut("criteria").map(Value::take).unwrap_or(document))
}

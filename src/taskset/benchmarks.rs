//! The built-in tasksets for public datasets, and the catalogue that describes them.

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

/// Each name with the text of `benchmarks/NAME/taskset.toml`.
macro_rules! tasksets {
    ($($name:literal),*) => {
        &[$(($name, include_str!(concat!("../../benchmarks/", $name, "/taskset.toml")))),*]
    };
}

#[rustfmt::skip]
const TASKSETS: &[(&str, &str)] = tasksets![
    "aime-2025", "bbh", "cruxeval", "gpqa-diamond", "gsm8k", "humaneval", "ifeval", "math",
    "math-500", "mmlu", "mmlu-pro", "mmlu-redux"
];

#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Benchmark {
    #[serde(skip_deserializing)]
    pub name: String,
    pub about: String,
    pub tasks: u64,
    /// The dataset's name on the hub.
    pub source: String,
    pub credit: String,
    /// `None` where the dataset's page was not checked.
    pub licence: Option<String>,
    pub protocol: String,
    /// From the official protocol.
    pub differences: Vec<String>,
    pub verified: Option<Agreement>,
    /// Whose replies and verdicts `verified` counts, or why there are none.
    pub evidence: String,
    #[serde(default)]
    pub disagreements: Vec<Disagreement>,
}

/// With published verdicts on recorded replies.
#[derive(Debug, Serialize, Deserialize)]
pub struct Agreement {
    pub replies: u64,
    pub agree: u64,
}

/// One kind of reply on which the verdicts differ.
#[derive(Debug, Serialize, Deserialize)]
pub struct Disagreement {
    pub replies: u64,
    pub kind: String,
    /// Whose verdict is right.
    pub right: String,
}

pub fn names() -> impl Iterator<Item = &'static str> {
    TASKSETS.iter().map(|(name, _)| *name)
}

/// The text of its `taskset.toml`.
pub fn taskset(name: &str) -> Option<&'static str> {
    TASKSETS.iter().find(|(own, _)| *own == name).map(|(_, text)| *text)
}

pub fn catalogue() -> Vec<Benchmark> {
    let entries: IndexMap<String, Benchmark> =
        toml::from_str(include_str!("../../benchmarks/catalogue.toml"))
            .expect("the built-in catalogue is valid");
    entries.into_iter().map(|(name, entry)| Benchmark { name, ..entry }).collect()
}

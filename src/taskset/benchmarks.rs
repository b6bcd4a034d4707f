//! The built-in tasksets for public datasets.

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

pub fn names() -> impl Iterator<Item = &'static str> {
    TASKSETS.iter().map(|(name, _)| *name)
}

/// The text of its `taskset.toml`.
pub fn taskset(name: &str) -> Option<&'static str> {
    TASKSETS.iter().find(|(own, _)| *own == name).map(|(_, text)| *text)
}

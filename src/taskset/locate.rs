//! What the `TASKSET` argument names.

use std::path::Path;

use super::builtin::EXAMPLES;
use super::columns::listed;
use super::source::notice;
use super::{bare, benchmarks, bridge, data, harbor};
use crate::config::{Config, Invalid, Layer, nearest};

/// The base config layer for `id`: a folder with `taskset.toml`, any `.toml` file, a data file or
/// glob, a folder of Harbor tasks, or a built-in taskset. `user` holds the user's own files and
/// flags; a guess about a data file is made only for keys that they leave unset.
pub fn base_layer(id: &str, user: &Config) -> Result<Layer, Invalid> {
    let path = Path::new(id);
    if built_in_names().any(|name| name == id) && path.exists() {
        let is_taskset =
            !path.is_dir() || path.join("taskset.toml").is_file() || harbor::holds_tasks(path);
        notice(match is_taskset {
            true => format!("using ./{id}, and not the built-in taskset of that name"),
            false => format!(
                "using the built-in `{id}`, and not the folder ./{id}, which has no taskset.toml; \
                 to read rows from there, name their file with --env.taskset.data.path"
            ),
        });
    }
    let inside = path.join("taskset.toml");
    let is_toml = path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("toml"));
    if inside.is_file() {
        Layer::taskset(&inside)
    } else if path.ends_with("task.toml") && path.with_file_name("instruction.md").is_file() {
        harbor::layer(&path.with_file_name("."), user)
    } else if is_toml && path.is_file() {
        Layer::taskset(path)
    } else if path.exists() && !path.is_dir() {
        bare::layer(id, user)
    } else if path.is_dir() && harbor::holds_tasks(path) {
        harbor::layer(path, user)
    } else if let Some(example) = EXAMPLES.iter().find(|example| example.name == id) {
        example.layer()
    } else if let Some(text) = benchmarks::taskset(id) {
        Layer::taskset_text(&format!("{id} (built in)"), text)
    } else if path.is_dir() {
        Err(Invalid::new(format!(
            "the folder {id} has no taskset.toml; name a data file in it, or several as '{}'",
            path.join("*.jsonl").display()
        )))
    } else if data::is_glob(id) {
        bare::layer(id, user)
    } else {
        bridge::layer(id, user)?.ok_or_else(|| unknown(id))
    }
}

fn example_names() -> impl Iterator<Item = &'static str> {
    EXAMPLES.iter().map(|example| example.name)
}

fn built_in_names() -> impl Iterator<Item = &'static str> {
    example_names().chain(benchmarks::names())
}

fn unknown(id: &str) -> Invalid {
    let close = nearest(id, built_in_names()).map(str::to_owned);
    let close = close.or_else(|| data::neighbour(id.as_ref()));
    let advice = match close {
        Some(name) => format!("did you mean `{name}`?"),
        None => format!(
            "`rollbook benchmarks` lists the benchmarks, and the built-in examples are {}",
            listed(example_names())
        ),
    };
    let python = if id.contains('.') {
        ""
    } else {
        "\nFor a verifiers environment, name the Python that has it with --python PATH"
    };
    Invalid::new(format!("there is no file, folder or built-in taskset `{id}`; {advice}{python}"))
}

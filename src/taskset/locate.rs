//! What the `TASKSET` argument names.

use std::path::Path;

use super::builtin::EXAMPLES;
use super::columns::listed;
use super::{bare, bridge, data, harbor};
use crate::config::{Config, Invalid, Layer, nearest};

/// The base config layer for `id`: a folder with `taskset.toml`, any `.toml` file, a data file or
/// glob, a built-in example, or a folder of Harbor tasks. `user` holds the user's own files and
/// flags; a guess about a data file is made only for keys that they leave unset.
pub fn base_layer(id: &str, user: &Config) -> Result<Layer, Invalid> {
    let path = Path::new(id);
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
    } else if let Some(example) = EXAMPLES.iter().find(|example| example.name == id) {
        example.layer()
    } else if path.is_dir() && harbor::holds_tasks(path) {
        harbor::layer(path, user)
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

fn unknown(id: &str) -> Invalid {
    let examples = || EXAMPLES.iter().map(|example| example.name);
    let close = nearest(id, examples()).map(str::to_owned).or_else(|| data::neighbour(id.as_ref()));
    let advice = match close {
        Some(name) => format!("did you mean `{name}`?"),
        None => format!("the built-in examples are {}", listed(examples())),
    };
    let python = if id.contains('.') {
        ""
    } else {
        "\nFor a verifiers environment, name the Python that has it with --python PATH"
    };
    Invalid::new(format!("there is no file, folder or built-in taskset `{id}`; {advice}{python}"))
}

//! What runs call a taskset.

use std::path::Path;

use super::data;
use crate::config::{Invalid, Table};

/// The `name` key, else the name of the taskset's file, else that of its folder.
pub fn taskset_name(table: &Table) -> Result<String, Invalid> {
    let (name, id) = (table.get::<String>("name")?, table.get::<String>("id")?);
    if let Some(name) = name
        && !name.trim().is_empty()
    {
        return Ok(name);
    }
    if let Some(id) = id
        && let Some(stem) = data::stem(Path::new(&id))
        && stem != "taskset"
    {
        return Ok(stem);
    }
    match table.dir("data").file_name() {
        Some(folder) => Ok(folder.to_string_lossy().into_owned()),
        None => Ok("tasks".to_owned()),
    }
}

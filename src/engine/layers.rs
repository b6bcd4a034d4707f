//! Stacks the layers of a new run's config.

use serde_json::json;

use super::blocking::blocking;
use super::error::EngineError;
use crate::config::{Config, Invalid, Layer};
use crate::taskset;

/// Puts the taskset's own layer under the user's. `argument` is the `TASKSET` of the command line.
pub async fn configure(argument: Option<String>, user: Vec<Layer>) -> Result<Config, EngineError> {
    blocking(move || {
        let own = Config::new(user.clone());
        let table = own.root().table("env").table("taskset");
        let id = match (argument, table.get::<String>("id")?) {
            (Some(argument), Some(id)) if argument != id => {
                let problem =
                    format!("is `{id}`, but the command names `{argument}`; give only one");
                return Err(table.invalid("id", problem));
            }
            (Some(id), _) => id,
            (None, Some(id)) => {
                let beside_its_file = table.dir("id").join(&id);
                if beside_its_file.exists() { beside_its_file.display().to_string() } else { id }
            }
            (None, None) => {
                return Err(Invalid::new(
                    "name a taskset: a data file, a folder with a taskset.toml, or an example, as \
                     in `rollbook eval arithmetic -m sim/demo`",
                ));
            }
        };
        let named = Layer::derived("the command line", json!({"env": {"taskset": {"id": id}}}));
        Ok(Config::new([taskset::base_layer(&id, &own)?, named].into_iter().chain(user).collect()))
    })
    .await
}

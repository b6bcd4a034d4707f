//! The config and the code under which a scoring was made, and how two of them differ.

use std::path::Path;

use serde_json::Value;

use crate::config::{Config, Difference, Identity, Stored};

#[derive(Debug, Clone, Default)]
pub struct Settings {
    /// The merged keys, as the `runs` view shows them.
    pub config: Value,
    pub identity: Identity,
    pub layers: Stored,
}

impl From<&Config> for Settings {
    fn from(config: &Config) -> Self {
        Self { config: config.shown(), identity: config.identity(), layers: config.stored() }
    }
}

impl Settings {
    /// Everything that can change a result: keys, what harnesses are given, and code.
    pub fn differences(&self, other: &Self) -> Vec<Difference> {
        let keys = self.key_differences(other);
        let mut code = self.code_differences(other);
        // It goes without saying that another grader or function has other code.
        code.retain(|code| {
            let table = code.key.rsplit_once('.').map_or("", |(table, _)| table);
            let names_it = |rest: &str| matches!(rest, "" | ".type" | ".fn" | ".id");
            !keys.iter().any(|key| key.key.strip_prefix(table).is_some_and(names_it))
        });
        [keys, self.harness_differences(other), code].concat()
    }

    /// Whether two scorings with these settings give a task the same scores, corrections apart.
    pub fn scores_alike(&self, other: &Self) -> bool {
        self.differences(other).is_empty() && self.layers.copy_of == other.layers.copy_of
    }

    /// The keys that change results and differ. A dialect's default depends on the endpoint, so an
    /// identity holds it if it was typed, and here it equals a dialect that was not. Output limits
    /// that rollbook chose count like those that were typed.
    pub fn key_differences(&self, other: &Self) -> Vec<Difference> {
        let is_default = |key: &str, typed: &Value, unset: &Self, set: &Self| {
            let default = unset.layers.dialects.get(key).or(set.layers.dialects.get(key));
            default.is_some_and(|default| typed == default)
        };
        let mut differences = self.identity.differences(&other.identity);
        differences.retain(|Difference { key, a, b }| match (a, b) {
            (Some(typed), None) => !is_default(key, typed, other, self),
            (None, Some(typed)) => !is_default(key, typed, self, other),
            _ => true,
        });
        for (key, &ours) in &self.layers.max_tokens {
            if let Some(&theirs) = other.layers.max_tokens.get(key).filter(|&&it| it != ours) {
                let (a, b) = (Some(ours.into()), Some(theirs.into()));
                differences.push(Difference { key: key.clone(), a, b });
            }
        }
        differences
    }

    /// The hooks and the built-in graders whose code differs.
    pub fn code_differences(&self, other: &Self) -> Vec<Difference> {
        self.code().differences(&other.code())
    }

    /// The files and variables that differ, as far as the digests can tell.
    pub fn harness_differences(&self, other: &Self) -> Vec<Difference> {
        let (Some(a), Some(b)) = (&self.layers.harness, &other.layers.harness) else {
            return Vec::new();
        };
        let mut differences = a.files.differences(&b.files);
        if a.salt == b.salt {
            differences.extend(a.variables.differences(&b.variables));
        }
        differences
    }

    /// Without the folders in the first release's paths, which differ from machine to machine.
    fn code(&self) -> Identity {
        let mut code = Identity::default();
        for (key, digest) in self.layers.code.iter() {
            let path = Path::new(key);
            let file_name = path.file_name().filter(|_| path.is_absolute());
            code.set(file_name.and_then(|name| name.to_str()).unwrap_or(key), digest);
        }
        code
    }
}
